import { VerifyReport } from "../../domain/verification.ts";
import { ForceQuery, VerifyBody } from "../../protocol/requests.ts";
import { requireNotCutOver } from "../../runtime/pipeline/after-cutover.ts";
import { repairByForce } from "../../runtime/pipeline/cutover.ts";
import { withRejections } from "../../runtime/pipeline/dead-letters.ts";
import { callRun, requireActive } from "../../runtime/pipeline/run-calls.ts";
import { pipelineRoute, type Route } from "../route.ts";
import { asJob } from "./jobs.ts";

export const verifyRoutes: readonly Route[] = [
  pipelineRoute(
    "POST /verify",
    {
      summary: "Compare source and destination row by row, and repair what differs",
      reply: VerifyReport,
      job: true,
      query: ForceQuery,
      body: { schema: VerifyBody },
    },
    async (pipeline, { http, body, query }) => {
      await pipeline.refresh();
      if (pipeline.lifecycle.cutOver === null) requireActive(pipeline, "cannot be verified");
      else if (body.repair) {
        requireNotCutOver(pipeline, "a repair", query.force);
        return asJob(pipeline, http, "verify", async (watch) =>
          withRejections(pipeline, await repairByForce(pipeline, body, watch)),
        );
      }
      return asJob(pipeline, http, "verify", async (watch) =>
        withRejections(pipeline, await callRun(pipeline, { kind: "verify", ...body }, watch)),
      );
    },
  ),
];
