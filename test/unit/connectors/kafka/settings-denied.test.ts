import { expect, test } from "vitest";
import { topicSettings } from "../../../../src/connectors/kafka/topics.ts";

test("how long a topic keeps tombstones is not guessed where its settings are denied", async () => {
  const client = { sendToAny: async () => ({ results: [{ errorCode: 29, configs: [] }] }) };
  expect(await topicSettings(client, { name: "orders" })).toMatchObject({ tombstoneMs: null });
});
