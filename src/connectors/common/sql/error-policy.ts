import type { CodeEnding, ERROR_CATALOGUE, FlowErrorCode, Side } from "../../../domain/error-catalogue.ts";
import { FlowError } from "../../../domain/errors.ts";

/** The part after the dot of a code that any server can cause, such as `disk-full`. */
export type ServerFault = CodeEnding<"control.", FlowErrorCode> & CodeEnding<"*.", keyof typeof ERROR_CATALOGUE>;

/** What a server's error means, and what the user can do. The error catalogue says how SyncFlow responds to it. */
export interface Fault {
  readonly name: ServerFault | "row-rejected" | "schema-mismatch" | "value-unprintable";
  readonly fix: string;
}

/** The faults whose fix is the same for every engine. An engine maps its own codes to these, and adds its own. */
export const FAULTS = {
  password: { name: "password", fix: "Correct the user and password in the URL." },
  databaseMissing: {
    name: "database-missing",
    fix: "Correct the database's name in the URL, or create it with CREATE DATABASE.",
  },
  privilege: {
    name: "privilege",
    fix: "Grant that privilege to the URL's user; the pipeline's check gives the statement.",
  },
  diskFull: { name: "disk-full", fix: "Free some space on the server." },
  contention: {
    name: "contention",
    fix: "If this repeats, look for another writer of these tables.",
  },
  rowRejected: {
    name: "row-rejected",
    fix: "Correct the row at the source, or change the destination's table and replay the dead letter.",
  },
  schemaMismatch: {
    name: "schema-mismatch",
    fix: "Make the destination's table fit the source's, and mend any trigger of it. A resync makes a missing table or column again.",
  },
  unavailable: { name: "unavailable", fix: "If this lasts, check that the server is up, and look at its log." },
  /** For an error that no list has. Nothing says that it passes. */
  serverError: { name: "server-error", fix: "Look for its cause in the server's log, and remove that." },
  unreachable: {
    name: "unreachable",
    fix: "Check the host and port in the URL, and that the server is running.",
  },
  tls: {
    name: "tls",
    fix: "Check sslmode, sslrootcert and the host's name in the URL against the server's certificate.",
  },
} as const satisfies Record<string, Fault>;

export function codeOf({ name }: Fault, side: Side): FlowErrorCode {
  if (name === "value-unprintable") return `source.${name}`;
  return name === "row-rejected" || name === "schema-mismatch" ? `destination.${name}` : `${side}.${name}`;
}

/** For an error of the socket or the driver, as opposed to one that the server sent. */
export function connectionFailed(error: unknown, side: Side, address: string): FlowError {
  const { code = "", message } = error as NodeJS.ErrnoException;
  return /CERT|TLS|SSL|SELF_SIGNED|UNABLE_TO/.test(code) || /SSL|certificate/.test(message)
    ? noConnection(side, address, message, FAULTS.tls)
    : noConnection(side, address, code || message, FAULTS.unreachable);
}

export function noConnection(side: Side, address: string, reason: string, fault: Fault): FlowError {
  return new FlowError(codeOf(fault, side), `no connection to the ${side} at ${address}: ${reason}.`, fault.fix);
}

export function connectionClosed(side: Side): FlowError {
  return new FlowError(
    `${side}.unreachable`,
    `the connection to the ${side} was closed.`,
    "If this repeats, check the server and the network.",
  );
}

/** `address` is left out where the caller does not know it. */
export function serverSilent(side: Side, address?: string): FlowError {
  return silenceError(side, `the ${side}${address ? ` at ${address}` : ""} stopped answering.`);
}

export function silenceError(side: Side, message: string): FlowError {
  return new FlowError(`${side}.silent`, message, "Check the server and the network.");
}
