import type { Capabilities, Destination } from "../domain/destination.ts";
import type { ControlMarks, FlowStore } from "../domain/pipeline-flow.ts";
import type { DestinationDefinition, PipelineDefinition, SyncSettings } from "../domain/pipeline.ts";
import type { Queue, Retention } from "../domain/queue.ts";
import type { Source } from "../domain/source.ts";

/** All that one pipeline's data path is made of. */
export interface FlowParts {
  readonly definition: PipelineDefinition;
  readonly settings: SyncSettings;
  readonly retention: Retention;
  readonly source: Source;
  /** The sources that edits have replaced, each with its address for messages. */
  readonly formerSources: readonly { readonly source: Source; readonly location: string }[];
  readonly queue: Queue;
  readonly destination: Destination;
  /** Where set, every change is also sent there as a record, before the checkpoint commits. */
  readonly changeTopic: Destination | null;
  readonly store: FlowStore;
  readonly control: ControlMarks;
  /** It has an identity of its own, so that it shares no checkpoint, table or dead letter with the pipeline. */
  replayDestination(definition: DestinationDefinition): Destination;
}

/** The destination's capabilities, as they are for this pipeline. What went to the change topic cannot be taken back. */
export function capabilitiesOf({ destination: { capabilities }, changeTopic }: FlowParts): Capabilities {
  return changeTopic ? { ...capabilities, atomicWrites: false, hasChangeTopic: true } : capabilities;
}
