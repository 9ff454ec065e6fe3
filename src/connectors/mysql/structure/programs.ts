import type { StructureItem } from "../../../domain/structure.ts";
import { formatTableName, type TableName } from "../../../domain/table-name.ts";
import type { Connection } from "../connection.ts";
import { identifier, literal, qualified } from "../quote.ts";

export interface Program extends TableName {
  /** As in SHOW CREATE, but in lower case. */
  readonly kind: string;
  /** For a trigger, its table. */
  readonly subject: string | null;
  /** Changes with its text. */
  readonly version: string | null;
}

/** The catalog lists these only to a user who has one of the privileges. */
const HIDDEN_WITHOUT = [
  ["trigger", ["TRIGGER"]],
  ["event", ["EVENT"]],
  ["routine", ["EXECUTE", "ALTER ROUTINE", "CREATE ROUTINE", "SHOW_ROUTINE", "SHOW CREATE ROUTINE"]],
] as const;
const GRANT = /^GRANT (.+?) ON (\*|`(?:[^`]|``)+`)\.\* TO /;
const TEXT_COLUMN = /^(?:Create \w+(?: Body)?|SQL Original Statement)$/;

/** Lists the views, sequences, routines, triggers and events of these databases. */
export async function listPrograms(connection: Connection, databases: readonly string[]): Promise<Program[]> {
  if (databases.length === 0) return [];
  const select = (kind: string, prefix: string, rest: string): string =>
    `select lower(${kind}) as kind, ${prefix}_schema as \`schema\`, ${prefix}_name as name, ${rest}
     ${prefix}_schema in (${databases.map(literal).join()}) order by 1, 2, 3`;
  const from = (subject: string, version: string, view: string): string =>
    `${subject} as subject, ${version} as version from information_schema.${view} where`;
  const queries = [
    select("'view'", "table", from("null", "crc32(view_definition)", "views")),
    select("table_type", "table", `${from("null", "null", "tables")} table_type = 'SEQUENCE' and`),
    select("routine_type", "routine", from("null", "last_altered", "routines")),
    select("'trigger'", "trigger", from("event_object_table", "created", "triggers")),
    select("'event'", "event", from("null", "last_altered", "events")),
  ];
  const results = await connection.script(queries.join(";"));
  // A cutover's freeze makes triggers of its own.
  return results
    .flatMap(({ rows }) => rows as unknown as Program[])
    .filter(({ name }) => !name.startsWith("syncflow_"));
}

/** The programs with their texts, and an item for each kind that the user could not even see. */
export async function describePrograms(
  connection: Connection,
  programs: readonly Program[],
  databases: readonly string[],
): Promise<StructureItem[]> {
  const items: StructureItem[] = [];
  const add = (kind: string, name: string, sql: string) => items.push({ kind, name, state: "not-carried", sql });
  for (const program of programs) add(program.kind, formatTableName(program), await textOf(connection, program));

  const grants = (await connection.query("show grants")).map((row) => GRANT.exec(Object.values(row)[0]!));
  for (const database of databases) {
    const held = grants.flatMap((grant) => (grant && covers(grant[2]!, database) ? grant[1]!.split(/, ?/) : []));
    for (const [kind, privileges] of held.includes("ALL PRIVILEGES") ? [] : HIDDEN_WITHOUT) {
      if (privileges.some((privilege) => held.includes(privilege))) continue;
      const advice = `GRANT ${privileges[0]} ON ${identifier(database)}.* to it, and they are listed.`;
      add(kind, `${database}.*`, `-- The pipeline's user cannot see whether there are ${kind}s. ${advice}`);
    }
  }
  return items;
}

async function textOf(connection: Connection, program: Program): Promise<string> {
  const row = await connection.one(`show create ${program.kind} ${qualified(program)}`).catch((error: unknown) => {
    // The user lacks a privilege, or it was dropped just now, or it is a view whose tables are gone.
    if (!connection.closed) return {};
    throw error;
  });
  const text = Object.entries(row).find(([column]) => TEXT_COLUMN.test(column))?.[1];
  const statement = `SHOW CREATE ${program.kind.toUpperCase()} ${qualified(program)}`;
  return text ?? `-- The pipeline's user cannot read its text. As another user, run ${statement}.`;
}

/** A grant names its databases by a pattern, as LIKE does. */
function covers(granted: string, database: string): boolean {
  if (granted === "*") return true;
  const pattern = granted
    .slice(1, -1)
    .replaceAll("``", "`")
    .replace(/\\?./gsu, (part) =>
      part === "%"
        ? ".*"
        : part === "_"
          ? "."
          : `\\u{${part.codePointAt(part.length > 1 && part[0] === "\\" ? 1 : 0)!.toString(16)}}`,
    );
  return new RegExp(`^${pattern}$`, "su").test(database);
}
