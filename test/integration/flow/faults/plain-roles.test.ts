import { beforeAll, expect, test } from "vitest";
import { createPlainRole, plainPair } from "../../../support/plain-role.ts";
import { dropSlot } from "../../../support/postgres-faults.ts";
import { addItems, ITEMS } from "../../../support/postgres-pair.ts";
import { startService } from "../../../support/service.ts";

let service;
let role: string;
beforeAll(async () => {
  role = await createPlainRole();
  service = await startService();
});

const plainMirror = (atSource: string, atDestination: string) => plainPair(service, role, atSource, atDestination);

test("a right that is taken away suspends its table, and makes no dead letter", async () => {
  const { source, destination, pipeline, expectSame } = await plainMirror(ITEMS + addItems(1, 10), ITEMS);
  await destination.sql(`revoke insert on items from ${role}`);
  await source.sql(addItems(11, 20));
  expect((await pipeline.suspension()).message).toContain("destination.privilege");
  await pipeline.command("stop");
  await pipeline.command("start");
  expect((await pipeline.suspension()).fix).toContain("GRANT");
  await destination.sql(`grant insert on items to ${role}`);
  expect(await expectSame()).toMatchObject({ deadLetters: 0 });
});

test("the children of a suspended table go on, and their foreign key holds again afterwards", async () => {
  const tables = `${ITEMS} create table parts (id int primary key, item int references items);`;
  const { source, destination, pipeline, expectSame } = await plainMirror(tables, tables);
  await destination.sql("alter table items rename note to remark");
  await source.sql(`${addItems(1, 2)} insert into parts values (1, 1), (2, 2)`);
  expect(await pipeline.suspension()).toMatchObject({ table: "public.items" });
  expect(await destination.value("select count(*) from parts")).toBe("2");
  await destination.sql("alter table items rename remark to note");
  expect(await expectSame()).toMatchObject({ deadLetters: 0 });
  expect(
    await destination.sql(
      "select convalidated from pg_constraint where conrelid = 'parts'::regclass and contype = 'f'",
    ),
  ).toEqual([{ convalidated: true }]);
});

test("a child of a rejected parent arrives, with a warning that its foreign key no longer holds", async () => {
  const tables = `${ITEMS} create table parts (id int primary key, item int references items);`;
  const strict = `${tables} alter table items add constraint positive check (amount >= 0)`;
  const { destination, pipeline, write, expectSame } = await plainMirror(tables, strict);
  const status = await write("insert into items values (1, -1), (2, 2); insert into parts values (1, 1), (2, 2)");
  expect(status).toMatchObject({ deadLetters: 1 });
  expect(status.warnings.map(({ code }) => code)).toContain("destination.foreign-key-invalid");
  await destination.sql("alter table items drop constraint positive");
  await pipeline.call("POST", "/dead-letters/replay");
  expect(await expectSame()).toMatchObject({ deadLetters: 0 });
});

test("a resync on a new slot mends tables with a foreign key and a unique value that has moved", async () => {
  const tables = `${ITEMS} create unique index on items (amount); create table parts (id int primary key, item int references items);`;
  const rows = `${addItems(1, 10)} insert into parts select id, id from items`;
  const { source, pipeline, expectSame } = await plainMirror(tables + rows, tables);
  await pipeline.command("stop");
  await dropSlot(source);
  await source.sql(
    "delete from parts where id = 1; delete from items where id = 1; insert into items values (11, 1); insert into parts values (11, 11)",
  );
  await pipeline.call("POST", "/resync", {}, 202);
  await pipeline.command("start");
  expect(await expectSame()).toMatchObject({ deadLetters: 0 });
});
