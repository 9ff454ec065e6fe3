import { StructureReport } from "../../domain/structure.ts";
import { pipelineRoute, type Route } from "../route.ts";

export const structureRoutes: readonly Route[] = [
  pipelineRoute(
    "GET /structure",
    {
      summary: "Compare the structure of source and destination, and give the SQL that levels it",
      reply: StructureReport,
    },
    async (pipeline, { http }) => {
      await pipeline.refresh();
      return pipeline.flow.structure(http.req.raw.signal);
    },
  ),
];
