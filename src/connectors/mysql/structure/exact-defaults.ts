import type { Expression, MysqlColumn } from "../../../domain/mysql-structure.ts";
import type { Connection } from "../connection.ts";
import { identifier, qualified } from "../quote.ts";
import { type Definition, type Field, mayMaskCharacters, typeOf } from "../source/definition.ts";

/** The catalog prints a FLOAT with six digits, and may garble an emoji or a byte. Such defaults are asked for. */
export async function withExactDefaults(
  connection: Connection,
  table: Definition,
  columns: readonly MysqlColumn[],
  mariadb: boolean,
): Promise<MysqlColumn[]> {
  const exact: MysqlColumn[] = [];
  for (const [place, column] of columns.entries()) {
    const field = table.fields[place]!;
    const kind = column.default && "value" in column.default ? doubt(field, column.default, mariadb) : null;
    const value = kind && (await askFor(connection, table, field, kind));
    if (kind && value !== null) exact.push({ ...column, default: { kind, value } });
    else exact.push(kind && kind !== "number" ? { ...column, default: { kind: "unknown" } } : column);
  }
  return exact;
}

type Literal = Extract<Expression, { value: string }>;

function doubt(field: Field, { kind, value }: Literal, mariadb: boolean): Literal["kind"] | null {
  const { family } = typeOf(field);
  if (family === "real") return /^-?[0.]*[1-9](?:\.?\d){0,2}0*$|^0$/.test(value) ? null : "number";
  if (kind !== "string") return null;
  if (family === "bytes") return /[?\u0080-\uffff]/.test(value) ? "hex" : null;
  return mariadb && mayMaskCharacters(field) && value.includes("?") ? "string" : null;
}

/** DEFAULT() needs a row of the table, unless the column may be NULL. */
async function askFor(connection: Connection, table: Definition, field: Field, kind: Literal["kind"]) {
  const value = `default(${identifier(field.name)})`;
  const selected = kind === "hex" ? `hex(${value})` : kind === "number" ? `${value} + 0e0` : value;
  return connection.value(`select ${selected} from (select 1) one left join ${qualified(table)} t on true limit 1`);
}
