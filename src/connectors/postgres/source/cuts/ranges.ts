import type { SourceRanges } from "../../../../domain/cut.ts";
import { leadingColumns } from "../../../../domain/key-range.ts";
import type { Shape } from "../../../../domain/table.ts";
import { chunksOf } from "../../../../lib/chunks.ts";
import type { Connection } from "../../connection.ts";
import { canBound, RangeQueries, SUM_METHOD } from "../../key-ranges.ts";
import { columnList, identifier, qualified } from "../../quote.ts";
import type { Relation } from "../catalog/relations.ts";

/** The time to plan a UNION ALL grows faster than the square of its length, so long ones are planned in pieces. */
const LEAVES_PER_QUERY = 25;

/** `withLock` runs a read while the leaves are locked, unless they have changed since the snapshot. */
export function sourceRanges(
  connection: Connection,
  shape: Shape,
  leaves: readonly Relation[],
  withLock: <Result>(read: () => Promise<Result>) => Promise<Result | "changed">,
): SourceRanges {
  const key = shape.key.map((place) => shape.columns[place]!);
  const keyNames = key.map(({ name }) => name);
  const pieces = leaves.length > 0 ? [...chunksOf(leaves, LEAVES_PER_QUERY)] : [[]];
  const queries = new RangeQueries(
    connection,
    pieces.map((piece) => rowsQuery(shape, piece)),
    keyNames,
  );
  return {
    boundColumns: leadingColumns(key.map(({ type }) => canBound(type))),
    sumMethod: SUM_METHOD,
    scan: (range, reader) => withLock(() => queries.scan(range, reader).then(() => "done" as const)),
    sum: (range) => withLock(() => queries.sum(range)),
    next: (after, rows, columns) => withLock(() => queries.next(after, rows, columns)),
  };
}

/** It names each partition, since the root would also give the rows of one that was attached after the snapshot. */
export function rowsQuery({ columns }: Shape, leaves: readonly Relation[]): string {
  const names = columns.map(({ name }) => name);
  if (leaves.length === 0) return `select ${names.map((name) => `null as ${identifier(name)}`).join()} where false`;
  return leaves.map((leaf) => `select ${columnList(names)} from only ${qualified(leaf)}`).join(" union all ");
}
