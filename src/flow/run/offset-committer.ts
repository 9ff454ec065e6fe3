import type { ChangeStream } from "../../domain/change-stream.ts";
import type { FlowStore, Progress, StoredOffset } from "../../domain/pipeline-flow.ts";
import type { SourceSession } from "../../domain/source.ts";
import type { StateStore } from "../../domain/state-store.ts";
import { Wakeup } from "../../lib/wakeup.ts";
import { crashPoint } from "../crash-point.ts";
import { copyDeadLetters } from "../dead-letters/copy-to-control.ts";
import type { DeliveryProgress } from "../delivery/delivery-progress.ts";
import type { RecoveryState } from "./recovery-state.ts";

/** While changes stream, nobody needs the copy soon. A copy's progress and new dead letters are what people watch. */
const PAUSE_MS = 1000;
const WATCHED_PAUSE_MS = 250;
/** The copy holds every table's progress, so with many tables it is written less often. */
const PAUSE_PER_TABLE_MS = 1;
const LONGEST_PAUSE_MS = 3000;
const RETRY_MS = 1000;
/** A control database that hangs must not make the source hold its log. */
const ACKNOWLEDGE_ANYWAY_MS = 2000;

export interface CommitterParts {
  readonly epoch: number;
  readonly progress: DeliveryProgress;
  readonly summary: () => Progress;
  readonly state: StateStore;
  readonly store: FlowStore;
  readonly stream: Pick<ChangeStream, "acknowledge" | "urgent">;
  readonly source: Pick<SourceSession, "selection">;
  readonly recovery: Pick<RecoveryState, "logUnreadable">;
  readonly signal: AbortSignal;
}

/**
 * Does what follows a commit, without holding delivery up. It copies the checkpoint and the dead letters to the control
 * database, and then tells the source that it may drop its log.
 */
export class OffsetCommitter {
  /** These three count commits. The checkpoint that the run began with counts as the first. */
  #requested = 1;
  #copied = 0;
  #awaited = 0;
  #copiedRevision = 0;
  #copiedSelection: string | undefined;
  readonly #changed: Wakeup;

  constructor(private readonly parts: CommitterParts) {
    this.#changed = new Wakeup(parts.signal);
  }

  async run(): Promise<never> {
    for (;;) {
      await this.#changed.until(() => this.#requested > this.#copied);
      const offset = this.#offset();
      const succeeded = await this.#copy(offset);
      const copiedAt = performance.now();
      const restMs = (): number => copiedAt + (succeeded ? this.#pauseMs(offset) : RETRY_MS) - performance.now();
      while (!(succeeded && this.#isAwaited()) && restMs() > 0) await this.#changed.wait(restMs());
    }
  }

  request(): void {
    this.#requested++;
    this.#changed.notify();
  }

  /** The source's selection can change without any commit, as when an excluded table is made. */
  noticeSelection(): void {
    if (this.parts.source.selection !== this.#copiedSelection) this.request();
  }

  /** Resolves once all that is committed now has been copied. */
  async flush(): Promise<void> {
    const awaited = (this.#awaited = this.#requested);
    this.#changed.notify();
    await this.#changed.until(() => this.#copied >= awaited);
  }

  /** Someone is waiting in `flush`, or the source is waiting for an acknowledgement. */
  #isAwaited(): boolean {
    return this.#awaited > this.#copied || (this.parts.stream.urgent && this.#requested > this.#copied);
  }

  #pauseMs({ progress: copied }: StoredOffset): number {
    const { phase, deadLetterRevision } = this.parts.progress;
    const watched = phase === "snapshot" || copied.phase === "snapshot" || deadLetterRevision > this.#copiedRevision;
    return Math.min(
      (watched ? WATCHED_PAUSE_MS : PAUSE_MS) + PAUSE_PER_TABLE_MS * copied.tables.length,
      LONGEST_PAUSE_MS,
    );
  }

  #offset(): StoredOffset {
    const { epoch, progress, summary, source } = this.parts;
    const aboutTables = { selection: source.selection, hiding: progress.hiding(), digests: progress.digests() };
    const { generation, frame, offset, resync, queued, revision } = progress.checkpoint;
    return {
      version: 1,
      epoch,
      generation,
      frame,
      offset,
      resync,
      queued,
      revision,
      progress: summary(),
      ...aboutTables,
      ...(this.parts.recovery.logUnreadable && { logUnreadable: true }),
    };
  }

  async #copy(offset: StoredOffset): Promise<boolean> {
    const { store, state, stream, progress } = this.parts;
    const requested = this.#requested;
    const timer = setInterval(() => stream.acknowledge(progress.checkpoint.offset), ACKNOWLEDGE_ANYWAY_MS);
    try {
      crashPoint("before-offset-copy");
      await store.saveOffset(offset);
      this.#copiedSelection = offset.selection;
      crashPoint("before-acknowledge");
      const revision = progress.deadLetterRevision;
      if (revision > this.#copiedRevision) await copyDeadLetters(state, store);
      [this.#copied, this.#copiedRevision] = [requested, revision];
      this.#changed.notify();
      return true;
    } catch {
      // The checkpoint is what counts, so the run goes on and the copy is tried again.
      return false;
    } finally {
      clearInterval(timer);
      stream.acknowledge(offset.offset);
    }
  }
}
