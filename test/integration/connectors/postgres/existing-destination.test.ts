import { beforeAll, describe, expect, test } from "vitest";
import type { ApiClient } from "../../../support/api-client.ts";
import { createManagedDatabase } from "../../../support/least-privilege.ts";
import { startMirror } from "../../../support/mirror.ts";
import { postgresPair } from "../../../support/postgres-pair.ts";
import { createDatabase } from "../../../support/postgres.ts";
import { startService } from "../../../support/service.ts";
import { runScript } from "../../../support/sql-cases.ts";

const RENTALS = `
  create type rating as enum ('G', 'R');
  create domain year as int check (value > 1900);
  create table stores (id int generated always as identity primary key, manager int, name text not null unique, edits int not null default 0);
  create table staff (id serial primary key, store int references stores on delete cascade, boss int references staff, photo text);
  alter table stores add foreign key (manager) references staff on update cascade;
  create table shifts (staff int references staff on update cascade on delete cascade, day int, notes text, primary key (staff, day));
  alter table shifts alter notes set storage external;
  create table visits (staff int references staff on update cascade on delete set null, what text);
  alter table visits replica identity full;
  create table codes (code text not null unique, label text);
  alter table codes replica identity full;
  create table films (id int primary key, code text references codes (code) on delete cascade, title text not null, rating rating, made year,
    words tsvector, shout text generated always as (upper(title)) stored);
  create table payments (id int, month int, store int references stores deferrable initially deferred, primary key (id, month)) partition by list (month);
  create table payments_1 partition of payments for values in (1);
  create table payments_2 partition of payments for values in (2);
  create table notes (id int primary key, body text);
  create table urgent_notes () inherits (notes);
  alter table urgent_notes add primary key (id);
  create table journal (id serial primary key, entry text);
  create function note_edit() returns trigger language plpgsql as
    'begin insert into public.journal (entry) values (tg_table_name); if tg_table_name = ''stores'' then new.edits := new.edits + 1; end if; return new; end';
  create trigger note_edit before insert or update on stores for each row execute function note_edit();
  create trigger note_edit before insert on payments for each row execute function note_edit();
  create trigger words before insert or update on films for each row execute function tsvector_update_trigger(words, 'pg_catalog.english', title);
  insert into stores (name) values ('a'), ('b'), ('c');
  insert into staff (store, boss) values (1, 2), (1, null), (2, 2), (3, 2);
  update stores set manager = 2 where id = 1;
  insert into shifts values (1, 1, repeat('long', 2000)), (4, 1, null);
  insert into visits values (1, 'x'), (1, 'x'), (4, 'y');
  insert into codes values ('k', 'old');
  insert into films values (1, 'k', 'Running dogs', 'G', 1999), (2, 'k', 'Cats', 'R', null);
  insert into payments values (1, 1, 1), (2, 2, 2);
  insert into notes values (1, 'n');
  insert into urgent_notes values (2, 'u');
`;

const TRAFFIC = `
  begin; update stores set name = 'x' where id = 1; update stores set name = 'a' where id = 2; update stores set name = 'b' where id = 1; commit;
  with store as (insert into stores (name, manager) values ('d', 50) returning id) insert into staff (id, store) select 50, id from store;
  update staff set id = 10 where id = 1;
  delete from stores where id = 3;
  update codes set label = 'new';
  begin; insert into payments values (3, 1, 5); insert into stores (name) values ('e'); commit;
  update payments set month = 2 where id = 1;
  insert into staff (id, boss) select n, n + 1 from generate_series(100, 400) n union all select 401, null;
  delete from staff where id between 100 and 300;
  update films set title = 'Walking birds' where id = 1;
`;

const MIGRATIONS = `
  alter table films alter title drop not null;
  alter type rating add value 'PG';
  insert into films (id, rating) values (3, 'PG');
  alter table stores rename name to called;
  alter table stores add open bool not null default true;
  alter table payments add amount numeric default 1.5;
  insert into payments values (4, 2, 1, 2);
  alter table notes rename body to words;
  alter table notes alter id type bigint;
  update urgent_notes set words = 'w';
  alter table staff alter photo type bytea using photo::bytea;
  alter table visits rename to calls;
  truncate codes cascade;
`;

const RULES = `
  select conname as name, pg_get_constraintdef(oid) as rule from pg_constraint where contype = 'f' and connamespace = 'public'::regnamespace
  union all select tgname, tgenabled::text from pg_trigger where not tgisinternal order by 1, 2`;

let service: ApiClient;
beforeAll(async () => void (service = await startService({ SYNCFLOW_RUNTIME_SYNC_BATCH_SIZE: "100" })));

describe.for([
  ["a superuser", createDatabase],
  ["a role that only owns the tables", createManagedDatabase],
] as const)("as %s", ([, newDatabase]) => {
  /** The destination has the source's schema and none of its rows, as after `pg_dump --schema-only`. */
  async function withSameSchema(script: string) {
    const [source, destination] = [await newDatabase(), await newDatabase()];
    await runScript(source, script);
    await runScript(destination, script.replace(/^ *(insert|update) .*/gm, ""));
    return { source, destination };
  }

  test.for(["live", "backlog"])("keys, cascades and triggers do no harm, %s", async (how) => {
    const { source, destination } = await withSameSchema(RENTALS);
    const pipeline = await startMirror(service, source, destination);
    await pipeline.expectMirrored();
    for (const script of [TRAFFIC, MIGRATIONS]) {
      await (how === "live" ? runScript(source, script) : pipeline.backlog(() => runScript(source, script)));
      await pipeline.expectMirrored();
      expect(await destination.sql(RULES)).toEqual(await source.sql(RULES));
    }

    await destination.sql("delete from journal");
    await destination.sql("insert into stores (id, called) overriding system value values (99, 'stray')");
    await destination.sql("insert into staff (id, store) values (999, 99); update shifts set notes = 'damaged'");
    await pipeline.call("POST", "/resync", {}, 202);
    await pipeline.expectMirrored();
    expect(await destination.sql(RULES)).toEqual(await source.sql(RULES));
    expect(await pipeline.interruptions()).toEqual([]);
  });

  test("extra columns keep their values, and a dropped column's values never come back", async () => {
    const { source, destination } = await withSameSchema(`
      create table t (id int primary key, again text not null, taken int not null, other text);
      insert into t values (1, 'old', 1, 'o'), (2, 'old', 2, 'o')`);
    await destination.sql("alter table t add own text default 'new'");
    const pipeline = await startMirror(service, source, destination);
    await pipeline.settle();
    await destination.sql("update t set own = 'mine'");
    for (const step of [
      "alter table t drop again, drop taken; update t set id = 10 where id = 1; insert into t values (3, 'o')",
      "alter table t add again text; alter table t rename other to taken; insert into t values (4, 'o', 'new')",
    ]) {
      await source.sql(step);
      await pipeline.expectMirrored();
    }
    expect(await destination.sql("select id, own, again_former_1 as kept from t order by id")).toEqual([
      { id: 2, own: "mine", kept: "old" },
      { id: 3, own: "new", kept: null },
      { id: 4, own: "new", kept: null },
      { id: 10, own: "mine", kept: "old" },
    ]);
  });
});

test("types that the table's owner chose stay for as long as they hold the source's values", async () => {
  const { destination, write } = await postgresPair(service, {
    atSource: "create table t (id smallint primary key, mail varchar(5), code varchar(2))",
    atDestination: "create table t (id bigint primary key, mail text, code varchar(3))",
  });
  await write("alter table t alter id type int, alter mail type varchar(9), alter code type varchar(4)");
  expect(
    await destination.value(`select string_agg(format_type(atttypid, atttypmod), ', ' order by attnum)
      from pg_attribute where attrelid = 't'::regclass and attnum > 0`),
  ).toBe("bigint, text, character varying(4)");
});
