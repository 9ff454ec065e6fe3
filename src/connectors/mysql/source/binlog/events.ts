import { inflateRawSync, inflateSync } from "node:zlib";
import { Reader } from "./reader.ts";

// An event begins with its time (4 bytes), type (1), server id (4), length (4), end position (4) and flags (2).
export const [TYPE_AT, SERVER_AT, LENGTH_AT, END_AT, FLAGS_AT, HEADER_BYTES] = [4, 5, 9, 13, 17, 19];
const THREAD_SPECIFIC = 0x04;
export const ARTIFICIAL = 0x20;
export const IGNORABLE = 0x80;

export const EVENT = {
  query: 2,
  rotate: 4,
  formatDescription: 15,
  xid: 16,
  executeLoad: 18,
  tableMap: 19,
  incident: 26,
  heartbeat: 27,
  gtid: 33,
  anonymousGtid: 34,
  previousGtids: 35,
  xaPrepare: 38,
  partialUpdate: 39,
  payload: 40,
  taggedGtid: 42,
  mariaGtid: 162,
  compressedQuery: 165,
} as const;

/**
 * The event types that change no row:
 * - the server's stop, and Group Replication's own events;
 * - a statement's variables and files (the statement itself is checked), and its text beside its rows;
 * - MariaDB's checkpoints, GTID lists and start of encryption.
 */
export const WITHOUT_EFFECT: ReadonlySet<number> = new Set([
  3, 5, 9, 11, 13, 14, 17, 28, 29, 36, 37, 41, 160, 161, 163, 164,
]);

export interface RowsKind {
  readonly operation: "insert" | "update" | "delete";
  /** The header has a part of variable length. */
  readonly extended: boolean;
  readonly compressed: boolean;
}

export const ROWS_KINDS: (RowsKind | undefined)[] = Array.from({ length: 256 });
for (const [step, operation] of (["insert", "update", "delete"] as const).entries()) {
  ROWS_KINDS[23 + step] = { operation, extended: false, compressed: false };
  ROWS_KINDS[30 + step] = { operation, extended: true, compressed: false };
  ROWS_KINDS[166 + step] = { operation, extended: false, compressed: true };
  ROWS_KINDS[169 + step] = { operation, extended: true, compressed: true };
}
ROWS_KINDS[EVENT.partialUpdate] = { operation: "update", extended: true, compressed: false };

export interface Query {
  readonly database: string;
  readonly text: Buffer;
  /** The bits of the session's sql_mode. */
  readonly mode: number;
  /** The id of a collation of the character set that `text` is in. */
  readonly collation: number | undefined;
  /** The id of a collation of the character set that the statement's strings were converted to. */
  readonly connectionCollation: number | undefined;
  /** The statement failed at the source after it had changed something. */
  readonly failed: boolean;
  /** The statement may have run on a temporary table, which hides a real table of the same name. */
  readonly mayUseTemporaryTable: boolean;
  /** The databases that it read or wrote, also through triggers, views and functions. Only MySQL logs them. */
  readonly accessed: readonly string[] | "many";
}

/** By their codes, the sizes of the status variables that we have no use for. */
const SKIPPED_STATUS_BYTES: Readonly<Record<number, number>> = { 0: 4, 3: 4, 7: 2, 8: 2, 9: 8, 10: 4 };
const MAX_LISTED_DATABASES = 16;

export function readQuery(event: Buffer): Query {
  const reader = new Reader(event, HEADER_BYTES + 8);
  const [databaseLength, error, statusLength] = [reader.uint(1), reader.uint(2), reader.uint(2)];
  if (event[TYPE_AT] === EVENT.executeLoad) reader.take(13);
  const status = new Reader(reader.take(statusLength));
  let mode = 0;
  let collation: number | undefined;
  let connectionCollation: number | undefined;
  // Status variables carry no length, so an unknown one cannot be skipped. The ones that we need come first.
  let accessed: Query["accessed"] | undefined;
  while (!status.done && !accessed) {
    const code = status.uint(1);
    if (code in SKIPPED_STATUS_BYTES) status.take(SKIPPED_STATUS_BYTES[code]!);
    else if (code === 1) mode = status.take(8).readUIntLE(0, 6);
    else if (code === 5 || code === 6) status.take(status.uint(1));
    else if (code === 4) [collation, connectionCollation] = [status.uint(2), status.uint(2), status.uint(2)];
    else if (code === 11) for (const _ of ["user", "host"]) status.take(status.uint(1));
    else if (code === 12) accessed = readDatabases(status);
    else break;
  }
  const database = reader.take(databaseLength + 1).toString("utf8", 0, databaseLength);
  const text = event[TYPE_AT] === EVENT.compressedQuery ? inflateEvent(reader.rest()) : reader.rest();
  const mayUseTemporaryTable = (event[FLAGS_AT]! & THREAD_SPECIFIC) !== 0;
  return {
    database,
    text,
    mode,
    collation,
    connectionCollation,
    failed: error !== 0,
    mayUseTemporaryTable,
    accessed: accessed ?? [],
  };
}

function readDatabases(status: Reader): Query["accessed"] {
  const count = status.uint(1);
  return count > MAX_LISTED_DATABASES ? "many" : status.rest().toString().split("\0").slice(0, count);
}

/** Decompresses part of a MariaDB event: a byte that gives the size of the length, the length, then zlib data. */
export function inflateEvent(bytes: Buffer): Buffer {
  return inflateSync(bytes.subarray(1 + (bytes[0]! & 7)));
}

/** Decompresses a value of a MariaDB COMPRESSED column. */
export function inflateValue(bytes: Buffer): Buffer {
  const header = bytes[0] ?? 0;
  if (header === 0) return bytes.subarray(1);
  return (header & 8 ? inflateRawSync : inflateSync)(bytes.subarray(1 + (header & 7)));
}
