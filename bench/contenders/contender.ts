import type { Database } from "../database.ts";
import type { Parts } from "../processes.ts";
import type { Rig } from "../rig.ts";

/** A way to keep a copy in step. */
export interface Contender<Source = Database> {
  readonly name: string;
  /** What its copy of a table should hold, as a query on the source, where that is not the table itself. */
  readonly expects?: Readonly<Record<string, string>>;
  /** Once for each workload, so that peak memory is that workload's alone. Not timed. */
  launch(rig: Rig, signal: AbortSignal): Promise<Entrant<Source>>;
}

export interface Entrant<Source = Database> {
  /** Sets up a copy that does not run yet. `schema` makes the source's tables. Not timed. */
  link(source: Source, destination: Database, schema: readonly string[]): Promise<Link>;
  /** Its own processes, apart from the two databases. */
  parts(): Parts;
  stop(): Promise<void>;
}

export interface Link {
  /** The first start. Resolves when the destination has committed every row. */
  copy(): Promise<void>;
  /** Resolves when it reads no more. */
  hold(): Promise<void>;
  /** Starts again after `hold`, without waiting for the backlog. */
  resume(): Promise<void>;
  remove(): Promise<void>;
  /** Just before the clock starts. */
  warmUp?(): Promise<void>;
  /** In place of the workload's run, for one that does not write to the rig's destination. */
  drain?(changes: number, signal: AbortSignal): Promise<void>;
  /** After `drain`: throws unless its own destination matches the source. */
  check?(source: Database): Promise<void>;
}
