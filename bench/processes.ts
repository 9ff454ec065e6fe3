import { readdirSync, readFileSync } from "node:fs";

/** Processes by the name under which they are reported, such as `broker` or `source`. */
export type ProcessGroups = Readonly<Record<string, readonly Process[]>>;

export interface Process {
  readonly pid: number;
  readonly name: string;
  /** Includes the time of its children that have exited. */
  readonly cpuSeconds: number;
}

// The unit of /proc's times is fixed, whatever the kernel's own tick.
const TICKS_PER_SECOND = 100;

/** The process and all its descendants; none on a system without /proc. */
export function processTree(root: number): Process[] {
  if (process.platform !== "linux") return [];
  const all = readdirSync("/proc").flatMap((entry) => {
    const [, name, rest] = (/^\d+$/.test(entry) && /\((.*)\) (.*)/s.exec(read(`/proc/${entry}/stat`))) || [];
    if (name === undefined || rest === undefined) return [];
    const fields = rest.split(" ").map(Number);
    const ticks = fields.slice(11, 15).reduce((sum, each) => sum + each, 0);
    return [{ pid: Number(entry), parent: fields[1], name, cpuSeconds: ticks / TICKS_PER_SECOND }];
  });
  const found = all.filter(({ pid }) => pid === root);
  for (const { pid } of found) found.push(...all.filter(({ parent }) => parent === pid));
  return found;
}

/** Stands for the programs that the benchmark has run to their end. Their memory is no longer known. */
export function endedChildren(): Process {
  const { user, system } = process.cpuUsage();
  const all = processTree(process.pid)[0]?.cpuSeconds ?? 0;
  return { pid: 0, name: "ended", cpuSeconds: Math.max(0, all - (user + system) / 1e6) };
}

export function cpuSeconds(processes: readonly Process[] = []): number {
  return processes.reduce((sum, each) => sum + each.cpuSeconds, 0);
}

/** The sum of each process's highest resident size since it started. */
export function peakBytes(processes: readonly Process[]): number {
  const peaks = processes.map(({ pid }) => Number(/VmHWM:\s*(\d+)/.exec(read(`/proc/${pid}/status`))?.[1] ?? 0));
  return 1024 * peaks.reduce((sum, each) => sum + each, 0);
}

function read(file: string): string {
  try {
    return readFileSync(file, "utf8");
  } catch {
    // The process has ended meanwhile.
    return "";
  }
}
