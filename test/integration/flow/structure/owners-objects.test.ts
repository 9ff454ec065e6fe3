import { beforeAll, expect, test } from "vitest";
import { addItems, ITEMS } from "../../../support/postgres-pair.ts";
import { startService } from "../../../support/service.ts";
import { structurePair } from "./structure-pair.ts";

const listed = (items) => items.map(({ state, kind, name }) => `${state} ${kind} ${name}`).toSorted();

let service;
beforeAll(async () => void (service = await startService()));

test("what the destination's owner has built outlasts a table that is made again, and a dropped table is copied again", async () => {
  const { source, destination, pipeline, differences } = await structurePair(service, {
    atSource: `${ITEMS} ${addItems(1, 5)} create table base (id int); alter table base replica identity full;
      create table other (id int primary key); insert into other values (1)`,
  });
  await destination.sql(`create view own as select id from items; grant select on items to public; drop table other;
    create index own_index on items (amount); create table marks (item int references items)`);
  await source.sql("alter table items inherit base");
  await pipeline.catchUp();
  expect(listed(await differences())).toEqual([
    "extra index public.own_index",
    "extra table public.marks",
    "extra view public.own",
  ]);
  expect(
    await destination.sql(`select count(*)::int as rows, (select id from other), (select count(*)::int from pg_constraint where contype = 'f' and conname ~ '^marks') as keys
      from own where has_table_privilege('public', 'items', 'select')`),
  ).toEqual([{ rows: 5, id: 1, keys: 1 }]);
});

test("what the owner adds to a table stays, even if it rejects a row, and what the source drops goes under any name", async () => {
  const { source, destination, pipeline, differences } = await structurePair(service, {
    atSource: `create table people (id int primary key, name text unique, age int check (age > 0)); comment on column people.age is 'in years';
      create function pass() returns trigger language plpgsql as 'begin return new; end';
      create trigger theirs before insert on people for each row execute function pass(); insert into people values (1, 'a', 1)`,
  });
  await destination.sql(`create unique index own_index on people (age); alter table people add constraint own_check check (id < 100);
    create trigger own_trigger before update on people for each row execute function pass(); comment on table people is 'own';
    alter table people enable row level security; create policy own_policy on people using (id > 0)`);
  await pipeline.backlog(() =>
    source.sql(`alter table people rename to persons; alter table persons rename age to years; comment on column persons.years is null;
      alter table persons drop constraint people_name_key, drop constraint people_age_check; drop function pass cascade;
      insert into persons values (2, 'a', -1), (3, 'c', 1), (100, 'd', 4)`),
  );
  await pipeline.catchUp();
  expect(await destination.value("select array_agg(id order by id) from persons")).toEqual([1, 2]);
  expect(await pipeline.items("/dead-letters")).toHaveLength(2);
  expect(listed(await differences())).toEqual([
    "extra comment TABLE public.persons",
    "extra function public.pass()",
    "extra index public.own_index",
    "extra policy public.persons.own_policy",
    "extra row security public.persons",
    "extra table public.persons",
    "extra trigger public.persons.own_trigger",
  ]);
  expect(
    await destination.value(
      "select array_agg(conname::text order by conname) from pg_constraint where conrelid = 'persons'::regclass and contype <> 'n'",
    ),
  ).toEqual(["own_check", "people_pkey"]);
});

test("a table that the source drops stays if the owner has made it, or has built on it", async () => {
  const tables = ["plain", "prepared", "viewed", "widened"];
  const { source, destination, pipeline, differences } = await structurePair(service, {
    atSource: `${ITEMS} ${addItems(1, 1)} create type mood as enum ('calm');
      ${tables.map((name) => `create table ${name} (id serial primary key, item int references items); insert into ${name} (item) values (1);`).join("")}
      alter table viewed add mood mood`,
    atDestination: "create table prepared (id int primary key, item int)",
  });
  await destination.sql("create view own as table viewed; alter table widened add own text");
  await source.sql(`drop table ${tables.join()}; drop type mood`);
  await pipeline.catchUp();
  await source.sql("delete from items");
  await pipeline.catchUp();
  expect(listed(await differences()).filter((each) => !each.includes("sequence"))).toEqual([
    "extra table public.prepared",
    "extra table public.viewed",
    "extra table public.widened",
    "extra type public.mood",
    "extra view public.own",
  ]);
  expect(
    await destination.sql("select count(*)::int as own, (select count(*)::int from items) as items from own"),
  ).toEqual([{ own: 1, items: 0 }]);
  expect((await pipeline.status()).warnings.filter(({ code }) => code.startsWith("destination.structure"))).toEqual([]);
});
