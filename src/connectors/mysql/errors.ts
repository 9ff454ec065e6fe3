import type { Side } from "../../domain/error-catalogue.ts";
import { FlowError } from "../../domain/errors.ts";
import { codeOf, connectionFailed, type Fault, FAULTS, noConnection } from "../common/sql/error-policy.ts";

/** The server's error numbers that other files check for. */
export const ER = {
  accessDenied: 1045,
  badDatabase: 1049,
  badField: 1054,
  syntax: 1064,
  noSuchThread: 1094,
  killDenied: 1095,
  noSuchTable: 1146,
  lockWaitTimeout: 1205,
  deadlock: 1213,
  needsPrivilege: 1227,
  cannotReadLog: 1236,
  readOnlyVariable: 1238,
  noSuchProcedure: 1305,
  tableChanged: 1412,
  rowTooLarge: 1118,
  /** LOAD DATA LOCAL is switched off, or a proxy does not know it. */
  loadRefused: [1047, 1148, 1235, 3948, 4166],
  denied: [1044, 1142, 1143, 1227, 1370],
} as const;

const FAULT_BY_ERRNO: readonly (readonly [numbers: readonly number[], fault: Fault])[] = [
  [[ER.accessDenied, 1698], FAULTS.password],
  [
    [1129, 1130, 1251, 1820, 1862, 3118, 3159, 4151],
    {
      name: "login-refused",
      fix: "Check that the URL's account is unlocked, may connect from this host, and has the sslmode that it needs.",
    },
  ],
  [[ER.badDatabase], FAULTS.databaseMissing],
  [[...ER.denied, ER.killDenied], FAULTS.privilege],
  [[1290, 1792, 1836], { name: "read-only", fix: "Point the URL at the primary, or switch off read_only." }],
  [[3, 1021, 1114], FAULTS.diskFull],
  [[1040, 1203, 1226], { name: "connection-limit", fix: "Close idle connections, or raise max_connections." }],
  [
    [5, 1037, 1038, 1041, 1206],
    { name: "out-of-memory", fix: "Give the server more memory, or a larger innodb_buffer_pool_size." },
  ],
  [[1197], { name: "binlog-cache", fix: "Raise max_binlog_cache_size to hold the source's largest transaction." }],
  [[ER.deadlock, ER.lockWaitTimeout, 1020], FAULTS.contention],
  // Storage, threads, a commit, a reader that was replaced, a table that was altered meanwhile, and timeouts.
  [[1026, 1030, 1135, 1180, 1181, ER.cannotReadLog, ER.tableChanged, 1598, 1615, 1637, 3024, 4031], FAULTS.unavailable],
  // A cluster without a quorum, and a proxy without a server.
  [[2002, 2003, 2006, 2013, 3100, 3101, 9001, 9002, 9006], FAULTS.unavailable],
];

/** Errors that a row's value causes, although their SQLSTATE does not say so. */
const BAD_VALUES = new Set([1265, 1300, 1364, 1366, 1367, 1411, 1526, 1748, 1977, 3157, 3819, 3854, 3988, 4078]);
const BAD_VALUE_CLASSES = new Set(["21", "22", "23", "44", "45"]);
const RAISED_BY_TRIGGER = 1644;
/** Errors that refuse a table's definition, although their SQLSTATE does not say so. */
const BAD_DEFINITIONS = new Set([1005, 1025, 1117, 1291, 1553, 1709, 1828, 1829, 1832, 1833, 3105, 3780]);

/** A FlowError that the server sent, with its error number. */
export class MysqlError extends FlowError {
  errno = 0;
}

export function hasErrno(error: unknown, ...numbers: readonly number[]): boolean {
  return error instanceof MysqlError && numbers.includes(error.errno);
}

/** For `catch`. It turns the errors with these numbers into null, and throws the others again. */
export function ignoreErrno(...numbers: readonly number[]): (error: unknown) => null {
  return (error) => {
    if (hasErrno(error, ...numbers)) return null;
    throw error;
  };
}

/** Turns an error of the driver, the socket or the server into a FlowError. */
export function classify(error: unknown, side: Side, address: string): FlowError {
  if (error instanceof FlowError) return error;
  const { code, message, errno = 0, sqlState } = error as NodeJS.ErrnoException & { sqlState?: string };
  if (sqlState !== undefined && errno > 0) return fromServer(errno, sqlState, message, side);
  if (code !== "PUBLIC_KEY_RETRIEVAL_NOT_ALLOWED") return connectionFailed(error, side, address);
  const fix = "Leave sslmode=disable out of the URL; on a network that you trust, add allowPublicKeyRetrieval=true.";
  return noConnection(side, address, "without TLS, the password could be intercepted", { name: "tls", fix });
}

export function fromServer(errno: number, sqlState: string, message: string, side: Side): MysqlError {
  const badValue = BAD_VALUES.has(errno) || BAD_VALUE_CLASSES.has(sqlState.slice(0, 2)) || errno === RAISED_BY_TRIGGER;
  const fault = faultOf(errno, sqlState, side, badValue);
  // The server's message may quote a value or the statement. Our message is logged, so it leaves those out.
  const safeMessage = badValue
    ? `the ${side} refused a value (error ${errno}, SQLSTATE ${sqlState}).`
    : mayBeSignal(errno, sqlState, side)
      ? `the ${side} gave error ${errno} (SQLSTATE ${sqlState}). Its text is left out, since a trigger may have put a row there.`
      : `the ${side} says: ${message.replace(/ near '.*/s, "").replace(/\.$/, "")} (error ${errno}).`;
  const error = Object.assign(new MysqlError(codeOf(fault, side), safeMessage, fault.fix, message), { errno });
  // After contention, delivery retries the batch inside the open transaction. InnoDB may have rolled the whole
  // transaction back, so here the run must start again from its checkpoint instead.
  return fault === FAULTS.contention ? error.as("outage") : error;
}

/** A trigger's SIGNAL can have any number and text. So of a destination's errors, only those that we know are quoted. */
function mayBeSignal(errno: number, sqlState: string, side: Side): boolean {
  if (side !== "destination" || BAD_DEFINITIONS.has(errno)) return false;
  if (FAULT_BY_ERRNO.some(([numbers]) => numbers.includes(errno))) return false;
  return !(errno >= 1000 && errno < 5000 && /^(08|0A|42|70)/.test(sqlState));
}

function faultOf(errno: number, sqlState: string, side: Side, badValue: boolean): Fault {
  const listed = FAULT_BY_ERRNO.find(([numbers]) => numbers.includes(errno));
  if (listed) return listed[1];
  // The classes of a broken connection, a rollback, and a statement that was killed.
  if (/^(08|40|70)/.test(sqlState)) return FAULTS.unavailable;
  if (side !== "destination") return FAULTS.serverError;
  if (badValue || errno === ER.rowTooLarge) return FAULTS.rowRejected;
  return BAD_DEFINITIONS.has(errno) || /^(42|0A)/.test(sqlState) ? FAULTS.schemaMismatch : FAULTS.serverError;
}
