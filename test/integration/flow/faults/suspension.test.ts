import { beforeAll, expect, test } from "vitest";
import { createManagedDatabase } from "../../../support/least-privilege.ts";
import { startMirror } from "../../../support/mirror.ts";
import { createMysqlDatabase } from "../../../support/mysql.ts";
import { addItems, ITEMS, postgresPair } from "../../../support/postgres-pair.ts";
import { createDatabase } from "../../../support/postgres.ts";
import { startService } from "../../../support/service.ts";
import { until } from "../../../support/until.ts";

const ORDERS = "create table orders (id int primary key);";
const TWO_TABLES = ITEMS + addItems(1, 10) + ORDERS;
const WRITE_BOTH = `${addItems(11, 12)} delete from items where id = 1; insert into orders values (1);`;

let service;
beforeAll(async () => void (service = await startService()));

const statesOf = async (pipeline) => (await pipeline.items("/tables")).map(({ state }) => state);

test("a table whose view blocks a schema change waits alone, through a restart, and comes back by itself", async () => {
  const { source, destination, pipeline, expectSame } = await postgresPair(service, { atSource: TWO_TABLES });
  await destination.sql("create view figures as select * from items");
  await source.sql(`alter table items drop note; ${WRITE_BOTH}`);
  expect(await pipeline.suspension()).toMatchObject({
    table: "public.items",
    message: expect.stringContaining("figures"),
  });
  expect(await destination.value("select count(*) from orders")).toBe("1");
  expect(await pipeline.interruptions()).toEqual([]);

  await pipeline.command("stop");
  await pipeline.command("start");
  expect(await statesOf(pipeline)).toEqual(["suspended", "streaming"]);
  const verdicts = [
    { table: "public.items", problem: { code: "pipeline.table-suspended" } },
    { rows: 1, missing: 0 },
  ];
  expect(await pipeline.call("POST", "/verify", {})).toMatchObject({ ok: false, tables: verdicts });
  expect(await pipeline.call("POST", "/verify", { tables: ["items"] })).toMatchObject({ ok: false });
  expect(await pipeline.call("POST", "/verify", { tables: ["orders"] })).toMatchObject({ ok: true });
  expect(await pipeline.call("POST", "/cutover", undefined, 409)).toMatchObject({ code: "pipeline.table-suspended" });

  await destination.sql("drop view figures");
  await until("the table's return", async () => (await statesOf(pipeline))[0] === "streaming");
  expect(await expectSame()).toMatchObject({ warnings: [] });
});

test("a trigger that fails is found among the tables of one batch", async () => {
  const { source, destination, pipeline, expectSame } = await postgresPair(service, { atSource: TWO_TABLES });
  await destination.sql(`
    create function audit() returns trigger language plpgsql as 'begin insert into log values (1); return new; end';
    create trigger audit before insert on items for each row execute function audit();
    alter table items enable always trigger audit`);
  await source.sql(WRITE_BOTH);
  expect(await pipeline.suspension()).toMatchObject({ table: "public.items" });
  const { caughtUpAt } = (await pipeline.status()).lag;
  // No check can see this cause, so the second catch-up tries a copy.
  expect((await pipeline.suspension()).message).toContain("log");
  expect((await pipeline.status()).lag.caughtUpAt).toBe(caughtUpAt);
  expect(await destination.value("select count(*) from orders")).toBe("1");
  await destination.sql("drop trigger audit on items");
  expect(await expectSame()).toMatchObject({ deadLetters: 0 });
  expect((await pipeline.status()).lag.caughtUpAt > caughtUpAt).toBe(true);
});

test("a table that was dropped at the destination is made again only by a resync", async () => {
  const { source, destination, pipeline, expectSame } = await postgresPair(service, { atSource: TWO_TABLES });
  await destination.sql("drop table items");
  await source.sql(`${WRITE_BOTH} alter table items add more int`);
  await pipeline.suspension();
  expect((await pipeline.suspension()).message).toContain("destination.table-missing");
  await pipeline.call("POST", "/resync", { tables: ["items"] }, 202);
  await expectSame();
});

test("an append table fails the pipeline, and loses no change", async () => {
  const definition = { mappings: [{ table: "public.items", mode: "append" }] };
  const { source, destination, pipeline } = await postgresPair(service, { definition });
  await destination.sql("alter table items rename to away");
  await source.sql(addItems(11, 12));
  expect((await pipeline.failure()).message).toContain("public.items");
  await destination.sql("alter table away rename to items");
  await pipeline.command("start");
  await pipeline.settle();
  expect(await destination.value("select count(*) from items")).toBe("12");
});

test("a hidden column stays hidden under a name that it gets while its table is suspended", async () => {
  const definition = { mappings: [{ table: "public.items", columns: { note: { drop: true } } }] };
  const { source, destination, pipeline } = await postgresPair(service, { definition });
  await destination.sql("alter table items rename to away");
  await source.sql("update items set note = 'hunter2'");
  await pipeline.suspension();
  await source.sql("alter table items rename note to secret; alter table items add note text");
  await pipeline.suspension();
  await pipeline.backlog(() => destination.sql("alter table away rename to items"));
  expect((await pipeline.suspension()).message).toContain("pipeline.mapping-renamed");

  await pipeline.command("stop");
  const mappings = [{ table: "public.items", columns: { secret: { drop: true } } }];
  await pipeline.call("PUT", "", { ...pipeline.definition, mappings });
  await pipeline.command("start");
  await pipeline.settle();
  expect(await destination.sql("select * from items where id = 1")).toEqual([{ id: 1, amount: 1, note: null }]);
});

test("a table with a value that the source cannot print waits alone", async () => {
  // A byte that WIN1252 leaves undefined stands in for a bytea over 512 MB.
  const source = await createDatabase(undefined, "template template0 encoding 'WIN1252' locale 'C'");
  await source.sql(`${TWO_TABLES} update items set note = chr(129) where id = 3; insert into orders values (1)`);
  const destination = await createDatabase();
  const { pipeline, expectSame } = await postgresPair(service, { source, destination, atSource: "", start: false });
  await pipeline.command("start");
  expect((await pipeline.suspension()).message).toContain("source.value-unprintable");
  await pipeline.suspension();
  expect(await destination.value("select count(*) from orders")).toBe("1");
  await source.sql("update items set note = null where id = 3");
  await expectSame();

  await source.sql("update items set note = chr(129) where id = 4");
  expect(await pipeline.failure()).toMatchObject({
    code: "source.value-unprintable",
    message: expect.stringContaining("public.items"),
  });
  await source.sql("update items set note = null where id = 4");
  // An edit, like a restart of the service, forgets what only the process knew of the failure.
  await pipeline.command("stop");
  await pipeline.call("PUT", "", { ...pipeline.definition, settings: { maxAttempts: 2 } });
  await pipeline.call("POST", "/resync", {}, 202);
  await pipeline.command("start");
  await expectSame();
});

test("a table whose copy the source forbids waits alone", async () => {
  const [source, destination] = [await createManagedDatabase(), await createDatabase()];
  await source.sql(TWO_TABLES);
  const pipeline = await startMirror(service, source, destination);
  await pipeline.settle();
  await source.sql("reset role; alter table items enable row level security, force row level security");
  await pipeline.call("POST", "/resync", {}, 202);
  expect((await pipeline.suspension()).message).toContain("source.row-security");
  await source.sql("alter table items disable row level security");
  await pipeline.expectMirrored();
});

test("in MariaDB, a table that was altered by hand waits alone, and follows the schema changes that it missed", async () => {
  const [source, destination] = [await createDatabase(), await createMysqlDatabase("mariadb")];
  await source.sql(TWO_TABLES);
  const pipeline = await startMirror(service, source, destination);
  await pipeline.settle();
  await destination.sql("alter table items change note remark text");
  await source.sql(WRITE_BOTH);
  expect(await pipeline.suspension()).toMatchObject({ table: "public.items" });
  await source.sql("alter table items add more int default 5; insert into orders values (2)");
  await pipeline.suspension();
  expect(await destination.sql("select id from orders")).toHaveLength(2);
  await destination.sql("alter table items change remark note longtext");
  await pipeline.settle();
  expect(await pipeline.call("POST", "/verify", {})).toMatchObject({ ok: true });
});
