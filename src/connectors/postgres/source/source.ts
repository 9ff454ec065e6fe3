import { reverseMark } from "../../../domain/cutover.ts";
import type { PipelineIdentity, SourceDefinition } from "../../../domain/pipeline.ts";
import type { Source, SourceReport } from "../../../domain/source.ts";
import type { Programs } from "../../common/connector.ts";
import { sessionName } from "../../common/sql/connection.ts";
import { failedCheck } from "../../common/sql/source.ts";
import { Connection, type ConnectionOptions } from "../connection.ts";
import { copyConnectionsOf } from "../copy-connections.ts";
import { createFreezer } from "../freeze.ts";
import { ASK_FOR_RAW_BYTES } from "../invalid-text.ts";
import { checkServer, describeServer, endEarlierRuns } from "../server.ts";
import { PostgresStructureSource } from "../structure/source.ts";
import { readColumnReferences } from "./catalog/column-references.ts";
import { listTables } from "./catalog/listing.ts";
import { readTableRules } from "./catalog/table-rules.ts";
import { describeTables } from "./catalog/tables.ts";
import { readCutoverState } from "./cutover-state.ts";
import { createFootprint } from "./footprint.ts";
import { checkReplicationThroughProxy, checkSettings, checkTablePatterns, requireAsynchronous } from "./preflight.ts";
import { getsIdentity } from "./publishing/identity-checks.ts";
import { Publications } from "./publishing/publications.ts";
import { ReplicaIdentities } from "./publishing/replica-identities.ts";
import { PostgresSession } from "./session.ts";
import { Slot } from "./slot.ts";

const ALL_TABLES = `select nspname as schema, relname as name from pg_class join pg_namespace n on n.oid = relnamespace
  where relkind in ('r', 'p', 'f', 'm', 'v')`;

export function createPostgresSource(
  pipeline: PipelineIdentity,
  definition: SourceDefinition,
  programs?: Programs,
): Source {
  const slot = new Slot(pipeline, definition);
  const publications = new Publications(pipeline, definition);
  const identities = new ReplicaIdentities(pipeline, definition);
  const optionsFor = (epoch: number | null): ConnectionOptions => ({
    url: definition.url,
    side: "source",
    name: sessionName(pipeline, "source", epoch),
    // With this search path, the catalog qualifies the name of every type that is not built in.
    setUp: `set search_path = pg_catalog; set default_transaction_read_only = off; ${ASK_FOR_RAW_BYTES}`,
  });
  const withConnection = <Result>(
    work: (connection: Connection) => Promise<Result>,
    signal?: AbortSignal,
  ): Promise<Result> => Connection.use({ ...optionsFor(null), signal }, work);

  // `retainedBytes` borrows the run's connection if it can, since a new one would be most of an idle pipeline's cost.
  let runControl: Connection | null = null;
  const retained = async (connection: Connection): Promise<number> =>
    Number((await slot.state(connection))?.retainedBytes ?? 0);

  /** For work beside a run, which must not disturb the run's own selection. */
  function publicationsWith(selection: string | undefined): Publications {
    const separate = new Publications(pipeline, definition);
    separate.selection.recall(selection);
    return separate;
  }

  async function check(connection: Connection, selection: string | undefined): Promise<SourceReport> {
    const server = await describeServer(connection);
    const unusable = checkServer(server, "source");
    if (unusable.length > 0) return { findings: unusable, tables: [], identity: null };
    const settings = await checkSettings(connection, server, definition, slot, publications);
    if (connection.proxied && settings.length === 0)
      settings.push(...(await checkReplicationThroughProxy(optionsFor(null))));
    const checked = publicationsWith(selection);
    const plan = await checked.plan(connection, server);
    const idle = definition.exclude ? checked.selection.choice.idleExclusions(await connection.query(ALL_TABLES)) : [];
    const tables = await describeTables(connection, plan);
    // The start sets these identities, so nothing waits yet.
    const lasting = plan.findings.filter(
      ({ code }) => code !== "source.identity-waiting" && code !== "source.whole-rows-waiting",
    );
    return {
      findings: [...settings, ...lasting, ...checkTablePatterns(definition, plan), ...idle],
      tables: tables.map(({ shape }) => shape),
      toBeAltered: plan.trees
        .filter((tree) => tree.leaves.some((leaf) => getsIdentity(tree, leaf, plan.rules, server, definition)))
        .map(({ table }) => table),
      identity: server.running,
    };
  }

  return {
    check: (selection, signal) =>
      withConnection((connection) => check(connection, selection), signal).catch(failedCheck),
    list: (signal) => withConnection(listTables, signal),
    columnReferences: (_tables, signal) => withConnection(readColumnReferences, signal),
    async connect(epoch, signal, needsEveryChange = () => false) {
      const options = { ...optionsFor(epoch), signal };
      const control = await Connection.open(options);
      await endEarlierRuns(control, pipeline, "source", epoch);
      requireAsynchronous(await control.value("show synchronous_standby_names"));
      runControl = control;
      return new PostgresSession({
        options,
        control,
        server: await describeServer(control),
        slot,
        publications: new Publications(pipeline, definition, needsEveryChange),
        identities,
        needsEveryChange,
        reverseMark: reverseMark(pipeline),
        copyConnections: copyConnectionsOf(definition),
        copiesFirst: definition.snapshot !== "never",
      });
    },
    retainedBytes: () =>
      runControl?.idle ? retained(runControl).catch(() => withConnection(retained)) : withConnection(retained),
    handover: (tables, signal) =>
      withConnection((connection) => readCutoverState(connection, publications, tables), signal),
    rulesOf: (tableId, signal) => withConnection((connection) => readTableRules(connection, tableId), signal),
    freezer: createFreezer(pipeline, optionsFor(null)),
    unblockWrites: (selection) =>
      withConnection(async (connection) => {
        const server = await describeServer(connection);
        await publications.publishGenerated(connection, server);
        if (!(await publications.blocksWrites(connection)) && !(await identities.mayBlockWrites(connection))) return;
        const plan = () => publicationsWith(selection).plan(connection, server);
        await identities.ensure(connection, optionsFor(null), server, await plan());
        await publications.apply(connection, await plan());
      }),
    structure: programs && new PostgresStructureSource(optionsFor(null), programs),
    footprint: createFootprint(pipeline, { slot, publications, identities }, optionsFor(null)),
    releaseLog: () => withConnection((connection) => slot.drop(connection)),
    remove: () =>
      withConnection(async (connection) => {
        await endEarlierRuns(connection, pipeline, "source", Number.MAX_SAFE_INTEGER);
        await slot.drop(connection);
        await publications.drop(connection);
        await identities.restore(connection);
      }),
  };
}
