import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import fc from "fast-check";
import { expect, test } from "vitest";
import { cleanUp, temporaryFolder } from "../support/cleanup.ts";
import { openShell } from "../support/cli.ts";
import { startMirror } from "../support/mirror.ts";
import { rowsAfter, sorted } from "../support/plain-consumer.ts";
import { createDatabase } from "../support/postgres.ts";
import { spawnService, startService } from "../support/service.ts";
import { until } from "../support/until.ts";
import { startReceiver } from "../support/webhook.ts";

const TRIES_IN_A_RUN = 3;

const inProject = (path: string) => fileURLToPath(new URL(`../../${path}`, import.meta.url));

test("a reader is exact after a crash, outages, retries, resyncs and edited filters, whether or not it drops repeats", async () => {
  const dice = fc.sample(fc.noBias(fc.nat(1_000_000)), { seed: 19, numRuns: 10_000 });
  let thrown = 0;
  const random = (below: number) => dice[thrown++ % dice.length] % below;
  const [source, receiver] = await Promise.all([createDatabase(), startReceiver()]);
  await source.sql(`create table items (id int primary key, n int, pad text); create table twins (n int);
    insert into items select n, n % 10, repeat('x', 200) from generate_series(1, 1200) n;
    insert into twins select n % 10 from generate_series(1, 30) n`);
  const mappings = (hidden: number) =>
    ["items", "twins"].map((table) => ({
      table: `public.${table}`,
      where: [{ column: "n", op: "ne", value: hidden }],
    }));
  const service = await spawnService();
  // The rate cuts the copy into parts, so that a run can end between them.
  const more = { source: { copyRate: "500kB/s" }, destination: { format: "plain" }, mappings: mappings(0) };
  const pipeline = await startMirror(service, source, receiver, more);
  let nextId = 10_000;
  const change = () =>
    source.sql(`update items set n = ${random(10)} where id % 97 = ${random(97)};
      delete from items where id = ${random(1200)}; update items set id = ${nextId++} where id = ${random(1200)};
      insert into items values (${nextId++}, ${random(10)}, ''); insert into twins values (${random(10)});
      delete from twins where ctid = (select min(ctid) from twins where n = ${random(10)})`);

  /**
   * The receiver takes the post that each of `fatals` picks in turn, and the service never hears of that. Its run ends,
   * since the post and its quick retries fail. With `crashes`, the last one kills the process instead.
   */
  async function interruptAt(fatals: ((record) => boolean)[], cause: () => Promise<unknown>, crashes = false) {
    let refusals = 0;
    receiver.answer = async ({ events }) => {
      if (refusals === 0 && fatals.length > 0 && events.some(fatals[0])) {
        fatals = fatals.slice(1);
        if (crashes && fatals.length === 0) return service.kill().then(() => 204);
        receiver.accepted.push(...events);
        refusals = TRIES_IN_A_RUN;
      }
      if (refusals > 0) return (refusals--, 503);
      if (random(8) === 0) {
        receiver.accepted.push(...events.slice(0, random(events.length + 1)));
        return 503;
      }
      await change();
      return 204;
    };
    await cause().catch((error: unknown) => (crashes && fatals.length === 0 ? null : Promise.reject(error)));
    await until("the interruptions", () => fatals.length === 0 && refusals === 0);
    if (crashes) await service.exited();
    await change();
    if (crashes) await service.start();
  }
  async function expectExact(hidden: number) {
    receiver.answer = () => 204;
    await change();
    await pipeline.settle();
    for (const [table, dropsRepeats] of [
      ["items", false],
      ["items", true],
      ["twins", true],
    ] as const) {
      const wanted = await source.sql(`select * from ${table} where n <> ${hidden}`);
      expect(sorted(rowsAfter(receiver.accepted, `public.${table}`, { dropsRepeats }))).toEqual(sorted(wanted));
    }
  }
  const resync = () => pipeline.call("POST", "/resync", {}, 202);
  const is = (table: string, wanted: string) => (record) =>
    record.table === `public.${table}` && record.operation === wanted;

  await expectExact(0);
  const midway = (record) => is("items", "snapshot")(record) && record.key.id > 700;
  const rounds = [[is("items", "copy-begin"), midway], [midway], [is("items", "copy-end")], [is("twins", "snapshot")]];
  for (const [round, fatals] of rounds.entries()) {
    const edit = () => pipeline.call("PUT", "", { ...pipeline.definition, mappings: mappings(round + 1) });
    await interruptAt(fatals, () => pipeline.backlog(edit), round === 0);
    if (round === 0) await resync();
    await expectExact(round + 1);
  }
  expect(receiver.distinct().length).toBeLessThan(receiver.accepted.length);
});

test("the guide's search index stays exact through its restart and a resync", async () => {
  const [source, service, shell, folder] = [
    await createDatabase(),
    await startService(),
    await openShell(),
    await temporaryFolder(),
  ];
  await source.sql(`create table products (id int primary key, name text, price numeric);
    insert into products values (1, 'Red kettle', 19.90), (2, 'Red mug', 4.50)`);
  async function startIndex(port: string) {
    const program = inProject("dist/examples/search-index/server.js");
    const child = spawn(process.execPath, [program, `${folder}/index.json`, port], { env: { HOOK_TOKEN: "t" } });
    const closed = once(child, "close");
    const kill = () => (child.kill("SIGKILL"), closed);
    cleanUp(kill);
    const [url] = await once(createInterface({ input: child.stdout }), "line");
    return { url, kill };
  }
  const { url, kill } = await startIndex("0");
  const variables = { SHOP: source.url, INDEX: url, HOOK_TOKEN: "t", SYNCFLOW_URL: service.url };
  const applied = await shell.run(["apply", inProject("examples/search-index/feed.yaml"), "--start"], variables);
  expect(applied).toMatchObject({ code: 0 });
  const pipeline = service.pipeline("search");
  cleanUp(() => service.request("DELETE", `${pipeline.path}?force=true`));
  async function found() {
    await pipeline.catchUp();
    return (await (await fetch(`${url}/?q=red`)).json()).map(({ name, price }) => `${name} ${price}`);
  }
  expect(await found()).toEqual(["Red kettle 19.90", "Red mug 4.50"]);
  expect((await fetch(url, { method: "POST", body: "{}" })).status).toBe(401);

  await kill();
  await source.sql("insert into products values (3, 'Red pan', 30); delete from products where id = 1");
  await until("the outage", async () => (await pipeline.status()).error);
  await startIndex(new URL(url).port);
  expect(await found()).toEqual(["Red mug 4.50", "Red pan 30"]);

  const stray = {
    table: "public.products",
    operation: "insert",
    key: { id: 9 },
    after: { name: "Red herring", price: "0" },
  };
  await fetch(url, {
    method: "POST",
    headers: { authorization: "Bearer t" },
    body: JSON.stringify({ events: [stray] }),
  });
  expect(await found()).toHaveLength(3);
  expect(await shell.run(["resync", "search"], variables)).toMatchObject({ code: 0 });
  expect(await found()).toEqual(["Red mug 4.50", "Red pan 30"]);
});
