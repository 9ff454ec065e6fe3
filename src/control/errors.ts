import { FlowError } from "../domain/errors.ts";

export function toControlError(error: unknown): FlowError {
  const { code = "", message = "" } = error as { code?: string; message?: string };
  // A value, a constraint, a limit or damaged data: the same statement would fail again. The message may quote a row.
  if (/^(2[123]...|54...|XX00[12])$/.test(code)) {
    const fix = "Look for its cause in that server's log, and remove that.";
    return new FlowError("control.server-error", `the control database refused a statement (SQLSTATE ${code}).`, fix);
  }
  // These SQLSTATE classes are a refused login, an unknown database or schema, and a missing privilege.
  const refused = /^(28|3D|3F|42)/.test(code);
  return new FlowError(
    refused ? "control.refused" : "control.unavailable",
    `the control database ${refused ? "refuses SyncFlow" : "is not available"}: ${message || code}.`,
    refused
      ? "Check the user, password and database in database.url, and that the user may create tables there."
      : "Check that the server in database.url is running and can be reached.",
  );
}

export function newerFormat(what: string): FlowError {
  return new FlowError(
    "control.newer-schema",
    `${what} was written by a newer SyncFlow than this one.`,
    "Upgrade SyncFlow on this node.",
  );
}
