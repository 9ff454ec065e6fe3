import { beforeAll, expect, test } from "vitest";
import { runCommand } from "../../../../src/embedded/command.ts";
import { addItems, ITEMS, postgresPair } from "../../../support/postgres-pair.ts";
import { createDatabase, startPostgres } from "../../../support/postgres.ts";
import { startService } from "../../../support/service.ts";

const OCCUPIED = ITEMS + addItems(6, 15, "0");
const SUMMARY = "select count(*) || ' rows, sum ' || sum(amount) from items";
const existing = (choice) => ({ destination: { existing: choice } });

let service;
beforeAll(async () => void (service = await startService()));

test("a table that holds rows is refused, and left as it is", async () => {
  const { destination, pipeline } = await postgresPair(service, { atDestination: OCCUPIED, start: false });
  expect(await pipeline.command("start", 422)).toMatchObject({ code: "destination.table-not-empty" });
  expect(await destination.value(SUMMARY)).toBe("10 rows, sum 0");
});

test("a table that the source gains later is refused too", async () => {
  const { source, destination, pipeline } = await postgresPair(service, { atSource: "", atDestination: OCCUPIED });
  await source.sql(ITEMS + addItems(1, 10));
  expect((await pipeline.suspension()).message).toContain("destination.table-not-empty");
  expect(await destination.value(SUMMARY)).toBe("10 rows, sum 0");
});

test.each([
  ["keep", "15 rows, sum 55"],
  ["replace", "10 rows, sum 55"],
])("existing: %s leaves %s", async (choice, summary) => {
  const { destination } = await postgresPair(service, { atDestination: OCCUPIED, definition: existing(choice) });
  expect(await destination.value(SUMMARY)).toBe(summary);
});

test("a table has one writer, until that pipeline is deleted", async () => {
  const first = await postgresPair(service);
  const options = { destination: first.destination, atSource: ITEMS + addItems(5, 6), start: false };
  const second = await postgresPair(service, { ...options, definition: existing("replace") });
  await first.pipeline.command("stop");
  const refusal = await second.pipeline.command("start", 422);
  expect(refusal).toMatchObject({
    code: "destination.table-claimed",
    detail: expect.stringContaining(first.pipeline.id),
  });
  await first.pipeline.call("DELETE", "", undefined, 204);
  await second.pipeline.command("start");
  await second.expectSame();
});

test("of two pipelines that start at once, one gets the table", async () => {
  const options = { destination: await createDatabase(), definition: existing("replace"), start: false };
  const rivals = [
    await postgresPair(service, options),
    await postgresPair(service, { ...options, atSource: OCCUPIED }),
  ];
  const replies = await Promise.all(
    rivals.map(async ({ pipeline: { path } }) => {
      await service.request("POST", `${path}/capture/start`);
      return (await service.request("POST", `${path}/catch-up`)).status;
    }),
  );
  expect(replies.toSorted((a, b) => a - b)).toEqual([200, 409]);
  await rivals[replies.indexOf(200)].expectSame();
});

test("a table is never mirrored onto itself, however the URL is spelled", async () => {
  const source = await createDatabase();
  const url = `${source.url.replace("postgres://", "postgresql://")}?sslmode=disable`;
  const definition = { destination: { url, existing: "replace" } };
  const { pipeline } = await postgresPair(service, { source, definition, start: false });
  expect(await pipeline.command("start", 422)).toMatchObject({ code: "pipeline.own-source" });
  expect(await source.value(SUMMARY)).toBe("10 rows, sum 55");
});

test("another schema of the source's database is a destination like any other", async () => {
  const source = await createDatabase();
  const definition = { source: { tables: ["public.*"] }, destination: { schema: "copy" } };
  const { write } = await postgresPair(service, { source, destination: source, definition });
  expect(await write(addItems(11, 20))).toMatchObject({ eventCount: 20 });
  expect(await source.value("select count(*) from copy.items")).toBe("20");
});

test("a physical copy of the source's server is not taken for the source", async () => {
  const [original, clone] = await Promise.all([startPostgres(), startPostgres()]);
  const source = await createDatabase(original);
  await source.sql("checkpoint");
  await Promise.all([original.stop(), clone.stop()]);
  await runCommand("rm", ["-r", `${clone.dataFolder}/pg_wal`]);
  await runCommand("cp", [`${clone.dataFolder}/postgresql.conf`, `${clone.dataFolder}.conf`]);
  await runCommand("cp", ["-a", `${original.dataFolder}/.`, clone.dataFolder]);
  await runCommand("cp", [`${clone.dataFolder}.conf`, `${clone.dataFolder}/postgresql.conf`]);
  await Promise.all([original.start(), clone.start()]);

  const url = Object.assign(new URL(source.url), { port: String(clone.port) }).href;
  const { pipeline } = await postgresPair(service, { source, definition: { destination: { url } } });
  expect(await pipeline.status()).toMatchObject({ eventCount: 10 });
});
