import { reverseMark } from "../../../domain/cutover.ts";
import type { Destination, SetSession } from "../../../domain/destination.ts";
import type { DestinationDefinition, PipelineIdentity } from "../../../domain/pipeline.ts";
import type { RulesAtSource } from "../../../domain/table-rules.ts";
import { sessionName } from "../../common/sql/connection.ts";
import { OwnTables } from "../../common/sql/dialect.ts";
import { SqlFreshnessStore } from "../../common/sql/freshness-store.ts";
import { SqlStateStore } from "../../common/sql/state-store.ts";
import { Connection, type ConnectionOptions } from "../connection.ts";
import { copyConnectionsOf } from "../copy-connections.ts";
import { liftFreeze, PASS_FREEZE, PASS_READ_ONLY } from "../freeze.ts";
import { leaveMysqlStructure, MysqlStructureBuilder, mysqlStructureDestination } from "../from-mysql/destination.ts";
import { RuleLiftingWriter } from "../from-mysql/writer.ts";
import { literal } from "../quote.ts";
import { describeServer, endEarlierRuns } from "../server.ts";
import {
  dumpedStructureDestination,
  expectingStructure,
  withDumpedStructure,
  withIndexes,
  withSourcePath,
} from "../structure/destination.ts";
import { Ledger } from "../structure/ledger.ts";
import { PostgresShortfallReader } from "../structure/shortfall/reader.ts";
import { MirrorWriter } from "../structure/writing/mirror-writer.ts";
import { inspect } from "./checks/inspection.ts";
import { DdlLocks } from "./ddl/ddl-locks.ts";
import { LiftedIndexes } from "./ddl/lifted-indexes.ts";
import { identifyOwnPublished } from "./ddl/published.ts";
import { mergeRecords, ownershipStore, POSTGRES_DIALECT, sqlClient } from "./dialect.ts";
import { becomeReplica } from "./enforcement/enforcement.ts";
import { ForeignKeys } from "./enforcement/foreign-keys.ts";
import { SharedChecks } from "./enforcement/shared-checks.ts";
import { readLayout } from "./layout.ts";
import { dropOwnTables, ensureFreshnessTable, ensureOwnTables, hasFreshnessTable, hasOwnTables } from "./own-tables.ts";
import { outwaitEarlierLanes, PostgresCopyLanes } from "./rows/copy-lanes.ts";
import { dropSweepTables } from "./rows/sweep.ts";
import { advanceSequences } from "./sequences.ts";
import { PostgresSnapshot } from "./snapshot.ts";
import { PostgresWriter } from "./writer.ts";

const NOT_PERMITTED = "42501";

// A key of an extension's type is compared by an operator in the extension's schema.
const FIND_OPERATORS = `select set_config('search_path', concat_ws(', ', nullif(current_setting('search_path'), ''),
  string_agg(distinct extnamespace::regnamespace::text, ', ')), false) from pg_extension where extnamespace <> 'pg_catalog'::regnamespace`;
// The source drops its log once we have committed, so no commit may be asynchronous.
const SET_UP = `select set_config('synchronous_commit', 'on', false) where current_setting('synchronous_commit') = 'off';
  set temp_buffers = '64MB'; set work_mem = '32MB'; set maintenance_work_mem = '256MB'; ${FIND_OPERATORS}`;

export function createPostgresDestination(
  pipeline: PipelineIdentity,
  definition: DestinationDefinition,
  sameEngine = false,
): Destination {
  const { url, unfit = "reject", reverses } = definition;
  const connections = copyConnectionsOf(definition);
  // The transactions of further connections would lack the mark.
  const copiesAhead = connections > 1 && !reverses;
  const marking = reverses ? [`select pg_logical_emit_message(true, ${literal(reverseMark(reverses))}, '')`] : [];
  const own = new OwnTables(POSTGRES_DIALECT, pipeline, marking);
  const mirrors = sameEngine && definition.structure === "full";
  const translates = !sameEngine && (definition.structure ?? "keys") !== "keys";
  const optionsFor = (epoch: number | null, signal?: AbortSignal): ConnectionOptions => ({
    url,
    side: "destination",
    name: sessionName(pipeline, "destination", epoch),
    setUp: `${SET_UP}; ${reverses ? PASS_READ_ONLY : PASS_FREEZE}`,
    signal,
  });
  const withConnection = <Result>(work: (connection: Connection) => Promise<Result>): Promise<Result> =>
    Connection.use(optionsFor(null), work);

  async function connect(epoch: number, signal: AbortSignal, rulesAtSource?: RulesAtSource): Promise<SetSession> {
    const plain = optionsFor(epoch, signal);
    const connection = await Connection.open(plain);
    await endEarlierRuns(connection, pipeline, "destination", epoch);
    await ensureOwnTables(connection);
    const options = mirrors ? await withSourcePath(connection, plain, pipeline.instance) : plain;
    await identifyOwnPublished(connection, pipeline.instance);
    const isReplica = await becomeReplica(connection);
    const parts = { connection, options, instance: pipeline.instance, epoch, isReplica, unfit, opening: own.opening };
    const Writer = translates ? RuleLiftingWriter : PostgresWriter;
    const writer = mirrors ? new MirrorWriter(parts) : new Writer({ ...parts, rulesAtSource });
    const state = new SqlStateStore(own, epoch, writer.transaction, () => Connection.open(options).then(sqlClient));
    await state.takeOver();
    await outwaitEarlierLanes(connection, own);
    // An edit may have taken `structure` away in the middle of the first copy.
    if (!sameEngine || (definition.structure ?? "keys") === "keys")
      await new LiftedIndexes(connection, pipeline.instance).putAllBack();
    const identity = (await describeServer(connection)).running;
    const freshness = new SqlFreshnessStore(own, connection, () => ensureFreshnessTable(connection));
    const lanes = copiesAhead
      ? new PostgresCopyLanes({ main: connection, options, own, epoch, identity, connections })
      : undefined;
    const session = {
      takes: "sets",
      identity,
      writer,
      state,
      freshness,
      ownership: ownershipStore(own, connection),
      merging: { records: mergeRecords(own, connection), rows: writer.tenantRows },
      lanes,
    } as const;
    if (writer instanceof RuleLiftingWriter)
      return { ...session, structure: new MysqlStructureBuilder({ options, own, epoch, writer }, definition) };
    if (sameEngine && definition.structure === "indexes")
      return withIndexes(session, { options, own, epoch }, definition);
    return writer instanceof MirrorWriter
      ? withDumpedStructure(session, { options, own, epoch, writer }, definition)
      : session;
  }

  async function remove(connection: Connection): Promise<void> {
    await endEarlierRuns(connection, pipeline, "destination", Number.MAX_SAFE_INTEGER);
    if (!(await hasOwnTables(connection))) return;
    if (await hasFreshnessTable(connection))
      await connection.attempt(`delete from syncflow.freshness where ${own.ours}`, NOT_PERMITTED);
    await connection.script("begin");
    await mergeRecords(own, connection).handOver();
    const locks = new DdlLocks(connection, undefined);
    await new ForeignKeys(connection, pipeline.instance, locks).restore(true);
    await new SharedChecks(connection, pipeline.instance, locks, async () => null).leave();
    await dropSweepTables(connection, pipeline.instance);
    await new Ledger(connection, pipeline.instance).remove();
    await leaveMysqlStructure(connection, pipeline.instance);
    // The rows of the other own tables go with it, by their foreign keys.
    await connection.script(`delete from syncflow.checkpoints where ${own.ours}; commit`);
    // It comes last, so that an index that is refused keeps nothing else from being undone.
    await new LiftedIndexes(connection, pipeline.instance).putAllBack();
  }

  const structure = sameEngine
    ? dumpedStructureDestination(optionsFor(null), pipeline.instance, definition)
    : mysqlStructureDestination(optionsFor(null), pipeline.instance);
  // What is translated from MySQL takes each table to have one source.
  const carriesStructure = sameEngine || !definition.merge;
  return {
    capabilities: {
      takes: "sets",
      atomicWrites: true,
      transactionalDdl: true,
      unloggedColumns: "compute",
      copiesAhead,
      takesBinary: sameEngine && !definition.merge,
    },
    async inspect(targets, signal) {
      const inspection = await inspect(optionsFor(null, signal), own, targets, reverses !== undefined);
      return mirrors ? expectingStructure(inspection, optionsFor(null, signal), pipeline.instance) : inspection;
    },
    ...(carriesStructure && { structure }),
    shortfall: new PostgresShortfallReader(optionsFor(null), pipeline.instance, structure),
    connect,
    // A real write that grows a file, which a read-only server and a full disk refuse.
    probe: () =>
      withConnection((connection) => connection.runAll(["create temp table probe on commit drop as select 1"])),
    remove: (signal) => Connection.use(optionsFor(null, signal), remove),
    dropOwnTables: () => withConnection(dropOwnTables),
    liftFreeze: () => withConnection(liftFreeze),
    async outline(table) {
      const layout = await withConnection((connection) => readLayout(connection, table));
      return layout && { columns: layout.columns, primaryKey: layout.primaryKey?.columns ?? [] };
    },
    snapshot: (signal) => PostgresSnapshot.take(optionsFor(null, signal), own),
    advanceCounters: (counters, signal) =>
      Connection.use(optionsFor(null, signal), (connection) => advanceSequences(connection, counters)),
  };
}
