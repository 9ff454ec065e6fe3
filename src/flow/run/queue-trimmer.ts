import type { QueuedFrame } from "../../domain/queue.ts";
import { alignedDelay } from "../../lib/ticker.ts";
import { Wakeup } from "../../lib/wakeup.ts";
import type { FlowParts } from "../parts.ts";
import type { RunParts, RunSessions } from "./assemble.ts";
import { isEditedFeed } from "./control-marks.ts";

const TRIM_MS = 2000;
const IDLE_TRIM_MS = 60_000;
/** Under load, a trim is due sooner: once a quarter of the limit has been read, within these bounds. */
const [SMALLEST_STEP_BYTES, LARGEST_STEP_BYTES] = [2 * 2 ** 20, 64 * 2 ** 20];

/**
 * Keeps replay history within its limits. Frames that the run has yet to read always stay. Those that it has read may go
 * before they are committed, since a later run takes them from the source. So a transaction may be larger than the queue.
 */
export class QueueTrimmer {
  /** The newest frame that was read stays too, since it tells the revision of the definition. */
  readonly #keepsNewest: boolean;
  /** The number of the last empty frame that was asked for. It is Infinity until capture has sent it. */
  #emptyFrame = -1;
  /** The sequence of the last frame that the run has read. */
  #lastRead: number | undefined;
  /** What it has read that no finished trim has seen. */
  #untrimmedBytes = 0;
  readonly #stepBytes: number;
  readonly #due: Wakeup;
  readonly #trimmed: Wakeup;

  constructor(
    private readonly flow: FlowParts,
    private readonly sessions: RunSessions,
    private readonly parts: Pick<RunParts, "capture" | "progress">,
  ) {
    this.#keepsNewest = isEditedFeed(flow);
    const limit = Math.min(flow.retention.maxBytes, (sessions.queue.capacityBytes ?? Infinity) / 2);
    this.#stepBytes = Math.min(Math.max(limit / 4, SMALLEST_STEP_BYTES), LARGEST_STEP_BYTES);
    this.#due = new Wakeup(sessions.signal);
    this.#trimmed = new Wakeup(sessions.signal);
  }

  /** The run's frames. They are held back if trimming falls behind, which in turn holds back capture. */
  async *frames(): AsyncGenerator<QueuedFrame> {
    for await (const frame of this.sessions.queue.frames()) {
      this.#lastRead = frame.sequence;
      this.#untrimmedBytes += frame.bytes.length;
      if (this.#untrimmedBytes >= this.#stepBytes) this.#due.notify();
      yield frame;
      while (this.#untrimmedBytes >= 2 * this.#stepBytes) await this.#trimmed.wait();
    }
  }

  async run(): Promise<never> {
    const { queue, retention } = this.flow;
    for (let trimmed = { at: 0, keepFrom: -1 }; ;) {
      if (this.#untrimmedBytes < this.#stepBytes) await this.#due.wait(alignedDelay(TRIM_MS));
      const [keepFrom, bytes] = [this.#keepFrom(), this.#untrimmedBytes];
      const idleMs = keepFrom === trimmed.keepFrom ? performance.now() - trimmed.at : null;
      if (this.#keepsNewest && idleMs !== null && idleMs >= Math.min(retention.maxAgeMs, IDLE_TRIM_MS))
        this.#endWithEmptyFrame();
      if (bytes === 0 && idleMs !== null && idleMs < IDLE_TRIM_MS) continue;
      await queue.trim(retention, keepFrom);
      trimmed = { at: performance.now(), keepFrom };
      this.#untrimmedBytes -= bytes;
      this.#trimmed.notify();
    }
  }

  /** The rows in the frame that stays must not outlast their time, so an empty frame takes its place. */
  #endWithEmptyFrame(): void {
    const { capture, progress } = this.parts;
    if (progress.checkpoint.frame <= this.#emptyFrame) return;
    this.#emptyFrame = Infinity;
    capture.sendEmptyFrame((number) => (this.#emptyFrame = number));
  }

  #keepFrom(): number {
    if (this.#lastRead !== undefined) return this.#keepsNewest ? this.#lastRead : this.#lastRead + 1;
    const { queue } = this.sessions;
    const { queued } = this.parts.progress.checkpoint;
    return this.#keepsNewest && queued ? Math.min(queued.sequence, queue.startSequence) : queue.startSequence;
  }
}
