import type { Cut } from "../../domain/cut.ts";
import type { LogPoint } from "../../domain/position.ts";

/**
 * Work that needs the stream and a snapshot to show the same moment. The stream waits until it resolves. `frame` is the
 * last one before the cut. If it resolves to true, it has taken the cut over and will close it.
 */
export type CutTask = (cut: Cut, frame: number) => Promise<boolean>;

/** What the rest of a run has asked of capture. Capture looks at it between the source's transactions. */
export class CaptureRequests {
  #interrupted = false;
  readonly #tableEdits: (() => void)[] = [];
  readonly #cutTasks: CutTask[] = [];
  #waiters: { readonly point: LogPoint; resolve(frame: number): void }[] = [];

  constructor(
    private readonly wakeStream: () => void,
    private cutRequested: boolean,
  ) {}

  /** Makes capture stop reading at the next commit, and look at its clocks and requests. */
  interrupt(): void {
    this.#interrupted = true;
    this.wakeStream();
  }

  requestCut(): void {
    this.cutRequested = true;
    this.interrupt();
  }

  /** `edit` may change the captured tables. */
  betweenTransactions(edit: () => void): void {
    this.#tableEdits.push(edit);
    this.interrupt();
  }

  /** Runs `task` at the next cut after which no table needs another. */
  atCleanCut(task: CutTask): void {
    this.#cutTasks.push(task);
    this.interrupt();
  }

  /** Resolves to a frame by which all below `point` is queued, once no cut or copy is outstanding. */
  whenQueued(point: LogPoint): Promise<number> {
    return new Promise((resolve) => {
      this.#waiters.push({ point, resolve });
      this.interrupt();
    });
  }

  // The rest is for capture itself.

  get interrupted(): boolean {
    return this.#interrupted;
  }

  get needsCut(): boolean {
    return this.cutRequested;
  }

  get taskWaits(): boolean {
    return this.#cutTasks.length > 0;
  }

  get awaited(): boolean {
    return this.#waiters.length > 0;
  }

  resume(): void {
    this.#interrupted = false;
  }

  applyTableEdits(): void {
    for (const edit of this.#tableEdits.splice(0)) edit();
  }

  /** Whether a cut was requested. A request that comes after this needs another cut. */
  takeCutRequest(): boolean {
    const requested = this.cutRequested;
    this.cutRequested = false;
    return requested;
  }

  /** For a cut that capture itself needs. It interrupts nothing. */
  addCutRequest(): void {
    this.cutRequested = true;
  }

  takeCutTask(): CutTask | undefined {
    return this.#cutTasks.shift();
  }

  /** All below `point` is queued by `frame`. That counts only if no request here may still lead to a copy. */
  queuedUpTo(point: LogPoint, frame: number): void {
    if (!this.awaited || this.cutRequested || this.#tableEdits.length > 0) return;
    for (const waiter of this.#waiters) if (waiter.point <= point) waiter.resolve(frame);
    this.#waiters = this.#waiters.filter((waiter) => waiter.point > point);
  }
}
