import type { Result, Measurement } from "../measure.ts";

interface Named {
  readonly name: string;
}

export const MEGABYTE = 2 ** 20;

/** Computes figures from results. A figure is NaN if it depends on a measurement that failed or was not made. */
export class Figures {
  constructor(private readonly results: readonly Result[]) {}

  median(workload: Named, contender: Named, figure: (run: Measurement) => number | undefined): number {
    return median(this.#runs(workload, contender).map((run) => figure(run) ?? NaN));
  }

  seconds(workload: Named, contender: Named): number {
    return this.median(workload, contender, (run) => run.seconds);
  }

  /** Of all processes together. */
  cpuSeconds(workload: Named, contender: Named): number {
    return this.median(workload, contender, (run) =>
      Object.values(run.cpuSeconds).reduce((sum, each) => sum + each, 0),
    );
  }

  /** The contender's rate divided by the baseline's. */
  speed(workload: Named, contender: Named, baseline: Named): number {
    const rate = (of: Named): number => this.median(workload, of, (run) => run.changes / run.seconds);
    return rate(contender) / rate(baseline);
  }

  /** The highest peak memory of any round. */
  megabytes(workload: Named, contender: Named, part: string): number {
    const peaks = this.#runs(workload, contender).map((run) => run.peakBytes[part] ?? 0);
    return Math.max(0, ...peaks) / MEGABYTE || NaN;
  }

  #runs(workload: Named, contender: Named): readonly Measurement[] {
    const result = this.results.find((each) => each.workload === workload.name && each.contender === contender.name);
    return result && result.error === undefined ? result.runs : [];
  }
}

export function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1]! + sorted[sorted.length >> 1]!) / 2;
}

export function geometricMean(values: readonly number[]): number {
  return values.reduce((product, value) => product * value, 1) ** (1 / values.length);
}
