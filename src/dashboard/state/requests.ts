import { useEffect, useMemo, useState } from "preact/hooks";
import type { Failure } from "../../client/failure.ts";
import { toFailure } from "./api.ts";

const RETRY_MS = 3000;

/** What a result came from. They are compared one by one, like the dependencies of a hook. */
export type Inputs = readonly unknown[];

interface Loaded<Value> {
  readonly value?: Value;
  readonly failure?: Failure;
}

/**
 * State that belongs to `inputs`. It is undefined again as soon as they change, and a setter from before the change,
 * such as one that a slow reply calls, has no effect.
 */
export function useResult<Value>(inputs: Inputs): [Value | undefined, (value: Value | undefined) => void] {
  const slot = useMemo<{ value?: Value }>(() => ({}), [...inputs]);
  const [, redraw] = useState({});
  const set = (value: Value | undefined): void => {
    slot.value = value;
    redraw({});
  };
  return [slot.value, set];
}

/**
 * Loads the value that belongs to `inputs`, and drops it when they change. It loads again after a failure, `everyMs`
 * after each reply, and when `refreshOn` changes. During those loads the last value stays shown.
 */
export function useLoaded<Value>(
  load: (signal: AbortSignal) => Promise<Value>,
  inputs: Inputs,
  everyMs?: number,
  refreshOn: Inputs = [],
): Loaded<Value> {
  const [loaded = {}, setLoaded] = useResult<Loaded<Value>>(inputs);
  useEffect(() => {
    const obsolete = new AbortController();
    let { value } = loaded;
    const scheduleLoad = (wait?: number): void => {
      if (wait) setTimeout(() => (document.hidden ? scheduleLoad(wait) : void run()), wait);
    };
    async function run(): Promise<void> {
      if (obsolete.signal.aborted) return;
      try {
        value = await load(obsolete.signal);
        if (!obsolete.signal.aborted) setLoaded({ value });
        scheduleLoad(everyMs);
      } catch (error) {
        if (!obsolete.signal.aborted) setLoaded({ value, failure: toFailure(error) });
        scheduleLoad(RETRY_MS);
      }
    }
    void run();
    return () => obsolete.abort();
  }, [...inputs, ...refreshOn, everyMs]);
  return loaded;
}

export interface Action {
  readonly busy: boolean;
  readonly failure: Failure | undefined;
  /** Does nothing while earlier work is under way. */
  readonly run: (work: () => Promise<unknown>) => void;
}

/** A refusal belongs to `inputs`: give the fields and the state that could mend its cause. */
export function useAction(inputs: Inputs = []): Action {
  const [busy, setBusy] = useState(false);
  const [failure, setFailure] = useResult<Failure>(inputs);
  const run = (work: () => Promise<unknown>): void => {
    if (busy) return;
    setBusy(true);
    setFailure(undefined);
    void work()
      .catch((error: unknown) => setFailure(toFailure(error)))
      .finally(() => setBusy(false));
  };
  return { busy, failure, run };
}
