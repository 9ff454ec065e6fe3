import { join } from "node:path";
import { jetstreamManager } from "@nats-io/jetstream";
import { connect } from "@nats-io/transport-node";
import { expect, test, vi } from "vitest";
import { parseAddress } from "../../../../src/connectors/jetstream/address.ts";
import { createJetStreamBroker, streamName } from "../../../../src/connectors/jetstream/broker.ts";
import { waitsOf } from "../../../../src/domain/waits.ts";
import { freePort } from "../../../../src/embedded/access.ts";
import { runCommand } from "../../../../src/embedded/command.ts";
import { expectFrames, framesOf, history, newIdentity, openRun } from "../../../contract/queue-suite.ts";
import { cleanUp, temporaryFolder } from "../../../support/cleanup.ts";
import { natsUrl, startNats } from "../../../support/nats.ts";
import { startProxy } from "../../../support/proxy.ts";
import { until } from "../../../support/until.ts";

const MB = 2 ** 20;
const OUTAGE = { kind: "outage", side: "queue" };

function queueOn(url, replicas = 1) {
  const broker = createJetStreamBroker({ url, replicas });
  cleanUp(() => broker.close());
  const identity = newIdentity();
  return { broker, queue: broker.queue(identity), stream: streamName(identity) };
}

async function adminOf(url) {
  const connection = await connect(parseAddress(url).options);
  cleanUp(() => connection.close());
  return (await jetstreamManager(connection)).streams;
}

/** Returns only when that process has ended by itself, which a socket left open would prevent. */
async function readyInAnotherProcess(url, env = {}) {
  const script = `import { createJetStreamBroker } from "./dist/src/connectors/jetstream/broker.js";
    const broker = createJetStreamBroker({ url: process.argv[1], replicas: 1 });
    console.log(JSON.stringify(await broker.ready()));
    await broker.close();`;
  return JSON.parse(await runCommand(process.execPath, ["--input-type=module", "-e", script, url], { env }));
}

test.each([false, true])("a killed broker ends the run, and the next one works (data lost: %s)", async (loseData) => {
  const server = await startNats();
  const { queue } = queueOn(server.url);
  const run = await openRun(queue, 1);
  await run.roundTrip(framesOf(10));
  server.freeze();
  run.publish(framesOf(20 * MB));
  await server.crash({ loseData });
  await expect(run.take(1)).rejects.toMatchObject(OUTAGE);
  await (await openRun(queue, 2)).roundTrip(framesOf(10, 2 * MB));
});

test("a silent broker ends the run and is not ready; the next run works once it answers", async () => {
  const server = await startNats();
  const { broker, queue } = queueOn(server.url);
  const run = await openRun(queue, 1);
  server.freeze();
  run.publish(framesOf(20 * MB));
  await expect(run.take(1)).rejects.toMatchObject({ ...OUTAGE, code: "queue.timeout" });
  expect(await Promise.all([broker.ready(), readyInAnotherProcess(server.url)])).toEqual([false, false]);
  server.thaw();
  await (await openRun(queue, 2)).roundTrip(framesOf(10));
  expect(await broker.ready()).toBe(true);
});

test("a deleted stream ends its own run and no other", async () => {
  const { broker, queue, stream } = queueOn(natsUrl());
  const [run, neighbour] = [await openRun(queue, 1), await openRun(broker.queue(newIdentity()), 1)];
  await (await adminOf(natsUrl())).delete(stream);
  run.publish(framesOf(10));
  await expect(run.take(1)).rejects.toMatchObject(OUTAGE);
  await neighbour.roundTrip(framesOf(10));
  await (await openRun(queue, 2)).roundTrip(framesOf(10));
});

test.each([
  ["in the middle", 2, "queue.lost"],
  ["at the end", 3, "queue.timeout"],
])("a confirmed message that is lost %s ends the run", async (_, sequence, code) => {
  const { queue, stream } = queueOn(natsUrl());
  const run = await openRun(queue, 1);
  run.publish(framesOf(10, 10, 10));
  await until("the frames to be stored", async () => (await queue.bounds())?.last === 3);
  await (await adminOf(natsUrl())).deleteMessage(stream, sequence);
  await expect(run.take(3)).rejects.toMatchObject({ ...OUTAGE, code });
});

test("history that is trimmed under its reader is an error, not a gap", async () => {
  const { queue } = queueOn(natsUrl());
  await (await openRun(queue, 1)).roundTrip(framesOf(...Array(100).fill(10)));
  const reading = async () => {
    for await (const { sequence } of queue.readFrom(0)) {
      if (sequence === 1) await queue.trim({ maxAgeMs: 0, maxBytes: 0 }, 90);
    }
  };
  await expect(reading()).rejects.toMatchObject(OUTAGE);
});

test("a full store ends the run, and the next one makes room", async () => {
  const server = await startNats({ configuration: `jetstream { store_dir: "store", max_file_store: 8MB }` });
  const { queue } = queueOn(server.url);
  const run = await openRun(queue, 1);
  const filling = async () => {
    for (let round = 0; round < 100; round++) await run.roundTrip(framesOf(MB));
  };
  await expect(filling()).rejects.toMatchObject({ ...OUTAGE, code: "queue.full" });
  await (await openRun(queue, 2)).roundTrip(framesOf(MB));
});

test("an embedded server that has no room is started again, and the error names data-dir", async () => {
  const server = await startNats({ configuration: `jetstream { store_dir: "store", max_file_store: 4MB }` });
  const restart = vi.fn(() => server.crash());
  const embedded = { url: server.url, maxMemoryBytes: 512 * MB, restart, diskIsFull: async () => false };
  const broker = createJetStreamBroker({ url: server.url, replicas: 1, embedded });
  cleanUp(() => broker.close());
  const queue = broker.queue(newIdentity());
  const full = { code: "queue.full", message: expect.stringContaining("data-dir") };
  await expect((await openRun(queue, 1)).roundTrip(framesOf(8 * MB))).rejects.toMatchObject(full);
  await (await until("a run", () => openRun(queue, 2))).roundTrip(framesOf(MB));
  expect(restart).toHaveBeenCalledOnce();
});

test("a server behind a slow link is named as slow, and not taken for dead", async () => {
  const proxy = await startProxy(natsUrl());
  const run = await openRun(queueOn(proxy.url).queue, 1);
  proxy.limit(40_000);
  const arriving = run.roundTrip(framesOf(2 * MB));
  await until("a named wait", () => waitsOf(run.signal).some(({ cause }) => cause.code === "queue.slow"));
  proxy.limit(Infinity);
  await arriving;
});

test("frames fit a server with a small message limit, reached with a token", async () => {
  const server = await startNats({ configuration: `max_payload: 16KB\nauthorization { token: "a@b/c,d%" }` });
  const { queue } = queueOn(`nats://a@b/c,d%@127.0.0.1:${server.port}`);
  const sent = framesOf(16 * 1024, MB);
  await (await openRun(queue, 1)).roundTrip(sent);
  expectFrames(await history(queue), sent);
});

test("tls:// reaches a server whose certificate is trusted, and no other", async () => {
  const folder = await temporaryFolder();
  const [cert, key] = [join(folder, "cert.pem"), join(folder, "key.pem")];
  const request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=DNS:localhost";
  await runCommand("openssl", [...request.split(" "), "-out", cert, "-keyout", key]);
  const server = await startNats({ configuration: `tls { cert_file: "${cert}", key_file: "${key}", timeout: 10 }` });
  const url = server.url.replace("nats:", "tls:").replace("127.0.0.1", "localhost");
  await expect(openRun(queueOn(url).queue, 1)).rejects.toThrow(/certificate/);

  // Node reads its trusted certificates only at start.
  expect(await readyInAnotherProcess(url, { NODE_EXTRA_CA_CERTS: cert })).toBe(true);
});

test("a wrong address or setting is named, without the password", async () => {
  const { host } = new URL(natsUrl());
  const withoutJetStream = await startNats({ configuration: "jetstream: false" });
  for (const [url, replicas, code] of [
    [`nats://syncflow:hunter2@${host}`, 1, "queue.authentication"],
    [`nats://syncflow:hunter2@127.0.0.1:${await freePort()}`, 1, "queue.unreachable"],
    [`tls://syncflow:hunter2@${host}`, 1, "queue.unreachable"],
    [`http://syncflow:hunter2@${host}`, 1, "queue.bad-url"],
    ["nats://syncflow:hunter2", 1, "queue.bad-url"],
    [withoutJetStream.url, 1, "queue.no-jetstream"],
    [natsUrl(), 3, "queue.replicas"],
  ]) {
    const error = await openRun(queueOn(url, replicas).queue, 1).catch((thrown) => thrown);
    expect(error.code).toBe(code);
    expect(JSON.stringify(error.problem)).not.toContain("hunter2");
  }
});

test("a cluster of three loses the stream's leader: the run ends, and the next one has the history", async () => {
  const ports = [await freePort(), await freePort(), await freePort()];
  const routes = ports.map((port) => `"nats://127.0.0.1:${port}"`).join(",");
  const servers = await Promise.all(
    ports.map((port, index) =>
      startNats({
        configuration: `server_name: "${index}"
          authorization { token: shared }
          cluster { name: test, listen: "127.0.0.1:${port}", routes: [${routes}] }`,
      }),
    ),
  );
  const url = servers.map(({ port }) => `nats://shared@127.0.0.1:${port}`).join(",");
  const { queue, stream } = queueOn(url, 3);
  const run = await until("the cluster to form", () => openRun(queue, 1));
  const [before, after] = [framesOf(10, 2 * MB), framesOf(2 * MB)];
  await run.roundTrip(before);

  const { cluster } = await (await adminOf(url)).info(stream);
  await servers[Number(cluster.leader)].stop();
  run.publish(framesOf(10));
  await expect(run.take(1)).rejects.toMatchObject(OUTAGE);

  let epoch = 1;
  await until("a new leader", async () => (await openRun(queue, ++epoch)).roundTrip(after));
  const kept = await history(queue);
  expectFrames([...kept.slice(0, 2), kept.at(-1)], [...before, ...after]);
});
