import type { KeyRange, RowSum } from "../../domain/key-range.ts";
import { decodeValue } from "../../domain/row.ts";
import type { Connection } from "./connection.ts";
import { identifier, literal } from "./quote.ts";

/** What ranges and sums need to know of a column, at either end. */
export interface RangeColumn {
  readonly name: string;
  /** The type's bare name, as `varchar`. */
  readonly kind: string;
  readonly charset: string | undefined;
  readonly collation: string | undefined;
}

export const INTEGER = /^(tiny|small|medium|big)?int$/;
const FLOAT = /^(float|double)$/;
const SHORT = /^(decimal|bit|year|date|datetime|timestamp|time|(var)?(char|binary)|enum|set|uuid|inet[46])$/;
const LONG = /^(json|(tiny|medium|long)?(text|blob))$/;

/** Times are left out, because MySQL holds dates that the other end would refuse as a bound. */
export function canBound({ kind }: RangeColumn): boolean {
  return INTEGER.test(kind) || /^((var)?(char|binary)|uuid)$/.test(kind);
}

/** It is written out in full, since `(a, b) > (1, 2)` would use no index. */
export function whereInRange(key: readonly RangeColumn[], { after, through }: KeyRange): string {
  const compared = (bound: string | null, before: string, last: string): string => {
    if (bound === null) return "true";
    const values = bound.split("\t").map((field, place) => boundLiteral(key[place]!, decodeValue(field) ?? ""));
    const test = (place: number, operator: string): string =>
      `${identifier(key[place]!.name)} ${operator} ${values[place]}`;
    const from = (place: number): string =>
      place === values.length - 1
        ? test(place, last)
        : `(${test(place, before)} or ${test(place, "=")} and ${from(place + 1)})`;
    return from(0);
  };
  return `${compared(after, ">", ">")} and ${compared(through, "<", "<=")}`;
}

function boundLiteral({ kind, charset, collation }: RangeColumn, value: string): string {
  if (INTEGER.test(kind)) return String(BigInt(value));
  if (kind.endsWith("binary")) return `x'${Buffer.from(value.slice(2), "hex").toString("hex")}'`;
  return collation ? `convert(${literal(value)} using ${charset}) collate ${collation}` : literal(value);
}

/** Sums are of the stored bytes, which are the same values only in the same types and character sets. */
export function sumMethodOf(columns: readonly RangeColumn[]): string | null {
  if (columns.some((column) => hashed(column) === null)) return null;
  return `mysql ${columns.map(({ kind, charset }) => `${kind} ${charset ?? ""}`).join()}`;
}

/** `from` is all that follows FROM. */
export async function sumRows(connection: Connection, columns: readonly RangeColumn[], from: string): Promise<RowSum> {
  const row = `concat_ws(',', ${columns.map((column) => `ifnull(${hashed(column)}, 'null')`).join()})`;
  const lengths = columns.map(({ name }) => `sum(length(${identifier(name)}))`);
  const { total, hash, sizes } = await connection.one<{ total: string; hash: string; sizes: string }>(`
    select count(*) as total, coalesce(sum(cast(conv(left(sha2(${row}, 256), 16), 16, 10) as unsigned)), 0) as hash,
      concat_ws(',', ${lengths.join()}) as sizes
    from ${from}`);
  return { rows: Number(total), hash, bytes: sizes.split(",").reduce((sum, size) => sum + Number(size), 0) };
}

/** A value as hex digits. Null for a type that sums do not cover. */
function hashed({ name, kind }: RangeColumn): string | null {
  const column = identifier(name);
  // A FLOAT prints only six digits, unless it is made a DOUBLE.
  if (FLOAT.test(kind)) return `hex(cast(${column} * 1e0 as binary))`;
  if (INTEGER.test(kind) || SHORT.test(kind)) return `hex(cast(${column} as binary))`;
  // A joined text that is longer than `max_allowed_packet` would turn into NULL.
  return LONG.test(kind) ? `sha2(${column}, 256)` : null;
}
