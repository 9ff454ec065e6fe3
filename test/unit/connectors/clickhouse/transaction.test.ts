import { setImmediate as nextTurn } from "node:timers/promises";
import { expect, test } from "vitest";
import { Transaction } from "../../../../src/connectors/clickhouse/transaction.ts";

const LARGE = Buffer.alloc(3 * 1024 * 1024);

/** `commits` gets the statements that each commit stores. Inserts into drafts fail with `failure`, if it is given. */
function setUp(failure?: Error) {
  const commits: string[][] = [];
  const run = async (sql: string) => {
    await nextTurn();
    if (failure && sql.startsWith("insert into syncflow_new_")) throw failure;
  };
  const write = async (_: unknown, redo: { sql: string }[]) => void commits.push(redo.map(({ sql }) => sql));
  const transaction = new Transaction({ run, close() {} }, { pipeline: { instance: "one" }, write });
  const add = (storage: string, data: Buffer) => transaction.add({ storage, columns: [] }, data);
  return { transaction, commits, add };
}

test("one statement publishes a table's rows, though its draft was still to be made when the commit began", async () => {
  const { transaction, commits, add } = setUp();
  const tables = ["a", "b", "c", "d", "e"];
  for (const table of tables) add(table, LARGE);
  await transaction.send();
  add("e", Buffer.from("later\n"));
  await transaction.commit();
  const published = commits[0]!.flatMap((sql) => /^(?:alter table|insert into) (\w+)/.exec(sql)?.[1] ?? []);
  expect(published.toSorted()).toEqual(tables);
});

test("an insert that fails in the background keeps the checkpoint from being stored", async () => {
  const { transaction, commits, add } = setUp(new Error("disk full"));
  add("a", LARGE);
  await transaction.send();
  await expect(transaction.spill("b")).rejects.toThrow("disk full");
  await expect(transaction.commit()).rejects.toThrow("disk full");
  expect(commits).toEqual([]);
});
