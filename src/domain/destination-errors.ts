import { FlowError, isKind } from "./errors.ts";
import type { TableOwner } from "./ownership.ts";
import { formatTableName, type TableName } from "./table-name.ts";
import type { Target } from "./table.ts";

export function fenced(): FlowError {
  return new FlowError(
    "pipeline.fenced",
    "a later run of this pipeline has taken over.",
    "None is needed, unless two installations share a copy of one control database.",
  );
}

export function ownedByOther(
  table: TableName & Pick<Target, "tenant">,
  { pipelineId, removal }: TableOwner,
): FlowError {
  const tenant = table.tenant ? `the tenant "${table.tenant.value}" of ` : "";
  return new FlowError(
    "destination.table-claimed",
    `${tenant}${formatTableName(table)} is written by the pipeline ${pipelineId}.`,
    `Delete that pipeline, or ${tenant ? "give destination.merge another value" : "send this table elsewhere"}. If that pipeline no longer exists: ${removal}`,
  );
}

export function tableMissing(table: TableName): FlowError {
  return new FlowError(
    "destination.table-missing",
    `${formatTableName(table)} is gone from the destination.`,
    "Put it back, or resync this table to make it again.",
  );
}

export function columnGone(table: TableName, name: string): FlowError {
  return new FlowError(
    "destination.schema-mismatch",
    `${formatTableName(table)} has no column ${name} any more.`,
    "Put it back, or resync this table to make it again.",
  );
}

export function rowMissing(table: TableName): FlowError {
  return new FlowError(
    "destination.row-missing",
    `${formatTableName(table)} lacks the row that an update is for, and the update leaves out an unchanged large value.`,
    "Verify and repair the table, or resync it.",
  );
}

export function tableImpossible(table: TableName, cause: string): FlowError {
  const fix = "Rename or drop what does not fit in a mapping, or exclude the table.";
  return new FlowError("destination.table-impossible", `${formatTableName(table)} cannot be made: ${cause}.`, fix);
}

/** For `catch`. DDL that the server refuses needs a person, whatever its error says. An outage stays an outage. */
export function ddlRefused(table: TableName, what = "cannot follow its source's change"): (error: unknown) => never {
  return (error) => {
    if (!isKind(error, "rejected") && !isKind(error, "fatal")) throw error;
    throw new FlowError(
      "destination.schema-change",
      `${formatTableName(table)} ${what}: ${error.message}`,
      "Remove what is in the way, such as a view or a foreign key, or make the change by hand, or rename, cast or drop the column in a mapping.",
    );
  };
}
