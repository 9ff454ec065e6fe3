import { expect, test } from "vitest";
import { Connection } from "../../../../src/connectors/postgres/connection.ts";
import { WalNudger } from "../../../../src/connectors/postgres/destination/rows/wal-nudger.ts";
import { cleanUp } from "../../../support/cleanup.ts";
import { createManagedDatabase } from "../../../support/least-privilege.ts";
import { until } from "../../../support/until.ts";

const rows = (count: number) => [{ kind: "insert", count }];

async function open() {
  const database = await createManagedDatabase();
  const ended = new AbortController();
  cleanUp(() => ended.abort());
  const options = { url: database.url, side: "destination", name: "nudging", signal: ended.signal } as const;
  const main = await Connection.open(options);
  const others = `from pg_stat_activity where datname = current_database() and application_name = 'nudging' and pid <> ${main.pid}`;
  const queries = () => main.column(`select query ${others}`);
  return { main, others, queries, nudger: new WalNudger(main, options) };
}

test("large batches get a helper, which goes once they end, and whose loss fails no batch", async () => {
  const { main, others, queries, nudger } = await open();
  const sleep = () => main.runAll(["select pg_sleep(0.1)"]);
  for (let batch = 0; batch < 3; batch++) await nudger.during(rows(1999), sleep);
  expect(await queries()).toEqual([]);

  const nudged = async () => {
    await nudger.during(rows(2000), sleep);
    return (await queries()).includes("select pg_current_xact_id()");
  };
  await until("a nudge", nudged);
  await until("the helper's end", async () => (await queries()).length === 0);
  await until("a new helper", nudged);
  await main.script(`select pg_terminate_backend(pid, 5000) ${others}`);
  expect(await nudged()).toBe(false);
});

test("a batch's own failure comes through", async () => {
  const { main, nudger } = await open();
  const failing = nudger.during(rows(2000), () => main.runAll(["select 1 / 0"]));
  await expect(failing).rejects.toThrow("22012");
});
