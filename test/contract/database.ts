import { randomBytes } from "node:crypto";
import type { Destination } from "../../src/domain/destination.ts";
import type { ExistingRows, PipelineIdentity } from "../../src/domain/pipeline.ts";
import { encodeRow, type Value } from "../../src/domain/row.ts";
import type { CheckpointUpdate } from "../../src/domain/state-store.ts";
import type { Write } from "../../src/domain/table-writer.ts";
import type { Target } from "../../src/domain/table.ts";
import { checkDestination } from "../../src/flow/preflight.ts";
import { TableKeeper } from "../../src/flow/tables/table-keeper.ts";
import { cleanUp } from "../support/cleanup.ts";

export interface DatabaseUnderTest {
  /** Every call leads to the same database, which is empty at first. */
  create(pipeline: PipelineIdentity): Destination;
  /** Where tables are to be made. */
  readonly schema: string;
  /** Runs one statement there, on a connection of the test's own. Integers come back as numbers. */
  readonly sql: (statement: string) => Promise<Record<string, unknown>[]>;
}

/** Where an engine differs in what the suites may do with it. */
export interface EngineTraits {
  /** The user may make and alter the tables, and the server enforces their keys and lengths. */
  readonly plainTables: boolean;
  readonly longestName: number;
  /** Others can commit while a snapshot is open. */
  readonly lastingSnapshots: boolean;
}

export const ROW_STORE: EngineTraits = { plainTables: true, longestName: 64, lastingSnapshots: true };

export type NewDatabase = () => Promise<DatabaseUnderTest>;
export type OpenDatabase = Awaited<ReturnType<typeof openDatabase>>;

export const ODD_TEXT = "tab\there\nback\\slash \\N ünï 😀";

export const NOTES: Target = {
  id: "7",
  schema: "public",
  name: "notes",
  columns: [
    { id: 1, name: "id", type: "integer" },
    { id: 2, name: "body", type: "character varying(40)" },
  ],
  key: [0],
  primaryKey: [0],
  types: [],
  mode: "mirror",
  keepsRows: false,
};

export function checkpointAt(frame: number, more: Partial<CheckpointUpdate> = {}): CheckpointUpdate {
  const checkpoint = { version: 1, frame, generation: 1, offset: `at ${frame}`, eventCount: frame, resync: 0 } as const;
  return { checkpoint, range: null, states: new Map(), eventCounts: new Map(), ...more };
}

export function rowSet(target: Target, ...rows: Value[][]) {
  return { target, rows: rows.map(encodeRow), count: rows.length };
}

/** A signal that is aborted when the test ends. */
export function testSignal(): AbortSignal {
  const scope = new AbortController();
  cleanUp(() => scope.abort());
  return scope.signal;
}

/** A run's session with a database, under the flow's own table policy. */
export async function openDatabase(destination: Destination, epoch: number, existing: ExistingRows = "fail") {
  const session = await destination.connect(epoch, testSignal());
  if (session.takes !== "sets") throw new Error("the destination is not a database");
  const tables = await TableKeeper.open(session, destination.capabilities.transactionalDdl, existing);
  const write = (...writes: Write[]) => session.writer.write(writes, tables.tableOf);
  return {
    ...session,
    tables,
    write,
    async copy(target: Target, replaces: boolean, ...rows: Value[][]) {
      await tables.startCopy(target, replaces);
      await write({ kind: target.key.length > 0 ? "upsert" : "insert", ...rowSet(target, ...rows) });
      await tables.finishCopy(target);
    },
    async commit(work: () => Promise<unknown>) {
      await session.state.begin();
      await work();
      await session.state.commit(null);
    },
  };
}

export async function emptyDatabase(newDatabase: NewDatabase, differences: Partial<Target> = {}) {
  const database = await newDatabase();
  const newPipeline = () => database.create({ id: "suite", instance: randomBytes(6).toString("hex") });
  const notes: Target = { ...NOTES, schema: database.schema, ...differences };
  const rows = async (table = "notes") =>
    (await database.sql(`select * from ${table} order by 1, 2`)).map((row) => Object.values(row).join("|"));
  const codes = async (destination: Destination, existing: ExistingRows, target = notes) =>
    (await checkDestination(destination, [target], existing)).findings.map(({ code }) => code);
  return { sql: database.sql, newPipeline, destination: newPipeline(), notes, rows, codes };
}

/** A pipeline whose table has been copied, with the rows 1|a and 2|b. */
export async function copiedDatabase(newDatabase: NewDatabase, differences: Partial<Target> = {}) {
  const database = await emptyDatabase(newDatabase, differences);
  const run = await openDatabase(database.destination, 1);
  await run.commit(async () => {
    await run.tables.define(database.notes);
    await run.copy(database.notes, false, ["1", "a"], ["2", "b"]);
  });
  return { ...database, run };
}
