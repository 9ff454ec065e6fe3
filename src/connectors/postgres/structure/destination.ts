import type { Inspection, SetSession } from "../../../domain/destination.ts";
import { type Finding, finding } from "../../../domain/errors.ts";
import type { DestinationDefinition, PipelineDefinition } from "../../../domain/pipeline.ts";
import type { StructureDestination } from "../../../domain/structure.ts";
import { formatTableName, type TableName, tableSelector } from "../../../domain/table-name.ts";
import { Connection, type ConnectionOptions } from "../connection.ts";
import { type BuilderParts, DumpedStructureBuilder } from "./build/builder.ts";
import { mayLiftIndexes } from "./build/prepared-indexes.ts";
import type { WorkersParts } from "./build/workers.ts";
import { DestinationReader } from "./destination-reader.ts";
import { compareIndexes, IndexBuilder, withoutSizes } from "./indexes/builder.ts";
import type { IndexedTables } from "./indexes/read.ts";
import { Ledger, usingSourcePath } from "./ledger.ts";
import { leastDumpVersion } from "./read/pg-dump.ts";
import { serverMajor } from "./read/read.ts";
import { DUMPED, type DumpedStructure, type PostgresStructureSource } from "./source.ts";
import { withKeyPending } from "./writing/mirror-writer.ts";

export const BUILDING_CONNECTIONS = 4;

const UNAVAILABLE =
  "select name from unnest($1::text[]) name where name not in (select name from pg_available_extensions)";

const FORCING = `select nspname as schema, relname as name from pg_class join pg_namespace n on n.oid = relnamespace
  where relrowsecurity and relforcerowsecurity and not relispartition order by 1, 2`;

const ROLE_UNDER_POLICIES =
  "select quote_ident(rolname) from pg_roles where rolname = current_user and not (rolsuper or rolbypassrls)";

/** A Postgres destination's side of a structure that comes from another Postgres. */
export function dumpedStructureDestination(
  options: ConnectionOptions,
  instance: string,
  { structure }: DestinationDefinition,
): StructureDestination {
  const versionOn = async (connection: Connection): Promise<number> =>
    leastDumpVersion(options, await serverMajor(connection));
  // A run does not outlast its server, so it asks once.
  const versions = new WeakMap<AbortSignal, number>();
  return {
    accepts: (form) => form === DUMPED,
    async version(signal) {
      if (!versions.has(signal)) versions.set(signal, await Connection.use({ ...options, signal }, versionOn));
      return versions.get(signal)!;
    },
    async check(structureSource, definition, signal) {
      if (structure === "indexes") return [];
      const source = structureSource as PostgresStructureSource;
      const refusals = refuseOptions(definition);
      if (refusals.length > 0) return refusals;
      const atSource = await source.connection(signal);
      const extensions = await atSource.column("select extname::text from pg_extension");
      const forcing = await atSource.query<TableName>(FORCING);
      const [version, lacking, [role]] = await Connection.use({ ...options, signal }, (connection) =>
        Promise.all([
          versionOn(connection),
          connection.column(UNAVAILABLE, [extensions]),
          connection.column(ROLE_UNDER_POLICIES),
        ]),
      );
      await source.program(version, signal);
      const selects = tableSelector(definition.source);
      const forced = forcing.flatMap((table) => (role && selects(table) ? securityForced(table, role) : []));
      return [...lacking.map(extensionMissing), ...forced];
    },
    async compare(read, signal) {
      if (structure === "indexes") {
        const items = withoutSizes(await compareIndexes({ ...options, signal }, instance, read as IndexedTables));
        return {
          items,
          script: items
            .map(({ state, sql }) => `${state === "not-carried" ? sql.replace(/^/gm, "-- ") : sql}\n`)
            .join(""),
        };
      }
      const dumped = read as DumpedStructure;
      const reader = new DestinationReader({ ...options, signal }, instance);
      const comparison = await reader.compare(dumped);
      return reader.report(dumped, comparison, await reader.plan(comparison));
    },
  };
}

/** Gives this connection the source's search path, as far as it is known. Resolves to options that do so for others. */
export async function withSourcePath(
  connection: Connection,
  options: ConnectionOptions,
  instance: string,
): Promise<ConnectionOptions> {
  await new Ledger(connection, instance).ensure();
  await connection.script(usingSourcePath(instance));
  return { ...options, setUp: `${options.setUp}; ${usingSourcePath(instance)}` };
}

export function withIndexes(
  session: SetSession,
  parts: Omit<WorkersParts, "connections">,
  definition: DestinationDefinition,
): SetSession {
  const { copyConnections: connections = BUILDING_CONNECTIONS } = definition;
  return { ...session, structure: new IndexBuilder({ ...parts, connections }, mayLiftIndexes(definition)) };
}

export function withDumpedStructure(
  session: SetSession,
  parts: Omit<BuilderParts, "connections" | "replacesObjects" | "liftsIndexes">,
  definition: DestinationDefinition,
): SetSession {
  const { copyConnections = BUILDING_CONNECTIONS, existing = "fail" } = definition;
  const { lanes } = session;
  return {
    ...session,
    lanes: lanes && { tryCommit: (write, table) => lanes.tryCommit(write, withKeyPending(table)) },
    structure: new DumpedStructureBuilder({
      ...parts,
      connections: copyConnections,
      replacesObjects: existing !== "fail",
      liftsIndexes: mayLiftIndexes(definition),
    }),
  };
}

/**
 * Leaves out what the check would say of things that the structure is about to bring. Once some of it was carried, a
 * table may be in any state on its way, such as a partition that the source has detached. The run then judges it.
 */
export async function expectingStructure(
  inspection: Inspection,
  options: ConnectionOptions,
  instance: string,
): Promise<Inspection> {
  const carried = await Connection.use(options, (connection) => new Ledger(connection, instance).notes("carried"));
  return {
    ...inspection,
    findings: inspection.findings.filter(({ code }) => code !== "destination.type-missing"),
    tables: inspection.tables.map((table) => ({
      ...table,
      description: table.description && carried.size === 0 ? { ...table.description, keyIsIndexed: true } : null,
    })),
  };
}

/** Views, functions, checks and keys are written for the source's names and values, and hold for no others. */
function refuseOptions({ mappings = [], rules = [], source, destination }: PipelineDefinition): Finding[] {
  const options = {
    mappings: mappings.length > 0,
    rules: rules.length > 0,
    "destination.schema": destination.schema !== undefined,
    "destination.names": (destination.names ?? "keep") !== "keep",
    "source.keyless: insert-only": source.keyless === "insert-only",
  };
  return Object.entries(options).flatMap(([option, isSet]) => {
    const message = `structure: full makes the same database again, so it cannot be used with ${option}.`;
    const fix = `Remove ${option}, or leave destination.structure out. Whole tables can be left out with source.exclude.`;
    return isSet ? finding("error", "pipeline.structure-unsupported", null, message, fix) : [];
  });
}

/** It is a warning, since a managed service has extensions of its own that no application needs. */
function extensionMissing(name: string): Finding {
  const message = `the source has the extension ${name}, which the destination's server lacks.`;
  return finding("warning", "destination.structure-refused", null, message, "Install its package on that server.");
}

function securityForced(table: TableName, role: string): Finding {
  const message = `${formatTableName(table)} forces row-level security on its owner. SyncFlow will switch that off within its own transactions in the destination, and the table's readers wait for each.`;
  const fix = `No action is needed for a migration, but a way back needs this in the destination, which also ends the waits: ALTER ROLE ${role} BYPASSRLS;`;
  return finding("warning", "destination.row-security", table, message, fix);
}
