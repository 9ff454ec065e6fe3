import { createStore } from "@xstate/store";
import { useEffect, useState } from "preact/hooks";
import type { StatusesReply } from "../../protocol/status.ts";

const WINDOW_MS = 120_000;
const SAMPLE_MS = 900;
/** If two samples are further apart than this, the page was not receiving statuses between them. */
export const GAP_MS = 6000;

export interface Sample {
  readonly at: number;
  readonly eventCount: number;
  /** Events per second since the previous sample, if there is one. */
  readonly rate: number | null;
  readonly lagMs: number;
  readonly depth: number;
}

interface DashboardState {
  readonly path: string;
  /** The query of the address, with its question mark. */
  readonly search: string;
  readonly connection: "connecting" | "live" | "lost" | "locked";
  readonly token: string | null;
  readonly latest: StatusesReply | null;
  /** The key is the pipeline's `instance`. */
  readonly samples: ReadonlyMap<string, readonly Sample[]>;
}

const INITIAL_STATE: DashboardState = {
  path: location.pathname,
  search: location.search,
  connection: "connecting",
  token: sessionStorage.getItem("token"),
  latest: null,
  samples: new Map(),
};

export const store = createStore({
  context: INITIAL_STATE,
  on: {
    navigated: (state): DashboardState => ({ ...state, path: location.pathname, search: location.search }),
    lost: (state): DashboardState => ({ ...state, connection: "lost" }),
    // A hidden tab receives no statuses, so the ones that it has are old when it is shown again.
    shownAgain: (state): DashboardState =>
      state.connection === "live" ? { ...state, connection: "connecting" } : state,
    locked: (state): DashboardState => ({ ...state, connection: "locked", latest: null }),
    tokenGiven: (state, { token }: { token: string | null }): DashboardState => ({
      ...state,
      token,
      connection: "connecting",
      latest: null,
    }),
    received: (state, { latest }: { latest: StatusesReply }): DashboardState => ({
      ...state,
      connection: "live",
      latest,
      samples: addSamples(state.samples, latest),
    }),
  },
});

export function useDashboard(): DashboardState {
  const [state, setState] = useState(store.getSnapshot().context);
  useEffect(() => {
    const subscription = store.subscribe(({ context }) => setState(context));
    setState(store.getSnapshot().context);
    return () => subscription.unsubscribe();
  }, []);
  return state;
}

/** Whether the statuses on the page are those of now. */
export function useIsLive(): boolean {
  return useDashboard().connection === "live";
}

export function navigate(address: string): void {
  if (address !== location.pathname + location.search) history.pushState(null, "", address);
  store.trigger.navigated();
}

function addSamples(earlier: DashboardState["samples"], latest: StatusesReply): DashboardState["samples"] {
  const at = Date.parse(latest.at);
  return new Map(
    latest.items.map(({ instance, eventCount, lag, queue }) => {
      const kept = earlier.get(instance)?.filter((sample) => at - sample.at <= WINDOW_MS) ?? [];
      const last = kept.at(-1);
      if (last && at - last.at < SAMPLE_MS) return [instance, kept];
      const rate =
        last && at - last.at < GAP_MS ? (1000 * Math.max(0, eventCount - last.eventCount)) / (at - last.at) : null;
      return [instance, [...kept, { at, eventCount, rate, lagMs: lag.ms, depth: queue.depth }]];
    }),
  );
}
