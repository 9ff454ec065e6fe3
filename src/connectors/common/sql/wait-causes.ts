// The words for what a statement waits for, whichever engine runs it. They never quote a query, which may hold values.
import type { Side } from "../../../domain/error-catalogue.ts";
import { type Finding, finding } from "../../../domain/errors.ts";
import { formatTableName, type TableName } from "../../../domain/table-name.ts";

const MOST_SESSIONS_NAMED = 3;

/** A session that is in the way. A server shows a user only some of this about other users' sessions. */
export interface Blocker {
  /** Such as `pid 4711`. */
  readonly id: string;
  readonly user: string | null;
  readonly application: string | null;
  /** The age of its transaction. */
  readonly seconds: number | null;
}

/** What a server says about a statement whose reply is overdue. */
export interface Activity {
  readonly working: boolean;
  /** Null if it says no more than that. */
  readonly cause: Finding | null;
}

export function describeBlockers(blockers: readonly Blocker[]): string {
  const named = blockers.slice(0, MOST_SESSIONS_NAMED).map(({ id, user, application, seconds }) => {
    const facts = [
      user && `user ${JSON.stringify(user)}`,
      application && `application ${JSON.stringify(application.slice(0, 64))}`,
      seconds !== null && `in a transaction for ${Math.round(seconds)} s`,
    ].filter(Boolean);
    return facts.length > 0 ? `${id} (${facts.join(", ")})` : id;
  });
  const more = blockers.length - named.length;
  return `${named.join(", ")}${more > 0 ? ` and ${more} more` : ""}`;
}

/** Without `certain`, the server does not say who holds the lock, and `blockers` are those that may. */
export function lockWait(side: Side, table: TableName | null, blockers: readonly Blocker[], certain = true): Finding {
  const by = blockers.length > 0 ? `, ${certain ? "" : "probably "}behind ${describeBlockers(blockers)}` : "";
  const message = `waiting for a lock${table === null ? "" : ` on ${formatTableName(table)}`} at the ${side}${by}.`;
  const fix = "Commit or end the session that holds the lock. The pipeline then goes on by itself.";
  return finding("warning", `${side}.lock-wait`, table, message, fix);
}

export function standbyWait(side: Side): Finding {
  const message = `a commit at the ${side} is waiting for a synchronous standby to confirm it.`;
  const fix = "Bring the standby back, or take it out of the server's synchronous replication.";
  return finding("warning", `${side}.standby-wait`, null, message, fix);
}

/** `doing` is the server's own name for what the session does or waits on. */
export function slowStatement(side: Side, session: string, doing: string | null): Finding {
  const message = `the ${side} is still working on a statement of SyncFlow's ${session}${doing ? ` (${doing})` : ""}.`;
  return finding("warning", `${side}.slow`, null, message, "Look at that session, and at the server's load and disks.");
}

export function noReply(side: Side, address: string): Finding {
  const message = `the ${side} at ${address} has not answered a statement.`;
  const fix = "Check the server and the network to it. If it stays silent, SyncFlow connects again.";
  return finding("warning", `${side}.slow`, null, message, fix);
}
