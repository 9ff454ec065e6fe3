import { openApiDocument } from "../openapi/document.ts";
import { pipelineFileSchema } from "../openapi/pipeline-file.ts";
import { route, type Route } from "../route.ts";

/** The routes, followed by those that describe them. */
export function withDescriptions(described: readonly Route[]): readonly Route[] {
  const routes: readonly Route[] = [
    ...described,
    route({ method: "GET", path: "/openapi.json", summary: "This document" }, async () => openApiDocument(routes)),
    route({ method: "GET", path: "/pipeline.schema.json", summary: "The JSON Schema of pipeline files" }, async () =>
      pipelineFileSchema(),
    ),
  ];
  return routes;
}
