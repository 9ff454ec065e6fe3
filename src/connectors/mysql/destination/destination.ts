import { reverseMark } from "../../../domain/cutover.ts";
import type { Destination, SetSession } from "../../../domain/destination.ts";
import type { DestinationDefinition, PipelineIdentity } from "../../../domain/pipeline.ts";
import { sessionName } from "../../common/sql/connection.ts";
import { OwnTables } from "../../common/sql/dialect.ts";
import { SqlFreshnessStore } from "../../common/sql/freshness-store.ts";
import { SqlStateStore } from "../../common/sql/state-store.ts";
import { Connection, type ConnectionOptions } from "../connection.ts";
import { ER, ignoreErrno } from "../errors.ts";
import { liftFreeze } from "../freeze.ts";
import { describeServer } from "../server.ts";
import { USUAL_WAITS } from "./batch-commit.ts";
import { readDialect } from "./column-types.ts";
import { advanceCounters } from "./counters.ts";
import { inspect } from "./inspection.ts";
import {
  dropOwnTables,
  ensureFreshnessTable,
  ensureMarkTable,
  ensureOwnTables,
  hasOwnTables,
  mergeRecords,
  MYSQL_DIALECT,
  OWN_TABLES,
  ownershipStore,
  sqlClient,
} from "./own-tables.ts";
import { openSnapshot } from "./snapshot.ts";
import { displace, endEarlierRun } from "./takeover.ts";
import { MysqlWriter } from "./writer.ts";

// READ COMMITTED locks no gaps, and lets a transaction use a table that was made after it began.
const SET_UP = `set session transaction isolation level read committed;
  set foreign_key_checks = 0, unique_checks = 1, @syncflow = 1
  /*!80000 , range_optimizer_max_mem_size = 0 */; ${USUAL_WAITS}`;

export function createMysqlDestination(
  pipeline: PipelineIdentity,
  { url, unfit = "reject", reverses }: DestinationDefinition,
): Destination {
  const mark = reverses && reverseMark(reverses);
  const own = new OwnTables(MYSQL_DIALECT, pipeline, mark ? [`update ${mark} set turns = turns + 1`] : []);
  const optionsFor = (epoch: number | null, signal?: AbortSignal): ConnectionOptions => ({
    url,
    side: "destination",
    name: sessionName(pipeline, "destination", epoch),
    setUp: SET_UP,
    signal,
  });
  const withConnection = <Result>(work: (connection: Connection) => Promise<Result>): Promise<Result> =>
    Connection.use(optionsFor(null), work);

  async function connect(epoch: number, signal: AbortSignal): Promise<SetSession> {
    const options = optionsFor(epoch, signal);
    // DDL commits by itself, so it has a connection of its own, where it can never commit a row.
    const [rows, ddl] = [await Connection.open(options), await Connection.open(options)];
    const server = await describeServer(rows);
    // Otherwise the server adds ON UPDATE CURRENT_TIMESTAMP to a TIMESTAMP in a key. Older ones cannot be told.
    await ddl
      .query("set explicit_defaults_for_timestamp = 1")
      .catch(ignoreErrno(ER.readOnlyVariable, ER.needsPrivilege));
    await ensureOwnTables(ddl);
    await endEarlierRun(rows, ddl, own, epoch);
    if (mark) await ensureMarkTable(ddl, mark);
    const writer = new MysqlWriter(rows, ddl, server, await readDialect(rows, server), own, epoch, unfit, signal);
    const state = new SqlStateStore(own, epoch, writer.transaction, async () =>
      sqlClient(await Connection.open(options)),
    );
    await state.takeOver();
    const freshness = new SqlFreshnessStore(own, ddl, () => ensureFreshnessTable(ddl));
    return {
      takes: "sets",
      identity: server.identity,
      writer,
      state,
      freshness,
      ownership: ownershipStore(own, rows, ddl),
      merging: { records: mergeRecords(own, rows, ddl), rows: writer.tenantRows, widensFloatsInBinary: true },
    };
  }

  async function remove(connection: Connection): Promise<void> {
    await displace(connection, pipeline, "rows");
    await displace(connection, pipeline, "ddl");
    if ((await describeServer(connection)).database === null || !(await hasOwnTables(connection))) return;
    if (mark) await connection.script(`drop table if exists ${mark}`).catch(ignoreErrno(...ER.denied));
    await connection
      .script(`delete from syncflow_freshness where ${own.ours}`)
      .catch(ignoreErrno(ER.noSuchTable, ...ER.denied));
    const removals = Object.keys(OWN_TABLES).map((table) => `delete from ${table} where ${own.ours}`);
    await connection.script("begin");
    await mergeRecords(own, connection, connection).handOver();
    await connection.script([...removals, "commit", "do release_all_locks()"].join("; "));
  }

  async function unfreeze(connection: Connection): Promise<boolean> {
    const written = await connection.query<{ name: string }>(
      `select distinct schema_name as name from syncflow_table_claims where ${own.ours}`,
    );
    return liftFreeze(connection, [(await describeServer(connection)).database!, ...written.map(({ name }) => name)]);
  }

  // This is a real write, so that a read-only server refuses it.
  async function probe(connection: Connection): Promise<void> {
    if (await hasOwnTables(connection)) await connection.script("update syncflow_format set version = version");
  }

  return {
    capabilities: { takes: "sets", atomicWrites: true, transactionalDdl: false, unloggedColumns: "reread" },
    inspect: (targets, signal) => inspect(optionsFor(null, signal), own, targets, reverses !== undefined),
    connect,
    probe: () => withConnection(probe),
    remove: (signal) => Connection.use(optionsFor(null, signal), remove),
    dropOwnTables: () => withConnection(dropOwnTables),
    liftFreeze: () => withConnection(unfreeze),
    snapshot: (signal) => openSnapshot(optionsFor(null, signal), own),
    advanceCounters: (counters, signal) =>
      Connection.use(optionsFor(null, signal), (connection) => advanceCounters(connection, counters)),
  };
}
