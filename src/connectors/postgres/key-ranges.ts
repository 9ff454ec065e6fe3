import type { RowReader } from "../../domain/cut.ts";
import type { KeyRange, RowSum } from "../../domain/key-range.ts";
import { decodeValue } from "../../domain/row.ts";
import { type DataType, parseType } from "../../values/type.ts";
import type { Connection } from "./connection.ts";
import { columnList, literal } from "./quote.ts";

export const SUM_METHOD = "postgres";

/** Every server has these types and their operators, so one server's bound can be used in another. */
const BOUND_KINDS = new Set<DataType["kind"]>([
  "boolean",
  "smallint",
  "integer",
  "bigint",
  "numeric",
  "date",
  "timestamp",
  "timestamptz",
  "uuid",
  "bytea",
  "text",
  "varchar",
  "char",
]);

export function canBound(type: string): boolean {
  return BOUND_KINDS.has(parseType(type).kind);
}

export const WHOLE_READ_SETTINGS = settings(false);

/** Selects a `RowSum`. `from` is all that follows FROM, and calls its rows `live`. */
export function sumQuery(from: string): string {
  // The OFFSET keeps each row from being printed twice.
  return `select count(*)::float8 as rows, coalesce(sum(hashtextextended(line, 0)), 0)::text as hash,
      coalesce(sum(octet_length(line)), 0)::float8 as bytes
    from (select row(live.*)::text as line from ${from} offset 0) lines`;
}

/** Reads ranges of a query's rows, within a transaction. Both ends use it, so that their sums can be compared. */
export class RangeQueries {
  constructor(
    private readonly connection: Connection,
    /** Several queries give the rows between them, and each is planned by itself. */
    private readonly rowsQuery: string | readonly string[],
    /** The names of the key's columns in that query. */
    private readonly key: readonly string[],
  ) {}

  scan(range: KeyRange, reader: RowReader): Promise<void> {
    const query = `copy (select * from ${this.#within(range)}) to stdout`;
    return this.connection.copyOut(`${settings(isBounded(range))}; ${query}`, reader);
  }

  async sum(range: KeyRange): Promise<RowSum> {
    const results = await this.connection.script(`${settings(isBounded(range))}; ${sumQuery(this.#within(range))}`);
    return results.at(-1)!.rows[0] as RowSum;
  }

  async next(after: string | null, rows: number, columns: number): Promise<KeyRange> {
    const names = columnList(this.key.slice(0, columns));
    const query = `select ${names} from ${this.#within({ after, through: null }, `order by ${names} limit ${rows}`)} order by ${names} offset ${rows - 1} limit 1`;
    let through: string | null = null;
    await this.connection.copyOut(`${settings(true)}; copy (${query}) to stdout`, {
      maxRows: 1,
      take: async ({ bytes }) => void (through = bytes.toString("utf8", 0, bytes.length - 1)),
    });
    return { after, through };
  }

  /** `ending` follows each of several queries. An OFFSET or a LIMIT keeps the planner from merging them. */
  #within({ after, through }: KeyRange, ending = "offset 0"): string {
    const condition = `${this.#compared(">", after)} and ${this.#compared("<=", through)}`;
    const pieces = [this.rowsQuery].flat().map((query) => `(${query}) live where ${condition}`);
    if (pieces.length === 1) return pieces[0]!;
    return `(${pieces.map((piece) => `(select * from ${piece} ${ending})`).join(" union all ")}) live`;
  }

  #compared(operator: string, bound: string | null): string {
    if (bound === null) return "true";
    const values = bound.split("\t").map((field) => literal(decodeValue(field) ?? null));
    return `(${columnList(this.key.slice(0, values.length))}) ${operator} (${values.join()})`;
  }
}

function isBounded({ after, through }: KeyRange): boolean {
  return after !== null || through !== null;
}

/** A read takes one of the server's cores. Without statistics, the planner might scan the whole table for each range. */
function settings(byIndex: boolean): string {
  return `set local max_parallel_workers_per_gather = 0; set local enable_seqscan = ${!byIndex}`;
}
