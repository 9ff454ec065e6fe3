import { CutoverQuery, timeoutMs } from "../../protocol/requests.ts";
import { CutoverReply, StoredCutoverReply, UnfreezeReply } from "../../protocol/status.ts";
import { cutOver, storedCutover, unfreeze } from "../../runtime/pipeline/cutover.ts";
import { pipelineRoute, type Route } from "../route.ts";

export const cutoverRoutes: readonly Route[] = [
  pipelineRoute(
    "POST /cutover",
    {
      summary: "Finish a migration: catch up, set the destination's sequences, and stop",
      reply: CutoverReply,
      query: CutoverQuery,
    },
    (pipeline, { query: { timeout, ...request }, http }) =>
      cutOver(pipeline, request, timeoutMs({ timeout }), http.req.raw.signal),
  ),
  pipelineRoute(
    "GET /cutover",
    { summary: "The stored result of the cutover", reply: StoredCutoverReply },
    storedCutover,
  ),
  pipelineRoute("POST /unfreeze", { summary: "Let the source take writes again", reply: UnfreezeReply }, unfreeze),
];
