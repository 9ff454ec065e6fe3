import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { until } from "../support/until.ts";
import { compareRows, createBank, QUEUE_CAPACITY, startReader, startTraffic } from "./bank.ts";
import { seededRandom, type Random } from "./random.ts";
import type { Fault, Scene } from "./scene.ts";

/** `npm run soak` sets these. Without a count, the test injects each quick fault once, and one slow fault. */
const { CHAOS_SEED = "1", CHAOS_FAULTS } = process.env;
const RECOVERY_MS = 180_000;
const ROUNDS_PER_SLOW_FAULT = 2;

export function chaosTest(scene: Scene) {
  test("no fault loses, repeats or splits a transaction", { timeout: CHAOS_FAULTS ? 0 : 600_000 }, async () => {
    const running = await startScene(scene);
    const injected = await injectFaults(running, seededRandom(CHAOS_SEED), CHAOS_FAULTS ? Number(CHAOS_FAULTS) : null);
    const { rows, events, reads, ...defects } = await running.audit();
    if (CHAOS_FAULTS)
      console.log(JSON.stringify({ seed: CHAOS_SEED, rows, events, reads, defects, injected }, null, 2));
    expect(defects).toEqual({ missing: 0, extra: 0, duplicates: 0, miscounted: 0, torn: 0, deadLetters: 0 });
    expect(running.output()).not.toContain("pipeline.unexpected");
  });
}

/** Starts the servers, a pipeline that copies the bank, the clients that write to it, and the reader. */
export async function startScene(scene: Scene) {
  const source = await scene.source();
  const destination = await scene.destination();
  const transport = await scene.transport();
  const deployment = await scene.deployment(transport.env);
  await createBank(source);
  const pipeline = await deployment.api.create({
    id: "bank",
    source: { url: source.url },
    destination: { url: destination.url },
    settings: { queueCapacity: QUEUE_CAPACITY, batchSize: QUEUE_CAPACITY },
  });
  await pipeline.command("start");
  await pipeline.catchUp();
  const stopTraffic = startTraffic(source, CHAOS_SEED);
  const { seen, stop: stopReader } = startReader(destination);
  const output = () => deployment.output();
  const faults = Object.entries({ source, destination, transport, deployment }).flatMap(([part, offered]) =>
    Object.entries(offered.faults).map(([name, fault]) => ({ name: `${part}: ${name}`, ...fault })),
  );

  /** Waits until transactions arrive that were not there before. */
  async function waitForChanges(when = "") {
    const { reads } = seen;
    try {
      await until("the reader", () => seen.reads > reads + 1, RECOVERY_MS);
      const { arrived } = seen;
      await until("changes to flow", () => seen.arrived > arrived, RECOVERY_MS);
    } catch (cause) {
      throw new Error(`nothing arrives ${when}; the log ends:\n${output().slice(-4000)}`, { cause });
    }
  }

  /** A long run on a slow machine leaves a backlog of any size, so only a standstill counts as a failure. */
  async function catchUpWhileMoving() {
    for (;;) {
      const { arrived } = seen;
      try {
        return await until("the pipeline to catch up", () => pipeline.catchUp(), RECOVERY_MS);
      } catch (error) {
        if (seen.arrived === arrived) throw error;
      }
    }
  }

  async function audit() {
    await stopTraffic();
    await catchUpWhileMoving();
    await stopReader();
    const found = await compareRows(source, destination);
    const { eventCount, deadLetters } = await pipeline.status();
    return { ...found, reads: seen.reads, miscounted: eventCount - found.events, torn: seen.torn.length, deadLetters };
  }

  return { source, destination, pipeline, faults, waitForChanges, audit, output };
}

async function injectFaults(
  { faults, waitForChanges }: Awaited<ReturnType<typeof startScene>>,
  random: Random,
  count: number | null,
) {
  const injected: Record<string, number> = {};
  const order = chooseFaults(faults, random, count);
  await waitForChanges("before any fault");
  for (const [index, fault] of order.entries()) {
    await sleep(random.below(300));
    const began = Date.now();
    await fault.inject();
    injected[fault.name] = (injected[fault.name] ?? 0) + 1;
    // One fault in four is followed by the next while SyncFlow is still recovering.
    if (random.below(4) > 0 || fault.slow) await waitForChanges(`after fault ${index + 1}, ${fault.name}`);
    if (count) process.stdout.write(`${index + 1}/${count} ${fault.name} (${Date.now() - began} ms)\n`);
  }
  return injected;
}

function chooseFaults<Chosen extends Fault>(faults: Chosen[], random: Random, count: number | null): Chosen[] {
  const quick = faults.filter((fault) => !fault.slow);
  const slow = random.shuffle(faults.filter((fault) => fault.slow));
  const order: Chosen[] = [];
  for (let round = 0; order.length < (count ?? 1); round++) {
    const turn = round / ROUNDS_PER_SLOW_FAULT;
    order.push(...random.shuffle([...quick, ...slow.filter((_, place) => place === turn % slow.length)]));
  }
  return order.slice(0, count ?? undefined);
}
