import type { Command } from "../../../actors/events.ts";
import { ForceQuery, timeoutMs, TimeoutQuery } from "../../protocol/requests.ts";
import { StatusReply } from "../../protocol/status.ts";
import { catchUp } from "../../runtime/pipeline/catch-up.ts";
import { command } from "../../runtime/pipeline/commands.ts";
import { statusOf } from "../../runtime/pipeline/status.ts";
import { pipelineRoute, type Route } from "../route.ts";

export const captureRoutes: readonly Route[] = [
  pipelineRoute(
    "POST /capture/start",
    { summary: "Check the pipeline and start it", reply: StatusReply, query: ForceQuery, conditional: true },
    async (pipeline, { query, http }) => {
      await command(pipeline, "START", { ...query, signal: http.req.raw.signal, ifMatch: http.req.header("If-Match") });
      return statusOf(pipeline);
    },
  ),
  commandRoute("STOP", "Stop the pipeline, keeping its offset"),
  commandRoute("PAUSE", "Pause the pipeline"),
  commandRoute("RESUME", "Resume a paused pipeline"),
  pipelineRoute("GET /capture/status", { summary: "The pipeline's status", reply: StatusReply }, statusOf),
  pipelineRoute(
    "POST /catch-up",
    { summary: "Wait until all that the source has committed is delivered", reply: StatusReply, query: TimeoutQuery },
    async (pipeline, { query, http }) => {
      await catchUp(pipeline, timeoutMs(query), http.req.raw.signal);
      return statusOf(pipeline);
    },
  ),
];

function commandRoute(type: Command["type"], summary: string): Route {
  return pipelineRoute(
    `POST /capture/${type.toLowerCase()}`,
    { summary, reply: StatusReply, conditional: true },
    async (pipeline, { http }) => {
      await command(pipeline, type, { ifMatch: http.req.header("If-Match") });
      return statusOf(pipeline);
    },
  );
}
