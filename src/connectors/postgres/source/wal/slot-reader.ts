import { setTimeout as sleep } from "node:timers/promises";
import type { LogPoint } from "../../../../domain/position.ts";
import { Wakeup } from "../../../../lib/wakeup.ts";
import type { Connection } from "../../connection.ts";
import type { Wire } from "../../wire.ts";
import { formatLsn } from "../offset.ts";
import { type Decoding, type Slot, retryWhileSlotInUse } from "../slot.ts";
import { Backlog } from "./backlog.ts";
import { Feedback, SENDER_TIMEOUT_S } from "./feedback.ts";
import { recoverFrom, skipTo } from "./replies.ts";
import type { RoundEnd } from "./round-plan.ts";

const COPY_BOTH = 0x57;
/** Reads are at least this far apart, because handling each small packet costs both ends more than its rows do. */
const GATHER_MS = 4;
/** When the stream is behind, a longer pause adds no latency, and lets the server's kernel merge its packets. */
const BEHIND_GATHER_MS = 25;
/** No pause follows a read this small, which means an idle source, or one as large as `GATHERED_BYTES`. */
const KEEPALIVES_BYTES = 128;
const GATHERED_BYTES = 1024 * 1024;
/** How long the WAL sender's start waits for the rounds to be delivered. */
const DELIVERED_WITHIN_MS = 3000;
/** A process with one of these kinds of wait has nothing to do, or cannot reach us. */
const IS_WORKING = `select from pg_stat_activity where pid = $1 and coalesce(wait_event_type, '') not in ('Client', 'Activity')`;

export interface ReaderParts {
  /** A replication connection. */
  readonly connection: Connection;
  /** An ordinary connection, on which to ask whether a silent server is still at work. */
  readonly control: Connection;
  /** Opens another ordinary connection. */
  readonly connect: () => Promise<Connection>;
  readonly slot: Slot;
  readonly decoding: Decoding;
  readonly signal: AbortSignal;
}

/** Fetches a slot's messages into `wire`: in rounds through SQL while there is a backlog, then from a WAL sender. */
export class SlotReader {
  /** Neither a round nor the WAL sender is running, so `start` must be called before reading. */
  needsStart = true;
  /** Unset until the first round or the WAL sender has started. */
  wire!: Wire;
  readonly feedback: Feedback;
  /** The connection that `wire` reads. */
  #reading: Connection;
  #backlog: Backlog | null = null;
  /** Set once the rounds are over, while the WAL sender's start waits for their delivery. */
  #waitsUntil: number | null = null;
  readonly #changed: Wakeup;
  #woken = false;
  #filledAt = 0;
  #shouldGather = false;
  #wasPatient = false;

  constructor(
    private readonly parts: ReaderParts,
    acknowledged: LogPoint,
  ) {
    const { connection, control, signal } = parts;
    this.#reading = connection;
    this.#changed = new Wakeup(signal);
    this.feedback = new Feedback(acknowledged, signal, {
      isWorking: () => control.findsRows(IS_WORKING, [this.#reading.pid]),
      fail: (error) => this.#reading.fail(error),
    });
  }

  get inRound(): boolean {
    return this.#backlog !== null;
  }

  /** Starts the WAL sender if there is no backlog. It does not wait for a first round, so as not to delay connecting. */
  async open(point: LogPoint): Promise<void> {
    const { connection, connect, slot, decoding } = this.parts;
    const acknowledged = (): LogPoint => this.feedback.flushed;
    const backlog = new Backlog({ connection, connect, slot: slot.name, decoding, acknowledged });
    // A user's slot is read only by a WAL sender. That holds the slot, so another reader of it gets an error.
    if (!slot.userProvided && (await backlog.open(point))) this.#backlog = backlog;
    else await this.startSender(point);
  }

  /** Starts the next round, or the WAL sender at `point`. It returns with neither while it waits for delivery. */
  async start(point: LogPoint): Promise<void> {
    const backlog = this.#backlog!;
    if (this.#waitsUntil === null) {
      const round = await backlog.nextRound();
      if (round) {
        [this.wire, this.#reading, this.needsStart] = [round.wire, round.slot.connection, false];
        return;
      }
      await backlog.finish();
      if (!backlog.isWorthSkipping(point)) return this.startSender(point);
      // The caller gets a turn first, in which to send the offset on.
      this.#waitsUntil = performance.now() + DELIVERED_WITHIN_MS;
      return;
    }
    const left = this.#waitsUntil - performance.now();
    if (this.feedback.flushed < point && left > 0) {
      if (!this.#woken) await this.#changed.wait(left);
      this.#woken = false;
      return;
    }
    if (this.feedback.flushed >= point) await backlog.skipDelivered();
    await this.startSender(point);
  }

  /** Call it at a round's ReadyForQuery. Resolves to the point that the round reached. */
  endRound(end: RoundEnd): Promise<LogPoint> {
    this.needsStart = true;
    return this.#backlog!.endRound(end);
  }

  async startSender(point: LogPoint): Promise<void> {
    const { connection, slot, decoding } = this.parts;
    this.#backlog = null;
    this.#reading = connection;
    this.needsStart = false;
    await retryWhileSlotInUse(async () => {
      // Check the slot again. Nothing held it during the rounds, so anyone could have advanced or recreated it.
      await slot.requireLogFrom(connection, point);
      const wire = (this.wire = connection.takeOver());
      const deadline = performance.now() + SENDER_TIMEOUT_S * 1000;
      const fill = (): Promise<void> => wire.fillBefore(deadline);
      wire.query(slot.startCommand(formatLsn(point), decoding));
      const refusal = await skipTo(wire, COPY_BOTH, fill);
      if (!refusal) return;
      await recoverFrom(refusal, connection, wire, fill);
      throw refusal;
    });
    this.feedback.attach(this.wire);
  }

  acknowledge(point: LogPoint): void {
    this.feedback.acknowledge(point);
    this.#changed.notify();
  }

  wake(): void {
    this.#woken = true;
    this.#changed.notify();
    (this.wire as Wire | undefined)?.wake();
  }

  /** Waits for more messages, or for `wake`. */
  async fill(behind: boolean, patienceMs = 0): Promise<void> {
    const { wire, feedback } = this;
    // After a patient read, a frame is due, and lacks at most the end of a transaction.
    const gatherMs = behind ? BEHIND_GATHER_MS : this.#wasPatient ? 0 : GATHER_MS;
    const pause = Math.max(this.#filledAt + gatherMs - performance.now(), patienceMs);
    this.#wasPatient = patienceMs > GATHER_MS;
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

  close(): void {
    this.feedback.stop();
    this.#backlog?.close();
    this.parts.connection.close();
  }

  /**
   * Call it after `close`. The slot trails the rounds, and a WAL sender may end before it reads the last
   * acknowledgement. The next run would then have to decode that part again, to prove that it is the same.
   */
  async leaveSlotAtAcknowledged(): Promise<void> {
    const { slot, control } = this.parts;
    // It only saves time, and the next run reports whatever is wrong.
    await slot.catchUp(control, this.feedback.flushed).catch(() => {});
  }
}
