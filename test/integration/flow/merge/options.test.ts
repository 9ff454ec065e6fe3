import { beforeAll, expect, test } from "vitest";
import { cleanUp } from "../../../support/cleanup.ts";
import { createMirror, startMirror } from "../../../support/mirror.ts";
import { createMysqlDatabase } from "../../../support/mysql.ts";
import { postgresPair } from "../../../support/postgres-pair.ts";
import { createDatabase } from "../../../support/postgres.ts";
import { startService } from "../../../support/service.ts";
import { startReceiver } from "../../../support/webhook.ts";

let service: Awaited<ReturnType<typeof startService>>;
beforeAll(async () => void (service = await startService()));

const ORDERS = "create table orders (id int primary key, total int);";
const merge = (value: string) => ({ column: "tenant", value });

test("a merged table gets each plain index that a tenant has, once, and none is unique", async () => {
  const make = (schema: string) => `create schema ${schema};
    create table ${schema}.orders (id int primary key, total int unique, city text);
    insert into ${schema}.orders values (1, 10, 'Oslo');`;
  const { destination, pipeline, write } = await postgresPair(service, {
    atSource: `${make("a")} ${make("b")} create index by_city on a.orders (city); create index on b.orders ((1 / total))`,
    definition: { destination: { schema: "public", structure: "indexes", merge: merge("{schema}") } },
  });
  const indexes = () =>
    destination.value(`select string_agg(substring(indexdef from '\\(.*'), ' ' order by substring(indexdef from '\\(.*') collate "C")
      from pg_indexes where tablename = 'orders'`);
  expect(await indexes()).toBe("(city) (id) (tenant, id) (total)");
  await write("drop index a.by_city; insert into a.orders values (2, 0)");
  await pipeline.settle();
  expect(await indexes()).toBe("(id) (tenant, id) (total)");
});

test("what cannot be merged is refused", async () => {
  const [source, mysql, destination] = [
    await createDatabase(),
    await createMysqlDatabase("mariadb"),
    await createDatabase(),
  ];
  await Promise.all([source.sql(ORDERS), mysql.sql(ORDERS)]);
  const refusal = async (more: object) => {
    const into = { url: destination.url, merge: merge("eu"), ...more };
    const definition = { id: "refused", source: { url: source.url }, destination: into };
    const { status, body } = await service.request("POST", "/api/pipelines", definition);
    expect(status).toBeGreaterThanOrEqual(400);
    return JSON.stringify(body);
  };
  expect(await refusal({ structure: "full" })).toContain("cannot be full with merge");
  expect(await refusal({ url: (await startReceiver()).url })).toContain("destination.merge");
  for (const value of ["{table}", "{schema}{schema}", ""])
    expect(await refusal({ merge: merge(value) })).toContain("destination.merge.value");

  const translated = await createMirror(service, mysql, destination, {
    destination: { merge: merge("eu"), structure: "indexes" },
  });
  cleanUp(translated.remove);
  expect(JSON.stringify(await translated.command("start", 422))).toContain("pipeline.structure-unsupported");

  const pipeline = await startMirror(service, source, destination, { destination: { merge: merge("eu") } });
  await pipeline.settle();
  const cutover = await service.request("POST", `${pipeline.path}/cutover?reverse=true`);
  expect(JSON.stringify(cutover.body)).toContain("rows of other tenants");
});

test("in MySQL, a pipeline whose URL names another database cannot join", async () => {
  const [source, one, other] = [
    await createDatabase(),
    await createMysqlDatabase("mariadb"),
    await createMysqlDatabase("mariadb"),
  ];
  await source.sql(ORDERS);
  const into = { destination: { schema: one.name, merge: merge("eu") } };
  const early = await createMirror(service, source, other, into);
  cleanUp(early.remove);
  await (await startMirror(service, source, one, into)).settle();
  expect(JSON.stringify(await early.command("start", 422))).toContain(`another database, ${one.name}`);
});
