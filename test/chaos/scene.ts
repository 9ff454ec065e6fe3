import type { ApiClient } from "../support/api-client.ts";

export interface Fault {
  /** Causes the fault, and resolves when whatever it stopped is running again. */
  inject: () => unknown;
  /** SyncFlow takes many seconds to detect such a fault, so the test chooses it less often. */
  slow?: boolean;
}

export type Faults = Record<string, Fault>;

export interface Session {
  /** Runs one or more statements, and gives the rows of the last. */
  sql: (text: string) => Promise<Record<string, unknown>[]>;
  close(): Promise<void>;
}

/** A database at one end of the pipeline. The bank's SQL is what Postgres and MySQL have in common. */
export interface Endpoint {
  /** The URL that the pipeline uses. */
  url: string;
  /** A connection of the test's own, which no network fault touches. Unqualified names find the bank's tables. */
  connect(): Promise<Session>;
  /** SQL that a source needs once the tables exist, such as a replica identity for `history`. */
  prepare?: string;
  /** A destination that shows each table's part of a transaction by itself. */
  splitsTransactions?: true;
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

/** The setting of a chaos test. Each of its four parts starts its own servers and lists its own faults. */
export interface Scene {
  source(): Promise<Endpoint>;
  destination(): Promise<Endpoint>;
  transport(): Promise<Transport>;
  deployment(env: Record<string, string>): Promise<Deployment>;
}
