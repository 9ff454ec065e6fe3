import { beforeAll, describe, expect, test } from "vitest";
import { caseSuite } from "../../../support/case-suite.ts";
import { startMirror } from "../../../support/mirror.ts";
import { dropSlot } from "../../../support/postgres-faults.ts";
import { postgresPair } from "../../../support/postgres-pair.ts";
import { createDatabase, startPostgres } from "../../../support/postgres.ts";
import { expectRoundTrip } from "../../../support/round-trip.ts";
import { startService } from "../../../support/service.ts";
import { readCases } from "../../../support/sql-cases.ts";
import { until } from "../../../support/until.ts";
import { startReceiver } from "../../../support/webhook.ts";

// These differ most between versions. SYNCFLOW_TEST_ALL_CASES=1 runs every case.
const cases = readCases().filter(
  ({ name, since }) =>
    process.env.SYNCFLOW_TEST_ALL_CASES || since > 0 || /^(generated-|enum-label-added|partitions-come)/.test(name),
);

let newest: { url: string };
beforeAll(async () => void (newest = await startPostgres({ newest: true })));

describe("at both ends", () => caseSuite(cases, { source: () => newest, destination: () => newest }));
describe("as the source alone", () =>
  caseSuite(
    cases.filter(({ since }) => since > 0),
    { source: () => newest },
  ));

describe("with every transaction streamed", () => {
  let streaming: { url: string };
  const settings = { debug_logical_replication_streaming: "immediate" };
  beforeAll(async () => void (streaming = await startPostgres({ newest: true, settings })));
  const chosen = /^(savepoints|truncated-among|columns-followed|enum-label-added|partition-added|toast-unchanged)/;
  caseSuite(
    readCases().filter(({ name }) => process.env.SYNCFLOW_TEST_ALL_CASES || chosen.test(name)),
    { source: () => streaming },
  );

  test("a plain feed takes FULL back once it would block writes, running or stopped, and stays whole", async () => {
    const [source, receiver] = [await createDatabase(streaming), await startReceiver()];
    await source.sql(`create table listed (id int primary key, n int, body text); create table grown (like listed including all);
      alter table listed alter body set storage external; insert into listed values (1, 0, repeat('x', 9000))`);
    const pipeline = await startMirror(await startService(), source, receiver, { destination: { format: "plain" } });
    const identities = (wanted: string) =>
      until(wanted, async () => {
        // Reading the status has a stopped pipeline look at its source sooner.
        await pipeline.status();
        const found = `select string_agg(relreplident::text, '' order by relname) from pg_class where relname in ('grown', 'listed')`;
        return (await source.value(found)) === wanted;
      });
    await pipeline.settle();
    await identities("ff");
    await source.sql("create publication theirs for table listed (id, n)");
    await identities("fd");
    await source.sql("update listed set n = 1");
    await pipeline.settle();
    expect(receiver.accepted.at(-1)).toMatchObject({ after: { n: 1, body: "x".repeat(9000) } });

    await pipeline.backlog(async () => {
      await source.sql("alter table grown add twice int generated always as (2 * n) virtual");
      await identities("dd");
    });
    await pipeline.settle();
    await source.sql("insert into grown values (1, 1), (2, 2); update grown set n = 3 where id = 1");
    await pipeline.settle();
    expect(receiver.accepted.slice(-3).map(({ operation, after }) => `${operation} ${after.twice}`)).toEqual([
      "insert 2",
      "insert 4",
      "update 6",
    ]);
  });
});

test.for(["to", "from"])("random values arrive as they are %s the newest Postgres", async (direction) => {
  const [usual, latest] = [await createDatabase(), await createDatabase(newest)];
  const [source, destination] = direction === "to" ? [usual, latest] : [latest, usual];
  await expectRoundTrip(await startService(), source, destination, 3);
});

test("publications that pg_upgrade kept from an older server get the generated columns at the resync", async () => {
  const { source, pipeline, expectSame } = await postgresPair(await startService(), {
    source: await createDatabase(newest),
    atSource: "create table lines (n int, twice int generated always as (n * 2) stored); insert into lines values (1)",
  });
  await pipeline.command("stop");
  await dropSlot(source);
  for (const { pubname } of await source.sql("select pubname from pg_publication"))
    await source.sql(`alter publication ${pubname} set (publish_generated_columns = none)`);
  await pipeline.call("POST", "/resync", {}, 202);
  await pipeline.command("start");
  await pipeline.catchUp();
  await source.sql("update lines set n = 5");
  await expectSame();
});

test("the slot is made to fail over", async () => {
  const [source, destination] = [await createDatabase(newest), await createDatabase()];
  await (await startMirror(await startService(), source, destination)).settle();
  const slots = "select failover from pg_replication_slots where database = current_database() and not temporary";
  expect(await source.sql(slots)).toEqual([{ failover: true }]);
});
