import type { Operation } from "./change.ts";
import type { Finding } from "./errors.ts";
import type { DestinationDefinition } from "./pipeline.ts";

/** Times are microseconds since 1970 on the source's clock, and both are inclusive. */
export interface ChangeRange {
  /** A position, itself left out. */
  readonly after?: string;
  readonly since?: number;
  readonly until?: number;
  /** The source's names, or patterns. */
  readonly tables?: readonly string[];
}

/** By the source's column names, as the mapping makes the values. One that the change did not carry is left out. */
export type ChangedRow = Readonly<Record<string, string | null>>;

export interface KeptChange {
  readonly position: string;
  readonly table: string;
  readonly operation: Operation;
  readonly before: ChangedRow | null;
  readonly after: ChangedRow | null;
  readonly committedAt: string;
}

export interface ChangePage {
  /** The position of the oldest change that is kept, and of the last one delivered. */
  readonly oldest: string | null;
  readonly newest: string | null;
  readonly items: readonly KeptChange[];
  /** The `after` of the next page. It passes over changes to other tables too. */
  readonly next: string | null;
  /** The page is full, and the range goes on. */
  readonly more: boolean;
  /** Changes at the start of the range are no longer kept. */
  readonly gap: boolean;
}

export interface ReplayRequest extends ChangeRange {
  readonly destination: DestinationDefinition;
  /** Count the changes that the destination refuses, rather than fail at the first. */
  readonly skipRejected?: boolean;
}

export interface ReplayReport {
  /** Changes written. */
  readonly events: number;
  readonly rejected: number;
  /** Of the last change in the range. */
  readonly position: string | null;
  readonly warnings: readonly Finding[];
}
