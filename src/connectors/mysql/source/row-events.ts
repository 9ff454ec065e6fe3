import type { ChangeSink } from "../../../domain/change-stream.ts";
import { ABSENT_FIELD, fillAbsent, hasAbsent, splitFields } from "../../../domain/row.ts";
import { formatTableName } from "../../../domain/table-name.ts";
import { type Binding, Bindings } from "./bindings.ts";
import { EVENT, type RowsKind, TYPE_AT } from "./binlog/events.ts";
import { hidesCascades, RowCursor } from "./binlog/rows.ts";
import type { SourceContext } from "./context.ts";
import { isTransactional } from "./definition.ts";
import type { ReadPoints } from "./read-points.ts";
import type { TrackedTable, TableTracker } from "./table-tracker.ts";

/** Turns table maps and their rows into changes. */
export class RowEvents {
  readonly bindings: Bindings;
  readonly #rows = new RowCursor();

  constructor(
    private readonly context: SourceContext,
    private readonly tracker: TableTracker,
    private readonly readPoints: ReadPoints,
  ) {
    this.bindings = new Bindings(context, tracker, readPoints);
  }

  emit(event: Buffer, kind: RowsKind, sink: ChangeSink): void {
    const binding = this.bindings.of(event);
    const { operation } = kind;
    const cascades = operation !== "insert" && hidesCascades(event) ? binding.cascades : null;
    if (!binding.table && !cascades) return;
    // An outbox's updates and deletes send nothing, so it does not matter if they are logged only in part.
    if (operation !== "insert" && !cascades && this.context.selection.isOutbox(binding.name)) return;
    if (event[TYPE_AT] === EVENT.partialUpdate)
      return this.#invalidateForPartialRows(binding, "binlog_row_value_options = ''", sink);
    const { table } = binding;
    // The engine has no snapshots, so the copy may hold these rows already. Without a key they would be duplicated.
    const mayDuplicate = table?.shape.key.length === 0 && !isTransactional(table.catalog.definition);
    if (mayDuplicate && this.readPoints.wasReadLater(table.shape.id)) this.tracker.outdate(table, sink);

    const rows = this.#rows;
    rows.open(event, kind, binding.decoders, binding.visibleColumns);
    while (rows.next()) {
      if (table && this.tracker.passesOn(table)) {
        if (rows.whole) sink.change(table.shape.id, operation, rows);
        else if (!this.#emitPartial(table, operation, sink))
          return this.#invalidateForPartialRows(binding, "binlog_row_image = FULL", sink);
      }
      cascades?.report(operation as "update" | "delete", rows, sink);
    }
  }

  /** Handles a row from a session whose `binlog_row_image` is not FULL. Returns false if too much of it is missing. */
  #emitPartial({ shape, catalog }: TrackedTable, operation: RowsKind["operation"], sink: ChangeSink): boolean {
    const { bytes, beforeEnd, afterEnd } = this.#rows;
    const before = bytes.subarray(0, beforeEnd);
    if (operation === "insert" || shape.key.length === 0) return false;
    const old = splitFields(before);
    if (shape.key.some((place) => old[place] === ABSENT_FIELD)) return false;
    if (operation === "delete") {
      sink.change(shape.id, operation, this.#rows);
      return true;
    }
    const after = fillAbsent(bytes.subarray(beforeEnd, afterEnd), before);
    const partial = hasAbsent(after);
    if (partial && catalog.definition.fields.some(({ generated }) => generated)) return false;
    const both = Buffer.concat([before, after]);
    sink.change(shape.id, operation, { bytes: both, beforeEnd, afterEnd: both.length, partial });
    return true;
  }

  #invalidateForPartialRows({ name }: Binding, setting: string, sink: ChangeSink): void {
    const table = formatTableName(name);
    const message = `a session logged only parts of rows of ${table}, so it was copied again.`;
    this.context.losses.warn(table, "partial-rows", message, `Have every session write with ${setting}.`);
    this.tracker.invalidateWithChildren([name], sink);
  }
}
