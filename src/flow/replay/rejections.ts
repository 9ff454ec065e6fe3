import { type Finding, finding, FlowError } from "../../domain/errors.ts";
import { formatPosition } from "../../domain/position.ts";
import type { ChangeStateStore } from "../../domain/state-store.ts";
import { formatTableName, type TableName } from "../../domain/table-name.ts";
import { DeadLetters } from "../dead-letters/dead-letters.ts";
import type { RoutedChange } from "../delivery/write-path.ts";

const none = (): Promise<never> => Promise.reject(new Error("a replay has no dead letters"));

/** A replay keeps no checkpoint while it writes, and has no dead letters. */
export const NO_STATE: ChangeStateStore = {
  load: async () => null,
  begin: async () => ({ id: 0, revision: 0 }),
  commit: async () => {},
  rollback: async () => {},
  target: async () => null,
  saveTarget: () => {},
  pendingDeadLetters: async () => [],
  deadLetter: none,
  saveDeadLetter: none,
  settledDeadLetters: async () => [],
  removeDeadLetter: none,
};

/** Stands in for the dead letters. A rejected row ends the replay, or is counted and skipped. */
export class Rejections extends DeadLetters {
  count = 0;
  /** The first rejection of each table. */
  readonly warnings = new Map<string, Finding>();

  constructor(private readonly skips: boolean) {
    super(NO_STATE, 0);
  }

  /** For a feed, which has no tables in which the rows that a cascade changes could be found. */
  addCascade(child: TableName, position: string): void {
    const table = formatTableName(child);
    const message = `the cascade at ${position} can reach ${table}, and a replay into a feed cannot tell which of its rows changed.`;
    const fix = "Replay into a database, leave that table out, or choose to skip rejected changes (skipRejected).";
    if (!this.skips) throw new FlowError("destination.replay-rejected", message, fix);
    if (!this.warnings.has(table))
      this.warnings.set(table, finding("warning", "pipeline.cascade-unseen", child, message, fix));
  }

  override async add(change: RoutedChange, error: FlowError): Promise<void> {
    const { table } = change.table;
    const message = `the change to ${table} at ${formatPosition(change.moment, change.ordinal)} was rejected: ${error.message}`;
    const fix = "Mend the destination's table, begin earlier, or choose to skip rejected changes (skipRejected).";
    if (!this.skips) throw new FlowError("destination.replay-rejected", message, fix);
    this.count++;
    if (!this.warnings.has(table))
      this.warnings.set(table, { level: "warning", table, code: error.code, message, fix: "" });
  }
}
