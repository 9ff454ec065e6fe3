import type { CodeEnding } from "../../../../../domain/error-catalogue.ts";
import type { SourceTable } from "../../../../../domain/source-table.ts";
import { formatTableName, type TableName } from "../../../../../domain/table-name.ts";
import type { Column, Shape, TableOutline } from "../../../../../domain/table.ts";
import { isTooPreciseTime } from "../../../../../values/fit.ts";
import type { Json, JsonObject } from "../../../../../values/json.ts";
import { type DataType, elementOf, parseType } from "../../../../../values/type.ts";
import { BARE_TEXT, type Declared } from "./by-schema.ts";
import { commonType, inferredType, readerOfType, readInferred } from "./by-type.ts";
import type { ChangeEvent } from "./event.ts";
import { Malformed } from "./malformed.ts";
import { isPlaceholder } from "./placeholder.ts";
import { decimalText, type Reader } from "./readers.ts";

/**
 * What is known of a table beyond its shape. It is stored as JSON with the checkpoint, so its fields keep their names.
 */
export interface LearnedState {
  readonly version: 1;
  /** The server and database of the table's first record. */
  readonly origin: string;
  /** The columns whose types were guessed from their values. */
  readonly inferred: readonly string[];
  /** Those of them that have only been null so far. */
  readonly blank: readonly string[];
  /** For SyncFlow's own records: the last truncate, and the cut of the last copy. Each is `instance position`. */
  readonly truncated?: string;
  readonly copied?: string;
}

export type Warn = (what: CodeEnding<"source.">, message: string, fix: string) => void;

const USE_SCHEMAS = "Turn on value.converter.schemas.enable in Kafka Connect.";

/**
 * A table's shape, as learned from its records. A record with older columns can arrive after one with newer columns,
 * from another partition or because it was sent again. And a renamed column looks the same as a dropped one. So a
 * column is never dropped, and a type only widens.
 */
export class LearnedTable {
  /** The types of the columns that the destination's table already has. */
  private readonly existing: ReadonlyMap<string, string>;
  private readonly readers = new Map<string, Reader>();
  private readonly parsedTypes = new Map<string, DataType>();
  /** The last declaration that the shape was fitted to. */
  private fitted: Declared | null = null;
  /** The columns of the last whole row. Null until this run has seen one. */
  private lastOffered: ReadonlyMap<string, unknown> | null = null;

  constructor(
    public shape: Shape,
    public state: LearnedState,
    private readonly outline: TableOutline | null,
    private readonly warn: Warn,
  ) {
    this.existing = new Map(outline?.columns.map(({ name, type }) => [name, type]));
    // If somebody has changed the type of a guessed column in the destination, that type replaces the guess.
    for (const column of shape.columns) {
      const type = this.existingType(column.name) ?? column.type;
      if (type !== column.type && state.inferred.includes(column.name)) this.setType(column.name, type, false);
    }
  }

  static empty(name: TableName, origin: string): Pick<LearnedTable, "shape" | "state"> {
    const shape = { ...name, id: formatTableName(name), columns: [], key: [], primaryKey: [], types: [] };
    return { shape, state: { version: 1, origin, inferred: [], blank: [] } };
  }

  get stored(): SourceTable {
    return { shape: this.shape, basis: JSON.stringify(this.state) };
  }

  /** Whether neither a record nor the destination has shown a column. */
  get isUnknown(): boolean {
    return this.shape.columns.length === 0 && this.existing.size === 0;
  }

  /** Adapts the table to an event. `shape` and `state` become new objects only if they change. */
  fit(event: ChangeEvent): void {
    const known = this.shape.columns.length;
    const row = event.after ?? event.before ?? event.key;
    // A tombstone or a truncate shows too little of a table that nothing else has shown.
    if (known === 0 && !event.columns && (!row || event.origin === null))
      for (const [name, type] of this.existing) this.setType(name, type, false);
    if (this.outline?.nameOf) this.takeNames(event.columns ?? row);
    if (event.columns) this.fitDeclared(event, event.columns);
    else if (row) this.fitValues(row);
    this.noteSuccessors(event.columns ?? row, known);
    this.lastOffered = event.columns ?? event.after ?? this.lastOffered;
    this.fitKey(event);
    const offered = event.columns?.size ?? event.after?.size ?? known;
    if (known > 0 && (this.shape.columns.length > known || offered < known)) {
      const message =
        "has gained or lost a column. Earlier rows stay as they were, and a lost column is NULL in later ones";
      const fix = "For a rename or a default, update those rows, or publish the table again.";
      this.warn("columns-changed", message, fix);
    }
    if (event.origin !== null && this.state.origin === "") this.state = { ...this.state, origin: event.origin };
    if (event.origin !== null && event.origin !== this.state.origin) {
      const message = "comes from several databases, whose rows overwrite each other where keys are equal";
      this.warn("table-shared", message, "Read each database's topics in a pipeline of its own.");
    }
  }

  readerOf({ name, type }: Column, { columns, keyColumns, own }: ChangeEvent): Reader {
    // A guessed column holds its values as the JSON has them, whatever a key's schema says.
    const declared = (columns ?? (keyColumns && !this.state.inferred.includes(name) ? keyColumns : null))?.get(name);
    if (declared) return !own && declared === BARE_TEXT && this.holdsDecimals(type) ? decimalText : declared.read;
    const cached = this.readers.get(name);
    if (cached) return cached;
    const guessed = this.state.inferred.includes(name);
    const reader = guessed ? readInferred : readerOfType(parseType(type, this.shape.types), "destination");
    this.readers.set(name, reader);
    if (guessed) {
      const message =
        "comes without schemas, so its types are guessed: a date or time is kept as its epoch number, and bytes or a decimal as base64 text";
      const fix = `${USE_SCHEMAS} Or create the table in the destination first, with the source's types.`;
      this.warn("types-guessed", message, fix);
    } else if (impliesUnit(elementOf(this.parsed(type)))) {
      const message =
        "comes without schemas, so the units of its times and the scales of its decimals are taken from the destination's types";
      this.warn("types-assumed", message, `Check that their precision is the source's. Or: ${USE_SCHEMAS}`);
    }
    return reader;
  }

  /** Whether the column's type would round the value, as it does a time in nanoseconds. */
  rounds({ type }: Column, text: string): boolean {
    return isTooPreciseTime(text, this.parsed(type));
  }

  /** A column that comes just as another goes may be that one under a new name. The first `known` columns are not new. */
  private noteSuccessors(offered: ReadonlyMap<string, unknown> | null | undefined, known: number) {
    const { columns } = this.shape;
    if (!offered || columns.length === known) return;
    const went = columns
      .slice(0, known)
      .filter(({ name }) => !offered.has(name) && (this.lastOffered?.has(name) ?? true));
    if (went.length === 0) return;
    const successorOf = went.map(({ id }) => id);
    this.shape = {
      ...this.shape,
      columns: columns.map((column, place) => (place < known ? column : { ...column, successorOf })),
    };
  }

  private existingType(name: string): string | undefined {
    return this.existing.get(this.outline?.nameOf?.(name) ?? name);
  }

  /** Columns that were learned from the destination have its spelling, until a record shows the source's. */
  private takeNames(offered: ReadonlyMap<string, unknown> | null | undefined) {
    for (const name of offered?.keys() ?? []) {
      if (this.typeOf(name) !== undefined) continue;
      const learned = this.outline!.nameOf!(name);
      if (offered!.has(learned) || this.typeOf(learned) === undefined) continue;
      const columns = this.shape.columns.map((column) => (column.name === learned ? { ...column, name } : column));
      this.shape = { ...this.shape, columns };
    }
  }

  private fitDeclared({ own }: ChangeEvent, declared: Declared) {
    if (declared === this.fitted) return;
    this.fitted = declared;
    for (const [name, reading] of declared) {
      const [present, existing] = [this.typeOf(name), this.existingType(name)];
      const known = present ?? existing;
      const isDecimal = !own && reading === BARE_TEXT && known !== undefined && this.holdsDecimals(known);
      const type = isDecimal ? known : reading.type;
      const replaceable = present === undefined || type === existing || this.state.blank.includes(name);
      this.setType(name, replaceable ? type : this.widened(name, present, type), false);
    }
    const types = own?.layout.types ?? [];
    const merged = [...this.shape.types.filter(({ name }) => !types.some((type) => type.name === name)), ...types];
    if (JSON.stringify(merged) !== JSON.stringify(this.shape.types)) this.shape = { ...this.shape, types: merged };
  }

  private fitValues(row: JsonObject) {
    for (const [name, value] of row) {
      const present = this.typeOf(name);
      const existing = present === undefined ? this.existingType(name) : undefined;
      if (existing !== undefined) this.setType(name, existing, false);
      else if (present === undefined || this.state.inferred.includes(name)) this.infer(name, present, value);
    }
  }

  private infer(name: string, present: string | undefined, value: Json) {
    const { blank } = this.state;
    if (value === null || (isPlaceholder(value) && !present)) {
      if (present !== undefined) return;
      this.setType(name, "text", true);
      this.state = { ...this.state, blank: [...blank, name] };
    } else if (!isPlaceholder(value)) {
      const type = inferredType(value);
      const replaceable = present === undefined || blank.includes(name);
      if (replaceable || (type !== present && present !== "text"))
        this.setType(name, replaceable ? type : this.widened(name, present, type), true);
    }
  }

  private fitKey({ own, key, operation }: ChangeEvent) {
    const { columns, key: present } = this.shape;
    const names =
      own?.layout.key ?? (key ? [...key.keys()] : present.length === 0 ? (this.outline?.primaryKey ?? []) : null);
    if (!names) return;
    const nameOf = (!own && !key && this.outline?.nameOf) || ((name: string) => name);
    const indexes = names.map((name) => columns.findIndex((column) => nameOf(column.name) === name));
    if (indexes.includes(-1) && !key) return;
    if (indexes.includes(-1) && operation !== "truncate")
      throw new Malformed("its key names a column that its row lacks");
    if (indexes.length !== present.length || !indexes.every((index) => present.includes(index)))
      this.shape = { ...this.shape, key: indexes, primaryKey: indexes };
  }

  private widened(name: string, present: string, type: string): string {
    const common = commonType(this.parsed(present), this.parsed(type));
    if (common !== null) return common;
    const message = `has values of the types ${present} and ${type} in ${name}, which is kept as text`;
    const fix = `Give it the type ${type} in the destination, then stop and start the pipeline.`;
    this.warn("type-changed", message, fix);
    return "text";
  }

  private holdsDecimals(type: string): boolean {
    return elementOf(this.parsed(type)).kind === "numeric";
  }

  /** Parses each type's text only once, since this is called for each row. */
  private parsed(text: string): DataType {
    let type = this.parsedTypes.get(text);
    if (!type) this.parsedTypes.set(text, (type = parseType(text)));
    return type;
  }

  private typeOf(name: string): string | undefined {
    return this.shape.columns.find((column) => column.name === name)?.type;
  }

  private setType(name: string, type: string, guessed: boolean) {
    const { columns } = this.shape;
    const { inferred, blank } = this.state;
    const present = this.typeOf(name);
    if (present !== type) {
      const retyped = columns.map((column) => (column.name === name ? { ...column, type } : column));
      this.shape = { ...this.shape, columns: present ? retyped : [...columns, { id: columns.length + 1, name, type }] };
      this.readers.delete(name);
    }
    if (guessed === inferred.includes(name) && !blank.includes(name)) return;
    const others = (names: readonly string[]) => names.filter((other) => other !== name);
    this.state = { ...this.state, inferred: [...others(inferred), ...(guessed ? [name] : [])], blank: others(blank) };
    this.readers.delete(name);
  }
}

/** Whether the type's precision or scale decides how a value without a schema is read. */
function impliesUnit(type: DataType): boolean {
  if (type.kind === "numeric") return type.precision !== undefined;
  return ["time", "timetz", "timestamp", "timestamptz"].includes(type.kind);
}
