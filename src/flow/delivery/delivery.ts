import { FlowError, isKind } from "../../domain/errors.ts";
import type { CheckpointUpdate, StateStore } from "../../domain/state-store.ts";
import { Mutex } from "../../lib/mutex.ts";
import { Wakeup } from "../../lib/wakeup.ts";
import { crashPoint } from "../crash-point.ts";
import type { DeadLetters } from "../dead-letters/dead-letters.ts";
import type { Frame } from "../frames/reader.ts";
import type { RecoveryState } from "../run/recovery-state.ts";
import type { BatchCollector } from "./batch-collector.ts";
import type { BatchWriter } from "./batch-writer.ts";
import type { DeliveryProgress } from "./delivery-progress.ts";

/** Under a backlog, batches may join a transaction for this long. */
const SHARE_COMMIT_MS = 1000;

export interface DeliveryParts {
  readonly collector: BatchCollector;
  readonly writer: BatchWriter;
  readonly state: StateStore;
  readonly deadLetters: DeadLetters;
  readonly progress: DeliveryProgress;
  readonly recovery: RecoveryState;
  /** Called after each commit. */
  readonly committed: () => void;
}

/** Writes the queue's frames to the destination, each exactly once. It is the destination's only writer. */
export class Delivery {
  readonly #transactions = new Mutex();
  #halted = false;
  #begunAt = 0;
  /** Until the destination has told of its dead letters once, a batch must wait for that answer. */
  #knowsDeadLetters = false;
  /** What an orderly stop waits for: a commit, or work between two batches. */
  #inFlight: Promise<unknown> = Promise.resolve();
  /** Fails when work between two batches meets an outage. */
  readonly #outage = new Wakeup();

  constructor(private readonly parts: DeliveryParts) {}

  async run(): Promise<void> {
    const { recovery, progress } = this.parts;
    try {
      await Promise.race([this.#deliverAll(), this.#outage.wait()]);
    } catch (error) {
      throw isKind(error, "rejected") ? recovery.commitRejected(error, progress.checkpoint.eventCount) : error;
    }
  }

  /** No commit starts after this. Resolves once any that is in flight has ended. */
  async halt(): Promise<void> {
    this.#halted = true;
    await this.#inFlight.catch(() => {});
  }

  /** Runs `work` while no batch's transaction is open. Rejects with `pipeline.run-ended` if delivery ends first. */
  betweenBatches<Result>(work: () => Promise<Result>): Promise<Result> {
    return this.#transactions.run(async () => {
      if (this.#halted) throw runEnded();
      try {
        return await (this.#inFlight = work());
      } catch (error) {
        // The connection may be gone, and with a quiet source no batch would come to show it.
        if (isKind(error, "outage")) this.#outage.fail(error);
        throw error;
      }
    });
  }

  /** See `BatchWriter.tablesChanged`. */
  tablesChanged(): void {
    this.parts.writer.tablesChanged();
  }

  async #deliverAll(): Promise<void> {
    while (!this.#halted) {
      await this.parts.collector.ready();
      await this.#transactions.run(() => this.#deliver());
    }
  }

  /** One transaction. It takes further batches for as long as the source's transaction goes on, or `#sharesCommit`. */
  async #deliver(): Promise<void> {
    this.#begunAt = performance.now();
    try {
      let ended = await this.#deliverBatch(true);
      while (!ended) ended = await this.#deliverBatch(false);
    } catch (error) {
      // The transaction is still open, and whoever is waiting for a turn must not commit it.
      this.#halted = true;
      throw error;
    }
  }

  /** Resolves to whether the transaction has ended. */
  async #deliverBatch(isFirst: boolean): Promise<boolean> {
    const { collector, writer, state, deadLetters, progress, recovery } = this.parts;
    const { frames, sequence } = await collector.take(recovery.commitsOneByOne(progress.checkpoint.eventCount));
    progress.add(frames, sequence);
    if (isFirst) {
      if ((await this.#deliverInOneTrip(frames)) || this.#halted) return true;
      await deadLetters.refresh(await state.begin());
      this.#knowsDeadLetters = true;
    }
    await writer.writeFrames(frames);
    if (!closes(frames) || this.#sharesCommit()) return false;
    const update = progress.nextUpdate();
    await this.#commit(update, () => state.commit(update).then(() => true));
    return true;
  }

  #sharesCommit(): boolean {
    const { state, collector } = this.parts;
    const hasTime = !this.#halted && performance.now() - this.#begunAt < SHARE_COMMIT_MS;
    return state.takesMore === true && hasTime && collector.continuesBacklog;
  }

  /** The usual batch holds whole transactions and only changes. Resolves to false if it must take the longer way. */
  async #deliverInOneTrip(frames: readonly Frame[]): Promise<boolean> {
    const { writer, deadLetters, progress } = this.parts;
    if (!this.#knowsDeadLetters || !closes(frames)) return false;
    const update = progress.nextUpdate();
    const send = update.states.size === 0 && (await writer.inOneTrip(frames));
    return !!send && this.#commit(update, () => send({ update, deadLetterRevision: deadLetters.revision }));
  }

  /** `send` resolves to whether the destination has committed. */
  async #commit(update: CheckpointUpdate, send: () => Promise<boolean>): Promise<boolean> {
    const { progress, deadLetters, committed } = this.parts;
    if (this.#halted) return false;
    const commit = async (): Promise<boolean> => {
      if (update.range) crashPoint("before-commit");
      if (!(await send())) return false;
      if (update.range) crashPoint("after-commit");
      progress.committed(update, deadLetters.revision);
      return true;
    };
    const done = await (this.#inFlight = commit());
    if (done) committed();
    return done;
  }
}

function closes(frames: readonly Frame[]): boolean {
  return frames.at(-1)!.header.closing !== undefined;
}

export function runEnded(): FlowError {
  return new FlowError("pipeline.run-ended", "the run was stopped.", "Start the pipeline.");
}
