import type { TableName } from "../../../domain/table-name.ts";
import type { Connection } from "../connection.ts";
import { literal } from "../quote.ts";

export interface LayoutColumn {
  readonly name: string;
  /** The type's bare name, as `varchar`. */
  readonly kind: string;
  /** As `varchar(20)` or `int unsigned`. */
  readonly type: string;
  readonly collation: string | null;
  /** The digits after the point of a number or a second. Null where they are not limited. */
  readonly scale: number | null;
  readonly length: number;
  readonly nullable: boolean;
  /** An insert must give it a value. */
  readonly required: boolean;
  readonly generated: boolean;
  /** It is AUTO_INCREMENT. */
  readonly counts: boolean;
}

interface LayoutIndex {
  readonly name: string;
  readonly unique: boolean;
  /** In lower case. A prefix or an expression is null. */
  readonly columns: readonly (string | null)[];
}

/** A table as the server has it now. Its digest is stored during DDL, so its fields and their order must not change. */
export interface Layout {
  readonly isTable: boolean;
  readonly engine: string;
  readonly transactional: boolean;
  readonly columns: readonly LayoutColumn[];
  readonly indexes: readonly LayoutIndex[];
}

export const PRIMARY = "PRIMARY";

type CatalogRow = Record<string, string | null>;

export async function readLayout(connection: Connection, { schema, name }: TableName): Promise<Layout | null> {
  const [tables, columns, parts] = await askCatalog(connection, [schema, `= ${literal(name)}`]);
  return toLayout(tables![0], columns!, parts!);
}

/** One round trip for all. With `foldsNames`, the server ignores case in the names of tables. */
export async function readLayouts(
  connection: Connection,
  names: readonly TableName[],
  foldsNames: boolean,
): Promise<(Layout | null)[]> {
  const schemas = [...new Set(names.map(({ schema }) => schema))];
  const choices = schemas.map((schema): [string, string] => {
    const own = names.filter((table) => table.schema === schema).map(({ name }) => literal(name));
    return [schema, `in (${own.join()})`];
  });
  // The catalog's own comparison ignores case on some servers that tell such names apart.
  const keyOf = (name: string): string => (foldsNames ? name.toLowerCase() : name);
  const replies = (await askCatalog(connection, ...choices)).map((rows) => {
    const byTable = new Map<string, CatalogRow[]>();
    for (const row of rows) {
      const key = keyOf(row["owner"]!);
      if (!byTable.get(key)?.push(row)) byTable.set(key, [row]);
    }
    return byTable;
  });
  return names.map(({ schema, name }) => {
    const first = 3 * schemas.indexOf(schema);
    const [tables, columns, parts] = replies.slice(first, first + 3).map((reply) => reply.get(keyOf(name)) ?? []);
    return toLayout(tables![0], columns!, parts!);
  });
}

/** Gives three lists of rows for each schema: tables, columns and parts of indexes. `test` is on a table's name. */
async function askCatalog(connection: Connection, ...choices: [schema: string, test: string][]) {
  // Each schema has its own queries, since MariaDB would otherwise open every database.
  const queries = choices.map(([schema, test]) => {
    const chosen = `table_schema = ${literal(schema)} and table_name ${test}`;
    return `
      select table_name as owner, table_type as kind, engine as engine,
             (select transactions from information_schema.engines e where e.engine = t.engine) as transactions
      from information_schema.tables t where ${chosen};
      select table_name as owner, column_name as name, data_type as kind, column_type as type, extra as extra,
             collation_name as collated, coalesce(numeric_scale, datetime_precision) as scale,
             character_maximum_length as length, is_nullable as nullable, column_default as fallback
      from information_schema.columns where ${chosen} order by ordinal_position;
      select table_name as owner, index_name as name, non_unique as repeats,
             if(sub_part is null, column_name, null) as part
      from information_schema.statistics where ${chosen} order by seq_in_index`;
  });
  return (await connection.script(queries.join(";"))).map(({ rows }) => rows);
}

function toLayout(table: CatalogRow | undefined, columns: CatalogRow[], parts: CatalogRow[]): Layout | null {
  if (!table) return null;
  return {
    isTable: !table["kind"]!.match(/VIEW|SEQUENCE/),
    engine: table["engine"] ?? "",
    transactional: table["transactions"] === "YES",
    columns: columns.map(toColumn),
    indexes: [...new Set(parts.map((part) => part["name"]!))].toSorted().map((index) => {
      const own = parts.filter((part) => part["name"] === index);
      const names = own.map(({ part }) => part?.toLowerCase() ?? null);
      return { name: index, unique: own[0]!["repeats"] === "0", columns: names };
    }),
  };
}

/** MySQL ignores the case of a column's name. */
export function columnOf(layout: Layout, name: string): LayoutColumn | undefined {
  const wanted = name.toLowerCase();
  return layout.columns.find((column) => column.name.toLowerCase() === wanted);
}

export function uniqueIndexOn(layout: Layout, key: readonly { readonly name: string }[]): LayoutIndex | undefined {
  const matches = layout.indexes.filter(
    ({ unique, columns }) =>
      unique && columns.length === key.length && key.every(({ name }) => columns.includes(name.toLowerCase())),
  );
  return matches.find(({ name }) => name === PRIMARY) ?? matches[0];
}

function toColumn(row: CatalogRow): LayoutColumn {
  const { name, kind, type, collated, extra, scale, length, nullable, fallback } = row;
  const generated = /(VIRTUAL|STORED) GENERATED/.test(extra ?? "");
  const counts = /auto_increment/.test(extra ?? "");
  return {
    name: name!,
    kind: kind!,
    type: type!,
    collation: collated ?? null,
    scale: scale ? Number(scale) : null,
    length: Number(length),
    nullable: nullable === "YES",
    required: nullable !== "YES" && fallback === null && !generated && !counts,
    generated,
    counts,
  };
}
