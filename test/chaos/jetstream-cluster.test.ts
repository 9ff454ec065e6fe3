import { expect, test } from "vitest";
import { startNatsCluster } from "../support/nats-cluster.ts";
import { postgresEnd } from "./parts/postgres.ts";
import { singleNode } from "./parts/single-node.ts";
import { setStage } from "./run.ts";

test(
  "three JetStream servers lose their leader under traffic, and no row is lost or doubled",
  { timeout: 600_000 },
  async () => {
    const nats = await startNatsCluster();
    const stage = await setStage({
      source: postgresEnd,
      destination: postgresEnd,
      transport: async () => ({ env: { SYNCFLOW_NATS_URL: nats.url, SYNCFLOW_NATS_REPLICAS: "3" }, faults: {} }),
      deployment: singleNode,
    });
    expect((await nats.streams()).map(({ config }) => config.num_replicas)).toEqual([3]);
    await stage.flows("before the fault");
    await (await nats.leader()).stop();
    // Unlike rows that were on their way already, a catch-up needs the two servers that are left.
    await stage.pipeline.catchUp("180s");
    await stage.flows("without the leader");
    expect(await stage.verdict()).toMatchObject({
      missing: 0,
      extra: 0,
      duplicates: 0,
      miscounted: 0,
      torn: 0,
      deadLetters: 0,
    });
    expect(stage.output()).not.toContain("pipeline.unexpected");
  },
);
