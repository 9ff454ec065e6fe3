import { cleanUp, cleanupScope } from "../../test/support/cleanup.ts";
import type { Database } from "../database.ts";
import { measure, type Measurement, type Result } from "../measure.ts";
import type { StandaloneContender } from "../parts/part.ts";
import { requireEqual, type Size } from "../race.ts";
import { startRelay } from "../relay.ts";
import type { Rig } from "../rig.ts";
import { numberedTables } from "../workloads/numbered-tables.ts";
import { RECEIPTS, ShelfTraffic } from "../workloads/traffic.ts";
import { scaled, schemaOf } from "../workloads/workload.ts";
import { serve, type Service } from "./syncflow.ts";

export const ROUND_TRIP_MS = 20;
const [TABLES, ROWS, PER_SECOND] = [200, 200, 200];
const [WARM_UP_SECONDS, SECONDS] = [3, 10];

export const farTables = { name: "far-tables", rounds: 1 };
export const syncflowFar: StandaloneContender = { name: "syncflow-far", race: raceFar };

interface Site {
  readonly rig: Rig;
  readonly service: Service;
  readonly source: Database;
  readonly names: readonly string[];
  readonly scale: number;
}

/** Copies and verifies many small tables with both databases near, and then far. The added time shows the round trips. */
async function raceFar(rig: Rig, { scale, rounds }: Size, signal: AbortSignal): Promise<Result> {
  const result: Result = { workload: farTables.name, contender: syncflowFar.name, runs: [] };
  const release = cleanupScope();
  try {
    const source = await rig.source.createDatabase("far_origin");
    cleanUp(() => rig.source.dropDatabase(source));
    const { tables, setUp, indexes } = numberedTables(scaled(TABLES, scale), ROWS);
    await source.run(...schemaOf({ tables: { ...tables, ...RECEIPTS } }), ...setUp, ...indexes, "vacuum analyze");
    const service = await serve(rig, signal, {});
    cleanUp(() => service.stop());
    const site = { rig, service, source, names: Object.keys(tables), scale };
    // A service that has just started is slower, which would hide some of the far run's round trips.
    await copyAndVerify(site, 0, signal);
    for (let round = 1; round <= rounds; round++) {
      const near = await copyAndVerify(site, 0, signal);
      const { verifySeconds, ...far } = await copyAndVerify(site, ROUND_TRIP_MS, signal);
      const trips = (added: number): number => (1000 * added) / ROUND_TRIP_MS / site.names.length;
      const roundTrips = { copy: trips(far.seconds - near.seconds), verify: trips(verifySeconds - near.verifySeconds) };
      result.runs.push({ ...far, roundTrips });
    }
    return result;
  } finally {
    await release();
  }
}

async function copyAndVerify(
  { rig, service, source, names, scale }: Site,
  roundTripMs: number,
  signal: AbortSignal,
): Promise<Measurement & { readonly verifySeconds: number }> {
  const destination = await rig.destination.createDatabase("far_copy");
  const [from, to] = [await startRelay(source.url, roundTripMs), await startRelay(destination.url, roundTripMs)];
  const replication = await service.createReplication({ url: from }, { name: destination.name, url: to });
  const copy = await measure(rig, service, () => replication.copy());
  const verify = await measure(rig, service, () => replication.verify());

  const traffic = new ShelfTraffic(source, destination, { tables: names.length, rows: ROWS, perSecond: PER_SECOND });
  const sendFor = (seconds: number) => traffic.send(scaled(seconds * PER_SECOND, scale), signal);
  const latency =
    roundTripMs > 0 ? await traffic.withArrivals(() => sendFor(WARM_UP_SECONDS).then(() => sendFor(SECONDS))) : null;
  for (const name of names) requireEqual(name, await source.fingerprint(name), await destination.fingerprint(name));
  await replication.remove();
  await rig.destination.dropDatabase(destination);
  return { changes: names.length * ROWS, ...copy, verifySeconds: verify.seconds, ...(latency && { latency }) };
}
