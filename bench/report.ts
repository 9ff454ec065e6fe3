import { availableParallelism, cpus, totalmem } from "node:os";
import { table } from "../src/cli/terminal/table.ts";
import { formatSize } from "../src/domain/units.ts";
import type { Result, Run } from "./race.ts";
import type { Rig } from "./rig.ts";

export async function describeMachine(rig: Rig): Promise<string> {
  const postgres = String(await rig.source.admin.value("show server_version")).split(" ")[0];
  const hardware = `${availableParallelism()} cores of ${cpus()[0]?.model ?? "an unknown CPU"}, ${formatSize(totalmem())}`;
  return `${hardware}; Node ${process.versions.node}, Postgres ${postgres}`;
}

/** `baseline` names the contender that the others' speed is given in. */
export function report(results: readonly Result[], baseline: string): string[] {
  const speedOf = ({ workload, runs }: Result): number => {
    const other = results.find((each) => each.workload === workload && each.contender === baseline);
    return median(runs.map((run, round) => (other?.runs[round]?.seconds ?? NaN) / run.seconds));
  };
  const times = table([
    ["WORKLOAD", "CONTENDER", "CHANGES", "SECONDS", "SPREAD", "CHANGES/S", `TIMES ${baseline.toUpperCase()}`],
    ...results.map((result) => {
      const seconds = result.runs.map((run) => run.seconds);
      const changes = result.runs[0]?.changes ?? 0;
      const spread = `${fixed(Math.min(...seconds))} to ${fixed(Math.max(...seconds))}`;
      return [
        result.workload,
        result.contender,
        changes,
        fixed(median(seconds)),
        spread,
        changes / median(seconds),
        fixed(speedOf(result)),
      ];
    }),
  ]);
  const means = [...new Set(results.map(({ contender }) => contender))].flatMap((contender) => {
    const speeds = results.filter((each) => each.contender === contender).map(speedOf);
    const mean = speeds.reduce((product, speed) => product * speed, 1) ** (1 / speeds.length);
    return contender === baseline || Number.isNaN(mean)
      ? []
      : [`${contender}: ${fixed(mean)} times ${baseline}, as the geometric mean`];
  });
  const costs = [
    "",
    "CPU seconds (median)",
    ...byPart(results, "cpuSeconds", (values) => fixed(median(values))),
    "",
    "Peak memory (resident, summed over a part's processes)",
    ...byPart(results, "peakBytes", (values) => formatSize(Math.max(...values))),
  ];
  return [...times, ...means, ...(process.platform === "linux" ? costs : [])];
}

function byPart(
  results: readonly Result[],
  figure: keyof Pick<Run, "cpuSeconds" | "peakBytes">,
  summarize: (values: number[]) => string,
): string[] {
  const partsOf = ({ runs }: Result): string[] => Object.keys(runs[0]?.[figure] ?? {});
  const parts = [...new Set(results.flatMap(partsOf))];
  if (parts.length === 0) return ["None measured."];
  return table([
    ["WORKLOAD", "CONTENDER", ...parts.map((part) => part.toUpperCase())],
    ...results
      .filter((result) => partsOf(result).length > 0)
      .map(({ workload, contender, runs }) => [
        workload,
        contender,
        ...parts.map((part) => {
          const values = runs.flatMap((run) => run[figure][part] ?? []);
          return values.length > 0 ? summarize(values) : "-";
        }),
      ]),
  ]);
}

function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1]! + sorted[sorted.length >> 1]!) / 2;
}

function fixed(value: number): string {
  return Number.isNaN(value) ? "-" : value.toFixed(2);
}
