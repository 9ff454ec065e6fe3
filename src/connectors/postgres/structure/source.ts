import type { SourceStructure, StructureScope, StructureSource } from "../../../domain/structure.ts";
import { formatTableName, tableSelector } from "../../../domain/table-name.ts";
import type { ExternalProgram, Programs } from "../../common/connector.ts";
import { Connection, type ConnectionOptions } from "../connection.ts";
import { type IndexedTables, readIndexes } from "./indexes/read.ts";
import { readMatches } from "./ledger.ts";
import { leftOutEntries } from "./left-out.ts";
import type { Relation } from "./read/facts.ts";
import { leastDumpVersion } from "./read/pg-dump.ts";
import { readingOptions, readStructure, serverMajor } from "./read/read.ts";
import { readStamp } from "./read/stamp.ts";
import type { Entry, Structure } from "./read/structure.ts";

export const DUMPED = "pg_dump";

const DATABASE_SETTINGS = `select unnest(setconfig) from pg_db_role_setting
  where setrole = 0 and setdatabase = (select oid from pg_database where datname = current_database())`;

// The role's own path comes first. Without pg_catalog in the list, that is searched before them all.
const SEARCH_PATH = `set local search_path to default;
  select coalesce(string_agg(quote_ident(nspname), ', ' order by array_position(current_schemas(false), nspname), nspname), '') as path
  from pg_catalog.pg_namespace where nspname !~ '^pg_'
    and (nspname = any (current_schemas(false)) or nspname = 'public' or oid in (select extnamespace from pg_catalog.pg_extension))`;

/** The form in which one Postgres hands its structure to another. */
export interface DumpedStructure extends SourceStructure {
  readonly structure: Structure;
  readonly leftOut: ReadonlySet<Entry>;
  /** The destination must be read by the same program, or equal objects could be printed differently. */
  readonly program: ExternalProgram;
  /** For the data that no log carries. */
  readonly source: ConnectionOptions;
  /** What a pipeline in the other direction has learned. See `Ledger`. */
  readonly matches: readonly string[];
  /** Those of ALTER DATABASE, each as `name=value`. */
  readonly settings: readonly string[];
  /** Where the source's functions find what they name without a schema. */
  readonly searchPath: string;
}

/** Whether the log has the table's rows. It lacks them all if one partition is unlogged or foreign. */
export function isLogged(structure: Structure, table: Relation): boolean {
  const root = structure.rootOf(table);
  const members = root.kind === "p" ? structure.treeOf(root) : [root];
  return members.every(({ kind, unlogged }) => kind === "p" || (kind !== "f" && !unlogged));
}

export function databaseSettings(connection: Connection): Promise<string[]> {
  return connection.column(DATABASE_SETTINGS);
}

export class PostgresStructureSource implements StructureSource {
  readonly form = DUMPED;
  /** The stamp is polled, so each run keeps a connection, which closes with its signal. */
  readonly #connections = new WeakMap<AbortSignal, Promise<Connection>>();

  constructor(
    private readonly options: ConnectionOptions,
    private readonly programs: Programs,
  ) {}

  async stamp(signal: AbortSignal): Promise<string> {
    return readStamp(await this.connection(signal));
  }

  async read(scope: StructureScope, signal: AbortSignal): Promise<DumpedStructure | IndexedTables> {
    const connection = await this.connection(signal);
    if (scope.definition.destination.structure === "indexes")
      return { form: this.form, ...(await readIndexes(connection, await scope.tables())) };
    const program = await this.program(scope.destinationVersion, signal);
    const structure = await readStructure(connection, { ...this.options, signal }, program);
    return {
      form: this.form,
      structure,
      leftOut: await leftOutOf(structure, scope),
      program,
      source: this.options,
      matches: await readMatches(connection),
      settings: await databaseSettings(connection),
      searchPath: await readSearchPath(connection),
    };
  }

  /** A pg_dump that can read both ends. */
  async program(destinationVersion: number, signal: AbortSignal): Promise<ExternalProgram> {
    const least = leastDumpVersion(this.options, await serverMajor(await this.connection(signal)));
    return this.programs.pgDump(Math.max(least, destinationVersion));
  }

  connection(signal: AbortSignal): Promise<Connection> {
    const connection = this.#connections.get(signal) ?? Connection.open(readingOptions({ ...this.options, signal }));
    this.#connections.set(signal, connection);
    return connection;
  }
}

async function readSearchPath(connection: Connection): Promise<string> {
  const [, found] = await connection.script(SEARCH_PATH);
  return (found!.rows[0] as { path: string }).path;
}

async function leftOutOf(structure: Structure, scope: StructureScope): Promise<Set<Entry>> {
  const choice = scope.definition.source;
  if (!choice.tables && !choice.exclude && !choice.publication) return new Set();
  // A renamed table stays chosen or excluded, so the patterns decide only for what cannot be captured.
  const captured = new Set((await scope.tables()).map(({ source }) => formatTableName(source)));
  const selects = tableSelector(choice);
  return leftOutEntries(structure, (root) =>
    isLogged(structure, root) ? captured.has(formatTableName(root)) : selects(root),
  );
}
