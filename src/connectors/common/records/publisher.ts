import type { Change } from "../../../domain/change.ts";
import { type Finding, isKind } from "../../../domain/errors.ts";
import { formatPosition } from "../../../domain/position.ts";
import type { ChangeRecord, RecordFormat, RecordSender } from "../../../domain/record.ts";
import type { ChangeWriter, PartialWrite } from "../../../domain/table-writer.ts";
import type { Shape } from "../../../domain/table.ts";
import { DirectEncoder } from "../formats/debezium/encode/direct-encoder.ts";
import { RecordEncoder } from "../formats/debezium/encode/envelope.ts";
import { RecordLayout, type RecordOrigin } from "../formats/debezium/encode/layout.ts";
import { RowCursor } from "../formats/debezium/encode/row-cursor.ts";

/** The records of one row's change, which are accepted or rejected together. */
type Event = readonly ChangeRecord[];

interface Encoders {
  readonly general: RecordEncoder;
  readonly direct: DirectEncoder | undefined;
}

/** The rows of one `write` that are still to be sent. */
interface Unsent<Table> {
  readonly rows: RowCursor<Table>;
  readonly shapeOf: (table: Table) => Shape;
  /** The next row's records, if they were encoded for a batch that had no room for them. */
  event: Event | null;
  /** The suffix for the positions of the current change, if it is part of a cascade. */
  part: string;
}

/** Encodes changes and sends them in order, holding no more than one batch of records at a time. */
export class Publisher implements ChangeWriter {
  readonly #encoders = new WeakMap<Shape, Encoders>();
  #cascade = { position: "", changes: 0 };

  constructor(
    private readonly sender: RecordSender,
    private readonly format: RecordFormat,
    private readonly origin: RecordOrigin,
    private readonly signal: AbortSignal,
  ) {}

  warnings(): readonly Finding[] {
    return this.sender.warnings?.() ?? [];
  }

  async write<Table>(
    changes: readonly Change<Table>[],
    shapeOf: (table: Table) => Shape,
  ): Promise<PartialWrite | null> {
    const unsent: Unsent<Table> = { rows: new RowCursor(changes), shapeOf, event: null, part: "" };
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
        const batch = this.#encodeBatch(unsent);
        partial = await this.#send(batch);
        if (!partial) written += batch.length;
      }
    }
    await this.sender.flush?.();
    return partial && { ...partial, written: written + partial.written };
  }

  /** Sends up to a batch's worth of rows, and stops at one that is unusual. */
  #sendDirectly<Table>(unsent: Unsent<Table>): { count: number; isFull: boolean } {
    const { rows, shapeOf } = unsent;
    const { limits } = this.sender;
    let [count, bytes] = [0, 0];
    for (let encoder: DirectEncoder | undefined; !rows.done; rows.next()) {
      if (count >= limits.records || bytes >= limits.bytes) return { count, isFull: true };
      if (count === 0 || rows.index === 0) {
        if (!DirectEncoder.takes(rows.change)) break;
        encoder = this.#encodersOf(shapeOf(rows.change.table)).direct;
      }
      const size = encoder!.trySend(rows);
      if (size === 0) break;
      unsent.event = null;
      count++;
      bytes += size;
    }
    return { count, isFull: false };
  }

  #encodeBatch<Table>(unsent: Unsent<Table>): Event[] {
    const { rows, shapeOf } = unsent;
    const { limits } = this.sender;
    const batch: Event[] = [];
    for (let bytes = 0; !rows.done && (batch.length === 0 || batch.length < limits.records); rows.next()) {
      const { change } = rows;
      if (change.derived && !unsent.event && rows.index === 0) unsent.part = this.#nextPart(change);
      unsent.event ??= this.#encodersOf(shapeOf(change.table)).general.encode(rows, change.derived ? unsent.part : "");
      for (const { value } of unsent.event) bytes += value?.length ?? 0;
      if (batch.length > 0 && bytes > limits.bytes) break;
      batch.push(unsent.event);
      unsent.event = null;
    }
    return batch;
  }

  #encodersOf(shape: Shape): Encoders {
    let encoders = this.#encoders.get(shape);
    if (encoders) return encoders;
    const layout = new RecordLayout(shape, this.origin, this.format);
    const { direct } = this.sender;
    encoders = { general: new RecordEncoder(layout), direct: direct && new DirectEncoder(layout, direct) };
    this.#encoders.set(shape, encoders);
    return encoders;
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
      await this.sender.send(records);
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
