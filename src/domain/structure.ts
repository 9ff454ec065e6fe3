// A database's structure is all that is not rows: types, defaults, indexes, constraints, views and so on. A source
// reads it in some form, and a destination that knows this form builds it. The flow decides only when, and never looks
// inside. Nothing that is still to be done is stored: each step compares the two ends, so it can follow a crash.

import * as Schema from "effect/Schema";
import type { Finding, FlowError } from "./errors.ts";
import type { HiddenColumn } from "./hidden-column.ts";
import type { PipelineDefinition } from "./pipeline.ts";
import { described } from "./report-fields.ts";
import type { TableName } from "./table-name.ts";
import type { Shape, Target } from "./table.ts";

/** In the order of a first copy. A stage without work is passed over, and a later change of the source repeats some. */
export const STRUCTURE_STAGES = ["structure", "rows", "indexes", "constraints", "statistics", "views", "done"] as const;
export type StructureStage = (typeof STRUCTURE_STAGES)[number];

const StructureItem = Schema.Struct({
  kind: described(Schema.String, "Such as `table`, `index`, `view` or `grant`."),
  name: Schema.String,
  state: Schema.Literals(["missing", "different", "extra", "not-carried"]),
  sql: described(Schema.String, "What would mend it. For what is not carried, the source's own text."),
});
export type StructureItem = typeof StructureItem.Type;

export const StructureReport = Schema.Struct({
  ok: described(Schema.Boolean, "Every item is `not-carried`."),
  items: Schema.Array(StructureItem),
  script: described(Schema.String, "The items' statements, in an order in which they can be run."),
});
export type StructureReport = typeof StructureReport.Type;

/** What a source has read. Each form extends this, and only connectors know the rest. */
export interface SourceStructure {
  readonly form: string;
}

/** What is to be carried, and where to. */
export interface StructureScope {
  readonly definition: PipelineDefinition;
  /** The captured tables. It asks the source, so call it only if they are needed. */
  tables(): Promise<readonly CarriedTable[]>;
  /** The major version of the destination's server. */
  readonly destinationVersion: number;
}

export interface CarriedTable {
  readonly source: Shape;
  /** A column keeps its id through a mapping. */
  readonly target: Target;
  readonly hidden: readonly HiddenColumn[];
}

export interface StructureSource {
  /** That of the structures that `read` gives. */
  readonly form: string;
  /** Differs once the structure has changed. It is polled, and should be cheap. */
  stamp(signal: AbortSignal): Promise<string>;
  /** After a `contention` error it is called again. */
  read(scope: StructureScope, signal: AbortSignal): Promise<SourceStructure>;
}

export interface StructureDestination {
  /** Whether it builds structures of this form, as far as its definition's `structure` asks. */
  accepts(form: string): boolean;
  version(signal: AbortSignal): Promise<number>;
  /** Finds what would keep the structure from being carried, or from being sound. Changes nothing. */
  check(source: StructureSource, definition: PipelineDefinition, signal: AbortSignal): Promise<Finding[]>;
  /** Changes nothing, and needs no run. */
  compare(structure: SourceStructure, signal: AbortSignal): Promise<Omit<StructureReport, "ok">>;
}

/** Builds a structure for one run, on connections of its own. The flow makes one call at a time, unless a method says otherwise. */
export interface StructureBuilder {
  /** The run's writer has altered or copied a table since the last `level`, or dropped what was in its way. */
  readonly disturbed: boolean;
  /** Does the part of `prepare` that needs no structure yet. `prepare` may be called meanwhile. */
  readAhead?(source: StructureSource, destinationVersion: number, signal: AbortSignal): Promise<void>;
  /** Before the first row: makes the types, tables and functions that are missing, without their indexes. */
  prepare(structure: SourceStructure): Promise<void>;
  /**
   * After `prepare`: builds the indexes of these tables while others are copied, where that holds up no write. `level`
   * may be called meanwhile.
   */
  indexEarly?(copied: AsyncIterable<TableName>): Promise<void>;
  /** Makes, alters and drops whatever differs. No copy is under way, and no row is written meanwhile. */
  level(structure: SourceStructure, options: LevelOptions): Promise<LevelOutcome>;
  /**
   * Computes what follows from the rows: statistics and materialized views. Rows may be written meanwhile. `caughtUp`
   * resolves once the destination has all that the source had at the call.
   */
  fill(
    structure: SourceStructure,
    entered: (stage: StructureStage) => void,
    caughtUp: () => Promise<void>,
  ): Promise<void>;
  /** For a cutover: copies the data that no log carries, such as large objects. Resolves to what it could not copy. */
  carryUnlogged(structure: SourceStructure): Promise<readonly UncarriedData[]>;
}

export interface UncarriedData extends Pick<StructureItem, "kind" | "name"> {
  readonly error: FlowError;
}

export interface LevelOptions {
  /** The rows are those of a moment when the source had this structure. If not, no table may be altered or dropped. */
  readonly matchesRows: boolean;
  /** The tables that the last outcome called stale have been copied again. */
  readonly recopied: boolean;
  /** A cutover is near. Constraints that the source's rows can have broken unnoticed are validated again. */
  readonly revalidates?: boolean;
  readonly entered: (stage: StructureStage) => void;
}

export interface LevelOutcome {
  /** What is still not level, and what is not carried. */
  readonly items: readonly StructureItem[];
  /** Why each statement failed that would have mended an item. */
  readonly warnings: readonly Finding[];
  /** The destination's tables that may lack rows, so that they must be copied again. */
  readonly stale: readonly TableName[];
}
