import { expect, onTestFinished, test, vi } from "vitest";
import { Connection } from "../../../../src/connectors/postgres/connection.ts";
import { createPostgresDestination } from "../../../../src/connectors/postgres/destination/destination.ts";
import { NOTES, openDatabase, rowSet } from "../../../contract/database.ts";
import { newIdentity } from "../../../contract/queue-suite.ts";
import { createDatabase } from "../../../support/postgres.ts";
import { until } from "../../../support/until.ts";

/** A run whose lanes have written the row 1. */
async function setUp() {
  const database = await createDatabase();
  const destination = createPostgresDestination(newIdentity(), { url: database.url, copyConnections: 3 });
  const run = await openDatabase(destination, 1);
  await run.commit(() => run.tables.define(NOTES));
  const write = (id: number) =>
    run.lanes.tryCommit({ kind: "insert", ...rowSet(NOTES, [`${id}`, "a"]) }, run.tables.tableOf(NOTES));
  expect(await write(1)).toBe(true);
  return { ...database, destination, write, ids: () => database.value("select array_agg(id) from notes") };
}

test("a lane that wakes after a new run has begun writes nothing, even if its session was not ended", async () => {
  const { sql, write, ids } = await setUp();
  await sql("update syncflow.checkpoints set epoch = 2");
  expect(await write(2)).toBe(false);
  expect(await ids()).toEqual([1]);
});

test("a lane that froze just before its commit cannot commit once a new run has begun", async () => {
  const { destination, write, ids } = await setUp();
  const frozen: (() => void)[] = [];
  const script = Reflect.get(Connection.prototype, "script");
  const spy = vi.spyOn(Connection.prototype, "script").mockImplementation(async function (this: Connection, ...given) {
    if (given[0] === "commit") await new Promise<void>((wake) => frozen.push(wake));
    return script.apply(this, given);
  });
  onTestFinished(() => spy.mockRestore());
  const writing = write(2).catch((error: unknown) => error);
  await until("the lanes' commits", () => frozen.length === 3);
  spy.mockRestore();
  await openDatabase(destination, 2);
  for (const wake of frozen) wake();
  expect(await writing).toMatchObject({ kind: "outage" });
  expect(await ids()).toEqual([1]);
});
