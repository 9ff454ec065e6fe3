import type { CutoverRequest } from "../../domain/cutover.ts";
import type { DeadLetterRequest } from "../../domain/dead-letter.ts";
import type { ErrorCode } from "../../domain/error-catalogue.ts";
import type { Finding, Problem } from "../../domain/errors.ts";
import type { InputError } from "../../domain/input-error.ts";
import type { Progress, RunGauges } from "../../domain/pipeline-flow.ts";
import type { TaskProgress } from "../../domain/task.ts";
import type { VerifyRequest } from "../../domain/verification.ts";
import type { JobReply } from "../../protocol/jobs.ts";
import type { RefusalReason } from "../refusal.ts";

/** A request that only the pipeline's owner can carry out, since it needs the run. */
export type RunCall =
  | ({ readonly kind: "verify" } & VerifyRequest)
  | ({ readonly kind: "cutover"; readonly timeoutMs: number } & CutoverRequest)
  | { readonly kind: "markCutover" | "closeCutover" | "lateWrite" | "beginAtLogEnd" }
  | ({ readonly kind: "deadLetters"; readonly force?: boolean } & DeadLetterRequest);

/** The part of a pipeline's status that only its owner knows. */
export interface OwnerStatus {
  /** Null without a connected run. Its tables are empty unless they were asked for. */
  readonly progress: Progress | null;
  readonly gauges: RunGauges | null;
  readonly retainedBytes: number;
  /** The warnings of the latest check. */
  readonly warnings: readonly Finding[];
}

export type CallState =
  | { readonly state: "running"; readonly progress: TaskProgress | null }
  | { readonly state: "done"; readonly result: object }
  | { readonly state: "failed"; readonly reason: RefusalReason; readonly problem: Problem }
  | { readonly state: "invalid"; readonly code: ErrorCode; readonly issues: InputError["issues"] }
  /** The node does not own the pipeline, or no longer. */
  | { readonly state: "elsewhere" };

/**
 * The requests between nodes, with their responses. A pipeline is named by its `instance`. Nodes of different builds
 * exchange these during an upgrade, so renaming a key or a field needs a new VERSION in notify-channel.ts.
 */
export interface PeerRequests {
  readonly readings: (body: {
    readonly instances: readonly string[];
    readonly tables: boolean;
  }) => Readonly<Record<string, OwnerStatus>>;
  /** Starts the call unless `id` is already known, and returns its state. */
  readonly call: (body: { readonly instance: string; readonly id: string; readonly call: RunCall }) => CallState;
  readonly cancelCall: (body: { readonly id: string }) => null;
  readonly jobs: (body: { readonly instance: string; readonly cancel?: string }) => readonly JobReply[];
  /** The sender owns fewer pipelines, and offers to take one. */
  readonly share: (body: { readonly session: string }) => null;
}

export type RequestBody<Kind extends keyof PeerRequests> = Parameters<PeerRequests[Kind]>[0];
export type ResponseBody<Kind extends keyof PeerRequests> = ReturnType<PeerRequests[Kind]>;
export type RequestHandlers = {
  readonly [Kind in keyof PeerRequests]: (body: RequestBody<Kind>) => Promise<ResponseBody<Kind>>;
};
