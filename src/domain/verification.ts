import type { Finding, Problem } from "./errors.ts";

export interface VerifyRequest {
  /** Names or patterns; every table if absent. */
  readonly tables?: readonly string[];
  readonly repair?: boolean;
}

export type DifferenceKind = "missing" | "extra" | "different";

export interface DifferingKey {
  readonly kind: DifferenceKind;
  /** By the source's column names, with the values that the mapping makes. Without a key, the whole row. */
  readonly key: Readonly<Record<string, string | null>>;
  /** The pending letter that holds this row's change. */
  readonly deadLetter?: number;
}

export interface TableVerdict extends Readonly<Record<DifferenceKind, number>> {
  readonly table: string;
  /** The source's, after the mapping's filter. */
  readonly rows: number;
  /** Some of those that differ. */
  readonly keys: readonly DifferingKey[];
  readonly deadLetters: number;
  /** Why its rows could not be compared. */
  readonly problem?: Problem;
  /** `mended`: a second comparison found no difference. */
  readonly repair?: { readonly by: "rows" | "copy"; readonly mended: boolean };
}

export interface VerifyReport {
  /** Every table was compared and none differed, before any repair. */
  readonly ok: boolean;
  readonly tables: readonly TableVerdict[];
}

export interface SequenceOutcome {
  /** The source's sequence, or the column where the counter has no name. */
  readonly source: string;
  /** The last value that the source handed out; null if it has handed out none. */
  readonly lastValue: string | null;
  /** The destination's that now go on from there. Empty where it has none. */
  readonly set: readonly string[];
}

export interface CutoverReport {
  readonly sequences: readonly SequenceOutcome[];
  /** One for each sequence that the destination lacks. */
  readonly warnings: readonly Finding[];
}
