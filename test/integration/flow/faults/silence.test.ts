import { expect, test } from "vitest";
import { natsUrl } from "../../../support/nats.ts";
import { addItems, postgresPair } from "../../../support/postgres-pair.ts";
import { createDatabase } from "../../../support/postgres.ts";
import { startProxy } from "../../../support/proxy.ts";
import { startService } from "../../../support/service.ts";

type Server = "source" | "destination" | "queue" | "control";

async function mirrorByWayOfProxy(server: Server) {
  const [source, destination, control] = await Promise.all([1, 2, 3].map(() => createDatabase()));
  const urls = { source: source.url, destination: destination.url, control: control.url, queue: natsUrl() };
  const proxy = await startProxy(urls[server]);
  urls[server] = proxy.url;
  const service = await startService({
    SYNCFLOW_DATABASE_URL: urls.control,
    SYNCFLOW_NATS_URL: urls.queue,
    SYNCFLOW_RUNTIME_BREAKER_FAILURE_THRESHOLD: "1",
  });
  const definition = { source: { url: urls.source }, destination: { url: urls.destination } };
  return { proxy, service, ...(await postgresPair(service, { source, destination, definition })) };
}

async function recoversFromSilence(server: Server) {
  const { proxy, source, pipeline, expectSame } = await mirrorByWayOfProxy(server);
  proxy.silence();
  await source.sql(addItems(11, 100));
  expect(await expectSame(), server).toMatchObject({ eventCount: 100, deadLetters: 0 });
  await pipeline.reaches({ status: "RUNNING", error: null });
  const errors = (await pipeline.items("/history")).flatMap(({ error }) => error?.code.split(".")[0] ?? []);
  expect(errors, server).toContain(server);
}

async function opensTheBreakerOnAHang() {
  const { proxy, source, pipeline, expectSame } = await mirrorByWayOfProxy("destination");
  proxy.hold();
  await source.sql(addItems(11, 100));
  await expect.poll(async () => (await pipeline.status()).breaker, { timeout: 90_000 }).not.toBe("closed");
  expect(await pipeline.status()).toMatchObject({ status: "RUNNING", deadLetters: 0 });
  proxy.release();
  proxy.sever();
  expect(await expectSame()).toMatchObject({ eventCount: 100 });
}

async function deliversWithoutTheControlDatabase() {
  const { proxy, source, destination, pipeline, expectSame } = await mirrorByWayOfProxy("control");
  proxy.hold();
  await source.sql(addItems(11, 100));
  await expect.poll(() => destination.value("select count(*) from items")).toBe("100");
  await pipeline.command("pause", 503);
  proxy.release();
  expect(await expectSame()).toMatchObject({ eventCount: 100, status: "RUNNING" });
}

// Side by side, since each one mostly waits for a time-out.
test(
  "a connection that goes silent is noticed and replaced, whichever server it leads to",
  { timeout: 240_000 },
  async () => {
    const outcomes = await Promise.allSettled([
      ...(["source", "destination", "queue"] as const).map(recoversFromSilence),
      opensTheBreakerOnAHang(),
      deliversWithoutTheControlDatabase(),
    ]);
    expect(outcomes.filter(({ status }) => status === "rejected")).toEqual([]);
  },
);
