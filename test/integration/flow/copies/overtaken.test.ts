import { expect, test } from "vitest";
import { startMirror } from "../../../support/mirror.ts";
import { createMysqlDatabase } from "../../../support/mysql.ts";
import { postgresPair } from "../../../support/postgres-pair.ts";
import { createDatabase } from "../../../support/postgres.ts";
import { startService } from "../../../support/service.ts";

const service = await startService();

/** At this rate, a copy of these rows needs more than one cut. */
const SLOW = { source: { copyRate: "400KB/s" } };
const ROWS = 1200;
const FILL = `select n, repeat('x', 1000) from generate_series(1, ${ROWS}) n`;

/** Does `step` again and again, until `done` holds. */
const repeat = (step: (nth: number) => Promise<unknown>, done: () => Promise<unknown>, nth = 0) =>
  expect.poll(() => step(++nth).then(done), { interval: 400, timeout: 80_000 }).toBe(true);
const hasAll = (destination) =>
  destination.value(`select count(*) = ${ROWS} from items where id between 1 and ${ROWS}`).catch(() => false);
const streams = async (pipeline) => (await pipeline.items("/tables"))[0]?.state === "streaming";

async function startCopy(atSource: string, more = {}) {
  const pair = await postgresPair(service, { atSource, definition: { ...SLOW, ...more }, start: false });
  await pair.pipeline.command("start");
  return pair;
}

test("a copy reaches its end whatever keeps happening to its table, and is exact once that stops", async () => {
  // Each mostly waits for its rate, so they share that time.
  await Promise.all([droppedPartitions(), newPartitions(), rewrites(), hashedKey(), mysqlPartitions()]);
});

const PARTED = `create table items (id int primary key, note text) partition by range (id);
  create table recent partition of items for values from (1) to (${ROWS + 1}); insert into items ${FILL};`;
const addPartition = (nth: number) =>
  `create table old_${nth} partition of items for values from (${-nth}) to (${1 - nth}); insert into items values (${-nth});`;

async function droppedPartitions() {
  const { source, destination, expectSame } = await startCopy(PARTED + addPartition(1));
  await repeat(
    (nth) => source.sql(`drop table old_${nth}; ${addPartition(nth + 1)}`),
    () => hasAll(destination),
  );
  await expectSame();
}

async function newPartitions() {
  const { source, pipeline, expectSame } = await startCopy(PARTED);
  await repeat(
    (nth) => source.sql(addPartition(nth)),
    () => streams(pipeline),
  );
  await expectSame();
}

async function rewrites() {
  const { source, destination, pipeline, expectSame } = await startCopy(
    `create table items (id int primary key, note text); insert into items ${FILL}`,
  );
  // Each rewrite moves rows on to pages that the copy has passed.
  const rewrite = (nth: number) =>
    source.sql(`delete from items where id % 200 = ${nth}`).then(() => source.sql("vacuum full items"));
  await repeat(rewrite, async () => {
    const { warnings } = await pipeline.status();
    return warnings.some(({ code, table }) => code === "pipeline.copy-repeats" && table === "public.items");
  });
  expect(await destination.value("select max(id) from items")).toBe(ROWS);
  expect(await expectSame()).toMatchObject({ warnings: [], deadLetters: 0 });
}

async function hashedKey() {
  const hash = { transforms: [{ type: "hash", key: "a-long-enough-secret-for-a-test" }] };
  const { source, destination, pipeline } = await startCopy(
    `create table items (id int primary key, note text, views int default 0, body text);
     alter table items alter body set storage external; insert into items ${FILL};
     insert into items values (987654321, '', 0, repeat('b', 10000))`,
    { mappings: [{ table: "public.items", columns: { id: hash } }] },
  );
  const stored = new Set();
  await repeat(
    () => source.sql("update items set views = views + 1 where id = 987654321"),
    async () => {
      stored.add(await destination.value("select max(state) from syncflow.table_states").catch(() => ""));
      return streams(pipeline);
    },
  );
  await pipeline.settle();
  const digest = "select count(*) as rows, sum(views) as views, sum(length(body)) as bodies from items";
  expect(await destination.sql(digest)).toEqual(await source.sql(digest));
  expect([...stored].join()).not.toContain("987654321");
}

async function mysqlPartitions() {
  const [source, destination] = [await createMysqlDatabase("mariadb"), await createDatabase()];
  await source.sql(`create table items (id int primary key, note text)
      partition by range (id) (partition old values less than (1), partition recent values less than maxvalue);
    insert into items select seq, repeat('x', 1000) from seq_1_to_${ROWS}`);
  const pipeline = await startMirror(service, source, destination, SLOW);
  await repeat(
    (nth) => source.sql(`alter table items truncate partition old; insert into items values (${-nth}, '')`),
    () => hasAll(destination),
  );
  await pipeline.settle();
  expect(await destination.value("select count(*)::int from items")).toBe(ROWS + 1);
}

test("a table whose copy is always cancelled is suspended, and comes back once that ends", async () => {
  const { source, destination, pipeline } = await postgresPair(service, {
    atSource: `create table log as select repeat('x', 1000) as line from generate_series(1, 30000);
      create table items (id int primary key, note text); insert into items ${FILL}; analyze`,
    definition: { source: { copyRate: "20MB/s" } },
    start: false,
  });
  await pipeline.command("start");
  const cancel = `select pg_cancel_backend(pid) from pg_stat_activity
    where datname = current_database() and state = 'active' and query like 'copy (%log%'`;
  const suspension = async () =>
    (await pipeline.status()).warnings.find(({ code }) => code === "pipeline.table-suspended");
  await expect
    .poll(() => source.sql(cancel).then(suspension), { interval: 20 })
    .toMatchObject({ table: "public.log", message: expect.stringContaining("always interrupted") });
  await pipeline.settle();
  expect(await hasAll(destination)).toBe(true);
  expect(await destination.value("select count(*)::int from log")).toBe(30_000);
});
