import { type Finding, FlowError, toFinding } from "../../../domain/errors.ts";
import type { SourceReport } from "../../../domain/source.ts";
import { formatTableName, type TableName } from "../../../domain/table-name.ts";

const CHECK_LOCKS_EVERY_MS = 1000;

/** The fix for every error that says that the log no longer holds the pipeline's changes. */
export const RESYNC = "Ask for a resync, which copies every table again, then start the pipeline.";

/** The report of a check that could not be finished, as when the server is unreachable. */
export function failedCheck(error: unknown): SourceReport {
  return { findings: [toFinding(error)], tables: [], identity: null };
}

/** Its `table` is the pattern, so that the status can leave it out once a table matches. */
export function noTables(pattern: string, message: string, fix: string): Finding {
  return { level: "warning", code: "source.no-tables", table: pattern, message, fix };
}

interface LockHolder {
  /** Whether another session is waiting for a lock that the read holds. */
  blocksOthers(): Promise<boolean>;
  /** Ends the read's session, so that the read fails with `error`. */
  abort(error: FlowError): void | Promise<void>;
}

/**
 * Runs `read`, which holds a lock on `table`, and aborts it if it makes another session wait. An ALTER TABLE that waits
 * for our lock would otherwise block all of the application's statements on that table, which queue up behind it.
 */
export async function readWithoutBlocking<Result>(
  table: TableName,
  holder: LockHolder,
  read: () => Promise<Result>,
): Promise<Result> {
  const check = async (): Promise<void> => {
    if (!(await holder.blocksOthers())) return;
    const message = `SyncFlow stopped reading ${formatTableName(table)}, because another session was waiting for its lock.`;
    await holder.abort(new FlowError("source.copy-gave-way", message, "No action is needed: SyncFlow reads it again."));
  };
  const timer = setInterval(() => void check().catch(() => {}), CHECK_LOCKS_EVERY_MS);
  try {
    return await read();
  } finally {
    clearInterval(timer);
  }
}
