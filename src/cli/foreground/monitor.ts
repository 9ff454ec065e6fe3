import { setTimeout as sleep } from "node:timers/promises";
import type { Client } from "../../client/client.ts";
import { Failure, isRefusal } from "../../client/failure.ts";
import type { StatusReply } from "../../protocol/status.ts";
import { LiveArea } from "../terminal/live-area.ts";
import { findingLines, print, problemLines, warn } from "../terminal/print.ts";
import { RateMeter, summary, tableLines } from "./progress.ts";

const POLL_MS = 500;

export interface MonitorOptions {
  readonly outlastFailure?: boolean;
  /** Ends the monitor at the first status for which it is true. */
  readonly until?: (status: StatusReply) => boolean;
  /** Gives lines that are printed above the progress, and stay. */
  readonly announce?: (status: StatusReply) => readonly string[];
  /** The problems that are printed already. Monitors that follow one another share it. */
  readonly printed?: Set<string>;
}

/**
 * Shows a pipeline's progress, and each of its warnings and errors once, until `signal` is aborted. Throws if the
 * pipeline fails or is deleted, unless `outlastFailure` is set.
 */
export async function monitor(api: Client, id: string, signal: AbortSignal, options: MonitorOptions = {}) {
  const { outlastFailure = false, until, announce, printed = new Set() } = options;
  const area = new LiveArea();
  const meter = new RateMeter();

  function printNewProblems(problems: ReadonlyMap<string, readonly string[]>): void {
    for (const [key, lines] of problems) {
      if (printed.has(key)) continue;
      area.clear();
      warn(...lines);
    }
    printed.clear();
    for (const key of problems.keys()) printed.add(key);
  }

  async function show(): Promise<boolean> {
    const status = await api.status(id, { signal });
    const { items } = await api.tables(id, { signal });
    const problems = new Map(status.warnings.map((each) => [`${each.code} ${each.table}`, findingLines(each)]));
    if (status.error && status.status !== "FAILED") problems.set(status.error.code, problemLines(status.error));
    const announced = announce?.(status) ?? [];
    if (announced.length > 0) area.clear();
    print(...announced);
    printNewProblems(problems);
    if (until?.(status)) return true;

    const sample = { status, tables: items, rate: meter.read(status.eventCount, performance.now()) };
    area.show([...tableLines(sample), summary(sample)], summary(sample));
    if (status.status === "FAILED" && status.error && !outlastFailure) throw new Failure(status.error);
    return false;
  }

  try {
    while (!signal.aborted) {
      const isDone = await show().catch((error: unknown) => {
        if (signal.aborted) return;
        if (!(isRefusal(error, 503) || (outlastFailure && isRefusal(error, 404)))) throw error;
        printNewProblems(new Map([[error.code, problemLines(error)]]));
      });
      if (isDone) return;
      await sleep(POLL_MS, undefined, { signal }).catch(() => {});
    }
  } finally {
    area.clear();
  }
}
