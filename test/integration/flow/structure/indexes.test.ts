import { expect, test } from "vitest";
import { postgresPair } from "../../../support/postgres-pair.ts";
import { startService } from "../../../support/service.ts";

const INDEXES = `select array(select regexp_replace(indexdef, ' public.| ON.* USING', '', 'g') from pg_indexes where schemaname = 'public' order by indexname)`;

test("a copy gets its source's indexes as plain ones, except on hidden columns, and follows later ones", async () => {
  const columns = { email: { transforms: [{ type: "mask" }] }, city: { to: "town" } };
  const { destination, pipeline, write } = await postgresPair(await startService(), {
    atSource: `create table users (id int primary key, email text unique, city text, code text, phone text); insert into users values (1, 'a@b', 'Oslo', 'x', '1');
      create index by_phone on users (id) where phone <> '1';
      create index by_city on users (city); create index by_lower_city on users (lower(city)); create unique index by_code on users (lower(code)) where id > 0`,
    definition: {
      destination: { structure: "indexes" },
      rules: [{ columns: ["phone"], transforms: [{ type: "mask" }] }],
      mappings: [{ table: "public.users", columns }],
    },
  });
  const [byCity, key] = ["CREATE INDEX by_city btree (town)", "CREATE UNIQUE INDEX users_pkey btree (id)"];
  expect(await destination.value(INDEXES)).toEqual([
    byCity,
    "CREATE INDEX by_code btree (lower(code)) WHERE (id > 0)",
    key,
  ]);
  expect(await pipeline.call("GET", "/structure")).toMatchObject({
    ok: true,
    items: [
      { name: "public.by_lower_city", state: "not-carried" },
      { name: "public.by_phone", state: "not-carried" },
      { name: "public.users_email_key" },
    ],
  });

  await destination.sql("create index own on users (code)");
  await write("drop index by_code; create table leads (score int); create index by_score on leads (score desc)");
  expect(await destination.value(INDEXES)).toEqual([
    byCity,
    "CREATE INDEX by_score btree (score DESC)",
    "CREATE INDEX own btree (code)",
    key,
  ]);
});
