import { beforeAll, describe, expect, test, vi } from "vitest";
import { Client } from "../../src/connectors/clickhouse/client.ts";
import { createClickHouseDestination } from "../../src/connectors/clickhouse/destination.ts";
import { ALL_KEYS } from "../../src/domain/key-range.ts";
import type { Target } from "../../src/domain/table.ts";
import { waitsOf } from "../../src/domain/waits.ts";
import { freePort } from "../../src/embedded/access.ts";
import { cleanUp } from "../support/cleanup.ts";
import { type ClickHouseServer, startClickHouse } from "../support/clickhouse.ts";
import {
  checkpointAt,
  copiedDatabase,
  emptyDatabase,
  type OpenDatabase,
  openDatabase,
  rowSet,
  testSignal,
} from "./database.ts";
import { destinationSuite } from "./destination-suite.ts";
import { newIdentity } from "./queue-suite.ts";
import { setWriterSuite } from "./set-writer-suite.ts";
import { snapshotReaderSuite } from "./snapshot-reader-suite.ts";
import { stateStoreSuite } from "./state-store-suite.ts";
import { tableDefinerSuite } from "./table-definer-suite.ts";

const TRAITS = { plainTables: false, longestName: 213, lastingSnapshots: false };

let server: ClickHouseServer;
beforeAll(async () => void (server = await startClickHouse()));

async function newDatabase() {
  const { url, name, sql } = await server.createDatabase();
  return { create: (pipeline) => createClickHouseDestination(pipeline, { url }), schema: name, sql };
}

describe("Destination", () =>
  destinationSuite(
    () => emptyDatabase(newDatabase),
    async () => createClickHouseDestination(newIdentity(), { url: `clickhouse://127.0.0.1:${await freePort()}/none` }),
  ));
describe("SetWriter", () => setWriterSuite(newDatabase, TRAITS));
describe("TableDefiner and OwnershipStore", () => tableDefinerSuite(newDatabase, TRAITS));
describe("SnapshotReader", () => snapshotReaderSuite(newDatabase, TRAITS));
describe("StateStore", () =>
  stateStoreSuite(async () => {
    const { destination } = await emptyDatabase(newDatabase);
    return async (epoch) => (await openDatabase(destination, epoch)).state;
  }));

/** Holds back the next statement that matches, as if its process had frozen just before sending it. */
function freezeAt(statement: RegExp) {
  const { run } = Object.getOwnPropertyDescriptors(Client.prototype);
  let wake: () => void;
  const woken = new Promise<void>((resolve) => (wake = resolve));
  const frozen = new Promise<void>((resolve) => {
    const spy = vi.spyOn(Client.prototype, "run").mockImplementation(async function (this: Client, sql, data) {
      if (statement.test(sql)) await (spy.mockRestore(), resolve(), woken);
      return run.value!.call(this, sql, data);
    });
    cleanUp(() => spy.mockRestore());
  });
  return { frozen, wake: () => wake() };
}

const storageOf = async (sql) =>
  (await sql("select name from system.tables where database = currentDatabase() and name like '%rows_notes%'"))[0].name;

describe("a run that freezes, is replaced and wakes", () => {
  const swapKeys = (run: OpenDatabase, notes: Target) =>
    run.write({
      kind: "update",
      columns: [0],
      presenceUnknown: false,
      ...rowSet(notes, ["1", "9"], ["2", "1"], ["9", "2"]),
    });
  const refill = (run: OpenDatabase, notes: Target) =>
    run.write(
      { kind: "truncate", targets: [notes], at: "" },
      { kind: "insert", ...rowSet(notes, ["1", "b"], ["2", "a"]) },
    );
  // The row that is deleted again makes the batch too large for the journal.
  const swapInLargeBatch = (run: OpenDatabase, notes: Target) =>
    run.write(
      { kind: "upsert", ...rowSet(notes, ["1", "b"], ["2", "a"], ["3", "x".repeat(3_000_000)]) },
      { kind: "delete", ...rowSet(notes, ["3"]) },
    );

  test.for([
    ["before it commits a draft", /^insert into syncflow_state/, swapInLargeBatch, false],
    ["before it attaches a draft", /attach partition/, swapInLargeBatch, true],
    ["before it drops that draft", /^drop table .* sync/, swapInLargeBatch, true],
    ["before its commit", /^insert into syncflow_state/, swapKeys, false],
    ["before its rows", /^insert into syncflow_rows/, swapKeys, true],
    ["before a truncate", /^insert into syncflow_rows/, refill, false],
    ["before it publishes a partition", /select \* replace/, refill, true],
    ["before it drops that partition", /drop partition '/, refill, true],
  ] as const)(
    "%s: the batch counts wholly or not at all, and later rows stay",
    async ([, statement, write, counts]) => {
      const { run, destination, notes, rows } = await copiedDatabase(newDatabase);
      const { frozen, wake } = freezeAt(statement);
      const old = run.state.begin().then(async () => (await write(run, notes), run.state.commit(checkpointAt(1))));
      await frozen;
      const next = await openDatabase(destination, 2);
      expect([await rows(), (await next.state.load())?.checkpoint.frame]).toEqual(
        counts ? [["1|b", "2|a"], 1] : [["1|a", "2|b"], undefined],
      );
      await next.commit(() =>
        next.write({ kind: "delete", ...rowSet(notes, ["1"]) }, { kind: "upsert", ...rowSet(notes, ["2", "new"]) }),
      );
      wake();
      await old.catch(() => {});
      const last = await openDatabase(destination, 3);
      expect([await rows(), (await last.state.load())?.checkpoint.frame]).toEqual([["2|new"], counts ? 1 : undefined]);
    },
  );

  test.for([
    [/^exchange/, (notes: Target) => ({ ...notes, columns: [notes.columns[0]!] })],
    [
      /^exchange/,
      (notes: Target) => ({ ...notes, columns: notes.columns.with(0, { id: 1, name: "id", type: "bigint" }) }),
    ],
    [/^rename/, (notes: Target) => ({ ...notes, name: "memos" })],
  ] as const)("before %s: the table stays as its successor has it", async ([statement, alter]) => {
    const { run, destination, notes, rows } = await copiedDatabase(newDatabase);
    const { frozen, wake } = freezeAt(statement);
    const old = run.commit(() => run.tables.define(alter(notes)));
    await frozen;
    const next = await openDatabase(destination, 2);
    await next.commit(() => next.write({ kind: "upsert", ...rowSet(notes, ["2", "new"]) }));
    wake();
    await expect(old).rejects.toBeDefined();
    expect(await rows()).toEqual(["1|a", "2|new"]);
  });
});

test("a purge that the server cancels is asked for again", async () => {
  const { run, notes, sql, rows } = await copiedDatabase(newDatabase);
  await sql("system stop merges syncflow_state");
  const first = freezeAt(/^optimize table syncflow_state/);
  const committed = run.commit(() => run.write({ kind: "truncate", targets: [notes], at: "" }));
  await first.frozen;
  const second = freezeAt(/^optimize table syncflow_state/);
  first.wake();
  await second.frozen;
  await sql("system start merges syncflow_state");
  second.wake();
  await committed;
  expect(await rows()).toEqual([]);
});

test("rows from before a schema change find their columns in a table that has had it", async () => {
  const { run, destination, notes, rows } = await copiedDatabase(newDatabase);
  const columns = [
    { id: 1, name: "id", type: "bigint" },
    { id: 2, name: "words", type: "text" },
    { id: 3, name: "stars", type: "real", fill: "0.1" },
  ];
  const later = { ...notes, columns, key: [1], primaryKey: [1] };
  await run.state.begin();
  await run.tables.define(later);
  const next = await openDatabase(destination, 2);
  await next.commit(async () => {
    await next.write(
      { kind: "delete", ...rowSet(notes, ["1"]) },
      { kind: "upsert", ...rowSet(notes, ["2", "B"], ["3", "c"]) },
    );
    await next.tables.define(later);
  });
  expect(await rows()).toEqual(["2|B|0.1", "3|c|0.1"]);
});

test("a transaction that outgrows the memory stays unseen, and its rows outlast a retype", async () => {
  const { run, notes, sql } = await copiedDatabase(newDatabase);
  const large = Array.from({ length: 20 }, (_, at) => [String(at + 2), "x".repeat(1_000_000)]);
  const totals = () => sql("select toInt32(count()) as rows, toInt32(sum(length(body))) as bytes from notes");
  await run.commit(async () => {
    await run.write({ kind: "delete", ...rowSet(notes, ["1"]) }, { kind: "upsert", ...rowSet(notes, ...large) });
    await run.tables.define({ ...notes, columns: notes.columns.with(0, { id: 1, name: "id", type: "bigint" }) });
    expect(await totals()).toEqual([{ rows: 2, bytes: 2 }]);
  });
  expect(await totals()).toEqual([{ rows: 20, bytes: 20_000_000 }]);
});

test("large writes share a draft, which a look-up sees and a rollback drops", async () => {
  const { run, notes, sql, rows } = await copiedDatabase(newDatabase);
  const large = (id: string) => run.write({ kind: "upsert", ...rowSet(notes, [id, "x".repeat(3_000_000)]) });
  const drafts = () => sql("select name from system.tables where database = currentDatabase() and name like '%_new_%'");
  const lengths = () => sql("select id, toInt32(length(body)) as bytes from notes where id > 2 order by id");
  await run.state.begin();
  await large("9");
  await run.state.rollback();
  expect([await rows(), await drafts()]).toEqual([["1|a", "2|b"], []]);

  await run.commit(async () => {
    for (const id of ["3", "4"]) await large(id);
    await run.write({ kind: "delete", ...rowSet(notes, ["3"]) });
    expect([run.state.takesMore, await lengths()]).toEqual([true, []]);
  });
  await run.commit(async () => {
    await large("5");
    await run.write({ kind: "update", columns: [0], presenceUnknown: false, ...rowSet(notes, ["5", "6"]) });
    await large("7");
    expect(run.state.takesMore).toBe(false);
  });
  expect([await lengths(), await drafts()]).toEqual([[4, 6, 7].map((id) => ({ id, bytes: 3_000_000 })), []]);
});

test("no transaction begins while a snapshot is open, which reads ranges of the key", async () => {
  const { destination, notes } = await copiedDatabase(newDatabase);
  const [signal, scope] = [testSignal(), new AbortController()];
  const session = await destination.connect(2, signal);
  const stored = await (
    await destination.snapshot!(scope.signal)
  ).open({ target: notes, key: notes.key, transformed: false });
  const begun = session.takes === "sets" && session.state.begin();
  const read: string[] = [];
  for (const range of [
    { after: "1", through: "2" },
    { ...ALL_KEYS, through: "1" },
  ])
    await stored!.scan(range, { maxRows: 1, take: async ({ bytes }) => void read.push(String(bytes)) });
  expect(read).toEqual(["2\tb\n", "1\ta\n"]);
  expect(waitsOf(signal)).toMatchObject([{ cause: { code: "destination.held-for-verify" } }]);
  scope.abort();
  await begun;
});

test("a table that someone else made is refused", async () => {
  const { destination, sql, codes } = await emptyDatabase(newDatabase);
  await sql("create table notes (id Int32, body String) engine MergeTree order by id");
  expect(await codes(destination, "replace")).toEqual(["destination.engine"]);
});

test("a run notices that its state went back, and commits nothing on top of it", async () => {
  const { run, destination, notes, sql, rows } = await copiedDatabase(newDatabase);
  await sql("create table backup clone as syncflow_state");
  await run.commit(async () => {});
  await run.state.begin();
  await run.write({ kind: "delete", ...rowSet(notes, ["1"]) });
  await sql("exchange tables backup and syncflow_state");
  await expect(run.state.commit(checkpointAt(9))).rejects.toMatchObject({ code: "destination.lost" });
  expect([await (await openDatabase(destination, 2)).state.load(), await rows()]).toEqual([null, ["1|a", "2|b"]]);
});

test("a table that has lost rows takes no more until it is copied again", async () => {
  const { run: first, destination, notes, sql, rows } = await copiedDatabase(newDatabase);
  // Otherwise the next run would repeat the copy's own commit.
  await first.commit(async () => {});
  await sql(`truncate table ${await storageOf(sql)}`);
  const run = await openDatabase(destination, 2);
  const write = () => run.write({ kind: "upsert", ...rowSet(notes, ["3", "c"]) });
  await run.commit(() => expect(write()).rejects.toMatchObject({ code: "destination.schema-mismatch" }));
  await run.commit(async () => (await run.tables.restore(notes), run.copy(notes, true, ["1", "a"])));
  expect(await rows()).toEqual(["1|a"]);
});

test.for(["cleared", "copied again"])("no old version shows a hidden value once its column is %s", async (how) => {
  const { run, notes, sql, rows } = await copiedDatabase(newDatabase);
  await run.commit(() => run.write({ kind: "upsert", ...rowSet(notes, ["1", "secret"]) }));
  await run.commit(() =>
    how === "cleared" ? run.tables.clear(notes, [2], false) : run.copy(notes, true, ["1", null], ["2", null]),
  );
  expect(await rows()).toEqual(["1|", "2|"]);
  for (const table of [await storageOf(sql), "syncflow_state"])
    expect(JSON.stringify(await sql(`select * from ${table}`))).not.toContain("secret");
});

test("rows that were to be kept outlast each sweep, until the source writes their key", async () => {
  const { destination, newPipeline, notes, rows } = await copiedDatabase(newDatabase);
  await destination.remove();
  const run = await openDatabase(newPipeline(), 1, "keep");
  await run.commit(async () => (await run.tables.define(notes), run.copy(notes, false, ["2", "B"], ["3", "c"])));
  await run.commit(() => run.copy(notes, true, ["3", "C"]));
  expect(await rows()).toEqual(["1|a", "3|C"]);
});
