import { crc32 } from "node:zlib";
import type { ChangeSink, ChangeStream } from "../../../domain/change-stream.ts";
import { FlowError, messageOf } from "../../../domain/errors.ts";
import type { LogPoint } from "../../../domain/position.ts";
import type { SourceTable } from "../../../domain/source-table.ts";
import {
  ARTIFICIAL,
  END_AT,
  EVENT,
  FLAGS_AT,
  HEADER_BYTES,
  IGNORABLE,
  LENGTH_AT,
  TYPE_AT,
  WITHOUT_EFFECT,
} from "./binlog/events.ts";
import { commitTime, opensGroup, readGroupHeader } from "./binlog/gtid-event.ts";
import { type Gtids, MysqlGtids, parseGtids } from "./binlog/gtids.ts";
import { StreamReferences } from "./column-references.ts";
import type { SourceContext } from "./context.ts";
import type { BinlogDump } from "./dump.ts";
import { fileNumber, type Offset, type BinlogPosition, pointOf } from "./offset.ts";
import { ReadPoints } from "./read-points.ts";
import { binlogReset, type Start } from "./resume.ts";
import type { TableTracker } from "./table-tracker.ts";
import { Transactions } from "./transactions.ts";
import { CharsetNotLoaded } from "./values/charsets.ts";

const CHECKSUM_BYTES = 4;
const WRAP = 2 ** 32;

/** Reads the binlog's events, verifies them, and tracks the position. A transaction's point is where it begins. */
export class MysqlStream implements ChangeStream {
  readonly urgent = false;
  inTransaction = false;
  /** The point of the last transaction that was read. */
  lastCommit: LogPoint = -1n;
  readonly readPoints: ReadPoints;
  readonly references: StreamReferences;
  readonly #transactions: Transactions;
  #gtids: Gtids | null;
  #file = "";
  #filePoint: LogPoint = 0n;
  #begunAt: number | null = null;
  /** `#position` is where the last event ended. `#boundary` is the last position between transactions. */
  #position = 0;
  #boundary = 0;
  /**
   * False while the server may still be skipping transactions that the starting GTIDs cover. Until it has finished, the
   * position is behind the GTIDs and must not be stored.
   */
  #located: boolean;
  readonly #start: Offset;
  readonly #end: BinlogPosition;
  readonly #purged: string;
  readonly #startPoint: LogPoint;
  #checksums = false;
  /** An event that was read but not yet handled, because it lies at `until` or needs a character set loaded. */
  #pendingEvent: Buffer | null = null;

  constructor(
    private readonly context: SourceContext,
    private readonly dump: BinlogDump,
    private readonly tracker: TableTracker,
    { offset: start, end, purged }: Start,
  ) {
    [this.#start, this.#end, this.#purged] = [start, end, purged];
    this.#startPoint = BigInt(start.point);
    this.readPoints = new ReadPoints(start.horizon);
    this.#located = start.place !== null;
    this.#gtids = start.gtids === null ? null : parseGtids(start.gtids, context.mariadb);
    this.references = new StreamReferences(context, tracker, start.references);
    this.#transactions = new Transactions(context, tracker, this.readPoints, this.references, start.prepared);
  }

  /** Reads up to the first file's header. By then the server has sent an error if it lacks the starting position. */
  async open(): Promise<this> {
    while (this.#begunAt === null) this.#handleOutsideTransaction(this.#checkAndStrip(await this.dump.event()));
    const { place, begunAt } = this.#start;
    if (place && begunAt !== null && begunAt !== this.#begunAt) throw binlogReset(place);
    return this;
  }

  get point(): LogPoint {
    const point = this.#filePoint + BigInt(this.#boundary);
    return point > this.#startPoint ? point : this.#startPoint;
  }

  get needsCut(): boolean {
    return this.tracker.needsCut;
  }

  pointOf(place: BinlogPosition): LogPoint {
    return pointOf(place, this.#start.shift);
  }

  async read(sink: ChangeSink, until: LogPoint | null): Promise<void> {
    try {
      if (this.#drain(sink, until)) return;
      await this.dump.fill();
      this.#drain(sink, until);
    } catch (error) {
      if (error instanceof CharsetNotLoaded) return this.context.charsets.load(error.charset);
      throw error instanceof FlowError ? error : this.#undecodable(messageOf(error));
    }
  }

  wake(): void {
    this.dump.wake();
  }

  offset(): string {
    const { point } = this;
    const moved = point > this.#startPoint && this.#located;
    return JSON.stringify({
      ...this.#start,
      place: moved ? { file: this.#file, position: this.#boundary } : this.#start.place,
      begunAt: moved || this.#start.place?.file === this.#file ? this.#begunAt : null,
      gtids: this.#gtids?.toString() ?? null,
      point: String(point),
      horizon: this.readPoints.stored(point),
      prepared: this.#transactions.prepared(),
      accents: this.tracker.nonPlainColumns.stored(),
      choice: this.context.selection.choice.stored(),
      references: this.references.stored(),
    } satisfies Offset);
  }

  follow(tables: readonly SourceTable[]): void {
    this.tracker.follow(tables);
    this.references.passCut();
  }

  /** There is nothing to release: the server expires its binlog by age. */
  acknowledge(): void {}

  async close(): Promise<void> {
    this.dump.close();
  }

  /** Handles the events that have arrived. Returns false if there were none, and more bytes are needed. */
  #drain(sink: ChangeSink, until: LogPoint | null): boolean {
    for (let busy = false; ; busy = true) {
      if (sink.full || (until !== null && !this.inTransaction && this.point >= until)) return true;
      const event = (this.#pendingEvent ??= this.#next());
      if (!event) return busy;
      const type = event[TYPE_AT]!;
      if (opensGroup(type)) {
        if (!this.#begin(event, sink, until)) return true;
      } else if (!this.inTransaction && this.#startsAfterGtid(event)) {
        if (!this.#begin(event, sink, until)) return true;
        continue;
      } else if (!this.inTransaction) {
        this.#handleOutsideTransaction(event);
      } else if (type !== EVENT.heartbeat && !hasNoEffect(event) && this.#transactions.take(event, sink)) {
        this.inTransaction = false;
        this.#boundary = this.#position;
        sink.commit();
      }
      this.#pendingEvent = null;
    }
  }

  #next(): Buffer | null {
    for (const { queued } = this.#transactions; queued.length > 0; queued.pop()) {
      const next = queued.at(-1)!.next();
      if (!next.done) return next.value;
    }
    for (let packet; (packet = this.dump.next());) {
      const event = this.#checkAndStrip(packet);
      // The server sends events from before the requested position only if that lies past 4 GB. They are skipped.
      const behind = this.#start.place?.file === this.#file && this.#position <= this.#start.place.position;
      if (!behind || event[TYPE_AT] === EVENT.rotate || event[TYPE_AT] === EVENT.formatDescription) return event;
    }
    return null;
  }

  /** Advances the position, verifies the event's checksum, and returns the event without it. */
  #checkAndStrip(packet: Buffer): Buffer {
    const type = packet[TYPE_AT];
    const synthetic = type === EVENT.heartbeat || (packet[FLAGS_AT]! & ARTIFICIAL) !== 0;
    if (type === EVENT.formatDescription) this.#checksums = packet[packet.length - CHECKSUM_BYTES - 1] === 1;
    const end = packet.readUInt32LE(END_AT);
    if (end !== 0 && !synthetic) this.#position += (end - (this.#position % WRAP) + WRAP) % WRAP;
    // Two kinds cannot be verified. A file's header is modified after its checksum is computed. And events that the
    // server generates can come before that header, which is what says whether there are checksums.
    if (type === EVENT.formatDescription || (!this.#checksums && !synthetic)) return packet;
    const event = packet.subarray(0, -CHECKSUM_BYTES);
    if (crc32(event) === packet.readUInt32LE(packet.length - CHECKSUM_BYTES)) return event;
    if (synthetic) return packet;
    throw this.#undecodable("its checksum is wrong");
  }

  /** Debezium's position is at a transaction's BEGIN, just after its GTID event. That transaction is read whole. */
  #startsAfterGtid(event: Buffer): boolean {
    const { place } = this.#start;
    const type = event[TYPE_AT];
    if (this.context.mariadb || (type !== EVENT.query && type !== EVENT.payload)) return false;
    return place?.file === this.#file && place.position === this.#position - event.readUInt32LE(LENGTH_AT);
  }

  /** Starts a transaction at its GTID event. Returns false if it is not below `until`. */
  #begin(event: Buffer, sink: ChangeSink, until: LogPoint | null): boolean {
    if (this.inTransaction) throw new RangeError("a transaction begins inside another");
    this.#boundary = this.#position - event.readUInt32LE(LENGTH_AT);
    this.#located = true;
    const point = this.#filePoint + BigInt(this.#boundary);
    if (until !== null && point >= until) return false;

    const type = event[TYPE_AT];
    if (opensGroup(type!) && type !== EVENT.anonymousGtid) this.#gtids?.add(event);
    else this.#gtids = null;
    this.#transactions.begin(readGroupHeader(event));
    this.inTransaction = true;
    this.lastCommit = this.readPoints.point = point;
    sink.begin(Number(point >> 32n), this.#boundary % WRAP, commitTime(event));
    return true;
  }

  #handleOutsideTransaction(event: Buffer): void {
    const type = event[TYPE_AT];
    if (type === EVENT.rotate) {
      const file = event.toString("utf8", HEADER_BYTES + 8);
      if (file !== this.#file) this.#begunAt = null;
      if (this.#file !== "" && fileNumber(file) < fileNumber(this.#file))
        throw binlogReset({ file: this.#file, position: this.#boundary });
      this.#file = file;
      this.#filePoint = this.pointOf({ file, position: 0 });
      this.#position = event.readUIntLE(HEADER_BYTES, 6);
    } else if (type === EVENT.formatDescription) {
      this.#begunAt = event.readUInt32LE(0);
    } else if (type === EVENT.previousGtids) {
      if (this.#located && this.context.variables.get("gtid_mode") === "ON") this.#addPreviousGtids(event);
    } else if (type === EVENT.heartbeat) {
      if (event.toString("utf8", HEADER_BYTES) === this.#file)
        this.#position = Math.max(this.#position, event.readUInt32LE(END_AT));
    } else if (type === EVENT.incident) {
      throw new RangeError("it is an incident event, by which the server reports that it failed to log some changes");
    } else if (!hasNoEffect(event)) {
      if (this.lastCommit < 0n && this.#start.begunAt === null && this.#start.place) throw startsInsideTransaction();
      throw new RangeError(`an event of type ${type} is outside any transaction`);
    }
    this.#boundary = this.#position;
    this.#located ||= this.point >= this.pointOf(this.#end);
  }

  /** The event alone is not enough: on a replica that was seeded from a dump, it lacks the dump's GTIDs. */
  #addPreviousGtids(event: Buffer): void {
    const gtids = (this.#gtids ??= parseGtids(this.#purged, false));
    if (gtids instanceof MysqlGtids) gtids.addPrevious(event);
  }

  #undecodable(cause: string): FlowError {
    return new FlowError(
      "source.undecodable",
      `the event that ends at ${this.#file}:${this.#position} cannot be read: ${cause}.`,
      "Start the pipeline to try again. To get past the event, ask for a resync, which copies every table again.",
    );
  }
}

function startsInsideTransaction(): FlowError {
  return new FlowError(
    "source.start-at",
    "source.startAt lies in the middle of a transaction.",
    "Create the pipeline again with the position at which that transaction begins, which SHOW BINLOG EVENTS gives.",
  );
}

function hasNoEffect(event: Buffer): boolean {
  return WITHOUT_EFFECT.has(event[TYPE_AT]!) || (event[FLAGS_AT]! & IGNORABLE) !== 0;
}
