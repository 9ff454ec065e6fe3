import { randomUUID } from "node:crypto";
import type { Watch } from "../domain/task.ts";
import type { JobReply } from "../protocol/jobs.ts";
import { refuse } from "./refusal.ts";

const MAX_RUNNING = 4;
const FINISHED_KEPT = 20;

export interface Job {
  reply: JobReply;
  readonly outcome: Promise<object>;
  cancel(): void;
}

/** One pipeline's long-running requests on this node, such as a verify. They are lost when the process ends. */
export class Jobs {
  readonly #jobs = new Map<string, Job>();

  start(
    kind: JobReply["kind"],
    work: (watch: Watch) => Promise<object>,
    explain: (error: unknown) => JobReply["error"],
    request?: JobReply["request"],
  ): Job {
    const finished = this.#all().filter(({ reply }) => reply.state !== "running");
    if (this.#jobs.size - finished.length >= MAX_RUNNING) {
      const message = `the pipeline has ${MAX_RUNNING} jobs running already.`;
      throw refuse("conflict", "job.too-many", message, "Wait for one of them to end, or cancel it.");
    }
    for (const { reply } of finished.slice(0, -FINISHED_KEPT)) this.#jobs.delete(reply.id);

    const scope = new AbortController();
    const update = (change: Partial<JobReply>): void => void (job.reply = { ...job.reply, ...change });
    const watch: Watch = { signal: scope.signal, progressed: (progress) => update({ progress }) };
    const startedAt = new Date().toISOString();
    const job: Job = {
      reply: {
        id: randomUUID(),
        kind,
        state: "running",
        startedAt,
        request,
        progress: null,
        result: null,
        error: null,
      },
      outcome: Promise.resolve(watch)
        .then(work)
        .catch((error: unknown) => Promise.reject(scope.signal.reason ?? error)),
      cancel: () => scope.abort(refuse("conflict", "job.cancelled", `the ${kind} was cancelled.`, "Ask for it again.")),
    };
    job.outcome.then(
      (result) => update({ state: "done", result }),
      (error: unknown) => update({ state: scope.signal.aborted ? "cancelled" : "failed", error: explain(error) }),
    );
    this.#jobs.set(job.reply.id, job);
    return job;
  }

  #all(): Job[] {
    return [...this.#jobs.values()];
  }

  /** Lists the jobs, oldest first. If `cancel` is a job's id, first cancels that job and waits for it to end. */
  async list(cancel = ""): Promise<JobReply[]> {
    const job = this.#jobs.get(cancel);
    job?.cancel();
    await job?.outcome.catch(() => {});
    return this.#all().map(({ reply }) => reply);
  }

  /** Resolves once every job has cleaned up. */
  async cancelAll(): Promise<void> {
    for (const job of this.#jobs.values()) job.cancel();
    await Promise.allSettled(this.#all().map(({ outcome }) => outcome));
  }
}
