import { tableImpossible } from "../../../../domain/destination-errors.ts";
import type { InspectedTable, Inspection } from "../../../../domain/destination.ts";
import { type Finding, finding, type Problem, toFinding } from "../../../../domain/errors.ts";
import { formatTableName } from "../../../../domain/table-name.ts";
import type { Target } from "../../../../domain/table.ts";
import { claimName } from "../../../common/sql/claim-name.ts";
import { OwnTables } from "../../../common/sql/dialect.ts";
import { Connection, type ConnectionOptions } from "../../connection.ts";
import { standsForCollation } from "../../from-mysql/caseless.ts";
import { identifier, qualified } from "../../quote.ts";
import { checkServer, describeServer, type Server } from "../../server.ts";
import { publishedWithoutIdentity } from "../ddl/published.ts";
import { typeMark } from "../ddl/types.ts";
import { describeTable, describeTables, sameType, typeMissing, whyImpossible } from "../description.ts";
import { ownershipStore } from "../dialect.ts";
import { becomeReplica } from "../enforcement/enforcement.ts";
import { OWNED_TABLES } from "../enforcement/foreign-keys.ts";
import { columnOf, type Layout, readLayouts } from "../layout.ts";
import { hasOwnTables } from "../own-tables.ts";
import { whyLocaleDiffers } from "./locale-check.ts";
import { checkNewTables } from "./new-table-checks.ts";

const OWN_COMPOSITES = `select typrelid from pg_description join pg_type on oid = objoid
  where classoid = 'pg_type'::regclass and starts_with(description, $1)`;
const OWN_PARTITIONS = `select oid from (${OWNED_TABLES}) owned where oid <> written`;

export async function inspect(
  options: ConnectionOptions,
  own: OwnTables,
  targets: readonly Target[],
  isReverse = false,
): Promise<Inspection> {
  const connection = await Connection.open(options);
  const server = await describeServer(connection);
  const unusable = checkServer(server, options.side);
  if (unusable.length > 0) return { identity: server.running, findings: unusable, tables: [] };

  const isSetUp = await hasOwnTables(connection);
  const owners = isSetUp ? await ownershipStore(own, connection).owners() : null;
  const layouts = await readLayouts(connection, targets);
  const ownTypes = await connection.column<number>(OWN_COMPOSITES, [typeMark(own.pipeline.instance)]);
  const ownPartitions = isSetUp ? await connection.column<number>(OWN_PARTITIONS, [own.pipeline.instance]) : [];
  const isReplica = await becomeReplica(connection);
  const unowned = targets.flatMap((target, place) => {
    const layout = layouts[place];
    const isReadable = layout?.writable && !layout.hidesRows && (layout.kind === "r" || layout.kind === "p");
    return isReadable && !target.tenant && !owners?.has(formatTableName(target)) ? { target, layout } : [];
  });
  const descriptions = describeTables(connection, unowned);
  const tables: InspectedTable[] = [];
  for (const [place, target] of targets.entries()) {
    // A composite type that this pipeline made does not count, since it is renamed if a table needs its name.
    const layout = layouts[place] && !ownTypes.includes(layouts[place].oid) ? layouts[place] : null;
    const cause = await whyImpossible(connection, target);
    const owner = owners?.get(formatTableName(claimName(target)));
    const hiding = layout?.hidesRows && !owner?.isThisPipeline ? hidden(target, server) : null;
    const denial = layout?.writable === false ? unwritable(target, server) : hiding;
    tables.push({
      target,
      obstacle: cause ? tableImpossible(target, cause) : (denial ?? (await whyLocaleDiffers(connection, target))),
      owner,
      description: layout ? (descriptions.get(target) ?? describeTable(connection, target, layout)) : null,
      isOwnPartition: !!layout && ownPartitions.includes(layout.oid),
      warnings: layout ? warningsFor(target, layout, isReplica, server, isReverse) : [],
    });
  }
  const schemas = tables.flatMap(({ target, description }) => (description ? [] : target.schema));
  const rights = await checkRights(connection, server, isSetUp ? schemas : ["syncflow", ...schemas]);
  const missing = tables.flatMap(({ target, description }) => (description ? [] : target));
  const written = new Set(targets.map(formatTableName));
  const findings = [
    ...rights,
    ...(await checkNewTables(connection, missing, (name) => written.has(name) || owners?.has(name) === true)),
    ...(await checkTypes(connection, targets)),
    ...(await checkPublished(connection, server, targets)),
  ];
  return { identity: server.running, findings, tables };
}

function unwritable(target: Target, { user }: Server): Problem {
  return {
    code: "destination.privilege",
    message: `${user} may not write to ${formatTableName(target)}.`,
    fix: `GRANT USAGE ON SCHEMA ${identifier(target.schema)} TO ${user}; GRANT SELECT, INSERT, UPDATE, DELETE ON ${qualified(target)} TO ${user};`,
  };
}

function hidden(target: Target, { user }: Server): Problem {
  return {
    code: "destination.privilege",
    message: `${formatTableName(target)} has row-level security in the destination that would hide rows from ${user}.`,
    fix: `ALTER ROLE ${user} BYPASSRLS; or ALTER TABLE ${qualified(target)} DISABLE ROW LEVEL SECURITY; which structure: full enables again after the copy, if the source has it.`,
  };
}

async function checkRights(connection: Connection, server: Server, schemas: readonly string[]): Promise<Finding[]> {
  const { user, database } = server;
  const rights = await connection.one<{ readOnly: boolean; mayStage: boolean; newSchemas: string[]; closed: string[] }>(
    `select current_setting('transaction_read_only')::bool as "readOnly", has_database_privilege(current_database(), 'temp') as "mayStage",
       array(select name from unnest($1::text[]) name where name not in (select nspname from pg_namespace)
             and not has_database_privilege(current_database(), 'create')) as "newSchemas",
       array(select nspname::text from pg_namespace where nspname = any ($1) and not has_schema_privilege(oid, 'create')) as closed`,
    [[...new Set(schemas)]],
  );
  const findings: Finding[] = [];
  const grant = (what: string, privilege: string): void => {
    const message = `${user} may not ${what} in the destination.`;
    findings.push(finding("error", "destination.privilege", null, message, `GRANT ${privilege} TO ${user};`));
  };
  if (rights.readOnly) {
    const fix = `ALTER DATABASE ${database} SET default_transaction_read_only = off;`;
    findings.push(finding("error", "destination.read-only", null, "the destination is read-only.", fix));
  }
  if (!rights.mayStage) grant("create temporary tables", `TEMPORARY ON DATABASE ${database}`);
  if (rights.newSchemas.length > 0)
    grant(`create the schema ${rights.newSchemas.join(", ")}`, `CREATE ON DATABASE ${database}`);
  for (const schema of rights.closed)
    grant(`create tables in the schema ${schema}`, `USAGE, CREATE ON SCHEMA ${identifier(schema)}`);
  return findings;
}

async function checkPublished(
  connection: Connection,
  { user }: Server,
  targets: readonly Target[],
): Promise<Finding[]> {
  return (await publishedWithoutIdentity(connection, targets)).flatMap(({ place, owned, statement }) => {
    const target = targets[place]!;
    if (owned || target.mode === "append") return [];
    const message = `the destination publishes ${formatTableName(target)}, whose updates and deletes then need a replica identity, and ${user} may not set one.`;
    return finding("error", "destination.privilege", target, message, `${statement};`);
  });
}

async function checkTypes(connection: Connection, targets: readonly Target[]): Promise<Finding[]> {
  const uses = targets.flatMap((target) =>
    target.types.flatMap((type) => (type.kind === "extension" ? [{ target, type }] : [])),
  );
  if (uses.length === 0) return [];
  const names = uses.map(({ type }) => type.name);
  const absent = "select name from unnest($1::text[]) name where to_regtype(name) is null";
  const missing = await connection.column(absent, [names]);
  return uses
    .filter(({ type }) => missing.includes(type.name))
    .map(({ target, type }) => toFinding(typeMissing(type), formatTableName(target)));
}

function warningsFor(
  target: Target,
  layout: Layout,
  isReplica: boolean,
  { user }: Server,
  isReverse: boolean,
): Finding[] {
  const name = formatTableName(target);
  const findings: Finding[] = [];
  const differing = target.columns.flatMap((column) => {
    const found = columnOf(layout, column.name)?.type ?? column.type;
    const fits = sameType(found, column.type) || standsForCollation(found, column);
    return fits ? [] : [`${column.name} is ${found}, not ${column.type}`];
  });
  if (differing.length > 0) {
    const message = `in ${name}, ${differing.join("; ")}. A row with a value that does not fit becomes a dead letter.`;
    const fix = "Give the columns the source's types, or cast them in a mapping.";
    findings.push(finding("warning", "destination.type-differs", target, message, fix));
  }
  if (!isReplica && (layout.triggers || layout.referenced || layout.references)) {
    const message = layout.owned
      ? `SyncFlow will switch off the triggers of ${name} while it writes, and lift its foreign keys during a copy.`
      : `the triggers of ${name} will fire for SyncFlow's writes, and its foreign keys may reject rows during a copy.`;
    const urgency = layout.owned ? "No action is needed. It is faster" : "That stops";
    const fix = `${urgency} after this, from Postgres 15 on: GRANT SET ON PARAMETER session_replication_role TO ${user};`;
    // On the way back, the new database's triggers have acted already, and these would do so again.
    const level = isReverse && !layout.owned ? "error" : "warning";
    findings.push(finding(level, "destination.triggers-enforced", target, message, fix));
  }
  return findings;
}
