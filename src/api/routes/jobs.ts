import { addAbortListener } from "node:events";
import type { Context } from "hono";
import type { Watch } from "../../domain/task.ts";
import { itemsOf } from "../../protocol/items.ts";
import { JobReply } from "../../protocol/jobs.ts";
import { allJobs, findJob } from "../../runtime/cluster/all-jobs.ts";
import { withoutPasswords } from "../../runtime/log.ts";
import type { Pipeline } from "../../runtime/pipeline/pipeline.ts";
import { explainError } from "../problem.ts";
import { pipelineRoute, type Route } from "../route.ts";

export const jobRoutes: readonly Route[] = [
  pipelineRoute(
    "GET /jobs",
    { summary: "List the latest jobs, oldest first", reply: itemsOf(JobReply) },
    async (pipeline) => ({ items: await allJobs(pipeline) }),
  ),
  pipelineRoute(
    "GET /jobs/{job}",
    { summary: "Read a job's progress and result", reply: JobReply },
    (pipeline, { http }) => findJob(pipeline, http.req.param("job") ?? ""),
  ),
  pipelineRoute("DELETE /jobs/{job}", { summary: "Cancel a job", reply: JobReply }, (pipeline, { http }) =>
    findJob(pipeline, http.req.param("job") ?? "", { cancel: true }),
  ),
];

/** Replies when `work` is done, or at once with a job on `Prefer: respond-async`. */
export async function asJob(
  pipeline: Pipeline,
  http: Context,
  kind: JobReply["kind"],
  work: (watch: Watch) => Promise<object>,
  request?: JobReply["request"],
): Promise<object> {
  const explain = (error: unknown): JobReply["error"] => {
    const [status, { code, message, fix }] = explainError(error, pipeline.node.log);
    return { status, code, message: withoutPasswords(message), fix };
  };
  const job = pipeline.jobs.start(kind, work, explain, request);
  if (/(?:^|,)\s*respond-async\s*(?:[,;]|$)/i.test(http.req.header("Prefer") ?? "")) {
    const location = `/api/pipelines/${pipeline.id}/jobs/${job.reply.id}`;
    return http.json(job.reply, 202, { Location: location, "Preference-Applied": "respond-async" });
  }
  // Cancel the job if the client disconnects or already has, since nobody else waits for its result.
  addAbortListener(http.req.raw.signal, () => job.cancel());
  return job.outcome;
}
