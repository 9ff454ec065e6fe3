import type { ChangeSink, ChangeStream } from "../../../../domain/change-stream.ts";
import { FlowError } from "../../../../domain/errors.ts";
import { joinPoint, type LogPoint, splitPoint } from "../../../../domain/position.ts";
import type { SourceTable } from "../../../../domain/source-table.ts";
import { FAULTS } from "../../../common/sql/error-policy.ts";
import { COPY_DATA, COPY_DONE, ERROR, HEADER_BYTES, READY } from "../../wire.ts";
import { LookAhead, messagesIn, startInRound } from "../cuts/look-ahead.ts";
import { formatLsn, type Offset, parseLsn, parseOffset } from "../offset.ts";
import type { Bindings } from "./bindings.ts";
import { type Commit, readStreamCommit, timeAt } from "./commit-record.ts";
import {
  BEGIN,
  COMMIT,
  DELETE,
  INSERT,
  KEEPALIVE,
  uint32At,
  MESSAGE,
  ORIGIN,
  readMessagePrefix,
  readRelation,
  readTruncate,
  RELATION,
  type RelationMessage,
  STREAM_ABORT,
  STREAM_COMMIT,
  STREAM_START,
  STREAM_STOP,
  TRUNCATE,
  TupleDecoder,
  TYPE,
  undecodable,
  UPDATE,
  WAL_DATA,
  WAL_HEADER_BYTES,
} from "./pgoutput.ts";
import type { SlotReader } from "./slot-reader.ts";
import type { Spool } from "./spool.ts";
import type { Replay, StreamedTransactions } from "./streamed-transactions.ts";
import { inLog, withDescribed } from "./unprintable.ts";

const COMMAND_COMPLETE = 0x43;
const BEHIND_MS = 1000;

/** From this version on, the server leaves out a transaction without a published change, unless it streams it. */
const SKIPS_EMPTY_TRANSACTIONS = 150_000;

/**
 * Why decoding stopped at a message. The catalog must be asked: to bind a relation, to bind it anew for a change that
 * does not fit, to resolve a truncate, or to check the types. Or generated values must be computed. Or a spool must be
 * written or read. Or the next commit is not below `until`, or the round is over.
 */
type Pause =
  | { readonly bind: number }
  | { readonly misfit: number }
  | { readonly truncated: readonly number[]; readonly end: number }
  | "types"
  | "generated"
  | { readonly spool: Spool; readonly message: Buffer; readonly end: number }
  | { readonly commit: Commit; readonly end: number }
  | "replayed"
  | "limit"
  | "round";

/** Decodes the messages that a `SlotReader` fetches, and passes their changes to a sink. */
export class PostgresStream implements ChangeStream {
  inTransaction = false;
  #replyWanted = false;
  // The point is kept as two 32-bit halves, so that advancing it needs no bigint.
  #high: number;
  #low: number;
  #commitHigh = 0;
  #commitLow = 0;
  #xid = 0;
  #typesChecked = false;
  #committedAt = Infinity;
  #described: readonly number[] = [];
  #committedInRound = false;
  /** The open transaction is the reverse pipeline's, so its changes came from the destination. */
  #skipping = false;
  /** A streamed transaction that has committed. No other message is read until it has been passed on. */
  #committed: { readonly commit: Commit; readonly replay: Replay } | null = null;
  readonly #decoder: TupleDecoder;
  readonly #lookAhead: LookAhead;

  constructor(
    private readonly reader: SlotReader,
    private readonly streamed: StreamedTransactions,
    private readonly bindings: Bindings,
    private readonly start: Offset,
    private readonly server: { readonly sendsRawBytes: boolean; readonly version: number },
    private readonly reverseMark: string,
  ) {
    [this.#high, this.#low] = splitPoint(parseLsn(start.lsn));
    this.#decoder = new TupleDecoder(server.sendsRawBytes);
    this.#lookAhead = new LookAhead(bindings, this.#decoder);
  }

  get urgent(): boolean {
    // Nothing can wake a read that waits for a round to be decoded, so no frame may stay open for it.
    return this.#replyWanted || this.reader.needsStart;
  }

  get hasBacklog(): boolean {
    return this.reader.inRound;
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
    this.reader.acknowledge(parseLsn(parseOffset(offset).lsn));
  }

  /** Asks the server how far it has read, which it otherwise reports only now and then. */
  requestPosition(): void {
    this.reader.feedback.send(true);
  }

  wake(): void {
    this.reader.wake();
  }

  async close(): Promise<void> {
    this.reader.close();
    this.streamed.clear();
    await this.reader.leaveSlotAtAcknowledged();
  }

  async read(sink: ChangeSink, until: LogPoint | null): Promise<void> {
    const { reader } = this;
    if (reader.needsStart) await reader.start(this.point);
    if (reader.needsStart) return;
    if (!this.#committed && reader.wire.messageEnd() === 0) {
      const behind = this.streamed.receiving !== null || Date.now() - this.#committedAt / 1000 > BEHIND_MS;
      await reader.fill(behind, sink.patienceMs);
      this.#typesChecked = false;
    }
    for (;;) {
      const pause = this.#decode(sink, until);
      this.#decoder.trim();
      if (pause === null) reader.wire.trim();
      if (pause === null || pause === "limit") return;
      // The next round starts at the next read, so that this round's changes are sent on first.
      if (pause === "round") return this.#endRound();
      await this.#resolve(pause, sink);
    }
  }

  async #resolve(pause: Exclude<Pause, "limit" | "round">, sink: ChangeSink): Promise<void> {
    const { wire } = this.reader;
    if (pause === "types") {
      await this.bindings.checkTypes(sink);
      this.#typesChecked = true;
    } else if (pause === "generated") {
      await this.#lookAhead.compute(this.#committed?.replay.ahead() ?? messagesIn(wire, this.reader.inRound));
    } else if (pause === "replayed") {
      if (!(await this.#committed!.replay.fill())) this.#endReplay(sink);
    } else if ("misfit" in pause) {
      await this.bindings.onMisfit(pause.misfit, sink);
    } else if ("bind" in pause) {
      await this.bindings.bind(pause.bind, this.#xid, sink);
    } else if ("truncated" in pause) {
      if (this.#committed) this.#committed.replay.consume();
      else wire.start = pause.end;
      await this.bindings.truncate(pause.truncated, this.#xid, sink);
    } else {
      wire.start = pause.end;
      if ("spool" in pause) await pause.spool.add(pause.message);
      else this.#committed = { commit: pause.commit, replay: await this.streamed.commit(pause.commit.xid) };
      wire.trim();
    }
  }

  async #endRound(): Promise<void> {
    const open = this.streamed.sizes;
    this.streamed.clear();
    const reached = await this.reader.endRound({ committed: this.#committedInRound, open });
    // A WAL sender that started inside a large transaction would spill the part before that, so the point stays behind.
    if (open.size === 0) this.#advance(...splitPoint(reached));
    this.#committedInRound = this.#typesChecked = false;
  }

  #decode(sink: ChangeSink, until: LogPoint | null): Pause | null {
    if (this.#committed) return this.#decodeReplay(this.#committed.commit, this.#committed.replay, sink, until);
    return this.reader.inRound ? this.#decodeRound(sink, until) : this.#decodeSender(sink, until);
  }

  #decodeReplay(commit: Commit, replay: Replay, sink: ChangeSink, until: LogPoint | null): Pause | null {
    for (; !sink.full; replay.consume()) {
      const hasMessage = replay.next();
      const { type, bytes, at, end } = replay;
      // An empty transaction counts only where it would without streaming, because continuity.ts looks for it that way.
      const begins = (hasMessage && type !== RELATION) || this.server.version < SKIPS_EMPTY_TRANSACTIONS;
      if (begins && !this.inTransaction) {
        const pause = this.#begin(...commit.start, commit.at, commit.xid, sink, until);
        if (pause) return pause;
      }
      if (!hasMessage) return "replayed";
      const described =
        type === RELATION || type === TRUNCATE ? undefined : replay.takeAbortedRelation(uint32At(bytes, at));
      if (described) this.bindings.onRelation(described);
      const pause = this.#handleChange(type, bytes, at, end, sink);
      if (pause) return pause;
    }
    return null;
  }

  #endReplay(sink: ChangeSink): void {
    const { commit, replay } = this.#committed!;
    this.#committed = null;
    for (const message of this.streamed.owedDescriptions(replay)) this.#onRelation(message);
    if (this.inTransaction) this.#commit(...commit.end, sink);
    else this.#advance(...commit.end);
    this.#committedInRound = true;
  }

  #decodeRound(sink: ChangeSink, until: LogPoint | null): Pause | null {
    const { wire } = this.reader;
    const { bytes } = wire;
    for (let end: number; !sink.full && (end = wire.messageEnd()) > 0; wire.start = end) {
      const type = bytes[wire.start];
      if (type === ERROR) throw wire.error(end);
      if (type === READY) return "round";
      const at = startInRound(bytes, wire.start);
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
        this.#replyWanted = bytes[end - 1] === 1;
        if (this.#replyWanted) this.reader.feedback.send(false);
      } else if (type === ERROR) {
        throw inLog(wire.error(end), this.#described, this.bindings);
      } else if (type === COPY_DONE || type === COMMAND_COMPLETE) {
        throw new FlowError("source.unavailable", "the source ended the replication stream.", FAULTS.unavailable.fix);
      }
    }
    return null;
  }

  #handleMessage(bytes: Buffer, at: number, end: number, sink: ChangeSink, until: LogPoint | null): Pause | null {
    const type = bytes[at++]!;
    switch (type) {
      case BEGIN:
        if (end - at !== 20) throw undecodable("a malformed Begin message");
        return this.#begin(
          uint32At(bytes, at),
          uint32At(bytes, at + 4),
          timeAt(bytes, at + 8),
          uint32At(bytes, at + 16),
          sink,
          until,
        );
      case COMMIT:
        if (end - at !== 25) throw undecodable("a malformed Commit message");
        this.#commit(uint32At(bytes, at + 9), uint32At(bytes, at + 13), sink);
        return null;
      case STREAM_START:
        if (end - at !== 5) throw undecodable("a malformed Stream Start message");
        this.streamed.startBlock(uint32At(bytes, at));
        return null;
      case STREAM_STOP:
        this.streamed.receiving = null;
        return null;
      case STREAM_ABORT:
        // Postgres 18 can send this without having been asked to stream.
        if (end - at < 8) throw undecodable("a malformed Stream Abort message");
        this.streamed.abort(uint32At(bytes, at + 4));
        return null;
      case STREAM_COMMIT: {
        const commit = readStreamCommit(bytes, at, end);
        return this.#reaches(...commit.start, until) ? "limit" : { commit, end };
      }
      case MESSAGE:
        this.#skipping ||= readMessagePrefix(bytes, at, end) === this.reverseMark;
        return null;
      case TYPE:
      case ORIGIN:
        return null;
      default: {
        if (this.#skipping && type !== RELATION) return null;
        const spool = this.streamed.receiving;
        if (spool !== null) return this.#addToSpool(spool, type, bytes, at, end);
        if (type === RELATION) this.streamed.describedOutsideBlock(uint32At(bytes, at));
        return this.#handleChange(type, bytes, at, end, sink);
      }
    }
  }

  #addToSpool(spool: Spool, type: number, bytes: Buffer, at: number, end: number): Pause | null {
    if (end - at < 8) throw undecodable("a streamed message that is cut short");
    if (type === RELATION) {
      const message = readRelation(bytes, at + 4, end);
      this.#described = withDescribed(this.#described, message.oid);
      this.streamed.describedInBlock(message);
    }
    return spool.tryAdd(bytes, at - 1, end) ? null : { spool, message: bytes.subarray(at - 1, end), end };
  }

  #handleChange(type: number, bytes: Buffer, at: number, end: number, sink: ChangeSink): Pause | null {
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
        const image = binding.generated ? binding.generated.fill(this.#decoder) : this.#decoder;
        if (image === "wanted") return "generated";
        if (image === "lost") sink.invalidate(binding.tableId);
        else sink.change(binding.tableId, type === INSERT ? "insert" : type === UPDATE ? "update" : "delete", image);
        return null;
      }
      case RELATION:
        this.#onRelation(readRelation(bytes, at, end));
        return null;
      case TRUNCATE:
        return { truncated: readTruncate(bytes, at, end), end };
      default:
        throw undecodable(`a message of the unknown type ${type}`);
    }
  }

  #onRelation(message: RelationMessage): void {
    this.#described = withDescribed(this.#described, message.oid);
    this.bindings.onRelation(message);
  }

  #begin(high: number, low: number, at: number, xid: number, sink: ChangeSink, until: LogPoint | null): Pause | null {
    if (this.#reaches(high, low, until)) return "limit";
    if (!this.#typesChecked && this.bindings.mutableTypes.length > 0) return "types";
    this.inTransaction = this.#committedInRound = true;
    this.#commitHigh = high;
    this.#commitLow = low;
    this.#xid = xid;
    this.#committedAt = at;
    sink.begin(high, low, at);
    return null;
  }

  #commit(high: number, low: number, sink: ChangeSink): void {
    this.#advance(high, low);
    this.inTransaction = this.#skipping = false;
    sink.commit();
  }

  /** Advances to a commit that is not yet read, and tells whether it is at or above `until`. */
  #reaches(high: number, low: number, until: LogPoint | null): boolean {
    this.#advance(high, low);
    return until !== null && joinPoint(high, low) >= until;
  }

  #advance(high: number, low: number): void {
    if (high < this.#high || (high === this.#high && low <= this.#low)) return;
    this.#high = high;
    this.#low = low;
  }
}
