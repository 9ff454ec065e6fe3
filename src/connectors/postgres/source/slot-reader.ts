import { setTimeout as sleep } from "node:timers/promises";
import type { LogPoint } from "../../../domain/position.ts";
import type { Connection } from "../connection.ts";
import { ERROR, READY, type Wire } from "../wire.ts";
import { Backlog } from "./backlog.ts";
import { Feedback, SENDER_TIMEOUT_S } from "./feedback.ts";
import { formatLsn } from "./offset.ts";
import { type Slot, retryWhileSlotInUse } from "./slot.ts";

const [COPY_BOTH, COPY_OUT] = [0x57, 0x48];
/** Reads are at least this far apart, because handling each small packet costs both ends more than its rows do. */
const GATHER_MS = 4;
/** When the stream is behind, a longer pause adds no latency, and lets the server's kernel merge its packets. */
const BEHIND_GATHER_MS = 25;
/** No pause follows a read this small, which means an idle source, or one as large as `GATHERED_BYTES`. */
const KEEPALIVES_BYTES = 128;
const GATHERED_BYTES = 1024 * 1024;

/** Fetches a slot's messages into `wire`: in rounds through SQL while there is a backlog, then from a WAL sender. */
export class SlotReader {
  /** Neither a round nor the WAL sender is running, so `start` must be called before reading. */
  needsStart = true;
  /** Unset until the first round or the WAL sender has started. */
  wire!: Wire;
  readonly feedback: Feedback;
  #backlog: Backlog | null;
  #round: string | null = null;
  #woken = false;
  #filledAt = 0;
  #shouldGather = false;

  constructor(
    private readonly connection: Connection,
    private readonly slot: Slot,
    private readonly publications: readonly string[],
    start: LogPoint,
    signal: AbortSignal,
  ) {
    this.feedback = new Feedback(connection, start, signal);
    // A user's slot is read only by a WAL sender. That holds the slot, so another reader of it gets an error.
    this.#backlog = slot.userProvided ? null : new Backlog(connection, slot.name, publications);
  }

  get inRound(): boolean {
    return this.#backlog !== null;
  }

  /** Call it at a round's ReadyForQuery. Resolves to the point that the round reached. */
  async endRound(noCommits: boolean): Promise<LogPoint> {
    this.connection.handBack();
    this.needsStart = true;
    return this.#backlog!.endRound(noCommits);
  }

  /** Starts the WAL sender if there is no backlog. A first round is left to `start`, so as not to delay connecting. */
  async open(point: LogPoint): Promise<void> {
    this.#round = (await this.#backlog?.nextRound(point, point)) ?? null;
    if (!this.#round) await this.startSender(point);
  }

  /** Starts the next round after `point`, or the WAL sender if there is none. */
  async start(point: LogPoint): Promise<void> {
    const round = this.#round ?? (await this.#backlog?.nextRound(point, this.feedback.flushed));
    this.#round = null;
    this.needsStart = false;
    if (!round || !(await this.#startRound(round))) await this.startSender(point);
  }

  async startSender(point: LogPoint): Promise<void> {
    const { connection, feedback } = this;
    await this.#backlog?.close();
    this.#backlog = null;
    this.needsStart = false;
    await retryWhileSlotInUse(async () => {
      // Check the slot again. Nothing held it during the rounds, so anyone could have advanced or recreated it.
      await this.slot.requireLogFrom(connection, point);
      const wire = (this.wire = connection.takeOver());
      const deadline = performance.now() + SENDER_TIMEOUT_S * 1000;
      const fill = (): Promise<void> => wire.fillBefore(deadline);
      wire.query(this.slot.startCommand(formatLsn(point), this.publications));
      const refusal = await this.#skipTo(COPY_BOTH, fill);
      if (!refusal) return;
      await this.#recoverFrom(refusal, fill);
      throw refusal;
    });
    feedback.attach(this.wire);
  }

  wake(): void {
    this.#woken = true;
    (this.wire as Wire | undefined)?.wake();
  }

  /** Waits for more messages, or for `wake`. */
  async fill(behind: boolean, patienceMs = 0): Promise<void> {
    const { wire, feedback } = this;
    const pause = Math.max(this.#filledAt + (behind ? BEHIND_GATHER_MS : GATHER_MS) - performance.now(), patienceMs);
    if (this.#shouldGather && !this.inRound && pause >= 1) {
      wire.pause();
      await sleep(pause);
    }
    const unread = wire.end - wire.start;
    feedback.waiting = true;
    const filled = wire.fill();
    if (this.#woken) wire.wake();
    await filled;
    this.#woken = feedback.waiting = false;
    const arrived = wire.end - wire.start - unread;
    this.#shouldGather = arrived > KEEPALIVES_BYTES && arrived < GATHERED_BYTES && wire.messageEnd() > 0;
    if (arrived === 0) return;
    this.#filledAt = performance.now();
    feedback.heard();
  }

  /**
   * Returns false if the server refuses the round, as when it exceeds `temp_file_limit`. The server decodes the whole
   * round before it sends a row, so a refusal comes before any change.
   */
  async #startRound(query: string): Promise<boolean> {
    const { connection } = this;
    const wire = (this.wire = connection.takeOver());
    const fill = (): Promise<void> => wire.fill();
    wire.query(query);
    const firstRow = this.#skipTo(COPY_OUT, fill).then((failure) => failure ?? this.#peek(fill));
    const refusal = await connection.watched(firstRow);
    if (!refusal) return true;
    await connection.watched(this.#recoverFrom(refusal, fill));
    return false;
  }

  /** Makes the connection ready for another statement. Throws `refusal` if the server has closed it. */
  async #recoverFrom(refusal: Error, fill: () => Promise<void>): Promise<void> {
    await this.#skipTo(READY, fill).catch(() => Promise.reject(refusal));
    this.connection.handBack();
  }

  /** Skips messages up to and including the next one of this type. Resolves to an error that comes first. */
  async #skipTo(wanted: number, fill: () => Promise<void>): Promise<Error | null> {
    for (const { wire } = this; ;) {
      const failure = await this.#peek(fill);
      if (failure) return failure;
      const type = wire.bytes[wire.start];
      wire.start = wire.messageEnd();
      if (type === wanted) return null;
    }
  }

  /** Waits for a whole message. If it is an error, consumes it and resolves to it. */
  async #peek(fill: () => Promise<void>): Promise<Error | null> {
    const { wire } = this;
    while (wire.messageEnd() === 0) await fill();
    if (wire.bytes[wire.start] !== ERROR) return null;
    const failure = wire.error(wire.messageEnd());
    wire.start = wire.messageEnd();
    return failure;
  }
}
