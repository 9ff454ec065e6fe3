import { client } from "./api.ts";
import { store } from "./store.ts";

const RETRY_MS = 1500;

let current = new AbortController();

/** A browser allows six connections to a host across all tabs, so a tab opens one stream, and none while hidden. */
export function connect(): void {
  current.abort();
  current = new AbortController();
  if (!document.hidden || !store.getSnapshot().context.latest) void follow(current.signal);
}

export function setToken(token: string | null): void {
  if (token === null) sessionStorage.removeItem("token");
  else sessionStorage.setItem("token", token);
  store.trigger.tokenGiven({ token });
  connect();
}

async function follow(replaced: AbortSignal): Promise<void> {
  while (!replaced.aborted) {
    await listen(replaced).catch(() => {});
    if (replaced.aborted || store.getSnapshot().context.connection === "locked") return;
    store.trigger.lost();
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}

async function listen(signal: AbortSignal): Promise<void> {
  for await (const latest of client.followStatuses({ signal, onRetry: () => store.trigger.lost() })) {
    store.trigger.received({ latest });
    // A hidden tab needed only its first statuses, so this closes its stream.
    if (document.hidden) connect();
  }
}
