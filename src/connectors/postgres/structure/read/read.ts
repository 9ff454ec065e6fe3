import type { ExternalProgram } from "../../../common/connector.ts";
import { Connection, type ConnectionOptions } from "../../connection.ts";
import { hasState } from "../../errors.ts";
import { identifier, qualified } from "../../quote.ts";
import { recordedIdentities } from "../../source/publishing/replica-identities.ts";
import type { ArchiveEntry } from "./archive.ts";
import { type Facts, readFacts } from "./facts.ts";
import { type DumpOptions, dumpStructure, LOCK_WAIT_MS, structureInUse } from "./pg-dump.ts";
import { Structure } from "./structure.ts";

const LOCKED_OR_GONE = ["55P03", "42P01", "42704"];

const SETTINGS = `
  select (select reset_val = 'off' from pg_settings where name = 'standard_conforming_strings') as "escapesStrings",
    (select coalesce(json_agg(json_build_object('schema', nspname, 'name', relname)), '[]')
     from pg_class c join pg_namespace n on n.oid = relnamespace
     where relkind in ('r', 'p') and nspname !~ '^pg_' and nspname <> 'information_schema'
       and not (has_schema_privilege(n.oid, 'usage') and has_table_privilege(c.oid, 'select'))) as without`;

/** With these options, the catalog prints names as pg_dump does, and waits for a lock no longer than it. */
export function readingOptions(options: ConnectionOptions): ConnectionOptions {
  return { ...options, setUp: `set search_path = pg_catalog; set lock_timeout = ${LOCK_WAIT_MS}` };
}

export async function serverMajor(connection: Connection): Promise<number> {
  return connection.value("select current_setting('server_version_num')::int / 10000");
}

/** `connection` was opened with `readingOptions(options)`. */
export async function readStructure(
  connection: Connection,
  options: ConnectionOptions,
  program: ExternalProgram,
): Promise<Structure> {
  const settings = await connection.one<DumpOptions>(SETTINGS);
  const [archive, facts] = await Promise.all([
    dumpStructure(program, options, settings),
    readFacts(connection).catch((error: unknown) => {
      throw hasState(error, ...LOCKED_OR_GONE) ? structureInUse(options.side) : error;
    }),
  ]);
  const originals = new Map((await recordedIdentities(connection)).map(({ oid, identity }) => [oid, identity]));
  return new Structure(...withOriginalIdentities(archive, facts, originals));
}

/** Shows the tables that a pipeline has given REPLICA IDENTITY FULL as their owner left them. */
function withOriginalIdentities(
  archive: readonly ArchiveEntry[],
  facts: Facts,
  originals: ReadonlyMap<number, string>,
): [ArchiveEntry[], Facts] {
  const edits = new Map<string, (create: string) => string>();
  const relations = facts.relations.map((relation) => {
    const original = relation.identity === "f" ? originals.get(relation.oid) : undefined;
    if (original === undefined) return relation;
    const setting = (clause: string): string =>
      `\nALTER TABLE ONLY ${qualified(relation)} REPLICA IDENTITY ${clause};\n`;
    const index = facts.parts.find((part) => String(part.index) === original);
    if (index) edits.set(`${index.oid}`, (create) => create + setting(`USING INDEX ${identifier(index.name!)}`));
    const full = /\nALTER TABLE ONLY [^\n]* REPLICA IDENTITY FULL;\n/;
    edits.set(`${relation.oid}`, (create) => create.replace(full, () => (original === "n" ? setting("NOTHING") : "")));
    return { ...relation, identity: index ? "i" : original === "n" ? "n" : "d" };
  });
  const edited = archive.map((entry) => {
    const edit = ["TABLE", "INDEX", "CONSTRAINT"].includes(entry.kind) && edits.get(`${entry.oid}`);
    return edit ? { ...entry, create: edit(entry.create) } : entry;
  });
  return [edited, { ...facts, relations }];
}
