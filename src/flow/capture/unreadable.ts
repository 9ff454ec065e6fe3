import type { Problem } from "../../domain/errors.ts";
import type { Unreadable } from "../../domain/source.ts";
import { formatTableName } from "../../domain/table-name.ts";
import type { Shape } from "../../domain/table.ts";

const NEEDS_ROW: Problem = {
  code: "source.row-incomplete",
  message: "the change leaves out an unchanged large value that the mapping needs, and the source cannot be asked.",
  fix: "Set REPLICA IDENTITY FULL on the table at its origin, and have the row published again.",
};

/** For a change that would have its row read again, from a source that has no rows. It shows no value. */
export function incomplete(shape: Shape): Unreadable {
  return { table: shape, problem: NEEDS_ROW, place: { table: formatTableName(shape) }, content: {} };
}
