import { ClickHouseError } from "@clickhouse/client";
import { FlowError, messageOf } from "../../domain/errors.ts";
import { codeOf, connectionFailed, type Fault, FAULTS, noConnection } from "../common/sql/error-policy.ts";

const TLS_FIX = "Check secure, sslrootcert, the host's name and the port in the URL.";
const NOT_HTTP: Fault = {
  name: "unreachable",
  fix: "Give the port of ClickHouse's HTTP interface: usually 8123, or 8443 with secure=true.",
};

/** By the names that ClickHouse gives its error codes. */
const LISTED: readonly (readonly [Fault, string])[] = [
  [FAULTS.password, "AUTHENTICATION_FAILED REQUIRED_PASSWORD WRONG_PASSWORD UNKNOWN_USER IP_ADDRESS_NOT_ALLOWED"],
  [FAULTS.databaseMissing, "UNKNOWN_DATABASE"],
  [FAULTS.privilege, "ACCESS_DENIED DATABASE_ACCESS_DENIED"],
  [FAULTS.diskFull, "NOT_ENOUGH_SPACE"],
  [
    { name: "read-only", fix: "Let the URL's user write, run DDL and change settings." },
    "READONLY TABLE_IS_READ_ONLY QUERY_IS_PROHIBITED SETTING_CONSTRAINT_VIOLATION",
  ],
  [
    { name: "out-of-memory", fix: "Give the server or the URL's user more memory." },
    "MEMORY_LIMIT_EXCEEDED CANNOT_ALLOCATE_MEMORY",
  ],
  [
    { name: "connection-limit", fix: "Raise the server's limit of queries, or the user's quota." },
    "TOO_MANY_SIMULTANEOUS_QUERIES QUOTA_EXCEEDED",
  ],
  [{ name: "unavailable", fix: "See that the server's merges are running, and keep up." }, "TOO_MANY_PARTS"],
  [
    FAULTS.unavailable,
    "ABORTED QUERY_WAS_CANCELLED TIMEOUT_EXCEEDED SOCKET_TIMEOUT NETWORK_ERROR DEADLOCK_AVOIDED CANNOT_SCHEDULE_TASK SERVER_OVERLOADED",
  ],
  [
    FAULTS.schemaMismatch,
    "UNKNOWN_TABLE TABLE_IS_DROPPED TABLE_ALREADY_EXISTS NO_SUCH_COLUMN_IN_TABLE INCOMPATIBLE_COLUMNS UNKNOWN_IDENTIFIER HAVE_DEPENDENT_OBJECTS",
  ],
];
const FAULT_BY_TYPE = new Map(LISTED.flatMap(([fault, types]) => types.split(" ").map((type) => [type, fault])));

/** Dropping a partition cancels all of its table's merges, also one that another statement has asked for. */
export class Cancelled extends FlowError {}

/** The server's words may quote a row, so the message has only the error's name. */
export function classify(error: unknown, server: string): FlowError {
  if (error instanceof FlowError) return error;
  if (error instanceof ClickHouseError) {
    const fault = FAULT_BY_TYPE.get(error.type ?? "") ?? FAULTS.serverError;
    const message = `the destination at ${server} answered ${error.type} (code ${error.code}).`;
    const Failure = error.type === "ABORTED" ? Cancelled : FlowError;
    return new Failure(codeOf(fault, "destination"), message, fault.fix, error.message);
  }
  const { code = "" } = error as NodeJS.ErrnoException;
  if (code === "" || code.startsWith("HPE_")) {
    const failure = noConnection("destination", server, "the reply is not ClickHouse's", NOT_HTTP);
    return new FlowError(failure.code, failure.message, failure.fix, messageOf(error));
  }
  const failure = connectionFailed(error, "destination", server);
  return failure.code === "destination.tls" ? new FlowError(failure.code, failure.message, TLS_FIX) : failure;
}

/** For `catch`, where a table or a column that is gone leaves nothing to do. */
export function ignoreMissing(error: unknown): undefined {
  if (!(error instanceof FlowError) || error.code !== "destination.schema-mismatch") throw error;
}
