import type { Link } from "../contenders/contender.ts";
import type { Database } from "../database.ts";

/** One contender's copy in one round. */
export interface Lane {
  readonly link: Link;
  readonly destination: Database;
}

export interface Latency {
  readonly p50: number;
  readonly p99: number;
  /** Transactions a second that the source really took. */
  readonly rate: number;
}

export interface Workload {
  readonly name: string;
  /** Each table's name, and what stands between the brackets of its CREATE TABLE. All are compared afterwards. */
  readonly tables: Readonly<Record<string, string>>;
  /** Makes the work that every lane then faces, and returns its count of rows or changes. Not timed. */
  prepare(source: Database, lanes: readonly Lane[], scale: number): Promise<number>;
  /** Timed. Resolves when the destination has committed all of the work. */
  run(lane: Lane, signal: AbortSignal): Promise<void>;
  /** After `run`: writes to the source while the lane follows. */
  follow?(source: Database, lane: Lane, changes: number, signal: AbortSignal): Promise<Latency>;
}

export function scaled(count: number, scale: number): number {
  return Math.max(1, Math.round(count * scale));
}
