import { FlowError } from "../../../domain/errors.ts";
import { joinPoint, type LogPoint, splitPoint } from "../../../domain/position.ts";
import type { ChangeSink, ChangeStream, SourceTable } from "../../../domain/source.ts";
import { FAULTS } from "../../common/sql/error-policy.ts";
import type { Connection } from "../connection.ts";
import { COPY_DATA, COPY_DONE, ERROR, HEADER_BYTES, READY } from "../wire.ts";
import type { Bindings } from "./bindings.ts";
import { toUnixMicroseconds } from "./feedback.ts";
import { formatLsn, type Offset, parseLsn, parseOffset } from "./offset.ts";
import {
  BEGIN,
  COMMIT,
  DELETE,
  INSERT,
  KEEPALIVE,
  uint32At,
  MESSAGE,
  ORIGIN,
  readRelation,
  readTruncate,
  RELATION,
  type RelationMessage,
  TRUNCATE,
  TupleDecoder,
  TYPE,
  undecodable,
  UPDATE,
  WAL_DATA,
  WAL_HEADER_BYTES,
} from "./pgoutput.ts";
import type { SlotReader } from "./slot-reader.ts";
import { inLog, withDescribed } from "./unprintable.ts";

const COMMAND_COMPLETE = 0x43;
/** Rounds arrive as a binary COPY: the first byte and length of its header, and the bytes before a row's value. */
const [SIGNATURE_START, FILE_HEADER_BYTES, ROW_HEADER_BYTES] = [0x50, 19, 6];
const BEHIND_MS = 1000;

/**
 * Why decoding stopped at a message. The catalog must be asked: to bind a relation, to bind it anew for a change that
 * does not fit, to resolve a truncate, or to check the types. Or the next commit is not below `until`, or the round is
 * over.
 */
type Pause =
  | { readonly bind: number }
  | { readonly misfit: number }
  | { readonly truncated: readonly number[]; readonly end: number }
  | "types"
  | "limit"
  | "round";

/** Decodes the messages that a `SlotReader` fetches, and passes their changes to a sink. */
export class PostgresStream implements ChangeStream {
  inTransaction = false;
  urgent = false;
  // The point is kept as two 32-bit halves, so that advancing it needs no bigint.
  #high: number;
  #low: number;
  #commitHigh = 0;
  #commitLow = 0;
  #xid = 0;
  #typesChecked = false;
  #committedAt = Infinity;
  #committedBeforeRound = Infinity;
  #described: readonly number[] = [];
  readonly #decoder: TupleDecoder;

  constructor(
    private readonly connection: Connection,
    private readonly reader: SlotReader,
    private readonly start: Offset,
    private readonly bindings: Bindings,
  ) {
    [this.#high, this.#low] = splitPoint(parseLsn(start.lsn));
    this.#decoder = new TupleDecoder(connection.sendsRawBytes);
  }

  get point(): LogPoint {
    return joinPoint(this.#high, this.#low);
  }

  get needsCut(): boolean {
    return this.bindings.needsCut;
  }

  offset(): string {
    const commit = joinPoint(this.#commitHigh, this.#commitLow);
    const last = commit > 0n ? { lsn: formatLsn(commit), committedAt: this.#committedAt } : this.start.last;
    return JSON.stringify({ ...this.start, lsn: formatLsn(this.point), last } satisfies Offset);
  }

  follow(tables: readonly SourceTable[]): void {
    this.bindings.follow(tables);
  }

  acknowledge(offset: string): void {
    this.reader.feedback.acknowledge(parseLsn(parseOffset(offset).lsn));
  }

  /** Asks the server how far it has read, which it otherwise reports only now and then. */
  requestPosition(): void {
    this.reader.feedback.send(true);
  }

  wake(): void {
    this.reader.wake();
  }

  async close(): Promise<void> {
    this.reader.feedback.stop();
    this.connection.close();
  }

  async read(sink: ChangeSink, until: LogPoint | null): Promise<void> {
    const { reader } = this;
    if (reader.needsStart) await reader.start(this.point);
    if (reader.wire.messageEnd() === 0) {
      await reader.fill(Date.now() - this.#committedAt / 1000 > BEHIND_MS, sink.patienceMs);
      this.#typesChecked = false;
    }
    for (;;) {
      const pause = reader.inRound ? this.#decodeRound(sink, until) : this.#decodeSender(sink, until);
      if (pause === null || pause === "limit") return;
      if (pause === "round") {
        this.#advance(...splitPoint(await reader.endRound(this.#committedAt === this.#committedBeforeRound)));
        this.#committedBeforeRound = this.#committedAt;
        // The next round starts at the next read, so that this round's changes are sent on first.
        this.#typesChecked = false;
        return;
      }
      if (pause === "types") await this.bindings.checkTypes(sink);
      else if ("misfit" in pause) await this.bindings.onMisfit(pause.misfit, sink);
      else if ("bind" in pause) await this.bindings.bind(pause.bind, this.#xid, sink);
      else {
        reader.wire.start = pause.end;
        await this.bindings.truncate(pause.truncated, this.#xid, sink);
      }
      this.#typesChecked ||= pause === "types";
    }
  }

  #decodeRound(sink: ChangeSink, until: LogPoint | null): Pause | null {
    const { wire } = this.reader;
    const { bytes } = wire;
    for (let end: number; !sink.full && (end = wire.messageEnd()) > 0; wire.start = end) {
      const type = bytes[wire.start];
      if (type === ERROR) throw wire.error(end);
      if (type === READY) return "round";
      const row = wire.start + HEADER_BYTES;
      const at = row + ROW_HEADER_BYTES + (bytes[row] === SIGNATURE_START ? FILE_HEADER_BYTES : 0);
      const pause = type === COPY_DATA && at < end ? this.#handleMessage(bytes, at, end, sink, until) : null;
      if (pause) return pause;
    }
    return null;
  }

  #decodeSender(sink: ChangeSink, until: LogPoint | null): Pause | null {
    const { wire } = this.reader;
    const { bytes } = wire;
    for (let end: number; !sink.full && (end = wire.messageEnd()) > 0; wire.start = end) {
      const type = bytes[wire.start];
      const kind = bytes[wire.start + HEADER_BYTES];
      if (type === COPY_DATA && kind === WAL_DATA) {
        const pause = this.#handleMessage(bytes, wire.start + WAL_HEADER_BYTES, end, sink, until);
        if (pause) return pause;
      } else if (type === COPY_DATA && kind === KEEPALIVE) {
        if (!this.inTransaction) this.#advance(uint32At(bytes, wire.start + 6), uint32At(bytes, wire.start + 10));
        this.urgent = bytes[end - 1] === 1;
        if (this.urgent) this.reader.feedback.send(false);
      } else if (type === ERROR) {
        throw inLog(wire.error(end), this.#described, this.bindings);
      } else if (type === COPY_DONE || type === COMMAND_COMPLETE) {
        throw new FlowError("source.unavailable", "the source ended the replication stream.", FAULTS.unavailable.fix);
      }
    }
    return null;
  }

  #handleMessage(bytes: Buffer, at: number, end: number, sink: ChangeSink, until: LogPoint | null): Pause | null {
    const type = bytes[at++];
    switch (type) {
      case INSERT:
      case UPDATE:
      case DELETE: {
        const oid = uint32At(bytes, at);
        const binding = this.bindings.byOid.get(oid);
        if (binding === undefined) return { bind: oid };
        if (binding === null) return null;
        this.#decoder.decode(type, bytes, at + 4, end, binding);
        if (binding.canDeliver && !binding.canDeliver(type === INSERT, this.#decoder, this.#xid))
          return { misfit: oid };
        sink.change(binding.tableId, type === INSERT ? "insert" : type === UPDATE ? "update" : "delete", this.#decoder);
        return null;
      }
      case BEGIN: {
        if (end - at !== 20) throw undecodable("a malformed Begin message");
        const [high, low] = [uint32At(bytes, at), uint32At(bytes, at + 4)];
        this.#advance(high, low);
        if (until !== null && joinPoint(high, low) >= until) return "limit";
        if (!this.#typesChecked && this.bindings.mutableTypes.length > 0) return "types";
        this.inTransaction = true;
        this.#commitHigh = high;
        this.#commitLow = low;
        this.#xid = uint32At(bytes, at + 16);
        this.#committedAt = toUnixMicroseconds(bytes.readInt32BE(at + 8), uint32At(bytes, at + 12));
        sink.begin(high, low, this.#committedAt);
        return null;
      }
      case COMMIT:
        if (end - at !== 25) throw undecodable("a malformed Commit message");
        this.#advance(uint32At(bytes, at + 9), uint32At(bytes, at + 13));
        this.inTransaction = false;
        sink.commit();
        return null;
      case RELATION:
        this.#onRelation(readRelation(bytes, at, end));
        return null;
      case TRUNCATE:
        return { truncated: readTruncate(bytes, at, end), end };
      case TYPE:
      case ORIGIN:
      case MESSAGE:
        return null;
      default:
        throw undecodable(`a message of the unknown type ${type}`);
    }
  }

  #onRelation(message: RelationMessage): void {
    this.#described = withDescribed(this.#described, message.oid);
    this.bindings.onRelation(message);
  }

  #advance(high: number, low: number): void {
    if (high < this.#high || (high === this.#high && low <= this.#low)) return;
    this.#high = high;
    this.#low = low;
  }
}
