import type { BreakerPolicy } from "../../actors/events.ts";
import type { ControlDatabase } from "../control/database.ts";
import type { EventLog } from "../control/event-log.ts";
import type { Lease } from "../control/lease.ts";
import type { PipelineTable } from "../control/pipeline-table.ts";
import type { ControlMarks, FlowStore, PipelineFlow } from "../domain/pipeline-flow.ts";
import type { PipelineDefinition, PipelineIdentity, SourceDefinition, SyncSettings } from "../domain/pipeline.ts";
import type { Source } from "../domain/source.ts";
import type { Peers } from "./cluster/peers.ts";
import type { Logger } from "./log.ts";

export interface FlowRequest {
  readonly identity: PipelineIdentity;
  readonly definition: PipelineDefinition;
  readonly formerSources: readonly SourceDefinition[];
  readonly settings: SyncSettings;
  readonly store: FlowStore;
  readonly control: ControlMarks;
}

/** What all pipelines of one process share. */
export interface Node {
  readonly database: ControlDatabase;
  readonly lease: Lease;
  readonly peers: Peers;
  readonly pipelines: PipelineTable;
  readonly events: EventLog;
  readonly log: Logger;
  readonly sync: SyncSettings;
  readonly breaker: BreakerPolicy;
  createFlow(request: FlowRequest): PipelineFlow;
  /** A source that belongs to no pipeline, and so is only looked at. */
  createSource(definition: SourceDefinition): Source;
}
