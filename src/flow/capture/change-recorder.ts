import type { Reference } from "../../domain/cascade.ts";
import type { LogSink, RowImage, Unreadable } from "../../domain/change-stream.ts";
import type { Problem } from "../../domain/errors.ts";
import { keyOf, type Row } from "../../domain/row.ts";
import type { SourceTable } from "../../domain/source-table.ts";
import { formatTableName } from "../../domain/table-name.ts";
import { shapeNamed } from "../../domain/table.ts";
import { planCascade } from "../cascades/plan.ts";
import { PARTIAL, PRESENCE_UNKNOWN } from "../frames/format.ts";
import type { CopyEvent } from "../tables/copy-state.ts";
import type { TablePlan } from "../tables/planner.ts";
import { blame, placeOf } from "../tables/table-fault.ts";
import type { CapturedTable } from "./captured-table.ts";
import type { CapturedTables } from "./captured-tables.ts";
import type { ForeignKeyWatch } from "./foreign-key-watch.ts";
import type { FrameSender } from "./frame-sender.ts";
import { mapChange } from "./map-change.ts";
import type { CaptureRequests } from "./requests.ts";
import { RowMapper } from "./row-mapper.ts";

type RowOperation = "snapshot" | "insert" | "update" | "delete";

/** For a change whose row would have to be read again, from a source that has only a log. */
const ROW_INCOMPLETE: Problem = {
  code: "source.row-incomplete",
  message: "the change leaves out an unchanged large value that the mapping needs, and the source cannot be asked.",
  fix: "Set REPLICA IDENTITY FULL on the table at its origin, and have the row published again.",
};

const CHANGED: CopyEvent = { type: "changed" };

/** Writes the stream's changes into frames. This is the per-row path: an unmapped row is only copied. */
export class ChangeRecorder implements LogSink {
  #inTransaction = false;
  #ordinal = 0;
  #committedAt = 0;
  readonly #mapper = new RowMapper();

  constructor(
    private readonly tables: CapturedTables,
    private readonly foreignKeys: ForeignKeyWatch,
    private readonly sender: FrameSender,
    private readonly requests: Pick<CaptureRequests, "interrupted">,
    readonly outline: LogSink["outline"],
    private readonly committed: () => void,
    private readonly untilNextBeatMs: () => number,
  ) {}

  get patienceMs(): number {
    return this.untilNextBeatMs();
  }

  get full(): boolean {
    return (
      !this.sender.credit.available || this.foreignKeys.isStale || (this.requests.interrupted && !this.#inTransaction)
    );
  }

  begin(high: number, low: number, committedAt: number): void {
    this.#inTransaction = true;
    this.#ordinal = 0;
    this.#committedAt = committedAt;
    this.sender.writer.moment(false, high, low, committedAt);
  }

  change(tableId: string, operation: RowOperation, image: RowImage): void {
    const ordinal = this.#ordinal++;
    const table = this.tables.get(tableId);
    if (table?.plan?.mapping?.mode === "outbox" && (operation === "update" || operation === "delete")) return;
    const plan = table && this.#admit(table);
    if (!plan) return;
    const ignoresDeletes = plan.mapping?.ignore?.includes("delete") ?? false;
    if (ignoresDeletes && operation === "delete") return;
    const copying = table.copy.name !== "streaming";
    // The destination may lack the row's unchanged values: the copy may not have brought it, or it waits to be read again.
    const incomplete = image.partial && (copying || this.#isListed(table, image));
    const keepsOldRows = ignoresDeletes && plan.mapping?.mode !== "append";
    const flags = copying || incomplete || keepsOldRows || image.repeatable ? PRESENCE_UNKNOWN : 0;
    if (plan.rows || plan.needsRereads || (image.partial && this.#rereadsPartial(table))) {
      try {
        this.#writeMapped(table, plan, operation, flags, ordinal, image);
      } catch (error) {
        blame(placeOf(table.source.shape))(error);
      }
    } else {
      const { bytes, beforeEnd, afterEnd } = image;
      const allFlags = flags | (image.partial ? PARTIAL : 0);
      this.sender.writer.change(plan.shape, operation, allFlags, ordinal, 1, bytes, beforeEnd, afterEnd);
    }
    if (incomplete) this.#listForReread(table, image);
    if (this.sender.full) this.sender.send();
  }

  truncate(tableId: string): void {
    const ordinal = this.#ordinal++;
    const table = this.tables.get(tableId);
    if (table?.plan?.mapping?.mode === "outbox") return;
    const plan = table && this.#admit(table);
    if (!plan || plan.mapping?.ignore?.includes("truncate")) return;
    this.sender.writer.truncate(plan.shape, ordinal);
    if (this.sender.full) this.sender.send();
  }

  appear(source: SourceTable): void {
    this.tables.appear(source);
  }

  reject({ table, problem, place, content }: Unreadable): void {
    const { writer, generation } = this.sender;
    const shape = shapeNamed(table);
    const row = this.tables.planner.hidesValues ? place : { ...place, ...content };
    writer.reject(shape, { position: writer.position(generation, this.#ordinal++), row, problem });
    this.sender.count(shape.id, 1, this.#committedAt);
    if (this.sender.full) this.sender.send();
  }

  cascade(references: readonly Reference[], before: Row, after: Row | null): void {
    const ordinal = this.#ordinal++;
    const graph = planCascade(this.tables, references, after === null);
    if (!graph) return;
    for (const { shape } of graph.links) this.tables.copies.advance(this.tables.get(shape.id)!, CHANGED);
    this.sender.writer.cascade(graph, ordinal, before, after);
    if (this.sender.full) this.sender.send();
  }

  reshape(source: SourceTable): void {
    const table = this.tables.get(source.shape.id);
    if (!table) return;
    this.foreignKeys.noteReshape(table.source.shape, source.shape);
    this.foreignKeys.whenCurrent(() => this.tables.reshape(table, source));
  }

  invalidate(tableId: string): void {
    const table = this.tables.get(tableId);
    if (table) this.foreignKeys.whenCurrent(() => this.tables.copies.invalidate(table));
  }

  outdate(current: SourceTable): void {
    const table = this.tables.get(current.shape.id);
    if (table) this.foreignKeys.whenCurrent(() => this.tables.copies.outdate(table, current));
  }

  gap(tableId: string): void {
    const table = this.tables.get(tableId);
    if (table) this.tables.copies.warnOfGap(table);
    if (table && this.holdsRows(tableId)) this.tables.copies.recopy(table);
  }

  holdsRows(tableId: string): boolean {
    const table = this.tables.get(tableId);
    return table !== undefined && this.tables.planner.copyRemovesRows(table.source.shape);
  }

  mapsColumns(tableId: string): boolean {
    const table = this.tables.get(tableId);
    if (!table) return false;
    return Boolean(table.ruledNames?.columns.length) || this.tables.planner.mapsColumns(table.source.shape);
  }

  get followsForeignKeys(): boolean {
    return this.foreignKeys.isNeeded;
  }

  foreignKeyAdded(): void {
    this.foreignKeys.isStale = true;
  }

  commit(): void {
    this.#inTransaction = false;
    this.foreignKeys.whenCurrent(this.committed);
  }

  /** Counts the change and gives the table's plan. Null if the change is skipped, because a coming copy shows its effect. */
  #admit(table: CapturedTable): TablePlan | null {
    const { copy, plan } = table;
    if (!plan) this.tables.copies.warnOfGap(table);
    if (!plan || (copy.name === "awaitingFirstCopy" && !this.#sendsBeforeCopy(plan))) return null;
    if (copy.name !== "streaming") this.tables.copies.advance(table, CHANGED);
    this.sender.count(plan.shape.id, 1, this.#committedAt);
    return plan;
  }

  /** Without a key, a reader could not tell that the copy repeats a row which it has had. An event has its id. */
  #sendsBeforeCopy({ shape, mapping }: TablePlan): boolean {
    return this.tables.planner.capabilities.takes === "changes" && (shape.key.length > 0 || mapping?.mode === "outbox");
  }

  #writeMapped(
    table: CapturedTable,
    plan: TablePlan,
    operation: RowOperation,
    flags: number,
    ordinal: number,
    image: RowImage,
  ): void {
    const { bytes, beforeEnd, afterEnd } = image;
    const whole = beforeEnd === 0 && afterEnd > 0 && !image.partial && !plan.needsRereads;
    const length = whole && plan.rows && !plan.rows.filters ? this.#mapper.map(plan.rows, bytes, afterEnd) : 0;
    if (length > 0)
      return this.sender.writer.change(plan.shape, operation, flags, ordinal, 1, this.#mapper.bytes, 0, length);

    const { change, reread } = mapChange(
      plan,
      table.source.shape.key,
      operation === "snapshot" ? "insert" : operation,
      beforeEnd > 0 ? bytes.subarray(0, beforeEnd) : null,
      afterEnd > beforeEnd ? bytes.subarray(beforeEnd, afterEnd) : null,
      this.#rereadsPartial(table),
    );
    // Without a second read, a partial row is sent as it is: the destination rejects it if it lacks the rest.
    const rereads = reread && !this.tables.logOnly;
    if (rereads) this.#listForReread(table, image);
    else if (reread && !change?.after) this.#rejectIncomplete(table);
    if (!change) return;
    const { before, after } = change;
    const rows = before && after ? Buffer.concat([before, after]) : (before ?? after)!;
    const allFlags = flags | (rereads ? PRESENCE_UNKNOWN : 0) | (change.partial ? PARTIAL : 0);
    const written = operation === "snapshot" ? operation : change.operation;
    this.sender.writer.change(plan.shape, written, allFlags, ordinal, 1, rows, before?.length ?? 0, rows.length);
  }

  /** From a source that has only a log, a partial row goes on as it is, and becomes a dead letter. */
  #rereadsPartial({ source }: CapturedTable): boolean {
    return !this.tables.logOnly && this.tables.planner.sendsWholeRows(source.shape);
  }

  #rejectIncomplete({ source }: CapturedTable): void {
    // It was counted for its table already, and `reject` counts it again.
    this.sender.count(source.shape.id, -1, this.#committedAt);
    const table = source.shape;
    this.reject({ table, problem: ROW_INCOMPLETE, place: { table: formatTableName(table) }, content: {} });
  }

  #isListed({ rereads, source }: CapturedTable, { bytes, beforeEnd, afterEnd }: RowImage): boolean {
    return rereads.size > 0 && rereads.has(keyOf(bytes.subarray(0, beforeEnd || afterEnd), source.shape.key));
  }

  #listForReread(table: CapturedTable, { bytes, beforeEnd, afterEnd }: RowImage): void {
    this.tables.copies.reread(table, keyOf(bytes.subarray(beforeEnd, afterEnd), table.source.shape.key));
  }
}
