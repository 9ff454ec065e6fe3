import type { Change, CopyBound } from "../../../domain/change.ts";
import { type Finding, FlowError, isKind } from "../../../domain/errors.ts";
import { formatPosition } from "../../../domain/position.ts";
import type { ChangeRecord, RecordFormat, RecordSender } from "../../../domain/record.ts";
import { formatTableName } from "../../../domain/table-name.ts";
import type { ChangeWriter, PartialWrite } from "../../../domain/table-writer.ts";
import type { Shape } from "../../../domain/table.ts";
import { createEncoder } from "../formats/encoders.ts";
import type { RecordOrigin, TableEncoder } from "./encoder.ts";
import { RowCursor } from "./row-cursor.ts";

/** The records of one row's change, which are accepted or rejected together. */
type Event = readonly ChangeRecord[];

/** The rows of one `write` that are still to be sent. */
interface Unsent<Table> {
  readonly rows: RowCursor<Table>;
  readonly encoderOf: (table: Table) => TableEncoder;
  /** The next row's records, if they were encoded for a batch that had no room for them. */
  event: Event | null;
  /** The suffix for the positions of the current change, if it is part of a cascade. */
  part: string;
}

/** Encodes changes and sends them in order, holding no more than one batch of records at a time. */
export class Publisher implements ChangeWriter {
  readonly #encoders = new WeakMap<Shape, TableEncoder>();
  readonly #warnings = new Map<string, Finding>();
  #cascade = { position: "", changes: 0 };

  constructor(
    private readonly sender: RecordSender,
    private readonly format: RecordFormat,
    private readonly origin: RecordOrigin,
    private readonly signal: AbortSignal,
  ) {}

  warnings(): readonly Finding[] {
    return [...(this.sender.warnings?.() ?? []), ...this.#warnings.values()];
  }

  async markCopy(table: Shape, bound: CopyBound): Promise<void> {
    const record = (await this.#encoderOf(table)).encodeBound?.(bound);
    if (!record) return;
    const partial = await this.#send([[record]]);
    // A dead letter would not do: sent later, it would make a reader remove the wrong rows.
    if (partial) {
      const message = `the ${bound.operation} record of ${formatTableName(table)} was rejected: ${partial.rejection.message}`;
      const fix =
        "Let the receiver accept copy-begin and copy-end, which have no key and no row. Then start the pipeline.";
      throw new FlowError("destination.copy-mark-rejected", message, fix);
    }
    await this.sender.flush?.();
  }

  async write<Table>(
    changes: readonly Change<Table>[],
    shapeOf: (table: Table) => Shape,
  ): Promise<PartialWrite | null> {
    const encoders = await this.#encodersFor(changes, shapeOf);
    const encoderOf = (table: Table) => encoders.get(table)!;
    const unsent: Unsent<Table> = { rows: new RowCursor(changes), encoderOf, event: null, part: "" };
    const { direct } = this.sender;
    let written = 0;
    let partial: PartialWrite | null = null;
    while (!unsent.rows.done && !partial) {
      this.signal.throwIfAborted();
      const { count, isFull } = direct ? this.#sendDirectly(unsent) : { count: 0, isFull: false };
      written += count;
      if (isFull) await direct!.waitForRoom();
      else if (!unsent.rows.done) {
        // An unusual row takes a whole batch with it. A wait after each one would cost more than their strings.
        const { batch, rejection } = this.#encodeBatch(unsent);
        partial = (await this.#send(batch)) ?? (rejection && { written: batch.length, rejection });
        if (!partial) written += batch.length;
      }
    }
    await this.sender.flush?.();
    return partial && { ...partial, written: written + partial.written };
  }

  /** Sends up to a batch's worth of rows, and stops at one that is unusual. */
  #sendDirectly<Table>(unsent: Unsent<Table>): { count: number; isFull: boolean } {
    const { rows, encoderOf } = unsent;
    const { limits } = this.sender;
    let [count, bytes] = [0, 0];
    for (let encoder: TableEncoder | undefined; !rows.done; rows.next()) {
      if (count >= limits.records || bytes >= limits.bytes) return { count, isFull: true };
      if (count === 0 || rows.index === 0) encoder = encoderOf(rows.change.table);
      const size = encoder!.trySend?.(rows) ?? 0;
      if (size === 0) break;
      unsent.event = null;
      count++;
      bytes += size;
    }
    return { count, isFull: false };
  }

  /** With `rejection`, the encoder has refused the row that follows the batch. */
  #encodeBatch<Table>(unsent: Unsent<Table>): { batch: Event[]; rejection: FlowError | null } {
    const { rows, encoderOf } = unsent;
    const { limits } = this.sender;
    const batch: Event[] = [];
    for (let bytes = 0; !rows.done && (batch.length === 0 || batch.length < limits.records); rows.next()) {
      const { change } = rows;
      if (change.derived && !unsent.event && rows.index === 0) unsent.part = this.#nextPart(change);
      try {
        unsent.event ??= encoderOf(change.table).encode(rows, change.derived ? unsent.part : "");
      } catch (error) {
        if (!isKind(error, "rejected")) throw error;
        return { batch, rejection: error };
      }
      for (const { value } of unsent.event) bytes += value?.length ?? 0;
      if (batch.length > 0 && bytes > limits.bytes) break;
      batch.push(unsent.event);
      unsent.event = null;
    }
    return { batch, rejection: null };
  }

  async #encodersFor<Table>(
    changes: readonly Change<Table>[],
    shapeOf: (table: Table) => Shape,
  ): Promise<Map<Table, TableEncoder>> {
    const encoders = new Map<Table, TableEncoder>();
    for (const { table } of changes)
      if (!encoders.has(table)) encoders.set(table, await this.#encoderOf(shapeOf(table)));
    return encoders;
  }

  async #encoderOf(shape: Shape): Promise<TableEncoder> {
    const { origin, format, signal, sender } = this;
    const warn = (warning: Finding): void => void this.#warnings.set(`${warning.code} ${warning.table}`, warning);
    if (!this.#encoders.has(shape))
      this.#encoders.set(shape, await createEncoder(shape, { origin, format, direct: sender.direct, warn, signal }));
    return this.#encoders.get(shape)!;
  }

  /** A reader skips a position that it has seen before, so each change of a cascade gets a suffix of its own. */
  #nextPart({ moment, ordinal }: Change<unknown>): string {
    const position = formatPosition(moment, ordinal);
    if (position !== this.#cascade.position) this.#cascade = { position, changes: 0 };
    return `.${(this.#cascade.changes++).toString(16).padStart(10, "0")}`;
  }

  /** A rejected batch is halved until the rejected row is found. */
  async #send(events: readonly Event[]): Promise<PartialWrite | null> {
    this.signal.throwIfAborted();
    try {
      const records: ChangeRecord[] = [];
      for (const event of events) records.push(...event);
      if (records.length > 0) await this.sender.send(records);
      return null;
    } catch (error) {
      if (!isKind(error, "rejected")) throw error;
      if (events.length === 1) return { written: 0, rejection: error };
    }
    const middle = events.length >> 1;
    const first = await this.#send(events.slice(0, middle));
    if (first) return first;
    const second = await this.#send(events.slice(middle));
    return second && { ...second, written: middle + second.written };
  }
}
