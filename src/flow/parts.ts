import type { Destination } from "../domain/destination.ts";
import type { FlowStore } from "../domain/pipeline-flow.ts";
import type { DestinationDefinition, PipelineDefinition, SyncSettings } from "../domain/pipeline.ts";
import type { Queue, Retention } from "../domain/queue.ts";
import type { Source } from "../domain/source.ts";

/** All that one pipeline's data path is made of. */
export interface FlowParts {
  readonly definition: PipelineDefinition;
  readonly settings: SyncSettings;
  readonly retention: Retention;
  readonly source: Source;
  readonly queue: Queue;
  readonly destination: Destination;
  readonly store: FlowStore;
  /** Under an identity of its own: it must share no checkpoint, claim or letter with the pipeline. */
  replayDestination(definition: DestinationDefinition): Destination;
}
