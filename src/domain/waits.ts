import { outermost } from "../lib/signals.ts";
import { type Finding, finding } from "./errors.ts";

/** Something that a run waits for, and for how long it has. */
export interface NamedWait {
  readonly cause: Finding;
  readonly forMs: number;
}

interface Named {
  readonly cause: Finding;
  readonly since: number;
}

/** A run is known by its signal, which all its parts and connections already hold, or one that `withScope` made from it. */
const waitsByRun = new WeakMap<AbortSignal, Map<Wait, Named>>();

/**
 * A place where a run may wait. While it has a name, the status shows that as `lag.cause`, and as a warning once it
 * has lasted. Outside a run nobody reads the name. It ends with the run at the latest.
 */
export class Wait {
  private readonly signal: AbortSignal | undefined;

  constructor(signal: AbortSignal | undefined) {
    this.signal = signal && outermost(signal);
  }

  /** How long it has had a name. 0 without one. */
  get forMs(): number {
    const named = this.signal && waitsByRun.get(this.signal)?.get(this);
    return named ? performance.now() - named.since : 0;
  }

  /** Begins the wait, which began `alreadyMs` ago. A later call tells more about it, and keeps its age. */
  name(cause: Finding, alreadyMs = 0): void {
    if (!this.signal) return;
    const waits = waitsByRun.get(this.signal) ?? new Map<Wait, Named>();
    const since = performance.now() - Math.max(this.forMs, alreadyMs);
    waitsByRun.set(this.signal, waits.set(this, { cause, since }));
  }

  end(): void {
    if (this.signal) waitsByRun.get(this.signal)?.delete(this);
  }
}

/** Names `work` as a wait until it settles. */
export function waiting<Result>(
  signal: AbortSignal | undefined,
  cause: Finding,
  work: Promise<Result>,
): Promise<Result> {
  const wait = new Wait(signal);
  wait.name(cause);
  return work.finally(() => wait.end());
}

/** For a step of a start, where nothing more is known than which step it is. */
export function starting(step: string): Finding {
  const fix = "Check that server and the network to it, and look there for SyncFlow's sessions.";
  return finding("warning", "pipeline.waiting", null, `the start is waiting for ${step}.`, fix);
}

/** What the run that has this signal is waiting for. */
export function waitsOf(signal: AbortSignal): NamedWait[] {
  const now = performance.now();
  const waits = signal.aborted ? [] : (waitsByRun.get(outermost(signal))?.values() ?? []);
  return Array.from(waits, ({ cause, since }) => ({ cause, forMs: Math.round(now - since) }));
}
