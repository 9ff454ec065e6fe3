import { Failure } from "./failure.ts";

const FIRST_PAUSE_MS = 250;
const LONGEST_PAUSE_MS = 1500;

/** These come with 422 as the queue's outages do, but the node will never be able to read the frame. */
const UNREADABLE: readonly string[] = ["queue.frame-version", "queue.unknown-format"];

export interface RetryOptions {
  readonly signal?: AbortSignal | undefined;
  /** Hears of each failure that is tried again, and of how many there have been in a row. It may throw to give up. */
  readonly onRetry?: ((error: Failure, failures: number) => void) | undefined;
}

/** Decides which failures a follower outlasts, and waits between its attempts. */
export class Retries {
  /** How many attempts in a row have failed. */
  failures = 0;
  #answered = false;

  constructor(private readonly options: RetryOptions) {}

  succeeded(): void {
    this.failures = 0;
    this.#answered = true;
  }

  /** Throws the error unless it may pass. */
  async failed(error: unknown): Promise<void> {
    if (!(error instanceof Failure) || !isTemporary(error, this.#answered)) throw error;
    const wait = Math.min(LONGEST_PAUSE_MS, FIRST_PAUSE_MS * 2 ** this.failures++);
    this.options.onRetry?.(error, this.failures);
    await pause(wait, this.options.signal);
  }
}

/** `answered` says that SyncFlow has answered at this address before. */
function isTemporary({ code, status = 0 }: Failure, answered: boolean): boolean {
  if (code === "api.unreachable" || status === 408 || status === 429 || status >= 500) return true;
  // Some proxies answer 404, or with a page of their own, while the service behind them restarts.
  if (code === "api.not-syncflow") return answered && status !== 401 && status !== 403;
  return status === 422 && !UNREADABLE.includes(code);
}

/** Opens the stream again whenever it is lost. */
export async function* reconnecting<Item>(
  open: () => AsyncIterable<Item>,
  options: RetryOptions,
): AsyncGenerator<Item, void, undefined> {
  for (const retries = new Retries(options); ;) {
    try {
      for await (const item of open()) {
        retries.succeeded();
        yield item;
      }
    } catch (error) {
      await retries.failed(error);
    }
  }
}

export async function pause(ms: number, signal?: AbortSignal): Promise<void> {
  signal?.throwIfAborted();
  await new Promise<void>((resolve) => {
    const end = (): void => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", end);
      resolve();
    };
    const timer = setTimeout(end, ms);
    signal?.addEventListener("abort", end);
  });
  signal?.throwIfAborted();
}
