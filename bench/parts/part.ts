import type { Contender } from "../contenders/contender.ts";
import type { Result } from "../measure.ts";
import type { Size } from "../race.ts";
import type { Rig } from "../rig.ts";
import type { Workload } from "../workloads/workload.ts";
import type { Figures } from "./figures.ts";

/** A contender with its own source server, which therefore cannot use the workload that `race` prepares. */
export interface StandaloneContender {
  readonly name: string;
  race(rig: Rig, size: Size, signal: AbortSignal): Promise<Result>;
}

export type Entry =
  | { readonly workload: Workload; readonly contender: Contender }
  | { readonly workload: Pick<Workload, "name" | "rounds">; readonly contender: StandaloneContender };

export interface Verdict {
  readonly work: string;
  readonly measured: string;
  readonly target: string;
  /** Undefined where there is no target. */
  readonly met?: boolean;
}

/** One or more rows of the table of targets. Parts that name the same entry share its measurements. */
export interface Part {
  readonly name: string;
  readonly entries: readonly Entry[];
  judge(figures: Figures): Verdict[];
}

export function pairs(workloads: readonly Workload[], ...contenders: readonly Entry["contender"][]): Entry[] {
  return workloads.flatMap((workload) => contenders.map((contender) => ({ workload, contender }) as Entry));
}

export function atLeast(work: string, speed: number, least: number): Verdict {
  return { work, measured: times(speed), target: `at least ${least}`, met: speed >= least };
}

export function atMost(work: string, value: number, most: number, measured = times(value)): Verdict {
  return { work, measured, target: `at most ${most}`, met: value <= most };
}

export function times(ratio: number): string {
  return `${ratio.toFixed(2)} times`;
}
