// The server sends a large transaction in blocks while it is still open, between other transactions. Its messages wait
// in a spool, and are read again at its commit. Each has the id of its transaction or subtransaction after its type.

import type { Message } from "../cuts/look-ahead.ts";
import { readRelation, RELATION, type RelationMessage, uint32At } from "./pgoutput.ts";
import { LENGTH_BYTES, Spool } from "./spool.ts";

/** Resolves to those of the subtransactions that were rolled back. */
export type FindAborted = (xids: readonly number[]) => Promise<readonly number[]>;

/** From the start of a spooled message to its id, and to its body. */
const [XID_AT, BODY_AT] = [LENGTH_BYTES + 1, LENGTH_BYTES + 5];

/** The open transactions that one decoder has sent blocks of. */
export class StreamedTransactions {
  /** The spool of the block that is arriving. */
  receiving: Spool | null = null;
  readonly #open = new Map<number, Spool>();
  #replaying: Spool | null = null;
  /** By OID, the last description that the server sent, if that came in a block. */
  readonly #lastDescriptions = new Map<number, RelationMessage>();

  constructor(
    /** Null if the server was not asked to stream. */
    private readonly folder: string | null,
    private readonly findAborted: FindAborted,
    private readonly signal: AbortSignal,
  ) {
    signal.addEventListener("abort", () => this.clear(), { once: true });
  }

  /** The spooled bytes of each, by its id. */
  get sizes(): Map<number, number> {
    return new Map(Array.from(this.#open, ([xid, { size }]) => [xid, size]));
  }

  startBlock(xid: number): void {
    this.signal.throwIfAborted();
    this.#open.set(xid, (this.receiving = this.#spoolOf(xid)));
  }

  describedInBlock(message: RelationMessage): void {
    this.#lastDescriptions.set(message.oid, message);
  }

  describedOutsideBlock(oid: number): void {
    this.#lastDescriptions.delete(oid);
  }

  /**
   * Call it at a replay's end, for the relations that it described only in subtransactions that were rolled back. A
   * server that did not report the rollback counts them as described, and may send later changes without a description.
   */
  owedDescriptions(replay: Replay): RelationMessage[] {
    return replay.abortedRelationOids.flatMap((oid) => this.#lastDescriptions.get(oid) ?? []);
  }

  /** A subtransaction's id is not among the open ones, so its abort does nothing here. See `Replay`. */
  abort(xid: number): void {
    this.#open.get(xid)?.close();
    this.#open.delete(xid);
  }

  async commit(xid: number): Promise<Replay> {
    const spool = (this.#replaying = this.#spoolOf(xid));
    this.#open.delete(xid);
    await spool.rewind();
    return new Replay(xid, spool, this.findAborted);
  }

  /** Call it when the decoder ends. The next one sends the open transactions again from their start. */
  clear(): void {
    for (const spool of [...this.#open.values(), this.#replaying]) spool?.close();
    this.#open.clear();
    this.#lastDescriptions.clear();
    this.receiving = this.#replaying = null;
  }

  #spoolOf(xid: number): Spool {
    return this.#open.get(xid) ?? new Spool(this.folder!);
  }
}

/**
 * Reads a committed transaction from its spool, without its subtransactions that were rolled back. It asks the server
 * which those are, because a Stream Abort message is not sent for one that the server had spilled to disk before it
 * streamed it. That also takes no memory for each subtransaction, of which there can be millions.
 */
export class Replay {
  /** The current message, once `next` has returned true. Its body is in `bytes` from `at` to `end`. */
  type = 0;
  at = 0;
  end = 0;
  #aborted: ReadonlySet<number> = new Set();
  /** The messages before this place in the buffer are covered by `#aborted`. */
  #checkedTo = 0;
  readonly #abortedRelations = new Map<number, RelationMessage>();

  constructor(
    readonly xid: number,
    private readonly spool: Spool,
    private readonly findAborted: FindAborted,
  ) {}

  get bytes(): Buffer {
    return this.spool.bytes;
  }

  /** The relations whose last description so far was rolled back, and has not been taken. */
  get abortedRelationOids(): number[] {
    return [...this.#abortedRelations.keys()];
  }

  /** Finds the first message that is not consumed. Returns false if `fill` must be called first. */
  next(): boolean {
    const { spool } = this;
    for (const { bytes } = spool; spool.start < this.#checkedTo; spool.start = this.end) {
      this.type = bytes[spool.start + LENGTH_BYTES]!;
      this.at = spool.start + BODY_AT;
      this.end = spool.messageEnd();
      if (this.#aborted.size === 0 || !this.#aborted.has(uint32At(bytes, spool.start + XID_AT))) {
        if (this.type === RELATION) this.#abortedRelations.delete(uint32At(bytes, this.at));
        return true;
      }
      if (this.type === RELATION)
        this.#abortedRelations.set(uint32At(bytes, this.at), readRelation(bytes, this.at, this.end));
    }
    return false;
  }

  /** The messages that the buffer holds, from the current one on. Some may have been rolled back. */
  *ahead(): Generator<Message> {
    const { spool, bytes } = this;
    for (let start = spool.start, end: number; (end = spool.messageEnd(start)) > 0; start = end)
      yield { type: bytes[start + LENGTH_BYTES]!, bytes, at: start + BODY_AT, end };
  }

  consume(): void {
    this.spool.start = this.end;
  }

  /**
   * The description that a relation got in a subtransaction that was rolled back. It holds only if a change follows
   * without a newer one. Otherwise the table may have been altered since, as the rollback released its lock.
   */
  takeAbortedRelation(oid: number): RelationMessage | undefined {
    if (this.#abortedRelations.size === 0) return undefined;
    const message = this.#abortedRelations.get(oid);
    this.#abortedRelations.delete(oid);
    return message;
  }

  /** Resolves to false at the transaction's end. */
  async fill(): Promise<boolean> {
    const { spool } = this;
    if (!(await spool.fill())) {
      spool.close();
      return false;
    }
    const subtransactions = new Set<number>();
    let at = spool.start;
    for (let end: number; (end = spool.messageEnd(at)) > 0; at = end) {
      const xid = uint32At(spool.bytes, at + XID_AT);
      if (xid !== this.xid) subtransactions.add(xid);
    }
    this.#aborted = new Set(subtransactions.size > 0 ? await this.findAborted([...subtransactions]) : []);
    this.#checkedTo = at;
    return true;
  }
}
