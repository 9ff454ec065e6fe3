import { beforeAll, expect, test } from "vitest";
import { cleanUp } from "../../../support/cleanup.ts";
import { expectMirrored } from "../../../support/expect-mirrored.ts";
import { createOwnedDatabase } from "../../../support/least-privilege.ts";
import { startMirror } from "../../../support/mirror.ts";
import { createMysqlDatabase } from "../../../support/mysql.ts";
import { addItems, ITEMS, postgresPair } from "../../../support/postgres-pair.ts";
import { createDatabase } from "../../../support/postgres.ts";
import { startService } from "../../../support/service.ts";
import { until } from "../../../support/until.ts";

const BOTH = "/cutover?freeze=true&reverse=true";
const SLOTS = "select count(*)::int from pg_replication_slots where database = current_database() and not temporary";

let service;
beforeAll(async () => void (service = await startService()));

async function cutOverWithReverse(pipeline, route = BOTH) {
  const reply = await pipeline.call("POST", route);
  cleanUp(() => service.request("DELETE", `/api/pipelines/${reply.reverse}?force=true`));
  expect(reply).toMatchObject({ reverse: `${pipeline.id}-back`, migration: { stage: "cut-over" } });
  return service.pipeline(reply.reverse);
}

test("between owners, the old database stays current, the application goes back, and the migration resumes", async () => {
  const tables = `${ITEMS} create table visits (page text)`;
  const { source, destination, pipeline, expectSame } = await postgresPair(service, {
    source: await createOwnedDatabase(),
    destination: await createOwnedDatabase(),
    atSource: `${tables}; ${addItems(1, 10)} insert into visits values ('old')`,
    atDestination: "create table unrelated (id int primary key)",
  });
  const back = await cutOverWithReverse(pipeline);
  await destination.sql(`${addItems(11, 12)} delete from items where id = 1; insert into visits values ('new');
    insert into unrelated values (1); create table later (id int primary key); insert into later values (1)`);
  expect(await back.catchUp()).toMatchObject({ deadLetters: 0 });
  await expectMirrored(source, destination);
  expect(await source.value("select array[count(*)::text, to_regclass('unrelated')::text] from later")).toEqual([
    "1",
    null,
  ]);
  await expect(source.sql("delete from items")).rejects.toThrow("read-only");

  await back.command("stop");
  for (const route of ["/capture/start", "/capture/start?force=true"])
    expect(await pipeline.call("POST", route, undefined, 409)).toMatchObject({ code: "pipeline.reversed" });
  await back.command("start");

  await back.call("POST", "/cutover?freeze=true");
  await expect(destination.sql("delete from items")).rejects.toThrow("read-only");
  await source.sql(`${addItems(13, 13)} drop table later`);
  expect(await pipeline.status()).toMatchObject({ migration: { stage: "returned", frozen: false }, warnings: [] });
  await back.call("DELETE", "?finish=true", undefined, 204);
  expect(await source.value("select to_regnamespace('syncflow')")).toBeNull();

  // The reverse pipeline's writes are in the old database's log, and must not arrive a second time.
  await pipeline.call("POST", "/capture/start?force=true");
  expect(await expectSame()).toMatchObject({ deadLetters: 0 });
  expect(await destination.value("select count(*)::int from visits")).toBe(2);
});

test("the reverse pipeline's writes are no late writes and retain no log, but any other is reported", async () => {
  const { source, destination, pipeline } = await postgresPair(service, {
    definition: { mappings: [{ table: "public.items", to: "shop.goods", columns: { note: { to: "Remark" } } }] },
  });
  const back = await cutOverWithReverse(pipeline, "/cutover?reverse=true");
  const checkpointed = () => destination.value("select checkpoint::json ->> 'offset' from syncflow.checkpoints");
  const atCutover = await checkpointed();
  await destination.sql(`update shop.goods set "Remark" = 'new' where id = 1`);
  await back.catchUp();
  expect(await source.value("select note from items where id = 1")).toBe("new");
  await source.sql("select pg_logical_emit_message(false, 'filler', repeat('x', 1000000)) from generate_series(1, 17)");
  await source.sql("select pg_logical_emit_message(true, 'filler', '')");
  await until("the log to be passed", async () => (await pipeline.status(), (await checkpointed()) !== atCutover));
  expect(await pipeline.status()).toMatchObject({ warnings: [] });
  expect(await pipeline.call("POST", "/verify", {})).toMatchObject({ ok: true });

  await source.sql("delete from items where id = 2");
  expect(await pipeline.call("DELETE", "?finish=true", undefined, 409)).toMatchObject({
    code: "source.written-after-cutover",
  });
});

test("a way back that cannot work is refused before the freeze, and one that is given up leaves nothing", async () => {
  const { source, destination, pipeline } = await postgresPair(service);
  await destination.sql("alter table items add extra int");
  expect(await pipeline.call("POST", BOTH, undefined, 422)).toMatchObject({ code: "destination.column-missing" });
  expect(await pipeline.eventTypes()).not.toContain("CUTOVER_BEGUN");

  await destination.sql("alter table items drop extra");
  await source.sql("begin; delete from items");
  expect(await pipeline.call("POST", "/cutover?reverse=true&timeout=2s", undefined, 504)).toBeDefined();
  await source.sql("rollback");
  await until("the undoing", async () => (await pipeline.status()).migration === null);
  await service.call("GET", `${pipeline.path}-back`, undefined, 404);
  expect([await destination.value(SLOTS), await source.value("select to_regnamespace('syncflow')")]).toEqual([0, null]);
  expect(await destination.sql("select from pg_publication")).toEqual([]);
});

test.for(["mariadb", "mysql"] as const)("the way back from Postgres to %s undoes the new names", async (flavor) => {
  const [source, destination] = [await createMysqlDatabase(flavor), await createDatabase()];
  await source.sql(`create table BookLoans (LoanId int unsigned auto_increment primary key, Title varchar(20), Fine decimal(6, 2),
      Kind enum('a', 'b'), Tags set('x', 'y'), Open tinyint(1), Bits bit(3), Made year, Span time, DueAt datetime(3), Scan blob,
      Doc json, Twice int as (Fine * 2) stored, Seen timestamp null default null on update current_timestamp);
    insert into BookLoans values (1, 'é', 1.5, 'a', 'x,y', 1, b'101', 2020, '-30:00:01', '2020-01-02 03:04:05.678', x'00ff', '{"a": 1}', default, '2020-02-02 02:02:02');
    create trigger audit before update on BookLoans for each row set new.Open = 0`);
  const pipeline = await startMirror(service, source, destination, { destination: { names: "snake" } });
  await pipeline.settle();
  expect(await pipeline.call("POST", BOTH, undefined, 422)).toMatchObject({ code: "destination.triggers-enforced" });
  await source.sql("drop trigger audit");

  const back = await cutOverWithReverse(pipeline);
  await destination.sql(`create temp table copy as select * from book_loans; update copy set loan_id = 2;
    insert into book_loans select * from copy; update book_loans set title = 'new' where loan_id = 1`);
  expect(await back.catchUp()).toMatchObject({ deadLetters: 0 });
  const [first, second] = await source.sql("select * from BookLoans order by 1");
  expect(first).toEqual({ ...second, LoanId: 1, Title: "new" });
  await expect(source.sql("delete from BookLoans")).rejects.toThrow("frozen");
  await pipeline.call("DELETE", "?finish=true", undefined, 204);

  await back.call("POST", "/cutover?freeze=true");
  await source.sql("insert into BookLoans (Title) values ('back')");
  await back.call("DELETE", "?finish=true", undefined, 204);
  expect([await source.value("select max(LoanId) from BookLoans"), (await source.sql("show tables")).length]).toEqual([
    3, 1,
  ]);
});
