import type { LogSink } from "../../../../../domain/change-stream.ts";
import { type Finding, finding, FlowError } from "../../../../../domain/errors.ts";
import { MOMENT_LENGTH } from "../../../../../domain/position.ts";
import type { SourceTable } from "../../../../../domain/source-table.ts";
import { formatTableName, type TableName } from "../../../../../domain/table-name.ts";
import type { Shape } from "../../../../../domain/table.ts";
import type { ChangeEvent } from "./event.ts";
import { LearnedTable, type LearnedState, type Warn } from "./learned-table.ts";
import { rowsOf } from "./rows.ts";

interface Followed {
  readonly table: LearnedTable;
  /** The shape and state that the sink last received. */
  announced: { readonly shape: Shape; readonly state: LearnedState } | null;
}

/** Passes events to a sink, and tells it of their tables as they appear and change. */
export class EventTables {
  private readonly stored: ReadonlyMap<string, SourceTable>;
  private readonly followed = new Map<string, Followed>();

  constructor(
    stored: readonly SourceTable[],
    private readonly warnings: Map<string, Finding>,
  ) {
    this.stored = new Map(stored.map((table) => [table.shape.id, table]));
  }

  isOpen(table: TableName): boolean {
    return this.followed.has(keyOf(table));
  }

  /** Call it once in each run, before the table's first event is passed on. */
  async open(sink: LogSink, { table: name, origin }: ChangeEvent): Promise<void> {
    const stored = this.stored.get(formatTableName(name));
    const announced = stored ? { shape: stored.shape, state: parseState(stored.basis) } : null;
    const { shape, state } = announced ?? LearnedTable.empty(name, origin ?? "");
    const table = new LearnedTable(shape, state, await sink.outline(name), this.warnerOf(name));
    this.followed.set(keyOf(name), { table, announced });
  }

  /** Call it within a transaction of the sink. If it throws Malformed, it has passed on no change. */
  pass(sink: LogSink, event: ChangeEvent, moved?: ChangeEvent): void {
    const followed = this.followed.get(keyOf(event.table))!;
    const { table } = followed;
    const { operation, own } = event;
    const position = own && `${own.instance} ${own.position}`;
    const { truncated, copied } = table.state;
    // A record from before the last truncate can still arrive, from another partition or because it was sent again.
    if (position && truncated?.startsWith(own.instance) && position <= truncated) return;
    // A tombstone would make a table of its key's columns alone.
    if (event.origin === null && !event.columns && table.isUnknown) return;
    table.fit(event);
    // Nothing is known of the table, here or in the destination, so there is nothing to empty.
    if (table.shape.columns.length === 0 && !event.after) return;

    if (operation === "truncate") {
      if (position) table.state = { ...table.state, truncated: position };
      this.announce(sink, followed);
      return sink.truncate(table.shape.id);
    }
    const rows = rowsOf(table, event, moved);
    // A table without a key is copied whole at one cut, so the rows of a later cut replace the earlier rows.
    const cut = own && operation === "snapshot" && `${own.instance} ${own.position.slice(0, MOMENT_LENGTH)}`;
    const isNewCopy = cut && cut !== copied && table.shape.key.length === 0;
    const replaces = isNewCopy && followed.announced !== null && !(truncated && truncated.startsWith(cut));
    if (isNewCopy) table.state = { ...table.state, copied: cut };
    this.announce(sink, followed);
    if (replaces) sink.truncate(table.shape.id);
    // Only an update leaves a value out.
    const isUpdate = moved || (event.mayUpdate && rows.partial);
    sink.change(table.shape.id, isUpdate ? "update" : operation, rows);
  }

  warnerOf(name: TableName): Warn {
    const table = formatTableName(name);
    return (what, message, fix) => {
      this.warnings.set(`${what} ${table}`, finding("warning", `source.${what}`, name, `${table} ${message}.`, fix));
    };
  }

  private announce(sink: LogSink, followed: Followed) {
    const { table, announced } = followed;
    const { shape, state } = table;
    if (announced?.shape === shape && announced.state === state) return;
    if (announced) sink.reshape(table.stored);
    else sink.appear(table.stored);
    followed.announced = { shape, state };
  }
}

function keyOf({ schema, name }: TableName): string {
  return `${schema}\0${name}`;
}

function parseState(text: string): LearnedState {
  const state = JSON.parse(text) as Partial<LearnedState>;
  if (state.version === 1) return state as LearnedState;
  const message = "the checkpoint is in a format that this build cannot read.";
  throw new FlowError("source.offset-format", message, "Upgrade SyncFlow.");
}
