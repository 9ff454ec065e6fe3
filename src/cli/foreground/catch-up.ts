import { setTimeout as sleep } from "node:timers/promises";
import type { Client } from "../../client/client.ts";
import { Failure, isRefusal } from "../../client/failure.ts";
import { formatDuration } from "../../lib/units.ts";
import type { StatusReply } from "../../protocol/status.ts";
import { monitor, type MonitorOptions } from "./monitor.ts";

// Each call waits for the source's position at the time of that call. While the source is busy, one long call therefore
// succeeds sooner than many short ones.
const MAX_CALL_MS = 3_600_000;

/** Shows progress until all that the source has committed by now is delivered. */
export async function catchUp(
  api: Client,
  id: string,
  timeout: number | undefined,
  interrupt: AbortSignal,
  display: Pick<MonitorOptions, "announce" | "printed"> = {},
): Promise<StatusReply> {
  const done = new AbortController();
  const signal = AbortSignal.any([interrupt, done.signal]);
  const following = monitor(api, id, signal, display);
  const waiting = waitForCatchUp(api, id, timeout ?? Infinity, signal);
  try {
    await Promise.race([following, waiting]);
    return await waiting;
  } catch (error) {
    if (!isRefusal(error, 409)) throw error;
    const status = await api.status(id);
    throw status.error ? new Failure(status.error) : error;
  } finally {
    done.abort();
    await following.catch(() => {});
  }
}

async function waitForCatchUp(api: Client, id: string, timeout: number, signal: AbortSignal): Promise<StatusReply> {
  for (const deadline = performance.now() + timeout; performance.now() < deadline;) {
    const query = { timeout: `${Math.ceil(Math.min(MAX_CALL_MS, deadline - performance.now()))}ms` };
    try {
      return await api.catchUp(id, { ...query, signal });
    } catch (error) {
      if (isRefusal(error, 503)) await sleep(1000, undefined, { signal });
      else if (!isRefusal(error, 504)) throw error;
    }
  }
  const fix = "Run the same command again: it continues from here.";
  throw new Failure({ code: "sync.timed-out", message: `not caught up after ${formatDuration(timeout)}`, fix });
}
