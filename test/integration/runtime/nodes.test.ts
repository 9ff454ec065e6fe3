import { expect, onTestFinished, test, vi } from "vitest";
import { FlowError } from "../../../src/domain/errors.ts";
import { Peers } from "../../../src/runtime/cluster/peers.ts";
import { createDatabase } from "../../support/postgres.ts";
import { scriptedNode, SHOP } from "../../support/scripted-node.ts";
import { until } from "../../support/until.ts";

async function twoNodes() {
  const control = await createDatabase();
  const [a, b] = await Promise.all(["a", "b"].map((id) => scriptedNode(control, { id })));
  await (await a.create(SHOP)).command("start");
  await a.pipeline("shop").catchUp();
  return { control, a, b };
}

test("any node takes commands and catch-ups, and the owner alone acts on them", async () => {
  const { a, b } = await twoNodes();
  const remote = b.pipeline("shop");
  expect(await remote.command("pause")).toMatchObject({ status: "PAUSED", node: "a" });
  expect(a.flow.active).toEqual([]);
  await Promise.all([a.pipeline("shop").command("resume"), remote.command("resume")]);
  await remote.catchUp();
  expect(a.flow.calls.filter((call) => call === "catchUp")).toHaveLength(2);
  expect((await remote.eventTypes()).filter((type) => type === "RESUME")).toHaveLength(1);
  await remote.call("DELETE", "", undefined, 204);
  await until("the owner to forget it", () => a.call("GET", remote.path, undefined, 404));
  expect(b.flow.runs).toEqual([]);
});

test("a pipeline whose owner does not report is not green on the other nodes", async () => {
  const { b } = await twoNodes();
  const request = vi.spyOn(Peers.prototype, "request").mockResolvedValue(undefined);
  onTestFinished(() => request.mockRestore());
  await b.pipeline("shop").reaches({ status: "RUNNING", warnings: [{ code: "pipeline.waiting" }] });
  request.mockRestore();
  await b.pipeline("shop").reaches({ warnings: [] });
});

test("a node that stops hands its pipelines over", async () => {
  const { a, b } = await twoNodes();
  await a.stop();
  expect(await b.pipeline("shop").catchUp()).toMatchObject({ node: "b" });
  expect(b.flow.runs[0].epoch).toBeGreaterThan(a.flow.runs[0].epoch);
});

test("a node whose lease has expired can store no fact and start no run", async () => {
  const { control, a, b } = await twoNodes();
  a.freeze();
  await until("the takeover", async () => {
    await control.sql("update nodes set expires_at = now() where id = 'a'");
    return b.flow.active.length === 1;
  });
  a.flow.active[0].fail(new FlowError("source.unavailable", "the connection was ended.", "Nothing."));
  await a.pipeline("shop").reaches({ node: "b", error: null });
  expect(await b.pipeline("shop").interruptions()).toEqual([]);
  expect(a.flow.runs).toHaveLength(1);
});

test("a restarted node takes its pipelines back without waiting for its lease", async () => {
  const control = await createDatabase();
  const before = await scriptedNode(control);
  await (await before.create(SHOP)).command("start");
  before.freeze();
  await control.sql("update nodes set expires_at = 'infinity'");
  const again = await scriptedNode(control);
  await again.pipeline("shop").catchUp();
  expect(again.flow.active).toHaveLength(1);
});

test("a node that is limited to one pipeline runs no other", async () => {
  const control = await createDatabase();
  const before = await scriptedNode(control);
  for (const id of ["shop", "other"]) await (await before.create({ ...SHOP, id })).command("start");
  before.freeze();
  const limited = await scriptedNode(control, { only: "shop" });
  await limited.pipeline("shop").catchUp();
  expect((await limited.pipeline("other").status()).node).toBeNull();
  expect(limited.flow.runs).toHaveLength(1);
});

test("a control database that was restored to an earlier log is read again", async () => {
  const { control, a } = await twoNodes();
  await a.pipeline("shop").command("stop");
  await control.sql("delete from pipeline_events where sequence > 2; update pipelines set sequence = 2, epoch = 0");
  await until("a new run", () => a.flow.active.length === 1);
  expect(a.flow.active[0].epoch).toBeGreaterThan(a.flow.runs[0].epoch);
});

test("a wrong secret key is refused once something is encrypted with the right one", async () => {
  const control = await createDatabase();
  await (await scriptedNode(control, { secretKey: "unused" })).stop();
  const node = await scriptedNode(control);
  await node.create(SHOP);
  await node.stop();
  await expect(scriptedNode(control, { secretKey: "other" })).rejects.toMatchObject({
    code: "control.wrong-secret-key",
  });
  expect(await control.value("select position('s3cret-pw' in definition) from pipelines")).toBe(0);
});

test("the tables go into the default schema, and an older build refuses a newer one", async () => {
  const control = await createDatabase();
  await control.sql(`create schema own; alter database ${control.name} set search_path = own`);
  await (await scriptedNode(control)).create(SHOP);
  expect(await control.value("select id from own.pipelines")).toBe("shop");
  await control.sql("insert into own.syncflow_migrations select max(number) + 1, '' from own.syncflow_migrations");
  await expect(scriptedNode(control)).rejects.toMatchObject({ code: "control.newer-schema" });
});
