import type { RowReader, Rows, SourceRanges } from "../../../domain/cut.ts";
import { leadingColumns } from "../../../domain/key-range.ts";
import { keyOf } from "../../../domain/row.ts";
import type { Connection } from "../connection.ts";
import { canBound, type RangeColumn, sumMethodOf, sumRows, whereInRange } from "../key-ranges.ts";
import { identifier, qualified } from "../quote.ts";
import { type Definition, type Field, keyPlaces, typeOf } from "./definition.ts";

/** Runs `read` while the table is locked, unless it has changed. `fetch` takes what follows FROM, and feeds `reader`. */
type WithLock = <Result>(
  reader: RowReader,
  read: (query: { readonly fetch: (rest: string) => Promise<unknown> }) => Promise<Result>,
) => Promise<Result | "changed">;

const NO_ROWS: RowReader = { maxRows: 1, take: async () => {} };

/** `definition` is undefined if the cut does not have the table. Every read then resolves to "changed". */
export function sourceRanges(
  connection: Connection,
  definition: Definition | undefined,
  withLock: WithLock,
): SourceRanges {
  const columns = definition?.fields.map(toRangeColumn) ?? [];
  const places = definition ? keyPlaces(definition) : [];
  const key = places.map((place) => columns[place]!);
  return {
    boundColumns: leadingColumns(key.map(canBound)),
    sumMethod: sumMethodOf(columns),
    scan: (range, reader) =>
      withLock(reader, ({ fetch }) => fetch(`where ${whereInRange(key, range)}`).then(() => "done" as const)),
    sum: (range) =>
      withLock(NO_ROWS, () =>
        sumRows(connection, columns, `${qualified(definition!)} where ${whereInRange(key, range)}`),
      ),
    next(after, rows, count) {
      let through: string | null = null;
      const take = async ({ bytes }: Rows): Promise<void> => void (through = keyOf(bytes, places.slice(0, count)));
      const order = key.slice(0, count).map(({ name }) => `t.${identifier(name)}`);
      const rest = `where ${whereInRange(key, { after, through: null })} order by ${order.join()} limit ${rows - 1}, 1`;
      return withLock({ maxRows: 1, take }, ({ fetch }) => fetch(rest).then(() => ({ after, through })));
    },
  };
}

function toRangeColumn(field: Field): RangeColumn {
  return { name: field.name, kind: typeOf(field).name, charset: field.charset, collation: field.collation };
}
