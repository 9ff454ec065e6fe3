import { expect, onTestFinished, test, vi } from "vitest";
import { createDatabase } from "../../support/postgres.ts";
import { ScriptedFlow } from "../../support/scripted-flow.ts";
import { scriptedNode, SHOP } from "../../support/scripted-node.ts";

test("of editors on two nodes who read the same definition, exactly one succeeds", async () => {
  const control = await createDatabase();
  const nodes = [await scriptedNode(control), await scriptedNode(control, { id: "b" })];
  const pipeline = await nodes[0]!.create(SHOP);
  const etagAt = async (node) => (await node.request("GET", pipeline.path)).headers.get("ETag");
  const stale = { "If-Match": await etagAt(nodes[1]) };
  const replies = await Promise.all(
    [1, 2, 3, 4, 5, 6].map((n) =>
      nodes[n % 2]!.request("PUT", pipeline.path, { ...SHOP, settings: { batchSize: n } }, stale),
    ),
  );
  expect(replies.map(({ status }) => status).toSorted((a, b) => a - b)).toEqual([200, 412, 412, 412, 412, 412]);
  const winner = replies.find(({ status }) => status === 200)!;
  for (const node of nodes) expect(await etagAt(node)).toBe(winner.headers.get("ETag"));
  expect(await pipeline.eventTypes()).toEqual(["EDITED"]);

  await pipeline.command("start");
  expect((await nodes[1]!.request("POST", `${pipeline.path}/capture/stop`, undefined, stale)).status).toBe(412);
  expect((await pipeline.status()).status).toBe("RUNNING");
  await pipeline.call("DELETE", "", undefined, 204);
  await nodes[0]!.create(SHOP);
  expect((await nodes[0]!.request("PUT", pipeline.path, SHOP, stale)).status).toBe(412);
});

test("no PUT touches a pipeline that runs", async () => {
  const node = await scriptedNode(await createDatabase());
  const pipeline = await node.create(SHOP);
  await pipeline.command("start");
  await pipeline.catchUp();
  const before = [await pipeline.call("GET"), await pipeline.eventTypes()];
  const misspelt = { ...SHOP, mappings: [{ table: "public.peple", columns: { mail: { drop: true } } }] };
  expect(await pipeline.call("PUT", "", misspelt, 409)).toMatchObject({ code: "pipeline.running" });
  for (const invalid of [
    { ...SHOP, sorce: {} },
    { ...SHOP, id: "other" },
  ])
    await pipeline.call("PUT", "", invalid, 400);
  expect([await pipeline.call("GET"), await pipeline.eventTypes()]).toEqual(before);
});

test("a node that restarts warns of what is left at a former source, without a check", async () => {
  const control = await createDatabase();
  const first = await scriptedNode(control);
  const pipeline = await first.create(SHOP);
  for (const word of ["start", "stop"]) await pipeline.command(word);
  await pipeline.call("PUT", "", { ...SHOP, source: { url: `${SHOP.source.url}_new` } });
  await first.stop();

  const warning = { level: "warning", code: "pipeline.left-behind", table: null, message: "a slot.", fix: "" } as const;
  const leftBehind = vi.spyOn(ScriptedFlow.prototype, "leftBehind").mockResolvedValue([warning]);
  onTestFinished(() => leftBehind.mockRestore());
  const restarted = (await scriptedNode(control)).pipeline("shop");
  await restarted.reaches({ warnings: [warning] });
  expect(await restarted.call("GET")).not.toHaveProperty("formerSources");
});

test("the history shows what each edit changed, and no secret", async () => {
  const control = await createDatabase();
  const hashed = (key: string) => ({
    table: "public.people",
    columns: { mail: { transforms: [{ type: "hash", key }] } },
  });
  const pipeline = await (
    await scriptedNode(control)
  ).create({
    id: "shop",
    source: { ...SHOP.source, exclude: ["a", "b"] },
    destination: { url: "https://127.0.0.1/s3cret-path", secret: "s3cret-one" },
    mappings: [hashed("s3cret-key")],
  });
  await pipeline.call("PUT", "", {
    id: "shop",
    source: { url: SHOP.source.url.replace("-pw", "-new"), exclude: ["b", "c"] },
    destination: { url: "https://127.0.0.1/***", secret: "s3cret-two" },
    mappings: [{ table: "public.first", to: "public.second" }, hashed("s3cret-other")],
  });
  const [{ type, state, changes }] = await pipeline.items("/history");
  expect([type, state]).toEqual(["EDITED", "stopped"]);
  const [url, transforms] = ["postgres://app:***@127.0.0.1/shop", '[{"type":"hash","key":"***"}]'];
  expect(changes).toEqual([
    { path: "source.url", from: url, to: url },
    { path: "source.exclude[]", from: "a", to: null },
    { path: "source.exclude[]", from: null, to: "c" },
    { path: "destination.secret", from: "***", to: "***" },
    { path: "mappings[public.people].columns.mail.transforms", from: transforms, to: transforms },
    { path: "mappings[public.first].to", from: null, to: "public.second" },
  ]);
  expect(JSON.stringify(await control.sql("select * from pipeline_events"))).not.toContain("s3cret");
});
