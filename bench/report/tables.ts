import type { Result, Measurement } from "../measure.ts";
import { Figures, median, MEGABYTE } from "../parts/figures.ts";
import type { Verdict } from "../parts/part.ts";
import { PARTS } from "../parts/targets.ts";
import type { PartRecord } from "./record.ts";

export type Table = (string | number)[][];

export function targetsTable(records: readonly PartRecord[]): Table {
  const verdicts = PARTS.flatMap((part) => {
    const record = records.find((each) => each.part === part.name);
    return record ? part.judge(new Figures(record.results)) : [];
  });
  return [["Work", "Measured", "Target", "Met"], ...verdicts.map(verdictRow)];
}

/** A row for each contender and workload. A result that several parts share appears once. */
export function runsTable(records: readonly PartRecord[]): Table {
  const all = records.flatMap((record) => record.results);
  const results = [...new Map(all.map((result) => [JSON.stringify(result), result])).values()];
  const workloads = [...new Set(results.map(({ workload }) => workload))];
  return [
    ["Workload", "Contender", "Changes", "Rounds", "Seconds", "Spread", "Changes/s", "CPU seconds", "Peak MB"],
    ...workloads.flatMap((name) => results.filter(({ workload }) => workload === name).map(resultRow)),
  ];
}

function verdictRow({ work, measured, target, met }: Verdict): string[] {
  if (measured.includes("NaN")) return [work, "not measured", target, "-"];
  return [work, measured, target, met === undefined ? "-" : met ? "yes" : "no"];
}

function resultRow({ workload, contender, runs, error }: Result): Table[number] {
  if (error !== undefined) return [workload, contender, "-", "-", "failed", "-", "-", "-", "-"];
  const seconds = runs.map((run) => run.seconds);
  const { changes } = runs[0]!;
  return [
    workload,
    contender,
    changes,
    runs.length,
    median(seconds).toFixed(2),
    runs.length > 1 ? `${Math.min(...seconds).toFixed(2)} to ${Math.max(...seconds).toFixed(2)}` : "-",
    changes / median(seconds),
    byPart(runs, "cpuSeconds", (values) => median(values).toFixed(1)),
    byPart(runs, "peakBytes", (values) => (Math.max(...values) / MEGABYTE).toFixed(0)),
  ];
}

function byPart(
  runs: readonly Measurement[],
  figure: "cpuSeconds" | "peakBytes",
  show: (values: number[]) => string,
): string {
  const shown = Object.keys(runs[0]![figure]).map((part) => [part, show(runs.map((run) => run[figure][part] ?? 0))]);
  return shown.flatMap(([part, value]) => (Number(value) > 0 ? [`${part} ${value}`] : [])).join(", ") || "-";
}
