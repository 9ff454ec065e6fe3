import { beforeAll, expect, test } from "vitest";
import { createManagedDatabase } from "../../../support/least-privilege.ts";
import { postgresPair } from "../../../support/postgres-pair.ts";
import { startService } from "../../../support/service.ts";

const ORDERS = "create table orders (id int primary key);";
const USERS = "create table users (id int primary key, password text); insert into users values (1, 'hunter2');";
const hiding = (table: string) => ({ table, columns: { password: { drop: true } } });

let service;
beforeAll(async () => void (service = await startService()));

async function mappedUsers(users = USERS) {
  const scene = await postgresPair(service, {
    atSource: users + ORDERS,
    definition: { mappings: [hiding("public.users")] },
  });
  const { source, destination, pipeline } = scene;
  return {
    ...scene,
    /** Also after a stop and a start, the other table goes on, and no password has a column to go to. */
    expectWaiting: async (table: string, code: string) => {
      for (const id of [1, 2]) {
        await source.sql(`insert into orders values (${id})`);
        expect(await pipeline.suspension()).toMatchObject({ table, message: expect.stringContaining(code) });
        expect(await destination.value("select max(id) from orders")).toBe(id);
        await pipeline.backlog(async () => {});
      }
      const columns =
        "select from information_schema.columns where table_schema = 'public' and column_name = 'password'";
      expect(await destination.sql(columns)).toEqual([]);
    },
    edit: async (fields: object) => {
      await pipeline.command("stop");
      await pipeline.call("PUT", "", { ...pipeline.definition, ...fields });
      await pipeline.command("start");
    },
  };
}

test("a mapped table that is renamed waits alone, until its mapping has the new name", async () => {
  const { source, destination, pipeline, expectWaiting, edit } = await mappedUsers();
  await source.sql("alter table users rename to people; insert into people values (2, 'hunter2')");
  await expectWaiting("public.people", "pipeline.mapping-renamed");
  await edit({ mappings: [hiding("public.people")] });
  await pipeline.catchUp();
  expect(await destination.sql("select * from people order by id")).toEqual([{ id: 1 }, { id: 2 }]);
});

test("a mapped table that is dropped stops nothing, and is mapped when it is made again", async () => {
  const { destination, pipeline, write } = await mappedUsers();
  await write("drop table users; insert into orders values (1)");
  await pipeline.backlog(async () => {});
  await write("create table later (id int primary key)");
  expect((await pipeline.status()).warnings).toMatchObject([{ code: "pipeline.mapping-unmet", table: "public.users" }]);
  await write(`${USERS} update users set id = 5`);
  expect(await destination.sql("select * from users")).toEqual([{ id: 5 }]);
  expect((await pipeline.status()).warnings).toEqual([]);
});

test("a table that comes as a mapped one goes waits, until it takes that name", async () => {
  const { source, destination, pipeline, expectWaiting } = await mappedUsers();
  await source.sql(
    "create table fresh (like users including all); insert into fresh values (7, 'hunter2'); drop table users",
  );
  await expectWaiting("public.fresh", "pipeline.mapping-table-missing");
  await source.sql("alter table fresh rename to users");
  await pipeline.catchUp();
  expect(await destination.sql("select * from users")).toEqual([{ id: 7 }]);
});

test("a detached partition waits alone, also through an edit that gives it no mapping", async () => {
  const { source, pipeline, expectWaiting, edit } = await mappedUsers(`
    create table users (id int primary key, password text) partition by list (id);
    create table old_users partition of users default; insert into users values (1, 'hunter2');`);
  await source.sql("alter table users detach partition old_users");
  await expectWaiting("public.old_users", "pipeline.mapping-detached");
  await edit({ destination: { ...pipeline.definition.destination, schema: "elsewhere" } });
  expect((await pipeline.suspension()).message).toContain("pipeline.mapping-detached");
});

test.each([
  ["is new", "create table other.orders (id int primary key); insert into other.orders values (50)"],
  ["is renamed", "alter table other.spare rename to orders; insert into other.orders values (50)"],
])("a table that %s waits while another has its target", async (_, clash) => {
  const { source, destination, pipeline, write } = await postgresPair(service, {
    atSource: `${ORDERS} create schema other; create table other.spare (id int primary key)`,
    definition: { destination: { schema: "public" } },
  });
  await source.sql(`${clash}; insert into orders values (1)`);
  expect(await pipeline.suspension()).toMatchObject({
    table: "other.orders",
    message: expect.stringContaining("pipeline.target-shared"),
  });
  expect(await destination.sql("select id from orders")).toEqual([{ id: 1 }]);
  await write("alter table other.orders rename to extras");
  expect(await destination.sql("select id from extras")).toEqual([{ id: 50 }]);
  expect(await destination.sql("select id from orders")).toEqual([{ id: 1 }]);
});

test("children that a foreign key rejected while their parent was suspended follow when it is back", async () => {
  const tables = `${ORDERS} create table lines (id int primary key, order_id int references orders);`;
  const destination = await createManagedDatabase();
  const role = new URL(destination.url).username;
  await destination.sql(`reset role; ${tables} grant all on orders, lines to ${role}`);
  const { source, pipeline } = await postgresPair(service, { destination, atSource: tables });
  await destination.sql(`revoke insert on orders from ${role}`);
  await source.sql("insert into orders values (1); insert into lines values (1, 1)");
  await pipeline.suspension();
  await pipeline.reaches({ deadLetters: 1 });
  await destination.sql(`grant insert on orders to ${role}`);
  expect(await pipeline.catchUp()).toMatchObject({ deadLetters: 0 });
  expect(await destination.value("select count(*) from lines")).toBe("1");
});
