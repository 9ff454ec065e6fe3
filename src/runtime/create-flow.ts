import type { ConnectorFactories } from "../connectors/registry.ts";
import { outboxesOf } from "../domain/outbox.ts";
import type { PipelineFlow } from "../domain/pipeline-flow.ts";
import type { PipelineIdentity, SourceDefinition } from "../domain/pipeline.ts";
import { mergedDestination } from "../flow/merge/destination.ts";
import type { FlowParts } from "../flow/parts.ts";
import { createPipelineFlow } from "../flow/pipeline-flow.ts";
import { replayIdentity } from "../flow/replay/guard.ts";
import { locationOf } from "../lib/url.ts";

interface FlowOptions extends Omit<
  FlowParts,
  "source" | "formerSources" | "destination" | "changeTopic" | "replayDestination"
> {
  readonly identity: PipelineIdentity;
  readonly formerSources: readonly SourceDefinition[];
  readonly connectors: ConnectorFactories;
}

/** Connects to nothing. */
export function createFlow({ identity, connectors, formerSources, ...parts }: FlowOptions): PipelineFlow {
  const { source } = parts.definition;
  const definition = { ...parts.definition, ...connectors.withDefaults(parts.definition) };
  const mapped = definition.mappings?.map(({ table }) => table);
  const outboxes = outboxesOf(definition.mappings);
  const hasOutbox = outboxes.length > 0;
  const flow = createPipelineFlow({
    ...parts,
    definition,
    source: connectors.source(identity, {
      source: { ...source, mapped, outboxes, wholeRows: definition.destination.format === "plain" },
      destination: definition.destination,
    }),
    formerSources: formerSources.map((former) => ({
      source: connectors.source(identity, { source: former, destination: definition.destination }),
      location: locationOf(former.url),
    })),
    destination: mergedDestination(
      connectors.destination(identity, {
        ...definition,
        destination: { ...definition.destination, reverses: definition.reverses, hasOutbox },
      }),
      definition.destination.merge,
    ),
    changeTopic: connectors.changeTopic(identity, definition),
    replayDestination: (destination) =>
      mergedDestination(
        connectors.destination(replayIdentity(identity, destination), {
          source,
          destination: { ...destination, structure: "keys", hasOutbox },
        }),
        destination.merge,
      ),
  });
  return {
    ...flow,
    plan: (stored, signal) => flow.plan({ ...stored, ...connectors.withDefaults(stored) }, signal),
    replay(request, ...rest) {
      const { destination } = connectors.withDefaults({ source, destination: request.destination });
      return flow.replay({ ...request, destination }, ...rest);
    },
  };
}
