import * as Schema from "effect/Schema";
import { FindingSchema, ProblemSchema } from "./problem-schemas.ts";
import { described, NamedRow } from "./report-fields.ts";
import type { Watch } from "./task.ts";

export interface VerifyRequest {
  /** Names or patterns. Every table is verified if this is absent. */
  readonly tables?: readonly string[];
  readonly repair?: boolean;
}

const DifferenceKind = Schema.Literals(["missing", "extra", "different"]);
export type DifferenceKind = typeof DifferenceKind.Type;

const DifferingKey = Schema.Struct({
  kind: DifferenceKind,
  /** The source's column names, with mapped values. The whole row if the table has no key. */
  key: NamedRow,
  deadLetter: Schema.optionalKey(described(Schema.Int, "The pending dead letter that holds this row's change.")),
});
export type DifferingKey = typeof DifferingKey.Type;

const Repair = Schema.Struct({
  by: Schema.Literals(["rows", "copy"]),
  mended: described(Schema.Boolean, "A second comparison found no difference."),
  left: Schema.optionalKey(described(Schema.Int, "The rows that still differ, if it is not mended.")),
  problem: Schema.optionalKey(described(ProblemSchema, "Why it is not mended.")),
  rejection: Schema.optionalKey(
    described(
      Schema.Struct({ deadLetter: Schema.Int, error: ProblemSchema }),
      "One row that the destination rejected. Like any dead letter's error, this one may quote the row.",
    ),
  ),
});

const TableVerdict = Schema.Struct({
  table: Schema.String,
  rows: described(Schema.Int, "The source's rows that pass the mapping's filter."),
  missing: Schema.Int,
  extra: Schema.Int,
  different: Schema.Int,
  keys: described(Schema.Array(DifferingKey), "A sample of the rows that differ."),
  deadLetters: Schema.Int,
  /** Why the table's rows could not be compared, or what is wrong with its columns. */
  problem: Schema.optionalKey(ProblemSchema),
  repair: Schema.optionalKey(Repair),
});
export type TableVerdict = typeof TableVerdict.Type;

export function differingRows({ missing, extra, different }: TableVerdict): number {
  return missing + extra + different;
}

/** By table id, what a verify has found equal so far. A later one can go on from there. Stored as JSON. */
export type Bookmark = Readonly<Record<string, EqualRows>>;

export interface EqualRows {
  /** A digest of the key's columns. If they have changed, the table is compared from its start. */
  readonly key: string;
  readonly rows: number;
  /** The last key that was compared. Null once the whole table was. */
  readonly through: string | null;
}

export const VerifyReport = Schema.Struct({
  ok: described(Schema.Boolean, "Every table was compared, and none differed before any repair."),
  tables: Schema.Array(TableVerdict),
});
export type VerifyReport = typeof VerifyReport.Type;

/** Lets the caller of a verify also keep its place, so that another can go on from there. */
export interface VerifyWatch extends Watch {
  /** What an earlier verify under the same definition found equal. Those rows are not compared again. */
  readonly bookmark?: Bookmark;
  /** Nobody is waiting for the report, so the verify leaves the databases alone for half of the time. */
  readonly background?: boolean;
  /** No snapshot is open while this runs. */
  sliceEnded?(bookmark: Bookmark): Promise<void>;
  /** Every table is compared, and a repair is about to begin. */
  repairing?(report: VerifyReport): Promise<void>;
}

const SequenceOutcome = Schema.Struct({
  source: described(Schema.String, "The source's sequence, or its column if the counter has no name."),
  lastValue: described(Schema.NullOr(Schema.String), "The last value that the source generated, if any."),
  set: described(Schema.Array(Schema.String), "The destination's sequences that now continue from that value."),
});
export type SequenceOutcome = typeof SequenceOutcome.Type;

export const CutoverReport = Schema.Struct({
  sequences: Schema.Array(SequenceOutcome),
  warnings: described(Schema.Array(FindingSchema), "Includes one for each sequence that the destination lacks."),
});
export type CutoverReport = typeof CutoverReport.Type;
