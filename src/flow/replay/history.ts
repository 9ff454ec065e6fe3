import type { Reach } from "../../domain/checkpoint.ts";
import type { StoredOffset } from "../../domain/pipeline-flow.ts";
import { formatPosition } from "../../domain/position.ts";
import type { ChangeRange } from "../../domain/replay.ts";
import { isChange } from "../frames/format.ts";
import { type Frame, readSteps } from "../frames/reader.ts";
import { type FrameIndex, historyDropped, type Mark } from "./frame-index.ts";

const NOWHERE: Reach = { position: "", time: 0 };

/** One run's delivered frames that the queue still has. */
interface Stretch {
  readonly first: number;
  readonly last: Mark;
}

/** False for the frames before some point, and true from there on. */
type Reached = (reach: Reach) => boolean;

export interface OldestChange {
  readonly position: string;
  readonly time: number;
}

/**
 * The delivered frames that are kept, without a gap up to the checkpoint. Each run names the last frame delivered
 * before it, so frames that a crash left undelivered, and that the next run sent again, are never part of it.
 */
export class History {
  static async load(index: FrameIndex, offset: StoredOffset | null): Promise<History> {
    const stretches: Stretch[] = [];
    const history = (lost: Reach | null): History =>
      new History(index, stretches, offset?.generation ?? 1, offset?.queued?.reach ?? NOWHERE, lost);
    if (!offset?.queued) return history(null);
    index.useFor(offset.queued.epoch);
    const bounds = await index.queue.bounds();

    for (let end = offset.queued, number = offset.frame; ;) {
      const { epoch, sequence } = end;
      if (!bounds || sequence < bounds.first || sequence > bounds.last) return history(end.reach);
      const last = await index[stretches.length === 0 ? "look" : "find"](epoch, sequence, sequence);
      if (last?.number !== number) return history(end.reach);
      const { run } = last;
      const stretch = { first: Math.max(run.sequence, bounds.first), last };
      stretches.unshift(stretch);
      if (run.sequence < bounds.first) {
        const first = await index.find(epoch, stretch.first, sequence);
        if (!first) throw historyDropped();
        if (first.number > run.frame) return history(first.from);
      }
      if (!run.previous) return history(null);
      [end, number] = [run.previous, run.frame - 1];
    }
  }

  private constructor(
    private readonly index: FrameIndex,
    private readonly stretches: readonly Stretch[],
    private readonly generation: number,
    /** Of all that was delivered. */
    readonly reach: Reach,
    /** Of the part that is no longer kept; null if there is none. */
    private readonly lost: Reach | null,
  ) {}

  async oldest(): Promise<OldestChange | null> {
    const lost = this.lost?.position ?? "";
    for await (const { frame } of this.frames(({ position }) => position > lost)) {
      const change = readSteps(frame).find(isChange);
      if (change) return { position: formatPosition(change.moment, change.ordinal), time: change.moment.committedAt };
    }
    return null;
  }

  /** Whether every change of the range is kept. With no start, that is all since the first copy. */
  covers({ after, since }: ChangeRange, oldest: OldestChange | null): boolean {
    const { lost, generation } = this;
    if (after === undefined && since === undefined) return lost === null;
    // Nothing is known of what happened between two slots.
    const origin = formatPosition({ generation, high: 0, low: 0, atCut: true, committedAt: 0 }, 0);
    if (after !== undefined && after >= (lost?.position || origin)) return true;
    if (since === undefined) return false;
    if (lost?.position) return since > lost.time;
    return generation === 1 || (oldest !== null && since >= oldest.time);
  }

  /** From the first frame that has `reached` to the end, each with the share of them that it completes. */
  async *frames(reached: Reached): AsyncGenerator<{ frame: Frame; share: number }> {
    const start = await this.seek(reached);
    if (!start) return;
    const total = this.stretches.at(-1)!.last.number - start.number + 1;
    let expected = start.number;
    for (const { first, last } of this.stretches) {
      if (last.number < expected) continue;
      for await (const { frame } of this.index.read(last.run.epoch, Math.max(first, start.sequence), last.sequence)) {
        if (frame.header.number !== expected++) throw historyDropped();
        yield { frame, share: (expected - start.number) / total };
      }
      if (expected <= last.number) throw historyDropped();
    }
  }

  /** Bisects for the first frame that has `reached`. */
  async seek(reached: Reached): Promise<Mark | null> {
    const stretch = this.stretches.find(({ last }) => reached(last.reach));
    if (!stretch) return null;
    const { epoch } = stretch.last.run;
    // Frames before `low` fall short, and `found` is the first one from `high` on.
    let [low, high, found] = [stretch.first, stretch.last.sequence, stretch.last];
    const narrow = (at: number, mark: Mark): void => {
      if (at < low || at >= high) return;
      if (reached(mark.reach)) [high, found] = [at, mark];
      else low = mark.sequence + 1;
    };
    for (const mark of this.index.known(epoch)) narrow(mark.sequence, mark);
    // Whoever follows or pages wants the frame after the last one seen, so that is tried first.
    for (let at = low; low < high && reached(found.from); at = Math.floor((low + high) / 2)) {
      const mark = await this.index.find(epoch, at, stretch.last.sequence);
      if (!mark) throw historyDropped();
      narrow(at, mark);
    }
    return found;
  }
}

/** For a frame that holds a change within the range's start, or follows one. */
export function startOf({ after = "", since = 0 }: ChangeRange): Reached {
  return ({ position, time }) => position > after && time >= since;
}
