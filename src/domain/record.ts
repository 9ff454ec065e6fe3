import type { Checkpoint, StoredTable } from "./checkpoint.ts";
import type { DeadLetter } from "./dead-letter.ts";
import type { Advance, LetterMarks, PendingLetter } from "./destination.ts";
import type { Finding } from "./errors.ts";
import type { TableName } from "./table-name.ts";
import type { Shape, Target } from "./table.ts";

/** A change as others read it. */
export interface ChangeRecord {
  /** The same on every retry. */
  readonly id: string;
  readonly table: Shape;
  readonly position: string;
  /** JSON. Null for a truncate, and for a table without a key. */
  readonly key: string | null;
  /** The envelope as JSON; null in a tombstone. */
  readonly value: string | null;
  readonly truncates: boolean;
  /** What the envelope has no place for. */
  readonly headers: Readonly<Record<string, string>> | null;
}

export interface RecordFormat {
  /** Names the origin in `source.name` and in schemas. */
  readonly name: string;
  /** `row`: the key's columns. `table-and-row`: also the table, for a topic that several tables share. */
  readonly keys: "none" | "row" | "table-and-row";
  readonly tombstones: boolean;
  /** Wraps keys and values in `{schema, payload}`. */
  readonly schemas: boolean;
}

/** Something without transactions that takes records. Failures are FlowErrors of the side `destination`. */
export interface RecordSink {
  readonly format: RecordFormat;
  /** Equal for two URLs of one place, and free of credentials. */
  readonly identity: string;
  /** Sends no record. With no tables, it only tells whether the other side can be reached. */
  check(tables: readonly TableName[]): Promise<Finding[]>;
  /** Aborting `signal` closes the sender and fails whatever waits on it. */
  open(signal: AbortSignal): Promise<RecordSender>;
}

export interface RecordSender {
  /** A batch ends when it reaches either. They may change from one batch to the next. */
  readonly limits: { readonly records: number; readonly bytes: number };
  /** Resolves once all are accepted, in order per key. After a `rejected` error, none was. */
  send(records: readonly ChangeRecord[]): Promise<void>;
  /** Where it is present, `send` only puts records on their way, and this resolves once all are accepted. */
  flush?(): Promise<void>;
  warnings?(): readonly Finding[];
}

/** Keeps for a sink what a database keeps beside its rows. Failures are FlowErrors of the side `control`. */
export interface RecordStore {
  load(): Promise<{ readonly checkpoint: Checkpoint; readonly tables: readonly StoredTable[] } | null>;
  /** Without an epoch, for work on dead letters. Aborting `signal` gives up the turn. */
  open(epoch: number | null, signal: AbortSignal): RecordStoreSession;
}

export interface RecordStoreSession {
  /** Checks the epoch, and waits until nobody else is working on the letters. The turn lasts until `commit`. */
  begin(): Promise<LetterMarks>;
  target(tableId: string): Promise<Target | null>;
  pendingLetters(): Promise<PendingLetter[]>;
  letter(id: number): Promise<DeadLetter>;
  /** All or nothing, after checking the epoch again. */
  commit(outcome: RecordOutcome): Promise<void>;
}

export interface RecordOutcome {
  readonly advance: Advance | null;
  /** By table id; null for one that is no longer followed. */
  readonly targets: ReadonlyMap<string, Target | null>;
  readonly letters: readonly DeadLetter[];
}
