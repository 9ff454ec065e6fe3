import type { Suspension, TableState } from "../../domain/checkpoint.ts";
import { type Finding, finding, type Problem } from "../../domain/errors.ts";
import { formatTableName, type TableName } from "../../domain/table-name.ts";
import type { Shape } from "../../domain/table.ts";
import type { FlowParts } from "../parts.ts";
import type { Planner } from "./planner.ts";

/** Why a table is to be suspended. */
export type SuspensionCause = Pick<Suspension, "cause" | "cursor" | "unmapped">;

/** A suspended table's changes are skipped. That is only right where a new copy can stand in for them. */
export function maySuspend({ source, changeTopic }: FlowParts, planner: Planner, table: TableName): boolean {
  return !source.logOnly && !changeTopic && !planner.needsEveryChange(table);
}

/** The table under the name by which its mapping was found. */
export function mappedShape({ source, suspended }: Pick<TableState, "source" | "suspended">): Shape {
  return suspended?.shape ?? source.shape;
}

/** `earlier` is the table's suspension so far, if it has one. */
export function suspensionOf(
  shape: Shape,
  { cause, cursor, unmapped }: SuspensionCause,
  earlier?: Suspension,
): Suspension {
  // A column's `fill` is a value of its rows, which a mapping may hide.
  const columns = shape.columns.map(({ fill: _fill, ...column }) => column);
  const { code, message, fix } = cause;
  return {
    shape: { ...shape, columns },
    ...earlier,
    cause: { code, message, fix },
    ...(cursor !== undefined && { cursor }),
    ...(unmapped && { unmapped }),
  };
}

function tableSuspended(table: TableName, { code, message, fix }: Problem): Finding {
  return finding(
    "warning",
    "pipeline.table-suspended",
    table,
    `${formatTableName(table)} is suspended, and its rows are not current: ${message.replace(/\.$/, "")} (${code}).`,
    `${fix} The table is then copied again by itself.`,
  );
}

/** A warning for each of the tables that is suspended. */
export function suspensionWarnings(tables: readonly Pick<TableState, "source" | "suspended">[]): Finding[] {
  return tables.flatMap(({ source, suspended }) => (suspended ? tableSuspended(source.shape, suspended.cause) : []));
}
