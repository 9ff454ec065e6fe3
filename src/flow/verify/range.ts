import type { Rows, SourceRanges } from "../../domain/cut.ts";
import { type PendingDeadLetter, shortKey } from "../../domain/dead-letter.ts";
import { ALL_KEYS, type KeyRange } from "../../domain/key-range.ts";
import { decodeRow, keyOf, type Row } from "../../domain/row.ts";
import type { StoredRows } from "../../domain/snapshot-reader.ts";
import type { DifferenceKind, DifferingKey } from "../../domain/verification.ts";
import { mapRows } from "../capture/row-mapper.ts";
import { replaceUnfit } from "../delivery/unfit-values.ts";
import type { Throttle } from "../throttle.ts";
import { compare, type Pass } from "./compare.ts";
import type { PairedTable } from "./snapshot-pair.ts";
import type { Tally } from "./tally.ts";

const SHOWN_KEYS = 100;
const SHOWN_CHARACTERS = 256;
const ROWS_PER_READ = 10_000;

/** The table is locked, or was altered on either side since the pair was taken. */
export class TableChanged extends Error {}

export interface TableOptions {
  readonly deadLetters: readonly PendingDeadLetter[];
  /** The most keys to remember for a repair. */
  readonly maxKeys: number;
  /** When the slice should end, by `performance.now()`. */
  readonly deadline: number;
  readonly throttle: Throttle;
  /** Told how many of the table's rows were read so far, and whether some are being read again to locate differences. */
  read(rows: number, locating: boolean): void;
}

/** Both ends of a table in one pair of snapshots. */
export interface OpenTable extends TableOptions {
  readonly table: PairedTable;
  readonly source: SourceRanges;
  /** Null if the destination lacks the table, or one of its columns. */
  readonly stored: StoredRows | null;
  /** What the source read last, which tells how wide the rows are. */
  lastRead?: { readonly rows: number; readonly bytes: number };
}

/** Whether the databases can tell by themselves that a range is equal. A mapping is applied only in SyncFlow. */
export function hasSums({ table, source, stored }: OpenTable): boolean {
  return table.plan.rows === null && source.sumMethod !== null && source.sumMethod === stored?.sumMethod;
}

/** Adds the range to the tally if its sums are equal. Null if they are not, which only the rows can explain. */
export async function compareSums(open: OpenTable, tally: Tally, range: KeyRange): Promise<Tally | null> {
  const { verdict } = tally;
  const summing = open.source.sum(range).then((sum) => {
    if (sum === "changed") return sum;
    countRead(open, sum.rows, sum.bytes);
    open.read(verdict.rows + sum.rows, false);
    return sum;
  });
  const both = [summing, open.stored!.sum(range)] as const;
  // Neither side may still be reading when a failure of the other is passed on.
  await Promise.allSettled(both);
  const [atSource, atDestination] = await Promise.all(both);
  if (atSource === "changed" || atDestination === "changed") throw new TableChanged();
  if (atSource.rows !== atDestination.rows || atSource.hash !== atDestination.hash) return null;
  return { ...tally, verdict: { ...verdict, rows: verdict.rows + atSource.rows } };
}

/** Reads the range's rows at both ends, and adds what differs to the tally. */
export async function compareRows(open: OpenTable, tally: Tally, range: KeyRange): Promise<Tally> {
  const { table, stored } = open;
  const { key } = table.plan.shape;
  const deadLetterIds = new Map(
    open.deadLetters.flatMap(({ id, key: now, formerKey }) => [[formerKey, id] as const, [now, id] as const]),
  );
  const keys = [...tally.verdict.keys];
  let repairKeys = tally.repairKeys && { stale: [...tally.repairKeys.stale], extra: [...tally.repairKeys.extra] };
  const found = (kind: DifferenceKind, row: Row): void => {
    const text = keyOf(row, key);
    const deadLetter = deadLetterIds.get(shortKey(text));
    if (keys.length < SHOWN_KEYS) keys.push({ kind, key: shown(table, row), ...(deadLetter && { deadLetter }) });
    repairKeys?.[kind === "extra" ? "extra" : "stale"].push(text);
    if (repairKeys && repairKeys.stale.length + repairKeys.extra.length > open.maxKeys) repairKeys = null;
  };

  const counts = await compare({
    key,
    source: sourcePass(open, range, tally.verdict.rows),
    destination: async (take) => {
      const reader = { maxRows: ROWS_PER_READ, take: async ({ bytes }: Rows) => take(bytes, bytes) };
      if ((await stored?.scan(range, reader)) === "changed") throw new TableChanged();
    },
    // Without a key, a history cannot tell which row an update replaced.
    allowsExtra: table.target.keepsRows || (table.target.mode === "append" && key.length === 0),
    wantsRows: () => keys.length < SHOWN_KEYS || repairKeys !== null,
    found,
  });
  const verdict = { ...tally.verdict, keys };
  for (const name of ["rows", "missing", "extra", "different"] as const) verdict[name] += counts[name];
  return { ...tally, verdict, repairKeys };
}

function sourcePass(open: OpenTable, range: KeyRange, rowsBefore: number): Pass {
  const { table, source, stored } = open;
  let [count, locating] = [rowsBefore, false];
  return async (take) => {
    const outcome = await source.scan(range, {
      maxRows: ROWS_PER_READ,
      async take(rows) {
        // A table that cannot be read in ranges can only be kept to the rate within its snapshot.
        if (range === ALL_KEYS) await open.throttle.wait();
        countRead(open, rows.count, rows.bytes.length);
        const mapped = mapRows(table.plan, rows);
        const sent = table.replacesUnfit ? { ...mapped, bytes: replaceUnfit(mapped.bytes, table.plan.shape) } : mapped;
        if (mapped.count > 0) take((stored?.asStored ? await stored.asStored(sent) : sent).bytes, mapped.bytes);
        if (!locating) count += mapped.count;
        open.read(count, locating);
      },
    });
    if (outcome === "changed") throw new TableChanged();
    locating = true;
  };
}

function countRead(open: OpenTable, rows: number, bytes: number): void {
  open.throttle.count(bytes);
  open.lastRead = { rows, bytes };
}

function shown({ plan: { shape } }: PairedTable, row: Row): DifferingKey["key"] {
  const values = decodeRow(row);
  const places = shape.key.length > 0 ? shape.key : [...shape.columns.keys()];
  return Object.fromEntries(places.map((place) => [shape.columns[place]!.name, shortened(values[place] ?? null)]));
}

function shortened(value: string | null): string | null {
  if (value === null || value.length <= SHOWN_CHARACTERS) return value;
  // It is copied through a Buffer, since a slice would keep the whole value in memory.
  return `${Buffer.from(value.slice(0, SHOWN_CHARACTERS)).toString()}…`;
}
