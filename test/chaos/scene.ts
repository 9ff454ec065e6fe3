import type { ApiClient } from "../support/api-client.ts";

export interface Fault {
  /** Resolves once the fault has struck and whatever it stopped is up again. */
  strike: () => unknown;
  /** It takes SyncFlow many seconds to notice, so a long run deals it less often and a short one only once. */
  slow?: boolean;
}

export type Faults = Record<string, Fault>;

export interface Session {
  /** Runs one or more statements, and gives the rows of the last. */
  sql: (text: string) => Promise<Record<string, unknown>[]>;
  close(): Promise<void>;
}

/** A database at one end of the pipeline. The bank's SQL is what Postgres and MySQL have in common. */
export interface End {
  /** For the pipeline's definition. */
  url: string;
  /** A connection of the test's own, which no network fault touches. Unqualified names find the bank's tables. */
  connect(): Promise<Session>;
  /** At a source: what it needs once the tables exist, such as a replica identity for `history`. */
  prepare?: string;
  faults: Faults;
}

export interface Transport {
  /** The settings that make SyncFlow use it. */
  env: Record<string, string>;
  faults: Faults;
}

/** SyncFlow itself, as one node or several, and its control database. */
export interface Deployment {
  api: ApiClient;
  /** What its processes have printed. */
  output(): string;
  faults: Faults;
}

/** A chaos run is made of four parts, each of which starts its own servers and brings its own faults. */
export interface Scene {
  source(): Promise<End>;
  destination(): Promise<End>;
  transport(): Promise<Transport>;
  deployment(env: Record<string, string>): Promise<Deployment>;
}
