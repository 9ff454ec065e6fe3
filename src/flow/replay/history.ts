import type { HighWaterMark } from "../../domain/checkpoint.ts";
import type { StoredOffset } from "../../domain/pipeline-flow.ts";
import { formatPosition } from "../../domain/position.ts";
import type { ChangeRange } from "../../domain/replay.ts";
import { isChange } from "../frames/format.ts";
import { type Frame, readStepsAsSent } from "../frames/reader.ts";
import { type FrameIndex, type FrameMark, historyDropped } from "./frame-index.ts";

const BEGINNING: HighWaterMark = { position: "", time: 0 };
/** The length of a stretch is in sequences of the queue. It stops growing once it has this many bytes. */
const STRETCH_BYTES = 2 * 1024 * 1024;
const FIRST_STRETCH = 2;
const LONGEST_STRETCH = 256;

/** One run's delivered frames that the queue still has. */
interface RunSpan {
  readonly first: number;
  readonly last: FrameMark;
}

/** False for the frames before some point, and true from there on. */
type Reached = (reach: HighWaterMark) => boolean;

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
    const spans: RunSpan[] = [];
    const history = (lost: HighWaterMark | null): History =>
      new History(index, spans, offset?.generation ?? 1, offset?.queued?.reach ?? BEGINNING, lost);
    if (!offset?.queued) return history(null);
    index.useFor(offset.queued.epoch);
    const bounds = await index.queue.bounds();

    for (let end = offset.queued, number = offset.frame; ;) {
      const { epoch, sequence } = end;
      if (!bounds || sequence < bounds.first || sequence > bounds.last) return history(end.reach);
      const last = await index[spans.length === 0 ? "findUncached" : "find"](epoch, sequence, sequence);
      if (last?.number !== number) return history(end.reach);
      const { run } = last;
      const span = { first: Math.max(run.sequence, bounds.first), last };
      spans.unshift(span);
      if (run.sequence < bounds.first) {
        const first = await index.find(epoch, span.first, sequence);
        if (!first) throw historyDropped();
        if (first.number > run.frame) return history(first.from);
      }
      if (!run.previous) return history(null);
      [end, number] = [run.previous, run.frame - 1];
    }
  }

  private constructor(
    private readonly index: FrameIndex,
    private readonly spans: readonly RunSpan[],
    private readonly generation: number,
    /** How far the delivered changes have come. */
    readonly reach: HighWaterMark,
    /** The end of the changes that are no longer kept. Null if all are kept. */
    private readonly lost: HighWaterMark | null,
  ) {}

  async oldest(): Promise<OldestChange | null> {
    const lost = this.lost?.position ?? "";
    for await (const { frame } of this.frames(({ position }) => position > lost)) {
      const change = readStepsAsSent(frame).find(isChange);
      if (change) return { position: formatPosition(change.moment, change.ordinal), time: change.moment.committedAt };
    }
    return null;
  }

  /** Whether every change of the range is kept. With no start, that is all since the first copy. */
  covers({ after, since }: ChangeRange, oldest: OldestChange | null): boolean {
    const { lost, generation } = this;
    if (!hasStart({ after, since })) return lost === null;
    // History begins with the generation: nothing is known of the changes between the old slot and the new.
    const origin = formatPosition({ generation, high: 0, low: 0, atCut: true, committedAt: 0 }, 0);
    if (after !== undefined && after >= (lost?.position || origin)) return true;
    if (since === undefined) return false;
    if (lost?.position) return since > lost.time;
    return generation === 1 || (oldest !== null && since >= oldest.time);
  }

  /** The frames from the first for which `reached` holds. `share` is the part of them that is read so far, up to 1. */
  async *frames(reached: Reached): AsyncGenerator<{ frame: Frame; share: number }> {
    const start = await this.seek(reached);
    if (!start) return;
    const total = this.spans.at(-1)!.last.number - start.number + 1;
    let expected = start.number;
    for (const { first, last } of this.spans) {
      if (last.number < expected) continue;
      for await (const { frame } of this.index.read(last.run.epoch, Math.max(first, start.sequence), last.sequence)) {
        if (frame.header.number !== expected++) throw historyDropped();
        yield { frame, share: (expected - start.number) / total };
      }
      if (expected <= last.number) throw historyDropped();
    }
  }

  /** The frames from the range's start. What happens to tables just ahead of its first change lies in earlier ones. */
  async *framesOf(range: ChangeRange): AsyncGenerator<{ frame: Frame; share: number }> {
    const before = (await this.seek(startOf(range)))?.from ?? this.reach;
    yield* this.frames(({ position }) => position >= before.position);
  }

  /**
   * The frames from the first for which `reached` holds, back to the oldest. A queue reads only forwards, so they are
   * read in growing stretches. Between two stretches it jumps over frames without changes, of which an idle run has many.
   */
  async *framesBack(reached: Reached): AsyncGenerator<Frame> {
    let end = await this.seek(reached);
    for (let width = FIRST_STRETCH; end;) {
      const { run, number, sequence } = end;
      const { first } = this.spans.find(({ last }) => last.number >= number)!;
      const frames = await this.index.readLast(run.epoch, Math.max(first, sequence - width), sequence);
      if (frames[0]?.header.number !== number - frames.length + 1) throw historyDropped();
      const isLight = frames.reduce((bytes, { entries }) => bytes + entries.length, 0) < STRETCH_BYTES;
      if (isLight) width = Math.min(4 * width, LONGEST_STRETCH);
      // The first frame is left for the next stretch. The index now knows its place, which saves a search.
      if (frames.length > 1) frames.shift();
      yield* frames.toReversed();
      const oldest = frames[0].header;
      end = await this.seek(({ position }) => position >= oldest.from.position);
      if (end && end.number >= oldest.number) return;
    }
  }

  /** Bisects for the first frame for which `reached` holds. */
  async seek(reached: Reached): Promise<FrameMark | null> {
    const span = this.spans.find(({ last }) => reached(last.reach));
    if (!span) return null;
    const { epoch } = span.last.run;
    // Frames before `low` fall short, and `found` is the first one from `high` on.
    let [low, high, found] = [span.first, span.last.sequence, span.last];
    const narrow = (at: number, mark: FrameMark): void => {
      if (at < low || at >= high) return;
      if (reached(mark.reach)) [high, found] = [at, mark];
      else low = mark.sequence + 1;
    };
    for (const mark of this.index.known(epoch)) narrow(mark.sequence, mark);
    // Whoever follows or pages wants the frame after the last one seen, so that is tried first.
    for (let at = low; low < high && reached(found.from); at = Math.floor((low + high) / 2)) {
      const mark = await this.index.find(epoch, at, span.last.sequence);
      if (!mark) throw historyDropped();
      narrow(at, mark);
    }
    return found;
  }
}

export function hasStart({ after, since }: ChangeRange): boolean {
  return after !== undefined || since !== undefined;
}

/** True from the first frame that has a change at or after the range's start. */
export function startOf({ after = "", since = 0 }: ChangeRange): Reached {
  return ({ position, time }) => position > after && time >= since;
}
