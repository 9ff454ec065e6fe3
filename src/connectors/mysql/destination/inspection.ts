import { tableImpossible } from "../../../domain/destination-errors.ts";
import type { InspectedTable, Inspection } from "../../../domain/destination.ts";
import { type Finding, finding } from "../../../domain/errors.ts";
import { formatTableName } from "../../../domain/table-name.ts";
import type { Target } from "../../../domain/table.ts";
import { parseType } from "../../../values/type.ts";
import { OwnTables } from "../../common/sql/dialect.ts";
import { Connection, type ConnectionOptions } from "../connection.ts";
import { ER, hasErrno } from "../errors.ts";
import { NOT_OF_FREEZE } from "../freeze.ts";
import { identifier, literal, qualified } from "../quote.ts";
import { describeServer, type Server } from "../server.ts";
import { type Dialect, EXACT_COLLATION, readDialect, shortenedKey } from "./column-types.ts";
import { describeTable, whyImpossible } from "./description.ts";
import { columnOf, type Layout, readLayout } from "./layout.ts";
import { whyMergedElsewhere } from "./other-databases.ts";
import { hasOwnTables, ownershipStore } from "./own-tables.ts";

const OLDEST = { mysql: [80_019, "MySQL 8.0.19"], mariadb: [100_600, "MariaDB 10.6"] } as const;
const RIGHTS = "SELECT, INSERT, UPDATE, DELETE, CREATE, ALTER, DROP";

export async function inspect(
  options: ConnectionOptions,
  own: OwnTables,
  targets: readonly Target[],
  isReverse = false,
): Promise<Inspection> {
  const connection = await Connection.open(options);
  const server = await describeServer(connection);
  const findings = await checkServer(connection, server);
  const tables: InspectedTable[] = [];
  const inspection = { identity: server.identity, findings, tables };
  if (findings.some(({ level }) => level === "error")) return inspection;

  const store = (await hasOwnTables(connection)) ? ownershipStore(own, connection, connection) : null;
  // For each schema, one table that must be created in it.
  const creations = new Map(store ? [] : [[server.database!, "syncflow_format"]]);
  for (const target of targets) {
    const table = {
      ...(await inspectTable(connection, server, target, isReverse)),
      owner: await store?.ownerOf(target),
    };
    if (target.tenant?.value === "" && table.description && !table.owner)
      table.obstacle ??= await whyMergedElsewhere(connection, target);
    if (!table.obstacle && !table.description) creations.set(target.schema, target.name);
    tables.push(table);
  }
  const toCreate = tables.flatMap(({ target, obstacle, description }) => (obstacle || description ? [] : target));
  const dialect = toCreate.length > 0 ? await readDialect(connection, server) : null;
  findings.push(...toCreate.flatMap((target) => keyTooLong(target, dialect!)));
  if (server.foldsNames) findings.push(...namesDifferingInCase(targets));
  for (const [schema, name] of creations)
    if (await isDenied(connection, `create table ${qualified({ schema, name })} (id int)`))
      findings.push(lacksRights(server, schema, `create tables in ${schema}`));
  return inspection;
}

/** Finds the settings that would keep the server from accepting rows, or from storing them durably. */
async function checkServer(connection: Connection, server: Server): Promise<Finding[]> {
  const [oldest, name] = OLDEST[server.flavor];
  if (server.version < oldest) {
    const message = `the destination is older than ${name}.`;
    return [finding("error", "destination.version", null, message, "Upgrade the server.")];
  }
  const { flushes, statements } = await connection.one(`select @@innodb_flush_log_at_trx_commit as flushes,
    @@log_bin and @@binlog_format = 'STATEMENT' as statements`);
  const findings: Finding[] = [];
  if (server.database === null) {
    const message = "the destination's URL names no database, and SyncFlow keeps its checkpoint there.";
    const fix = "Write it as mysql://user:password@host/database.";
    findings.push(finding("error", "destination.database-missing", null, message, fix));
  }
  if (server.readOnly) {
    const fix = "Point the URL at the primary, or: SET GLOBAL read_only = OFF;";
    findings.push(finding("error", "destination.read-only", null, "the destination is read-only.", fix));
  }
  if (statements === "1") {
    const message = "the destination logs statements, which rules out the isolation level READ COMMITTED.";
    findings.push(finding("error", "destination.binlog-format", null, message, "SET GLOBAL binlog_format = ROW;"));
  }
  if (flushes !== "1" && flushes !== "3") {
    const message = `the destination has innodb_flush_log_at_trx_commit = ${flushes}, so a crash can undo its last commits. The pipeline then fails until it is resynced.`;
    const fix = "SET GLOBAL innodb_flush_log_at_trx_commit = 1;";
    findings.push(finding("warning", "destination.not-durable", null, message, fix));
  }
  return findings;
}

async function inspectTable(
  connection: Connection,
  server: Server,
  target: Target,
  isReverse: boolean,
): Promise<Omit<InspectedTable, "owner">> {
  const cause = whyImpossible(target);
  const layout = cause ? null : await readLayout(connection, target);
  if (!layout)
    return { target, obstacle: cause ? tableImpossible(target, cause) : null, description: null, warnings: [] };
  const denied = await isDenied(connection, `delete from ${qualified(target)} where false`);
  return {
    target,
    obstacle: denied ? lacksRights(server, target.schema, `write to ${formatTableName(target)}`) : null,
    description: describeTable(connection, target, layout),
    warnings: await warningsFor(connection, server, target, layout, isReverse),
  };
}

function keyTooLong(target: Target, dialect: Dialect): Finding[] {
  const columns = shortenedKey(target, dialect).map(({ name, type }) => `${name} becomes ${type}`);
  if (columns.length === 0) return [];
  const message = `InnoDB limits a key to 3,072 bytes, so in ${formatTableName(target)}, ${columns.join(", ")}. A row with a longer value becomes a dead letter.`;
  const fix =
    "If the values can be longer, create the table first, with lengths that suit them or an index on prefixes.";
  return [finding("warning", "destination.key-too-long", target, message, fix)];
}

function* namesDifferingInCase(targets: readonly Target[]): Generator<Finding> {
  const seen = new Map<string, string>();
  for (const target of targets) {
    const name = `${target.schema}.${target.name}`;
    if ((seen.get(name.toLowerCase()) ?? name) !== name) {
      const message = `the destination ignores case, so ${formatTableName(target)} has the name of another table.`;
      const fix = "Give it another name with a mapping's `to`.";
      yield finding("error", "destination.table-impossible", target, message, fix);
    }
    if (!seen.has(name.toLowerCase())) seen.set(name.toLowerCase(), name);
  }
}

/** Preparing a statement checks the rights to it, through roles too, and runs nothing. */
function isDenied(connection: Connection, statement: string): Promise<boolean> {
  return connection.script(`prepare trial from ${literal(statement)}; deallocate prepare trial`).then(
    () => false,
    (error: unknown) => hasErrno(error, ...ER.denied),
  );
}

function lacksRights({ account }: Server, schema: string, what: string): Finding {
  const fix = `GRANT ${RIGHTS} ON ${identifier(schema)}.* TO ${account};`;
  return finding("error", "destination.privilege", null, `${account} may not ${what}.`, fix);
}

async function warningsFor(
  connection: Connection,
  server: Server,
  target: Target,
  layout: Layout,
  isReverse: boolean,
): Promise<Finding[]> {
  const [name, exact] = [formatTableName(target), EXACT_COLLATION[server.flavor]];
  const warnings: Finding[] = [];
  const looseKey = target.key
    .map((place) => target.columns[place]!)
    .filter(({ type }) => parseType(type, target.types).kind !== "uuid")
    .filter((key) => ![null, exact, key.native?.collation].includes(columnOf(layout, key.name)?.collation ?? null));
  if (looseKey.length > 0) {
    const message = `in ${name}, the collation of ${looseKey.map((column) => column.name).join(", ")} takes some different keys for the same. The second of two becomes a dead letter.`;
    const fix = `Give the key's columns the collation ${exact}.`;
    warnings.push(finding("warning", "destination.key-collation", target, message, fix));
  }
  const triggers = await connection.query<{
    body: string;
  }>(`select action_statement as body from information_schema.triggers
    where event_object_schema = ${literal(target.schema)} and event_object_table = ${literal(target.name)} and ${NOT_OF_FREEZE}`);
  if (triggers.length > 0) {
    // On the way back, the new database's triggers have acted already, and these would do so again.
    const level = isReverse && triggers.some(({ body }) => !/@syncflow\b/i.test(body)) ? "error" : "warning";
    const message = `the triggers of ${name} fire for SyncFlow's writes, since MySQL cannot switch them off.`;
    const fix = "Drop them until the cutover, or have them do nothing where @syncflow IS NOT NULL.";
    warnings.push(finding(level, "destination.triggers-enforced", target, message, fix));
  }
  return warnings;
}
