import { setImmediate as nextTurn } from "node:timers/promises";
import type { Write } from "../../domain/table-writer.ts";
import type { DeadLetters } from "../dead-letters/dead-letters.ts";
import { isChange } from "../frames/format.ts";
import { type Frame, readSteps } from "../frames/reader.ts";
import { Fold } from "./fold.ts";
import type { Router } from "./router.ts";
import { isIncomplete } from "./set-path.ts";
import type { RoutedChange, SingleRows } from "./write-path.ts";

interface Folded {
  readonly frameCount: number;
  /** All that a fold depends on besides its frames, as it was when the fold began. */
  readonly conditions: readonly unknown[];
  readonly writes: Promise<Write[] | null>;
}

/**
 * Folds the usual batch, which holds only changes. It goes a frame at a time, so that the changes never all exist as
 * objects at once.
 */
export class BatchFolder {
  /** By a batch's first frame. */
  readonly #folded = new WeakMap<Frame, Folded>();

  constructor(
    private readonly router: Router,
    private readonly singleRows: SingleRows,
    private readonly deadLetters: DeadLetters,
  ) {}

  /** Null for any other kind of batch. */
  async fold(frames: readonly Frame[]): Promise<Write[] | null> {
    const known = this.#folded.get(frames[0]!);
    const holds =
      known?.frameCount === frames.length && this.#conditions().every((now, at) => now === known.conditions[at]);
    return (holds && (await known.writes)) || this.#remember(frames, this.#conditions(), this.#fold(frames, false));
  }

  /** Starts on a batch while the one before it is being written. It asks nothing of the destination, which is busy. */
  foldAhead(frames: readonly Frame[]): void {
    // Any error comes again when the batch has its turn.
    void this.#remember(
      frames,
      this.#conditions(),
      this.#fold(frames, true).catch(() => null),
    );
  }

  #remember(frames: readonly Frame[], conditions: unknown[], writes: Promise<Write[] | null>): Promise<Write[] | null> {
    this.#folded.set(frames[0]!, { frameCount: frames.length, conditions, writes });
    return writes;
  }

  #conditions(): unknown[] {
    return [this.router.resets, this.deadLetters.pending, this.deadLetters.revision];
  }

  async #fold(frames: readonly Frame[], ahead: boolean): Promise<Write[] | null> {
    // Routing opens tables, and that must not happen before the destination has heard of their alterations.
    if (frames.some(({ header }) => header.alters)) return null;
    const fold = new Fold(false);
    const isUnusual = (change: RoutedChange): boolean => isIncomplete(change) || this.singleRows.needs(change);
    for (const frame of frames) {
      // The batch that is being written must get its turns at the socket.
      if (ahead) await nextTurn();
      if (ahead && !frame.shapes.every((shape) => this.router.knows(shape))) return null;
      const steps = readSteps(frame);
      const routed = steps.every(isChange) ? await this.router.routeAtOnce(steps) : null;
      if (!routed || routed.some(isUnusual)) return null;
      fold.add(routed);
    }
    return fold.finish();
  }
}
