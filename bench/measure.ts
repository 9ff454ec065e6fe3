import type { Entrant } from "./contenders/contender.ts";
import { cpuSeconds, family, type Parts, peakBytes } from "./processes.ts";
import type { Rig } from "./rig.ts";
import type { Latency } from "./workloads/workload.ts";

export interface Result {
  readonly workload: string;
  readonly contender: string;
  readonly runs: Run[];
  /** Why it did not finish. None of its runs counts then. */
  error?: string;
}

export interface Run {
  readonly changes: number;
  readonly seconds: number;
  /** Both by part. Memory leaves out the two databases, whose shared buffers would be counted many times. */
  readonly cpuSeconds: Readonly<Record<string, number>>;
  readonly peakBytes: Readonly<Record<string, number>>;
  readonly latency?: Latency;
}

export async function measure(
  rig: Rig,
  entrant: Entrant,
  work: () => Promise<void>,
  warmUp?: () => Promise<void>,
): Promise<Omit<Run, "changes">> {
  const parts = (): Parts => ({
    source: family(rig.source.pid),
    destination: family(rig.destination.pid),
    ...entrant.parts(),
  });
  await Promise.all([rig.source, rig.destination].map(({ admin }) => admin.run("checkpoint")));
  await warmUp?.();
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
