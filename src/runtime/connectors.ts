import type { Destination } from "../domain/destination.ts";
import { fatal, type Side } from "../domain/errors.ts";
import type { PipelineFlow } from "../domain/pipeline-flow.ts";
import type { DestinationDefinition, PipelineIdentity, SourceDefinition } from "../domain/pipeline.ts";
import type { Source } from "../domain/source.ts";
import { parseServerUrl } from "../domain/url.ts";
import type { FlowParts } from "../flow/parts.ts";
import { createPipelineFlow } from "../flow/pipeline-flow.ts";
import { replayIdentity } from "../flow/replay/elsewhere.ts";
import { createPostgresDestination } from "../postgres/destination/destination.ts";
import { createPostgresSource } from "../postgres/source/source.ts";
import { withDefaultSchema } from "./engines.ts";

/** By the URL's scheme. */
const SOURCES: Readonly<Record<string, (pipeline: PipelineIdentity, definition: SourceDefinition) => Source>> = {
  postgres: createPostgresSource,
  postgresql: createPostgresSource,
};

const DESTINATIONS: Readonly<
  Record<string, (pipeline: PipelineIdentity, definition: DestinationDefinition) => Destination>
> = {
  postgres: createPostgresDestination,
  postgresql: createPostgresDestination,
};

/** Connects to nothing. */
export function createFlow({
  identity,
  ...parts
}: Omit<FlowParts, "source" | "destination" | "replayDestination"> & { identity: PipelineIdentity }): PipelineFlow {
  const { source } = parts.definition;
  const destination = withDefaultSchema(source, parts.definition.destination);
  const flow = createPipelineFlow({
    ...parts,
    definition: { ...parts.definition, destination },
    source: connector(SOURCES, source.url, "source")(identity, source),
    destination: connector(DESTINATIONS, destination.url, "destination")(identity, destination),
    replayDestination: (other) =>
      connector(DESTINATIONS, other.url, "destination")(replayIdentity(identity, other), other),
  });
  return {
    ...flow,
    replay: (request, watch) =>
      flow.replay({ ...request, destination: withDefaultSchema(source, request.destination) }, watch),
  };
}

function connector<Create>(registry: Readonly<Record<string, Create>>, url: string, side: Side): Create {
  const { scheme } = parseServerUrl(url);
  if (Object.hasOwn(registry, scheme)) return registry[scheme]!;
  throw fatal(side, "scheme", `this build has no ${side} for ${scheme}://.`, "Upgrade SyncFlow, or change the URL.");
}
