import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { addStream } from "../../../../src/connectors/jetstream/add-stream.ts";
import { NatsClient } from "../../../../src/connectors/jetstream/client.ts";
import { cleanUp } from "../../../support/cleanup.ts";
import { startNats } from "../../../support/nats.ts";

test("a stream is made although the server fails once to make its folder, and a lasting failure comes through", async () => {
  const server = await startNats();
  const client = new NatsClient(server.url);
  cleanUp(() => client.close());
  const account = join(server.dataFolder, "jetstream", "$G");
  rmSync(account, { recursive: true, force: true });
  mkdirSync(account);
  const obstacle = join(account, "streams");
  writeFileSync(obstacle, "");
  const add = () => client.use(({ api }) => addStream(api, { name: "orders" }));
  await expect(add()).rejects.toMatchObject({ code: "queue.refused" });

  const { streams } = await client.use(async ({ api }) => api);
  const addOnce = streams.add.bind(streams);
  streams.add = (config) => addOnce(config).catch((error) => (rmSync(obstacle), Promise.reject(error)));
  expect((await add()).config.name).toBe("orders");
});
