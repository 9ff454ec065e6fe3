import { expect, test } from "vitest";
import { FlowError } from "../../../src/domain/errors.ts";
import { createDatabase } from "../../support/postgres.ts";
import { scriptedNode, SHOP } from "../../support/scripted-node.ts";
import { until } from "../../support/until.ts";

async function shop(definition = SHOP) {
  const control = await createDatabase();
  const node = await scriptedNode(control);
  return { control, node, flow: node.flow, pipeline: await node.create(definition) };
}

const finding = (level) => ({ level, code: "source.odd", table: "public.t", message: "odd", fix: "Mend it." });

test("each command is stored once, even if it is sent repeatedly or concurrently", async () => {
  const { pipeline, flow } = await shop();
  for (const word of ["pause", "resume"]) expect((await pipeline.command(word, 409)).code).toBe("pipeline.stopped");
  const steps = { start: ["RUNNING", 1], pause: ["PAUSED", 0], resume: ["RUNNING", 1], stop: ["STOPPED", 0] };
  for (const [word, [status, runs]] of Object.entries(steps)) {
    await Promise.all([1, 2, 3].map(() => pipeline.command(word)));
    await pipeline.reaches({ status });
    await until("the runs", () => flow.active.length === runs);
  }
  const commands = (await pipeline.eventTypes()).filter((type) => type.toLowerCase() in steps);
  expect(commands).toEqual(["START", "PAUSE", "RESUME", "STOP"]);
  expect(flow.runs[1].epoch).toBeGreaterThan(flow.runs[0].epoch);
  expect(flow.runs[0].epoch).toBeGreaterThan(Date.UTC(2024, 0));
});

test.each(["pause", "stop"])("%s replies only when the run has stopped", async (word) => {
  const { pipeline, flow } = await shop();
  await pipeline.command("start");
  await pipeline.catchUp();
  let finish;
  flow.stopping = new Promise((resolve) => (finish = resolve));
  const activeAtReply = pipeline.command(word).then(() => flow.active.length);
  await pipeline.reaches({ status: word === "pause" ? "PAUSED" : "STOPPING" });
  finish();
  expect(await activeAtReply).toBe(0);
});

test("an error in the check refuses the start, and a warning goes into the status", async () => {
  const { pipeline, flow } = await shop();
  flow.findings = [finding("error")];
  expect(await pipeline.command("start", 422)).toMatchObject({ code: "source.odd", findings: flow.findings });
  expect(await pipeline.eventTypes()).toEqual([]);
  flow.findings = [finding("warning")];
  expect((await pipeline.command("start")).warnings).toEqual(flow.findings);
});

test("a fatal error fails the pipeline until it is started again", async () => {
  const { pipeline, flow } = await shop();
  await pipeline.command("start");
  await pipeline.catchUp();
  flow.active[0].fail(new FlowError("source.slot-lost", "the slot is gone.", "Resync."));
  await pipeline.reaches({ status: "FAILED", error: { code: "source.slot-lost" } });
  expect((await pipeline.call("POST", "/catch-up", undefined, 409)).fix).toBe("Resync.");
  await pipeline.command("start");
  expect(await pipeline.catchUp()).toMatchObject({ status: "RUNNING", error: null });
});

test("a restart runs what was running, and stores nothing for what was not", async () => {
  const { control, node, pipeline } = await shop();
  const paused = await node.create({ ...SHOP, id: "paused" });
  for (const word of ["start", "pause"]) await paused.command(word);
  await pipeline.command("start");
  const stored = await paused.eventTypes();
  await node.stop();
  expect(node.flow.active).toEqual([]);

  const restarted = await scriptedNode(control);
  await restarted.pipeline("shop").catchUp();
  expect(restarted.flow.runs).toHaveLength(1);
  expect(await restarted.pipeline("paused").eventTypes()).toEqual(stored);
});

test("only a stopped pipeline is edited, and what was read can be sent back", async () => {
  const { control, pipeline } = await shop();
  const edited = { ...(await pipeline.call("GET")), settings: { queueCapacity: 7 } };
  await pipeline.command("start");
  await pipeline.call("PUT", "", edited, 409);
  await pipeline.command("stop");
  await pipeline.call("PUT", "", { ...edited, id: "other" }, 400);
  expect(await pipeline.call("PUT", "", edited)).toEqual(edited);
  const other = await scriptedNode(control, { id: "b" });
  expect((await other.pipeline("shop").status()).queue.capacity).toBe(7);
});

test("delete needs its servers unless forced, and a new pipeline with that id inherits nothing", async () => {
  const { node, pipeline, flow } = await shop();
  await pipeline.command("start");
  const oldStore = flow.store;
  const offset = { version: 1, epoch: 1, progress: { eventCount: 9, phase: "streaming", tables: [] } };
  await oldStore.saveOffset(offset);
  flow.down = new FlowError("source.unreachable", "refused.", "Start it.");
  await pipeline.call("DELETE", "", undefined, 422);
  expect(await pipeline.status()).toMatchObject({ status: "RUNNING", eventCount: 9 });
  await pipeline.call("DELETE", "?force=true", undefined, 204);
  await pipeline.call("GET", "", undefined, 404);

  await node.create(SHOP);
  await expect(oldStore.saveOffset(offset)).rejects.toThrow();
  expect(await pipeline.eventTypes()).toEqual([]);
  expect((await pipeline.status()).eventCount).toBe(0);
});

test("a resync is stored in any state, and a live run hears of it before the reply", async () => {
  const { pipeline, flow } = await shop();
  const first = await pipeline.call("POST", "/resync", undefined, 202);
  await pipeline.command("start");
  await pipeline.catchUp();
  const second = await pipeline.call("POST", "/resync", { tables: ["public.a*"] }, 202);
  expect(flow.calls).toContain("resync");
  expect(await flow.store.resyncRequests(0)).toMatchObject([{ tables: null }, { tables: ["public.a*"] }]);
  expect(await flow.store.resyncRequests(first.id)).toMatchObject([{ id: second.id }]);
});

test("maxRetained warns, also while stopped", async () => {
  const { pipeline, flow } = await shop({ ...SHOP, source: { ...SHOP.source, maxRetained: "1KB" } });
  for (const word of ["start", "stop"]) await pipeline.command(word);
  flow.retained = 2048;
  const warnings = [{ code: "source.max-retained" }];
  await pipeline.reaches({ status: "STOPPED", lag: { retainedBytes: 2048 }, warnings });
});

test("maxRetained releases the log after the run has stopped, and fails", async () => {
  const source = { ...SHOP.source, maxRetained: "1KB", onMaxRetained: "release" };
  const { pipeline, flow } = await shop({ ...SHOP, source });
  await pipeline.command("start");
  flow.retained = 2048;
  const { error } = await pipeline.reaches({ status: "FAILED", lag: { retainedBytes: 0 } });
  expect(error.fix).toContain("resync");
  expect(flow.calls).toContain("releaseLog with 0 runs");
});

test("inspect sends the latest event and each new one, and resumes", async () => {
  const { node, pipeline } = await shop();
  async function watch(headers) {
    const reader = (await node.send(`${pipeline.path}/inspect`, { headers })).body.getReader();
    return async (last) => {
      let text = "";
      while (!text.includes(`id: ${last}\n`)) text += Buffer.from((await reader.read()).value).toString();
      await reader.cancel();
      return [...text.matchAll(/^data: (.*)$/gm)].map(([, data]) => JSON.parse(data));
    };
  }
  await pipeline.command("start");
  await until("CONNECTED", async () => (await pipeline.eventTypes()).includes("CONNECTED"));
  const live = await watch({});
  await pipeline.command("stop");
  const history = await pipeline.items("/history");
  expect(history.map((item) => item.type)).toEqual(["START", "RELEASED", "CONNECTED", "STOP", "RELEASED"]);
  expect(await live(5)).toEqual(history.slice(2));
  expect(await (await watch({ "Last-Event-ID": "1" }))(5)).toEqual(history.slice(1));
  expect(await pipeline.items("/history?after=1&limit=2")).toEqual(history.slice(1, 3));
});
