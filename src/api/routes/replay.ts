import * as Schema from "effect/Schema";
import { DestinationSchema } from "../../config/definition/schema.ts";
import { ReplayReport } from "../../domain/replay.ts";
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
    async (pipeline, { http, query: { table, limit = DEFAULT_LIMIT, ...range } }) => {
      const { instance } = pipeline.lifecycle.summary;
      const tables = table === undefined ? table : [table];
      return { ...(await pipeline.flow.changes({ ...rangeOf(range), tables }, limit, http.req.raw.signal)), instance };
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
    (pipeline, { http, body: { after, since, until, ...rest } }) => {
      const request = { ...rest, ...rangeOf({ after, since, until }) };
      return asJob(pipeline, http, "replay", async (watch) => {
        const { log } = pipeline.node;
        const report = await pipeline.flow
          .replay(request, watch, ({ message, code, fix }) => log.warn(message, { pipeline: pipeline.id, code, fix }))
          .catch((error: unknown) => Promise.reject(asConflict(error)));
        log.info("changes replayed", { pipeline: pipeline.id, events: report.events });
        return report;
      });
    },
  ),
];
