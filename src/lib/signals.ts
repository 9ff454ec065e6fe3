import { addAbortListener } from "node:events";

/** Settles with `work`, or rejects with the signal's reason if that is aborted first. `work` is not stopped. */
export async function orAborted<Result>(work: Promise<Result>, signal: AbortSignal): Promise<Result> {
  let listener: Disposable | undefined;
  const aborted = new Promise<never>((_, reject) => (listener = addAbortListener(signal, () => reject(signal.reason))));
  try {
    return await Promise.race([work, aborted]);
  } finally {
    listener?.[Symbol.dispose]();
  }
}

const outerSignals = new WeakMap<AbortSignal, AbortSignal>();

/** The signal that `withScope` made this one from, through any number of scopes. */
export function outermost(signal: AbortSignal): AbortSignal {
  const outer = outerSignals.get(signal);
  return outer ? outermost(outer) : signal;
}

/** Gives `work` a signal that is aborted when the work ends, or earlier with `outer`. That closes what it opened. */
export async function withScope<Result>(
  work: (signal: AbortSignal) => Promise<Result>,
  outer?: AbortSignal,
): Promise<Result> {
  const scope = new AbortController();
  const signal = outer ? AbortSignal.any([scope.signal, outer]) : scope.signal;
  if (outer) outerSignals.set(signal, outer);
  try {
    return await work(signal);
  } finally {
    scope.abort();
  }
}

/** A signal that is aborted `graceMs` after `signal` is, or after this call if that is later. */
export function afterGrace(signal: AbortSignal, graceMs: number): AbortSignal {
  const later = new AbortController();
  addAbortListener(signal, () => setTimeout(() => later.abort(signal.reason), graceMs).unref());
  return later.signal;
}

/** Does not begin `work` once `signal` is aborted. Work that is under way then has `graceMs` before `force` is called. */
export async function withGrace<Result>(
  work: () => Promise<Result>,
  signal: AbortSignal,
  graceMs: number,
  force: () => void,
): Promise<Result> {
  signal.throwIfAborted();
  let timer: NodeJS.Timeout | undefined;
  const listener = addAbortListener(signal, () => (timer = setTimeout(force, graceMs)));
  try {
    return await work();
  } finally {
    listener[Symbol.dispose]();
    clearTimeout(timer);
  }
}
