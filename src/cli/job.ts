import { setTimeout as sleep } from "node:timers/promises";
import type { Client } from "../client/client.ts";
import { Failure } from "../client/failure.ts";
import type { TaskProgress } from "../domain/task.ts";
import type { JobReply } from "../protocol/jobs.ts";
import { LiveArea } from "./terminal/live-area.ts";
import { warn } from "./terminal/print.ts";

const MAX_POLL_MS = 500;

/**
 * Waits for a job, with a line of progress. An interrupt cancels it. `describe` makes the line, and is absent with
 * --json, which prints only the reply.
 */
export async function awaitJob<Result>(
  api: Client,
  id: string,
  started: JobReply<Result>,
  describe?: (progress: TaskProgress) => string,
): Promise<Result> {
  let job = started;
  const area = new LiveArea(warn);
  let interrupted = false;
  const interrupt = (): void => void (interrupted = true);
  process.once("SIGINT", interrupt).once("SIGTERM", interrupt);
  try {
    for (let pause = 25; job.state === "running"; pause = Math.min(2 * pause, MAX_POLL_MS)) {
      const line = job.progress && describe?.(job.progress);
      if (line) area.show([line], line);
      await sleep(pause);
      job = await api[interrupted ? "cancelJob" : "job"]<Result>(id, job.id);
    }
  } finally {
    area.clear();
    process.off("SIGINT", interrupt).off("SIGTERM", interrupt);
  }
  if (job.error) throw new Failure(job.error, job.error.status);
  return job.result!;
}

export function percent(share: number): string {
  return `${Math.floor(100 * share)}%`;
}
