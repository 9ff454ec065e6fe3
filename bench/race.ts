import { Failure } from "../src/cli/failure.ts";
import { warn } from "../src/cli/terminal/print.ts";
import type { Contender, Entrant } from "./contenders/contender.ts";
import type { Database } from "./database.ts";
import { cpuSeconds, family, type Parts, peakBytes } from "./processes.ts";
import type { Rig } from "./rig.ts";
import type { Lane, Workload } from "./workloads/workload.ts";

export interface Result {
  readonly workload: string;
  readonly contender: string;
  readonly runs: Run[];
}

export interface Run {
  readonly changes: number;
  readonly seconds: number;
  /** Both by part. Memory leaves out the two databases, whose shared buffers would be counted many times. */
  readonly cpuSeconds: Readonly<Record<string, number>>;
  readonly peakBytes: Readonly<Record<string, number>>;
}

interface Runner {
  readonly entrant: Entrant;
  readonly result: Result;
}

/** In each round every contender faces the same work alone, and another one goes first. */
export async function race(
  rig: Rig,
  workload: Workload,
  contenders: readonly Contender[],
  { scale, rounds }: { readonly scale: number; readonly rounds: number },
  signal: AbortSignal,
): Promise<Result[]> {
  const runners: Runner[] = [];
  if (contenders.length === 0) return [];
  try {
    for (const contender of contenders) {
      const result = { workload: workload.name, contender: contender.name, runs: [] };
      runners.push({ entrant: await contender.launch(rig, signal), result });
    }
    for (let round = 0; round < rounds; round++) {
      const first = round % runners.length;
      await runRound(rig, workload, [...runners.slice(first), ...runners.slice(0, first)], scale, signal);
    }
    return runners.map(({ result }) => result);
  } finally {
    for (const { entrant } of runners) await entrant.stop();
  }
}

async function runRound(
  rig: Rig,
  workload: Workload,
  runners: readonly Runner[],
  scale: number,
  signal: AbortSignal,
): Promise<void> {
  const schema = Object.entries(workload.tables).map(([name, columns]) => `create table ${name} (${columns})`);
  const source = await rig.source.createDatabase("origin");
  await source.run(...schema);
  const lanes: (Lane & Runner)[] = [];
  for (const runner of runners) {
    const destination = await rig.destination.createDatabase(`copy_${runner.result.contender.replaceAll("-", "_")}`);
    lanes.push({ ...runner, destination, link: await runner.entrant.link(source, destination, schema) });
  }

  const changes = await workload.prepare(source, lanes, scale);
  for (const lane of lanes) {
    const run = await measure(rig, lane.entrant, () => workload.run(lane, signal));
    await lane.link.hold();
    await expectSame(source, lane.destination, Object.keys(workload.tables));
    // Or autovacuum would tidy up after this contender in the next one's time.
    await lane.destination.run("vacuum analyze");
    lane.result.runs.push({ changes, ...run });
    warn(`${workload.name}, round ${lane.result.runs.length}: ${lane.result.contender} ${run.seconds.toFixed(2)} s`);
  }

  for (const { link, destination } of lanes) {
    await link.remove();
    await rig.destination.dropDatabase(destination);
  }
  await rig.source.dropDatabase(source);
}

export async function measure(rig: Rig, entrant: Entrant, work: () => Promise<void>): Promise<Omit<Run, "changes">> {
  const parts = (): Parts => ({
    source: family(rig.source.pid),
    destination: family(rig.destination.pid),
    ...entrant.parts(),
  });
  for (const { admin } of [rig.source, rig.destination]) await admin.run("checkpoint");
  const before = parts();
  const began = performance.now();
  await work();
  const seconds = (performance.now() - began) / 1000;
  return {
    seconds,
    cpuSeconds: Object.fromEntries(
      Object.entries(parts()).map(([name, now]) => [name, cpuSeconds(now) - cpuSeconds(before[name])]),
    ),
    peakBytes: Object.fromEntries(Object.entries(entrant.parts()).map(([name, now]) => [name, peakBytes(now)])),
  };
}

async function expectSame(source: Database, destination: Database, tables: readonly string[]): Promise<void> {
  for (const table of tables) {
    const [wanted, found] = await Promise.all([source.fingerprint(table), destination.fingerprint(table)]);
    if (wanted === found) continue;
    throw new Failure({
      code: "bench.rows-differ",
      message: `${table} in ${destination.name} has ${String(found)}, and the source has ${String(wanted)}`,
      fix: "No figure counts until the copy is right.",
    });
  }
}
