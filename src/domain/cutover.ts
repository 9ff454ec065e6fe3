import type { PipelineDefinition, PipelineIdentity } from "./pipeline.ts";
import type { TableName } from "./table-name.ts";
import type { CutoverReport } from "./verification.ts";

export interface CutoverRequest {
  /** The source is made to refuse the application's writes. */
  readonly freeze?: boolean | undefined;
  /** A pipeline from the destination back to the source is started. */
  readonly reverse?: boolean | undefined;
  /** It goes ahead although the destination lacks some structure, or data that the log does not carry. */
  readonly force?: boolean | undefined;
}

/**
 * Makes a database refuse the application's writes, while reads and SyncFlow's own sessions go on. The database itself
 * records the freeze and what it replaced, so anyone can lift it, at any time. No call takes a signal: each has limits
 * of its own, and must have ended before the next begins.
 */
export interface Freezer {
  /** Changes nothing, and fails as `freeze` would now. */
  check(request: CutoverRequest): Promise<void>;
  /** Once it resolves, no transaction from before can commit a write. After a failure, call `lift`. */
  freeze(request: CutoverRequest): Promise<void>;
  /** Resolves to false if SyncFlow had not frozen the database. */
  lift(): Promise<boolean>;
}

/** A pipeline turned round. */
export interface WayBack {
  readonly definition: Pick<PipelineDefinition, "source" | "destination" | "mappings">;
  /** Each of the new database's tables that it must read, and the old one's that it must write. */
  readonly tables: readonly { readonly from: TableName; readonly to: TableName }[];
}

export interface PreparedCutover {
  readonly report: CutoverReport;
  /** The run's count of events when the source was last found quiet. */
  readonly eventCount: number;
}

const SUFFIX = "-back";
const LONGEST_ID = 48;

export function reverseIdOf(id: string): string {
  return id.slice(0, LONGEST_ID - SUFFIX.length) + SUFFIX;
}

/** A reverse pipeline begins each transaction with this, so that `original` knows those in its log and skips them. */
export function reverseMark(original: PipelineIdentity): string {
  return `syncflow_back_${original.instance}`;
}
