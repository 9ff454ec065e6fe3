import type { PipelineIdentity, SourceDefinition } from "../../../domain/pipeline.ts";
import type { Source, SourceReport } from "../../../domain/source.ts";
import type { TableName } from "../../../domain/table-name.ts";
import { sessionName } from "../../common/sql/connection.ts";
import { failedCheck } from "../../common/sql/source.ts";
import { Connection, type ConnectionOptions } from "../connection.ts";
import { freeze, liftFreeze, planFreeze } from "../freeze.ts";
import { describeServer } from "../server.ts";
import { createStructureSource } from "../structure/source.ts";
import { assignIds } from "./catalog-state.ts";
import { readColumnReferences } from "./column-references.ts";
import { readContext, type SourceContext } from "./context.ts";
import { readCutoverState } from "./cutover-state.ts";
import { endEarlierRuns } from "./earlier-runs.ts";
import { listTables } from "./listing.ts";
import { checkAccess, checkOptions, checkSettings, refuse } from "./preflight.ts";
import { checkRetention } from "./retention.ts";
import { MysqlSession } from "./session.ts";
import { engineWarnings } from "./table-checks.ts";
import { TableSelection } from "./table-selection.ts";
import { Losses } from "./values/losses.ts";

// Under a strict `sql_mode`, searching for an impossible key would be an error. The second setting makes the catalog
// show the invisible primary key that MySQL can generate, because the binlog has that column too.
const SET_UP =
  "set sql_mode = 'ALLOW_INVALID_DATES' /*!80030 , show_gipk_in_create_table_and_information_schema = 1 */";

const ALL_TABLES = "select table_schema as `schema`, table_name as name from information_schema.tables";

/** `exact` says that the destination can hold every MySQL value, including zero dates and NUL characters. */
export function createMysqlSource(pipeline: PipelineIdentity, definition: SourceDefinition, exact = false): Source {
  const options: ConnectionOptions = {
    url: definition.url,
    side: "source",
    name: sessionName(pipeline, "source", null),
    setUp: SET_UP,
  };
  const shared = { pipeline, selection: new TableSelection(definition), losses: new Losses(exact) };
  const withContext = <Result>(
    work: (context: SourceContext) => Promise<Result>,
    signal?: AbortSignal,
  ): Promise<Result> =>
    Connection.use({ ...options, signal }, async (control) =>
      work(await readContext({ ...shared, options: { ...options, signal }, control })),
    );

  const withTables = <Result>(work: (control: Connection, tables: TableName[]) => Promise<Result>): Promise<Result> =>
    withContext(async ({ control, catalogReader }) =>
      work(
        control,
        (await catalogReader.read()).tables.map(({ definition: table }) => table),
      ),
    );
  const ownDatabase = shared.selection.database === undefined ? [] : [shared.selection.database];

  async function check(context: SourceContext): Promise<SourceReport> {
    const catalog = await context.catalogReader.read();
    return {
      findings: [
        ...checkSettings(context),
        ...(await checkRetention(context)),
        ...(await checkAccess(context, catalog)),
        ...catalog.gaps,
        ...engineWarnings(catalog.tables),
        ...(await checkOptions(context, definition, catalog)),
        ...(definition.exclude ? shared.selection.choice.idleExclusions(await context.control.query(ALL_TABLES)) : []),
      ],
      tables: assignIds(catalog.tables, [], 0n).map(({ shape }) => shape),
      identity: (await describeServer(context.control)).identity,
    };
  }

  return {
    check: (_, signal) => withContext(check, signal).catch(failedCheck),
    list(signal) {
      // Another database is listed as far as the patterns reach into it.
      const selection = new TableSelection({ url: definition.url, tables: ["*", ...(definition.tables ?? [])] });
      return Connection.use({ ...options, signal }, async (control) =>
        listTables(await readContext({ ...shared, selection, options: { ...options, signal }, control })),
      );
    },
    columnReferences: (tables, signal) =>
      Connection.use({ ...options, signal }, (connection) => readColumnReferences(connection, tables)),
    async connect(epoch, signal, needsEveryChange = () => false) {
      const runOptions = { ...options, name: sessionName(pipeline, "source", epoch), signal };
      const control = await Connection.open(runOptions);
      await endEarlierRuns(control, pipeline);
      const context = await readContext({ ...shared, options: runOptions, control });
      // The settings are checked on every connection, because a restart or a failover can change them.
      refuse(checkSettings(context));
      return new MysqlSession(context, (await describeServer(control)).identity, definition.startAt, needsEveryChange);
    },
    handover: (tables, signal) => withContext((context) => readCutoverState(context, tables), signal),
    freezer: {
      check: (request) => withTables((control, tables) => planFreeze(control, tables, request)).then(() => {}),
      freeze: (request) => withTables((control, tables) => freeze(control, tables, request)),
      lift: () =>
        withTables((control, tables) => liftFreeze(control, [...ownDatabase, ...tables.map(({ schema }) => schema)])),
    },
    structure: createStructureSource(async (signal) => {
      const control = await Connection.open({ ...options, signal });
      return readContext({ ...shared, options: { ...options, signal }, control });
    }),
    // The server expires its binlog by age, and retains nothing for the pipeline.
    retainedBytes: async () => 0,
    async releaseLog() {},
    remove: () => Connection.use(options, (connection) => endEarlierRuns(connection, pipeline)).catch(() => {}),
  };
}
