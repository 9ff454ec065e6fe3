import { readFile } from "node:fs/promises";
import { expect, test } from "vitest";
import { openShell } from "../support/cli.ts";
import { expectMirrored } from "../support/expect-mirrored.ts";
import { createOwnedDatabase } from "../support/least-privilege.ts";
import { until } from "../support/until.ts";

const SHOP = `create table customers (id serial primary key, email text unique);
  create table orders (id serial primary key, customer int references customers); create index by_customer on orders (customer);
  create materialized view totals as select count(*) from orders; grant select on orders to public;
  insert into customers (email) select n from generate_series(1, 50) n; insert into orders (customer) values (1), (2)`;
const ORDER = "insert into orders (customer) values (3) returning id";
const LEFT_OVER = `select (select count(*) from pg_replication_slots where database = current_database())::int
  + (select count(*) from pg_publication)::int + (select count(*) from pg_namespace where nspname = 'syncflow')::int`;

async function setUp() {
  const [old, fresh, shell] = [await createOwnedDatabase(), await createOwnedDatabase(), await openShell()];
  await old.sql(SHOP);
  return { old, fresh, shell, words: ["migrate", old.url, fresh.url] };
}

test("migrate resumes after a kill at each stage, and releases nothing while a late write would be lost", async () => {
  const { old, fresh, shell, words } = await setUp();
  const cutOver = [...words, "--cutover"];
  const crashAt = async (point: string) =>
    expect(await shell.run(cutOver, { SYNCFLOW_CRASH_AT: point })).toMatchObject({ code: null });

  await crashAt("before-commit");
  const building = shell.start(words);
  await building.prints(/Building indexes/);
  await building.stop("SIGKILL");
  await crashAt("cutover-frozen");
  await expect(old.sql(ORDER)).rejects.toThrow("read-only");
  await crashAt("cutover-stored");

  await old.sql("begin read write; insert into customers (email) values ('late'); commit");
  const refused = await shell.run(cutOver);
  expect(refused).toMatchObject({ code: 1, stderr: expect.stringContaining("source.written-after-cutover") });
  expect(refused.stdout).toMatch(/missing +\{"id":"51"\}/);
  await fresh.sql("insert into customers (email) values ('late')");

  const { code, stdout } = await shell.run([...cutOver, "--force"]);
  expect([code, await old.value(LEFT_OVER), await fresh.value(LEFT_OVER)]).toEqual([0, 0, 0]);
  await expectMirrored(old, fresh);
  expect(await fresh.value("select array[to_regclass('by_customer')::text, count::text] from totals")).toEqual([
    "by_customer",
    "2",
  ]);
  expect(await fresh.value(ORDER)).toBe(3);

  const [, url] = /syncflow unfreeze (\S+)/.exec(stdout)!;
  const { password } = new URL(old.url);
  expect(stdout).not.toContain(password);
  expect(await shell.run(["unfreeze", url], { PGPASSWORD: password })).toMatchObject({ code: 0 });
  await old.sql(ORDER);
});

test("migrate follows until another terminal cuts over, runs the way back, and takes it", async () => {
  const { old, fresh, shell, words } = await setUp();
  const printedCommand = async (running, pattern: RegExp) =>
    (await running.prints(pattern))[1].replaceAll("'", "").split(" ");

  const first = shell.start([...words, "--reverse"]);
  const cutover = await printedCommand(first, /syncflow (cutover \S+ --freeze --reverse .*)\n/);
  const [, file] = await first.prints(/Their text is in (.*)\n/);
  expect(await readFile(file, "utf8")).toContain("GRANT SELECT");
  const history = await shell.run(["history", cutover[1], ...cutover.slice(-2)]);
  expect(history.stdout).toMatch(/preparing.*indexing.*constraining.*verifying/s);
  await old.sql(ORDER);
  expect(await shell.run(cutover)).toMatchObject({ code: 0 });
  await first.prints(/The way back runs/);
  const { code, stdout, stderr } = await first.stop();
  expect([code, stderr]).toEqual([0, expect.stringContaining("slot remains on the new database")]);
  expect(stdout.match(/^\[\d\/8\]/gm)).toHaveLength(8);

  expect(await fresh.value(ORDER)).toBe(4);
  const second = shell.start(words);
  const goBack = await printedCommand(second, /syncflow (cutover \S+-back --freeze .*)\n/);
  await until("the way back", () => old.value("select true from orders where id = 4"));
  expect(await shell.run(goBack)).toMatchObject({ code: 0 });
  expect(await second.ended).toMatchObject({ code: 0, stdout: expect.stringContaining("at the old database") });
  expect([await old.value(ORDER), await old.value(LEFT_OVER), await fresh.value(LEFT_OVER)]).toEqual([5, 0, 0]);
});

test("migrate does not cut over to a copy that differs, and can be given up", async () => {
  const { old, fresh, shell, words } = await setUp();
  const following = shell.start(words);
  await following.prints(/Ready to cut over/);
  await following.stop();
  await fresh.sql("delete from orders where id = 1");

  expect(await shell.run([...words, "--cutover"])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("migrate.copy-differs"),
  });
  await old.sql(ORDER);
  expect(await shell.run([...words, "--release"])).toMatchObject({ code: 0 });
  expect(await old.value(LEFT_OVER)).toBe(0);
});
