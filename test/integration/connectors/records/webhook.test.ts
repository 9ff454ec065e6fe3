import { createHmac } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { beforeAll, expect, test } from "vitest";
import { startMirror } from "../../../support/mirror.ts";
import { createDatabase } from "../../../support/postgres.ts";
import { startService } from "../../../support/service.ts";
import { until } from "../../../support/until.ts";
import { startReceiver } from "../../../support/webhook.ts";

let service: Awaited<ReturnType<typeof startService>>;
beforeAll(async () => void (service = await startService()));

async function hook(more: Record<string, object> = {}, setUp = "") {
  const [source, receiver] = await Promise.all([createDatabase(), startReceiver()]);
  await source.sql(`create table items (id int primary key, name text); ${setUp}`);
  const pipeline = await startMirror(service, source, receiver, more);
  await pipeline.settle();
  const seen = () => receiver.accepted.map(({ op, before, after }) => `${op}${(after ?? before)?.id ?? ""}`);
  return { source, receiver, pipeline, seen };
}

const refusing = (status: number) => (post) =>
  post.events.some(({ after }) => after?.name === "bad") ? { status, body: `no bad names at ${post.url}` } : 204;
const range = (from: number, to: number) => Array.from({ length: to - from + 1 }, (_, index) => from + index);

test("copied rows and every change arrive in order, mapped and signed", async () => {
  const columns = { name: { to: "label", transforms: [{ type: "uppercase" }] } };
  const { source, receiver, pipeline, seen } = await hook(
    { destination: { secret: "s3cret" }, mappings: [{ table: "public.items", to: "shop.goods", columns }] },
    "insert into items values (1, 'a'); alter table items add twice int generated always as (id * 2) stored",
  );
  await source.sql("update items set name = 'b'; update items set name = 'c'; update items set id = 2; truncate items");
  await pipeline.settle();

  expect(seen()).toEqual(["r1", "u1", "u1", "d1", "c2", "t"]);
  expect(receiver.distinct()).toHaveLength(6);
  expect(receiver.accepted[1]).toMatchObject({
    before: null,
    after: { id: 1, label: "B" },
    source: { schema: "shop", table: "goods", db: source.name },
  });
  for (const { headers, body, events } of receiver.offered) {
    const signature = createHmac("sha256", "s3cret")
      .update(`${String(headers["syncflow-timestamp"])}.`)
      .update(body);
    expect(headers["syncflow-signature"]).toBe(`sha256=${signature.digest("hex")}`);
    expect(events).not.toEqual([]);
  }
  expect(await pipeline.status()).toMatchObject({ eventCount: 5 });
});

test.each([401, 404, 405, 408, 410, 503, 307])(
  "%i is an outage: the same events come again, and none is skipped",
  async (status) => {
    const { source, receiver, pipeline, seen } = await hook();
    receiver.answer = () => ({ status, headers: { location: `${receiver.url}/elsewhere` } });
    await source.sql("insert into items values (1, 'a'), (2, 'b')");
    const { error } = await pipeline.reaches({
      status: "RUNNING",
      error: { message: expect.stringContaining(`answered ${status}`) },
    });
    expect(error.code).toMatch(/^destination\.webhook-/);
    receiver.answer = () => 200;
    await pipeline.settle();

    expect(seen()).toEqual(["c1", "c2"]);
    const ids = receiver.accepted.map(({ id }) => id);
    for (const { url, events } of receiver.offered) expect([url, events.map(({ id }) => id)]).toEqual(["/in", ids]);
  },
);

test("429 is a named wait and no outage: the same events come again, and none is skipped", async () => {
  const { source, receiver, pipeline, seen } = await hook();
  receiver.answer = () => 429;
  await source.sql("insert into items values (1, 'a'), (2, 'b')");
  await pipeline.reaches({ status: "RUNNING", error: null, lag: { cause: { code: "destination.throttled" } } });
  receiver.answer = () => 200;
  await pipeline.settle();

  expect(seen()).toEqual(["c1", "c2"]);
  const ids = receiver.accepted.map(({ id }) => id);
  for (const { events } of receiver.offered) expect(events.map(({ id }) => id)).toEqual(ids);
});

test("a receiver that does not answer in time is an outage", async () => {
  const { source, receiver, pipeline } = await hook({ destination: { timeout: "1s" } });
  receiver.answer = () => new Promise(() => {});
  await source.sql("insert into items values (1, 'a')");
  await pipeline.reaches({ error: { code: "destination.webhook-timeout" } });
  receiver.answer = () => 204;
  await pipeline.settle();
  expect(receiver.distinct()).toHaveLength(1);
});

test("nothing is posted before Retry-After has passed, not even by a new run", async () => {
  const { source, receiver, pipeline, seen } = await hook();
  const until2s = Math.ceil(Date.now() / 1000 + 2) * 1000;
  const waits = ["0", "0", new Date(until2s).toUTCString(), "1"];
  receiver.answer = () => (waits.length > 0 ? { status: 429, headers: { "retry-after": waits.shift()! } } : 204);
  await source.sql("insert into items values (1, 'a')");
  await pipeline.settle();

  expect(seen()).toEqual(["c1"]);
  const times = receiver.offered.map(({ at }) => at);
  expect(times[3]).toBeGreaterThanOrEqual(until2s);
  expect(times[4]).toBeGreaterThanOrEqual(times[3] + 1000);
});

test("413 splits a batch, and an event that is too large alone becomes a dead letter", async () => {
  const { source, receiver, pipeline, seen } = await hook();
  receiver.answer = ({ body }) => (body.length > 20_000 ? 413 : 204);
  await source.sql(
    "insert into items select n, repeat('x', case n when 900 then 30000 else 1 end) from generate_series(1, 1500) n",
  );
  await pipeline.catchUp();

  expect(seen()).toEqual(range(1, 1500).flatMap((id) => (id === 900 ? [] : `c${id}`)));
  expect(await pipeline.items("/dead-letters")).toMatchObject([
    { row: { id: "900" }, error: { code: "destination.webhook-too-large" } },
  ]);
  expect(receiver.offered.filter(({ body }) => body.length > 20_000).length).toBeLessThan(50);
});

test("a rejection is narrowed to its events, and no accepted one is sent twice", async () => {
  const { source, receiver, pipeline, seen } = await hook();
  receiver.answer = refusing(422);
  const bad = [1, 500, 501, 1777, 3000];
  await source.sql(
    `insert into items select n, case when n in (${bad.join()}) then 'bad' end from generate_series(1, 3000) n`,
  );
  await pipeline.catchUp();

  expect(seen()).toEqual(range(1, 3000).flatMap((id) => (bad.includes(id) ? [] : `c${id}`)));
  const error = { code: "destination.webhook-rejected", message: expect.stringContaining("422: no bad names at /***") };
  expect(await pipeline.items("/dead-letters")).toMatchObject(
    bad.map((id) => ({ row: { id: String(id) }, attempts: 3, error })),
  );
  expect(receiver.offered.filter(({ events }) => events.length === 1 && events[0].after.id === 1777)).toHaveLength(3);
  expect(await pipeline.status()).toMatchObject({ eventCount: 3000, deadLetters: 5 });
});

test("a dead letter is replayed under its id, unless a later change has superseded it", async () => {
  const { source, receiver, pipeline, seen } = await hook();
  receiver.answer = refusing(400);
  await source.sql("insert into items values (1, 'bad'), (2, 'bad'), (3, 'bad')");
  await pipeline.catchUp();
  const [first] = receiver.offered[0].events;
  expect(await pipeline.call("POST", "/dead-letters/1/replay")).toMatchObject({ status: "pending", replayCount: 1 });

  await source.sql("update items set name = 'good' where id = 2");
  await pipeline.catchUp();
  await pipeline.command("stop");
  await pipeline.call("DELETE", "/dead-letters/3");
  receiver.answer = () => 204;
  await pipeline.call("POST", "/dead-letters/replay");

  expect(seen()).toEqual(["u2", "c1"]);
  expect(receiver.accepted[1]).toEqual({ ...first, ts_ms: expect.any(Number) });
  expect((await pipeline.items("/dead-letters")).map(({ status }) => status)).toEqual([
    "replayed",
    "superseded",
    "discarded",
  ]);
});

test("a change waits for the replay of its row's dead letter, so the older one never arrives last", async () => {
  const { source, receiver, pipeline, seen } = await hook();
  receiver.answer = refusing(400);
  await source.sql("insert into items values (1, 'bad')");
  await pipeline.catchUp();
  receiver.answer = async ({ events }) => {
    if (events[0].op === "c") await source.sql("update items set name = 'new'").then(() => sleep(700));
    return 204;
  };
  await pipeline.call("POST", "/dead-letters/1/replay");
  await pipeline.settle();
  expect(seen()).toEqual(["c1", "u1"]);
});

test("a resync sends the rows under new ids, and a replay goes to another receiver", async () => {
  const { source, receiver, pipeline, seen } = await hook({}, "insert into items values (1, 'a')");
  await source.sql("insert into items values (2, 'b'); delete from items where id = 2");
  await pipeline.settle();
  const other = await startReceiver();
  expect(await pipeline.call("POST", "/replay", { destination: { url: other.url } })).toMatchObject({ events: 3 });
  const rows = (events) => events.map(({ op, before, after }) => ({ op, before, after }));
  expect(rows(other.distinct())).toEqual(rows(receiver.accepted));

  await pipeline.call("POST", "/resync", {}, 202);
  await pipeline.settle();
  expect(seen()).toEqual(["r1", "c2", "d2", "r1"]);
  expect(receiver.distinct()).toHaveLength(4);
});

test("what needs tables is refused, and a check posts nothing", async () => {
  const { source, receiver, pipeline } = await hook();
  expect((await pipeline.call("POST", "/verify", {}, 409)).code).toBe("pipeline.not-readable");
  expect((await pipeline.call("POST", "/cutover", undefined, 409)).code).toBe("pipeline.not-a-migration");
  const mappings = [{ table: "public.items", mode: "append" }];
  const history = await service.create({
    id: "history",
    source: { url: source.url },
    destination: { url: receiver.url },
    mappings,
  });
  expect((await history.command("start", 422)).findings).toMatchObject([{ code: "pipeline.mapping-mode" }]);
  expect(await pipeline.call("POST", "/check")).toMatchObject({ ok: true });
  expect(receiver.offered).toEqual([]);
});

test("secrets are never shown, and are kept through an edit", async () => {
  const [source, receiver] = await Promise.all([createDatabase(), startReceiver()]);
  await source.sql("create table items (id int primary key); insert into items values (1)");
  const url = `${receiver.url.replace("//", "//me:hush%401@")}/hush4?flag&api_key=hush2&to=a@b`;
  const pipeline = await startMirror(service, source, { url }, { destination: { secret: "hush3" } });
  await pipeline.settle();
  await pipeline.command("stop");
  const { id, source: from, destination } = await pipeline.call("GET");
  await pipeline.call("PUT", "", {
    id,
    source: from,
    destination: { ...destination, url: destination.url.replace("/***?", "/moved?") },
  });
  receiver.answer = () => 403;
  await source.sql("insert into items values (2)");
  await pipeline.command("start");
  const status = await pipeline.reaches({ error: { code: "destination.webhook-unauthorized" } });

  const { url: path, headers, body } = await until("a post", () => receiver.offered.at(-1));
  expect(path).toBe("/moved?flag&api_key=hush2&to=a@b");
  expect(headers.authorization).toBe(`Basic ${btoa("me:hush@1")}`);
  const signature = createHmac("sha256", "hush3")
    .update(`${String(headers["syncflow-timestamp"])}.`)
    .update(body);
  expect(headers["syncflow-signature"]).toBe(`sha256=${signature.digest("hex")}`);
  expect(JSON.stringify([destination, status, await pipeline.items("/history"), service.logged])).not.toContain("hush");
});
