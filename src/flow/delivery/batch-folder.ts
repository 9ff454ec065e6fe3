import type { Change } from "../../domain/change.ts";
import type { Write } from "../../domain/table-writer.ts";
import type { Shape } from "../../domain/table.ts";
import type { DeadLetters } from "../dead-letters/dead-letters.ts";
import { isChange } from "../frames/format.ts";
import { type Frame, readStepsAsSent } from "../frames/reader.ts";
import { Fold } from "./fold.ts";
import type { Router } from "./router.ts";
import { isIncomplete } from "./set-path.ts";
import type { RoutedChange, SingleRows } from "./write-path.ts";

interface Folding {
  /** All that a fold depends on besides its frames, as it was when the fold began. */
  readonly conditions: readonly unknown[];
  frameCount: number;
  /** The writes once it is finished. Null once a frame was found that is not of the usual kind. */
  state: Fold | Write[] | null;
}

/**
 * Folds the usual batch, which holds only changes. It goes a frame at a time, so that the changes never all exist as
 * objects at once.
 */
export class BatchFolder {
  /** By a batch's first frame. */
  readonly #foldings = new WeakMap<Frame, Folding>();

  constructor(
    private readonly router: Router,
    private readonly singleRows: SingleRows,
    private readonly deadLetters: DeadLetters,
  ) {}

  /** Null for any other kind of batch. */
  async fold(frames: readonly Frame[]): Promise<Write[] | null> {
    // Routing opens tables, and that must not happen before the destination has heard of their alterations.
    if (frames.some(({ header }) => header.alters)) return null;
    const folding = this.#foldingOf(frames);
    try {
      while (folding.state instanceof Fold && folding.frameCount < frames.length) {
        const frame = frames[folding.frameCount]!;
        const changes = changesOf(frame);
        if (changes && !this.#knowsTables(frame)) await this.router.learn(changes);
        this.#add(folding, folding.state, changes);
      }
      if (folding.state instanceof Fold) folding.state = folding.state.finish();
      return folding.state;
    } catch (error) {
      this.#foldings.delete(frames[0]!);
      throw error;
    }
  }

  /** Goes on with a batch while the one before it is being written. It asks nothing of the destination, which is busy. */
  foldAhead(frames: readonly Frame[], isWhole = false): void {
    const folding = this.#foldingOf(frames);
    try {
      for (const frame of frames.slice(folding.frameCount)) {
        if (!(folding.state instanceof Fold) || frame.header.alters || !this.#knowsTables(frame)) return;
        this.#add(folding, folding.state, changesOf(frame));
      }
      if (isWhole && folding.state instanceof Fold) folding.state = folding.state.finish();
    } catch {
      // The error comes again when the batch has its turn.
      this.#foldings.delete(frames[0]!);
    }
  }

  /** What was done for these frames so far, if it still holds. */
  #foldingOf(frames: readonly Frame[]): Folding {
    const conditions = [this.router.resets, this.deadLetters.pending, this.deadLetters.revision];
    const known = this.#foldings.get(frames[0]!);
    const fits = Array.isArray(known?.state)
      ? known.frameCount === frames.length
      : known && known.frameCount <= frames.length;
    if (fits && conditions.every((now, at) => now === known!.conditions[at])) return known!;
    const folding = { conditions, frameCount: 0, state: new Fold(false) };
    this.#foldings.set(frames[0]!, folding);
    return folding;
  }

  #knowsTables({ shapes }: Frame): boolean {
    return shapes.every((shape) => this.router.knows(shape));
  }

  #add(folding: Folding, fold: Fold, changes: readonly Change<Shape>[] | null): void {
    const routed = changes && this.router.routeAtOnce(changes);
    folding.state = routed && !routed.some(this.#isUnusual) ? fold.add(routed) : null;
    folding.frameCount++;
  }

  readonly #isUnusual = (change: RoutedChange): boolean => isIncomplete(change) || this.singleRows.needs(change);
}

function changesOf(frame: Frame): Change<Shape>[] | null {
  const steps = readStepsAsSent(frame);
  return steps.every(isChange) ? steps : null;
}
