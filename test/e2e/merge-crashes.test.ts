import { expect, test } from "vitest";
import { startMirror } from "../support/mirror.ts";
import { createMysqlDatabase } from "../support/mysql.ts";
import { postgresPair } from "../support/postgres-pair.ts";
import { createDatabase } from "../support/postgres.ts";
import { spawnService } from "../support/service.ts";

const BY_SCHEMA = { schema: "public", merge: { column: "tenant", value: "{schema}" } };
const bothSchemas = (make: (schema: string) => string) =>
  ["a", "b"].map((schema) => `create schema ${schema}; ${make(schema)};`).join("");

test("a crash between MySQL's DDL and its rows leaves each tenant's values right", async () => {
  const [source, destination] = [await createDatabase(), await createMysqlDatabase("mariadb")];
  await source.sql(
    bothSchemas(
      (schema) =>
        `create table ${schema}.t (id int primary key, x int, y int); insert into ${schema}.t values (1, 2, 3)`,
    ),
  );
  const service = await spawnService();
  const pipeline = await startMirror(service, source, destination, {
    destination: { ...BY_SCHEMA, schema: destination.name },
  });
  await pipeline.settle();
  await service.kill();
  await source.sql(`alter table a.t rename x to z; alter table a.t rename y to x;
    alter table a.t alter id type bigint, add note text default 'new'; insert into a.t values (2, 4, 5)`);
  await service.start({ SYNCFLOW_CRASH_AT: "before-commit" }).catch(() => {});
  await service.exited();
  await service.start();
  await pipeline.settle();
  const rows = await destination.sql("select tenant, id, x, y, z, note from t order by 1, 2");
  expect(rows.map((row) => Object.values(row).join("|"))).toEqual(["a|1|3||2|new", "a|2|5||4|new", "b|1|2|3||"]);
});

test("tenants that are copied on several connections survive a crash", async () => {
  const service = await spawnService({ SYNCFLOW_CRASH_AT: "ahead-of-checkpoint" });
  const { source, destination, pipeline } = await postgresPair(service, {
    atSource: bothSchemas(
      (schema) => `create table ${schema}.t (id int primary key, body text);
        insert into ${schema}.t select n, repeat('${schema}', 900) from generate_series(1, ${schema === "a" ? 44_000 : 100}) n; analyze ${schema}.t`,
    ),
    definition: { source: { copyConnections: 3 }, destination: { ...BY_SCHEMA, copyConnections: 3 } },
    start: false,
  });
  await pipeline.command("start").catch(() => {});
  await service.exited();
  await source.sql("delete from a.t where id % 2 = 0");
  await service.start({ SYNCFLOW_CRASH_AT: "" });
  await pipeline.settle();
  expect(
    await destination.sql("select tenant, count(*)::int from t where left(body, 1) = tenant group by 1 order by 1"),
  ).toEqual([
    { tenant: "a", count: 22_000 },
    { tenant: "b", count: 100 },
  ]);
  expect(await pipeline.call("POST", "/verify", {})).toMatchObject({ ok: true });
});
