import type { Replication } from "../contenders/contender.ts";
import type { Database } from "../database.ts";
import type { Latency, Measurement } from "../measure.ts";

/** One contender's copy in one round. */
export interface Copy {
  readonly replication: Replication;
  readonly destination: Database;
}

/** A replication that has caught up and is running. */
export interface Running {
  readonly source: Database;
  readonly destination: Database;
  readonly changes: number;
  /** Measures what the replication costs during `traffic`, without the source's work on the traffic itself. */
  readonly measure: (traffic: () => Promise<Latency>) => Promise<Measurement>;
}

export interface Workload {
  readonly name: string;
  /** How often it runs unless `--rounds` says otherwise. It is set where one round is long enough to be steady. */
  readonly rounds?: number;
  /** Each table's name, and its column definitions. Every table is compared with the source afterwards. */
  readonly tables: Readonly<Record<string, string>>;
  /** By table, what follows `partition by`. */
  readonly partitionBy?: Readonly<Record<string, string>>;
  /** Writes the data that every contender then replicates, and returns the number of rows or changes. Not timed. */
  prepare(source: Database, copies: readonly Copy[], scale: number): Promise<number>;
  /** Timed. Resolves when the destination has committed all of the work. */
  run(target: Copy, signal: AbortSignal): Promise<void>;
  /** If it is given, `run` only brings the replication up to date, and this is the measurement. */
  underTraffic?(running: Running, signal: AbortSignal): Promise<Measurement>;
}

/** The statements that create the tables. */
export function schemaOf({ tables, partitionBy = {} }: Pick<Workload, "tables" | "partitionBy">): string[] {
  return Object.entries(tables).map(
    ([name, columns]) =>
      `create table ${name} (${columns}) ${partitionBy[name] ? `partition by ${partitionBy[name]}` : ""}`,
  );
}

export function scaled(count: number, scale: number): number {
  return Math.max(1, Math.round(count * scale));
}
