import { FlowError } from "../../../domain/errors.ts";
import { formatTableName, parseTableName, type TableName } from "../../../domain/table-name.ts";
import type { TableDescription } from "../../../domain/table-writer.ts";
import type { Column, Target, UserType } from "../../../domain/table.ts";
import { chunksOf } from "../../../lib/chunks.ts";
import type { Connection } from "../connection.ts";
import { columnList, identifier, qualified } from "../quote.ts";
import { namesOf } from "./ddl/keys.ts";
import { columnOf, isIndexed, type Layout, ofTenant, scopeOf } from "./layout.ts";

const NAME_BYTES = 63;
const TABLES_PER_QUERY = 100;
const SYSTEM_COLUMNS = new Set(["tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"]);

/** Why Postgres cannot hold this table, or null. It would silently truncate a name that is too long. */
export async function whyImpossible(connection: Connection, target: Target): Promise<string | null> {
  const columns = target.columns.map(({ name }) => name);
  // A naming can make a type's name longer than the source allowed.
  const types = target.types.flatMap((type) => [
    type.schema,
    parseTableName(type.name)?.name ?? "",
    ...(type.kind === "composite" ? type.fields.map(({ name }) => name) : []),
  ]);
  // Only the server knows their length in its own encoding.
  const long = [target.schema, target.name, ...columns, ...types].filter(
    (name) => Buffer.byteLength(name) > NAME_BYTES,
  );
  const question = "select whole from unnest($1::text[]) whole where whole::name::text <> whole";
  const [tooLong] = long.length > 0 ? await connection.column(question, [long]) : [];
  if (tooLong) return `the name "${tooLong}" is longer than the ${NAME_BYTES} bytes that Postgres allows`;
  const taken = columns.find((name) => SYSTEM_COLUMNS.has(name));
  return taken ? `every table in Postgres has a system column named ${taken}` : null;
}

export function describeTable(connection: Connection, target: Target, layout: Layout): TableDescription {
  const alter = `ALTER TABLE ${qualified(target)}`;
  const key = namesOf(target, target.key);
  const ungenerated = target.columns.find(
    ({ name, unlogged, generated }) => unlogged && generated && columnOf(layout, name)?.generated === false,
  );
  return {
    isTable: layout.kind === "r" || layout.kind === "p",
    columns: layout.columns,
    namesIgnoreCase: false,
    keyIsIndexed: isIndexed(layout, key),
    defect: ungenerated ? notGenerated(target, ungenerated) : null,
    advice: {
      addColumn: ({ name, type }) => `${alter} ADD ${identifier(name)} ${type}`,
      allowNull: (name) => `${alter} ALTER ${identifier(name)} DROP NOT NULL`,
      indexKey: () => `CREATE UNIQUE INDEX ON ${qualified(target)} (${columnList(key)})`,
    },
    holdsRows: () => connection.findsRows(`select from ${scopeOf(target, layout)} where ${ofTenant(target)} limit 1`),
  };
}

/** As `describeTable`, but one query tells of many of these tables whether they hold rows. We must have the right to read each. */
export function describeTables(
  connection: Connection,
  tables: readonly { readonly target: Target; readonly layout: Layout }[],
): Map<Target, TableDescription> {
  const descriptions = new Map<Target, TableDescription>();
  for (const chunk of chunksOf(tables, TABLES_PER_QUERY)) {
    const tests = chunk.map(({ target, layout }) => `exists (select from ${scopeOf(target, layout)})`);
    let answers: Promise<boolean[]> | undefined;
    for (const [place, { target, layout }] of chunk.entries()) {
      const holdsRows = async (): Promise<boolean> =>
        (await (answers ??= connection.value<boolean[]>(`select array[${tests.join()}]`)))[place]!;
      descriptions.set(target, { ...describeTable(connection, target, layout), holdsRows });
    }
  }
  return descriptions;
}

function notGenerated(table: TableName, { name, type, generated }: Column): FlowError {
  return new FlowError(
    "destination.column-not-generated",
    `${name} is generated at the source and is not in its log, but ${formatTableName(table)} does not generate it.`,
    `ALTER TABLE ${qualified(table)} DROP ${identifier(name)}, ADD ${identifier(name)} ${type} GENERATED ALWAYS AS (${generated}) STORED;`,
  );
}

/** The destination spells a type in its search path without the schema. */
export function sameType(found: string, wanted: string): boolean {
  return found === wanted || wanted.endsWith(`.${found}`);
}

export function typeMissing(type: UserType & { kind: "extension" }): FlowError {
  const install = `CREATE EXTENSION ${identifier(type.extension)} SCHEMA ${identifier(type.schema)};`;
  return new FlowError(
    "destination.type-missing",
    `the destination lacks the type ${type.name}.`,
    `${type.extension ? `Run there: ${install}` : "Install it there."} Or cast its columns to text in a mapping.`,
  );
}
