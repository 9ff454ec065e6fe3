import * as Schema from "effect/Schema";
import { DestinationSchema } from "../../config/definition/schema.ts";
import { ReplayPlan, ReplayReport } from "../../domain/replay.ts";
import type { Watch } from "../../domain/task.ts";
import { locationOf } from "../../lib/url.ts";
import { ChangesReply } from "../../protocol/changes.ts";
import { ChangesQuery, DEFAULT_LIMIT, rangeOf, ReplayOptions } from "../../protocol/requests.ts";
import { asConflict } from "../../runtime/pipeline/run-calls.ts";
import { pipelineRoute, type Route } from "../route.ts";
import { asJob } from "./jobs.ts";

const ReplayBody = Schema.Struct({ destination: DestinationSchema, ...ReplayOptions.fields });

export const replayRoutes: readonly Route[] = [
  pipelineRoute(
    "GET /changes",
    { summary: "List delivered changes that are still kept", reply: ChangesReply, query: ChangesQuery },
    async (pipeline, { http, query: { table, order, limit = DEFAULT_LIMIT, ...range } }) => {
      const { instance } = pipeline.lifecycle.summary;
      const tables = table === undefined ? table : [table];
      return {
        ...(await pipeline.flow.changes({ ...rangeOf(range), tables, order }, limit, http.req.raw.signal)),
        instance,
      };
    },
  ),
  pipelineRoute(
    "POST /replay",
    {
      summary: "Write kept changes to another destination",
      reply: ReplayReport,
      job: true,
      body: { schema: ReplayBody },
    },
    (pipeline, { http, body: { destination, tables, skipRejected, ...range } }) => {
      const request = { destination, tables, skipRejected, ...rangeOf(range) };
      const replay = async (watch: Watch): Promise<ReplayReport> => {
        const { log } = pipeline.node;
        const report = await pipeline.flow
          .replay(request, watch, ({ message, code, fix }) => log.warn(message, { pipeline: pipeline.id, code, fix }))
          .catch((error: unknown) => Promise.reject(asConflict(error)));
        log.info("changes replayed", { pipeline: pipeline.id, events: report.events });
        return report;
      };
      return asJob(pipeline, http, "replay", replay, { destination: locationOf(destination.url), tables, ...range });
    },
  ),
  pipelineRoute(
    "POST /replay/plan",
    {
      summary: "Tell what a replay would do to each table, and write nothing",
      reply: ReplayPlan,
      body: { schema: ReplayBody },
    },
    (pipeline, { http, body: { destination, tables, skipRejected, ...range } }) =>
      pipeline.flow
        .planReplay({ destination, tables, skipRejected, ...rangeOf(range) }, http.req.raw.signal)
        .catch((error: unknown) => Promise.reject(asConflict(error))),
  ),
];
