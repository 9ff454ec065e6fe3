import pg from "pg";
import type { Side } from "../../domain/error-catalogue.ts";
import { FlowError } from "../../domain/errors.ts";
import { codeOf, connectionFailed, type Fault, FAULTS, noConnection } from "../common/sql/error-policy.ts";

/** The keys are whole SQLSTATEs, or their classes of two characters. A whole one wins over its class. */
const FAULT_BY_STATE: Readonly<Record<string, Fault>> = {
  "28P01": FAULTS.password,
  "28": {
    name: "login-refused",
    fix: "Check the user and sslmode in the URL, and that pg_hba.conf lets this host in.",
  },
  "3D000": FAULTS.databaseMissing,
  "42501": FAULTS.privilege,
  "25006": { name: "read-only", fix: "Point the URL at the primary, or switch off default_transaction_read_only." },
  "53100": FAULTS.diskFull,
  "53300": { name: "connection-limit", fix: "Close idle connections, or raise max_connections or max_wal_senders." },
  "53400": { name: "no-free-slot", fix: "Drop an unused replication slot, or raise max_replication_slots." },
  "53200": {
    name: "out-of-memory",
    fix: "Give the server more memory, or raise max_locks_per_transaction if the error mentions shared memory.",
  },
  "40001": FAULTS.contention,
  "40P01": FAULTS.contention,
  "08": FAULTS.unavailable, // connection exception
  "40": FAULTS.unavailable, // transaction rollback
  "53": FAULTS.unavailable, // insufficient resources
  "57": FAULTS.unavailable, // a shutdown, a start, or a statement that was cancelled
  "25P03": FAULTS.unavailable, // idle in transaction for too long
  "25P04": FAULTS.unavailable, // transaction timeout
  "55006": FAULTS.unavailable, // object in use, as a slot that an earlier run still holds
  "55P03": FAULTS.unavailable, // lock not available
  "58030": FAULTS.unavailable, // I/O error
  "72000": FAULTS.unavailable, // snapshot too old
};

const UNPRINTABLE: Fault = {
  name: "value-unprintable",
  fix: "Delete the row that holds the value, or change the value. Postgres prints no bytea over 512 MB, and no character that UTF-8 lacks.",
};

const SOURCE_FAULT_BY_STATE: Readonly<Record<string, Fault>> = {
  ...FAULT_BY_STATE,
  "22021": UNPRINTABLE, // character not in repertoire
  "22P05": UNPRINTABLE, // untranslatable character
};

/** Only a destination is written to, so only there can a row or a table's definition be at fault. */
const DESTINATION_FAULT_BY_STATE: Readonly<Record<string, Fault>> = {
  ...FAULT_BY_STATE,
  "09": FAULTS.rowRejected, // triggered action exception
  "21": FAULTS.rowRejected, // cardinality violation
  "22": FAULTS.rowRejected, // data exception
  "23": FAULTS.rowRejected, // integrity constraint violation
  "27": FAULTS.rowRejected, // triggered data change violation
  "44": FAULTS.rowRejected, // WITH CHECK OPTION violation
  P0: FAULTS.rowRejected, // raised by PL/pgSQL
  "54000": FAULTS.rowRejected, // program limit exceeded, as by a row too large for its index
  "42": FAULTS.schemaMismatch, // syntax error, or an undefined table or column
  "0A": FAULTS.schemaMismatch, // feature not supported
  "2B": FAULTS.schemaMismatch, // dependent objects still exist
  "3F": FAULTS.schemaMismatch, // invalid schema name
};

export const LOCK_NOT_AVAILABLE = "55P03";

/** What an extension raises if it gives no SQLSTATE of its own. The session goes on. */
export const INTERNAL_ERROR = "XX000";

/** A FlowError that the server sent, with its SQLSTATE. */
export class PostgresError extends FlowError {
  sqlState = "";
  /** What a violated constraint is about. */
  subject: Partial<Pick<pg.DatabaseError, "schema" | "table" | "column" | "constraint" | "dataType">> = {};
}

/** Whether the server sent `error` with one of these SQLSTATEs, or with one of these classes. */
export function hasState(error: unknown, ...states: readonly string[]): boolean {
  return error instanceof PostgresError && states.some((state) => error.sqlState.startsWith(state));
}

/** Turns an error of the driver, the socket or the server into a FlowError. */
export function classify(error: unknown, side: Side, address: string): FlowError {
  if (error instanceof FlowError) return error;
  if (error instanceof pg.DatabaseError) return fromServer(error, side);
  const wantsPassword = (error as Error).message.includes("SASL");
  return wantsPassword ? passwordWanted(side, address) : connectionFailed(error, side, address);
}

export function passwordWanted(side: Side, address: string): FlowError {
  const fix = "Put it in the URL: postgres://user:password@host/database.";
  return noConnection(side, address, "the server wants a password", { name: "password", fix });
}

type ServerError = Pick<pg.DatabaseError, "code" | "message"> &
  PostgresError["subject"] &
  Partial<
    Pick<pg.DatabaseError, "severity" | "detail" | "where" | "routine" | "file" | "position" | "internalPosition">
  >;

/** The context of an error in a function, such as a trigger's. Our own DO blocks and functions are left out. */
const IN_USERS_FUNCTION = /^(?:PL\/\w|SQL.function)(?!.*(?:inline_code_block|syncflow\.|pg_temp))/im;
const FUNCTION_NAME = /^PL\/pgSQL function ([\w.]+)\(/m;

/** The context of an error in a single value of a COPY or of a statement's parameters. */
const READING_VALUE = /^(COPY .*, line \d+, column |.*portal .*parameter \$\d+)/;
/** The server's source files that read the values of such types, and those that read or run SQL. */
const TYPES_FILE = /^(tsvector|tsquery|jsonpath|hstore|ltree|ltxtquery|lwgeom|regproc|xml\.c)/;
const STATEMENTS_FILE =
  /^(scan|gram|analyze|parse|pl_|postgres\.c|copy|rewrite|spi|exec|functions|namespace|\w*cmds\.c)/;
export const FOREIGN_KEY_VIOLATION = "23503";

export function fromServer(error: ServerError, side: Side): PostgresError {
  const state = error.code ?? "";
  const faults = side === "destination" ? DESTINATION_FAULT_BY_STATE : SOURCE_FAULT_BY_STATE;
  const badInput = isBadInput(error);
  const fault =
    badInput && side === "destination"
      ? FAULTS.rowRejected
      : (faults[state] ?? faults[state.slice(0, 2)] ?? faultWithoutState(error, side));
  // The server's message may quote the value. Our message is logged, so it names only the column or constraint.
  const quotesValues = fault === FAULTS.rowRejected || badInput || state.startsWith("22");
  const message = quotesValues
    ? withoutValues(error, side)
    : (fromFunction(error, side) ?? `the ${side} says: ${error.message}${dependents(error)}.`);
  const detail = [error.message, error.detail].filter(Boolean).join(". ");
  const { schema, table, column, constraint, dataType } = error;
  const subject = { schema, table, column, constraint, dataType };
  return Object.assign(new PostgresError(codeOf(fault, side), message, fault.fix, detail), {
    sqlState: state,
    subject,
    ...(state === FOREIGN_KEY_VIOLATION && { byForeignKey: true as const }),
  });
}

/**
 * Whether a type could not read a value. Most types say so with class 22, but `tsvector`, `jsonpath` and `ltree` report
 * a syntax error, `regclass` a missing table, and PostGIS an internal error. An error in a statement's text has a position.
 */
function isBadInput({ code = "", file = "", where = "", position, internalPosition }: ServerError): boolean {
  if (!/^(42601|42602|42P01|42704|3F000|0A000|XX000)$/.test(code) || position || internalPosition) return false;
  if (TYPES_FILE.test(file) || READING_VALUE.test(where)) return true;
  return code === "42601" && file !== "" && !STATEMENTS_FILE.test(file);
}

/** For the errors that their SQLSTATE does not tell from others. */
function faultWithoutState({ severity, message }: ServerError, side: Side): Fault {
  // The session is over, or never began. Proxies refuse a login in this way while their server is away.
  if (severity === "FATAL" || severity === "PANIC") return FAULTS.unavailable;
  // The server is a standby, as it is for a while in a failover.
  if (/\brecovery\b|\bstandby\b/.test(message)) return FAULTS.unavailable;
  const tooLarge = /^(invalid memory alloc request size|out of memory|string buffer exceeds)/.test(message);
  return side === "source" && tooLarge ? UNPRINTABLE : FAULTS.serverError;
}

/** The views and other objects that are in the way of DDL. For these classes the detail holds only names. */
function dependents({ code = "", detail }: ServerError): string {
  return detail && /^(2B|0A)/.test(code) ? ` (${detail.split("\n").slice(0, 5).join("; ")})` : "";
}

/** A function can put a row into its message, under any SQLSTATE. Only the server's own check of a privilege cannot. */
function fromFunction({ code, where = "", routine }: ServerError, side: Side): string | null {
  if (!IN_USERS_FUNCTION.test(where) || routine === "aclcheck_error") return null;
  const name = FUNCTION_NAME.exec(where)?.[1];
  const subject = name ? `the function ${name}` : "a function";
  return `${subject} failed at the ${side} (SQLSTATE ${code}). Its message may quote a row, so only the server's log has it.`;
}

function withoutValues({ code, constraint, column, table }: ServerError, side: Side): string {
  const place = Object.entries({ constraint, column, table }).flatMap(([kind, name]) =>
    name ? `${kind} ${name}` : [],
  );
  return `the ${side} refused a value (${[...place, `SQLSTATE ${code}`].join(", ")}).`;
}
