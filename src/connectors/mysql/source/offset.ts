import { FlowError } from "../../../domain/errors.ts";
import type { LogPoint } from "../../../domain/position.ts";
import type { TableName } from "../../../domain/table-name.ts";
import type { StoredChoice } from "../../common/table-choice.ts";
import type { LoggedReference } from "./logged-references.ts";

export interface BinlogPosition {
  readonly file: string;
  readonly position: number;
}

/** Where the stream continues, and the stream's state at that position. Stored as JSON. */
export interface Offset {
  readonly version: 1;
  /** The id of the server whose binlog `place` refers to. */
  readonly server: string;
  /** The binlog file and position. Null while only `gtids` is known, as after a failover. */
  readonly place: BinlogPosition | null;
  /** When the file was created. It distinguishes the file from a later one with the same name. */
  readonly begunAt: number | null;
  /** The GTIDs that have been read. Null if the server has them off, or if they are not known. */
  readonly gtids: string | null;
  /** Added to a file's number in a point, so that points keep increasing after a failover to another binlog. */
  readonly shift: number;
  readonly point: string;
  /** The state of `ReadPoints`: a point for each table id. */
  readonly horizon: Readonly<Record<string, string>>;
  /** The XA transactions that are prepared but not committed, each with the tables that it wrote. */
  readonly prepared: Readonly<Record<string, readonly TableName[]>>;
  /** The state of `NonPlainColumns`. */
  readonly accents?: readonly string[];
  /** See `unloggedPosition`. */
  readonly unlogged?: string;
  /** The state of `TableChoice`. */
  readonly choice?: StoredChoice;
  /** The state of `LoggedReferences`. */
  readonly references?: readonly LoggedReference[] | undefined;
}

/** A point has 24 bits for the file's number and 40 for the position: a huge transaction takes a file past 4 GB. */
export const POSITION_BITS = 40n;

export function parseOffset(text: string): Offset {
  const offset = JSON.parse(text) as Offset;
  if (offset.version === 1 && typeof offset.server === "string") return offset;
  throw new FlowError(
    "source.replaced",
    "the checkpoint does not hold a binlog position that this build can read.",
    "Point the pipeline at the database that it read, or resync it to copy every table from this one.",
  );
}

/** Reads the row that `SourceContext.statusStatement` returns. */
export function logEndOf(status: Record<string, string | null>): BinlogPosition {
  return { file: status.File!, position: Number(status.Position) };
}

export function fileNumber(file: string): number {
  return Number(file.slice(file.lastIndexOf(".") + 1));
}

export function pointOf({ file, position }: BinlogPosition, shift: number): LogPoint {
  return (BigInt(fileNumber(file) + shift) << POSITION_BITS) + BigInt(position);
}
