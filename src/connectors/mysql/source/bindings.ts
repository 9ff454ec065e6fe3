import type { ChangeSink } from "../../../domain/change-stream.ts";
import { FlowError } from "../../../domain/errors.ts";
import { formatTableName, type TableName } from "../../../domain/table-name.ts";
import { HEADER_BYTES } from "./binlog/events.ts";
import { CODE, readMappedName, readTableMap, type TableMap } from "./binlog/table-map.ts";
import { type Decoder, decoderOf } from "./binlog/values.ts";
import { Cascades } from "./cascades.ts";
import type { SourceContext } from "./context.ts";
import { type Field, sameName, typeOf } from "./definition.ts";
import { charsetOf, loggedDefinition, matches } from "./logged-definition.ts";
import type { ReadPoints } from "./read-points.ts";
import { isFollowed, type TrackedTable, type TableTracker } from "./table-tracker.ts";

const MAX_BINDINGS = 10_000;

/** How to decode the rows events that follow a table map event. */
export interface Binding {
  readonly name: TableName;
  /** Null unless the table's changes are passed on. */
  readonly table: TrackedTable | null;
  /** Null unless a change to this table can cascade to a captured one. */
  readonly cascades: Cascades | null;
  /** Empty if the rows are not needed. */
  readonly decoders: readonly Decoder[];
  /** The number of columns, not counting the server's hidden ones at the end. */
  readonly visibleColumns: number;
}

/** Caches a binding for each table map. A map precedes every statement's rows, and nearly always repeats the last. */
export class Bindings {
  readonly #known = new Map<number, { readonly event: Buffer; readonly version: number; readonly binding: Binding }>();

  constructor(
    private readonly context: SourceContext,
    private readonly tracker: TableTracker,
    private readonly readPoints: ReadPoints,
  ) {}

  /** Returns the binding of the table that a rows event belongs to. */
  of(event: Buffer): Binding {
    const known = this.#known.get(event.readUIntLE(HEADER_BYTES, 6));
    if (!known) throw new RangeError("no table map precedes its rows");
    return known.binding;
  }

  /** Handles a table map event. */
  bind(event: Buffer, sink: ChangeSink): Binding {
    const number = event.readUIntLE(HEADER_BYTES, 6);
    const known = this.#known.get(number);
    if (known?.version === this.tracker.version && known.event.compare(event, HEADER_BYTES) === 0) return known.binding;
    const binding = this.#createBinding(event, sink);
    const body = Buffer.from(event.subarray(HEADER_BYTES));
    this.#known.set(number, { event: body, version: this.tracker.version, binding });
    return binding;
  }

  /** Call it between transactions. A table gets a new number whenever it is reopened, so the cache keeps growing. */
  prune(): void {
    if (this.#known.size > MAX_BINDINGS) this.#known.clear();
  }

  #createBinding(event: Buffer, sink: ChangeSink): Binding {
    const { tracker, context } = this;
    const name = tracker.spell(readMappedName(event));
    const tracked = tracker.named(name);
    let table = tracked && tracker.passesOn(tracked) ? tracked : null;
    const keys = tracker.keysTo(name);
    if (!table && keys.length === 0) return { name, table, cascades: null, decoders: [], visibleColumns: 0 };

    const map = this.#mapOf(event, table);
    if (!map.named) {
      throw new FlowError(
        "source.row-metadata",
        `rows of ${formatTableName(name)} were logged without the names and character sets of their columns.`,
        "SET GLOBAL binlog_row_metadata = FULL, in the server's configuration too; then resync the pipeline.",
      );
    }
    if (table && !matches(table.catalog.definition, map, context.charsets)) tracker.outdate(table, sink);
    if (table && !isFollowed(table) && !(tracker.passesOn(table) && this.#adopt(table, map, sink))) table = null;
    const decoders = map.columns.map((column, place) => {
      const field = table?.catalog.definition.fields[place] ?? this.#referencingField(name, column.name);
      const charset = charsetOf(column, context.charsets);
      const labelled = column.code === CODE.enum || column.code === CODE.set;
      // A table that is read only for its cascades is not delivered, so its lost values need no warning.
      const policy = table ? context.losses.of(name, column.name) : { ...context.losses.of(name, ""), zeroDate() {} };
      const text = labelled || charset !== "binary" ? context.charsets.get(charset) : null;
      return decoderOf(column, text, field && typeOf(field).family, policy);
    });
    const columnNames = map.columns.map((column) => column.name);
    const cascades = keys.length > 0 ? new Cascades(tracker, context.losses, name, columnNames) : null;
    return {
      name,
      table,
      cascades,
      decoders: table ? tracker.watchCollations(table, decoders) : decoders,
      visibleColumns: table?.shape.columns.length ?? decoders.length,
    };
  }

  /** Gives a table whose DDL could not be followed the columns of its map. Returns false if that could expose a value. */
  #adopt(table: TrackedTable, map: TableMap, sink: ChangeSink): boolean {
    const { id } = table.shape;
    const mapped = sink.mapsColumns(id);
    // The map does not say whether a new column is computed from a hidden one.
    const logged = loggedDefinition(table.catalog, map, this.context.charsets, mapped ? { generated: true } : {});
    const { fields } = logged.definition;
    const sameColumns =
      logged.nextId === table.catalog.nextId && fields.length === table.catalog.definition.fields.length;
    // The mapping was written for the catalog's names, and these rows are from before that.
    if (mapped && !sameColumns && this.readPoints.wasReadLater(id)) {
      sink.gap(id);
      return false;
    }
    this.tracker.redefine(table, logged, sink);
    return true;
  }

  /**
   * MySQL versions differ in whether YEAR columns have a bit in the map's list of signs, and the event does not say. So
   * assume that they do, and parse again if a YEAR then comes out signed or the map does not match the table.
   */
  #mapOf(event: Buffer, table: TrackedTable | null): TableMap {
    const { mariadb, charsets } = this.context;
    const map = readTableMap(event, mariadb);
    const years = map.columns.filter(({ code }) => code === CODE.year);
    if (mariadb || years.length === 0) return map;
    const holds =
      years.every(({ unsigned }) => unsigned) &&
      (!table || !isFollowed(table) || matches(table.catalog.definition, map, charsets));
    return holds ? map : readTableMap(event, mariadb, false);
  }

  /** Finds a column that references this one. It has the same type, which tells an uncaptured parent's type. */
  #referencingField(parent: TableName, column: string): Field | undefined {
    for (const { child, columns, parentColumns } of this.tracker.keysTo(parent)) {
      const name = columns[parentColumns.findIndex((each) => sameName(each, column))];
      const field =
        name && this.tracker.named(child)?.catalog.definition.fields.find((each) => sameName(each.name, name));
      if (field) return field;
    }
    return undefined;
  }
}
