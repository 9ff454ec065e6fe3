// The server can store a value that it cannot print. Its log then cannot be read past that change, and the error does
// not say whose it is. But the server describes a table just ahead of its first change in a session, so a new session
// that fails has described the table.

import { FlowError } from "../../../../domain/errors.ts";
import { formatTableName } from "../../../../domain/table-name.ts";
import type { Bindings } from "./bindings.ts";

const MOST_NAMED = 5;

/** The OIDs that were described last, the latest first. One more is kept than is named, to tell that there are more. */
export function withDescribed(described: readonly number[], oid: number): number[] {
  return [oid, ...described.filter((other) => other !== oid).slice(0, MOST_NAMED)];
}

/** Adds to an error of the stream where it may be, and the way past it. */
export function inLog(error: FlowError, described: readonly number[], { byOid, known }: Bindings): FlowError {
  if (error.code !== "source.value-unprintable") return error;
  const tables = described.slice(0, MOST_NAMED).flatMap((oid) => known(byOid.get(oid)?.tableId ?? String(oid)) ?? []);
  const names = [...new Set(tables.map(({ shape }) => formatTableName(shape)))];
  if (described.length > MOST_NAMED) names.push("another table");
  return new FlowError(
    error.code,
    `the source's log has a value that it cannot print, in a change to ${names.join(" or ") || "a table"}: ${error.message}`,
    `${error.fix} The log cannot be read past it, so resync all tables, and start the pipeline.`,
  );
}
