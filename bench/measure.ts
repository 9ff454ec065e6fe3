import type { Instance } from "./contenders/contender.ts";
import { cpuSeconds, processTree, type ProcessGroups, peakBytes } from "./processes.ts";
import type { Rig } from "./rig.ts";

export interface Result {
  readonly workload: string;
  readonly contender: string;
  readonly runs: Measurement[];
  /** Why the contender did not finish. If this is set, none of its measurements counts. */
  error?: string;
}

export interface Measurement {
  readonly changes: number;
  readonly seconds: number;
  /**
   * CPU and memory are by process group. Memory leaves out the two databases, whose shared buffers would be counted
   * many times.
   */
  readonly cpuSeconds: Readonly<Record<string, number>>;
  readonly peakBytes: Readonly<Record<string, number>>;
  readonly latency?: Latency;
  readonly audit?: AuditCost;
  /** The round trips that each table adds. */
  readonly roundTrips?: { readonly copy: number; readonly verify: number };
}

export interface Latency {
  readonly p50: number;
  readonly p99: number;
  /** The transactions per second that the source achieved. */
  readonly rate: number;
}

export interface AuditCost {
  /** To and from both databases. */
  readonly movedBytes: number;
  readonly tableBytes: number;
  /** The age of the oldest snapshot that was seen at either end. */
  readonly snapshotSeconds: number;
  /** The rows read in the destination, for each row that it has. Absent if the audit ended before the restart. */
  readonly timesRead?: number;
}

export async function measure(
  rig: Rig,
  instance: Pick<Instance, "parts">,
  work: () => Promise<void>,
  warmUp?: () => Promise<void>,
  /** Replaces groups of processes, where only some of a server's count. */
  narrowed?: () => ProcessGroups,
): Promise<Omit<Measurement, "changes">> {
  const parts = (): ProcessGroups => ({
    source: processTree(rig.source.pid),
    destination: processTree(rig.destination.pid),
    ...instance.parts(),
    ...narrowed?.(),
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
    peakBytes: Object.fromEntries(Object.entries(instance.parts()).map(([name, now]) => [name, peakBytes(now)])),
  };
}
