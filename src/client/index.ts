// What `syncflow/client` exports.
import type { JobReply, JobResult } from "../protocol/jobs.ts";
import { type Client, clientOver } from "./client.ts";
import { type ClientOptions, Connection } from "./connection.ts";

export function createClient(options: ClientOptions): Client {
  return clientOver(new Connection(options));
}

export { Failure as SyncFlowError } from "./failure.ts";

export type Job = JobReply<JobResult>;
export type { Client, ClientOptions };
export type { ErrorCode } from "../domain/error-catalogue.ts";
export type { Finding } from "../domain/errors.ts";
export type { Mapping, Rule } from "../domain/pipeline.ts";
export type { KeptChange as Change, ReplayPlan, ReplayReport } from "../domain/replay.ts";
export type { SourceListing } from "../domain/source-listing.ts";
export type { StructureReport } from "../domain/structure.ts";
export type { VerifyReport } from "../domain/verification.ts";
export type { ChangesReply as ChangePage } from "../protocol/changes.ts";
export type { DeadLetterReply as DeadLetter } from "../protocol/dead-letters.ts";
export type { HistoryItem } from "../protocol/history.ts";
export type { PipelineInput as PipelineDefinition, PlanReply as Plan } from "../protocol/pipelines.ts";
export type { StatusReply as Status } from "../protocol/status.ts";
export type { ChangesOptions } from "./changes.ts";
