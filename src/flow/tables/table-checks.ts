import { ownedByOther } from "../../domain/destination-errors.ts";
import type { InspectedTable } from "../../domain/destination.ts";
import { type Finding, finding, FlowError, type Problem } from "../../domain/errors.ts";
import { mergeEdited } from "../../domain/merge.ts";
import type { ExistingRows } from "../../domain/pipeline.ts";
import { formatTableName } from "../../domain/table-name.ts";
import type { TableDescription } from "../../domain/table-writer.ts";
import type { Target } from "../../domain/table.ts";
import { namesIn } from "./compare-columns.ts";

/** What the check says about one table of the destination. */
export async function checkTable(
  { target, obstacle, owner, description, warnings, isOwnPartition }: InspectedTable,
  existing: ExistingRows,
): Promise<readonly Finding[]> {
  const refused = ({ code, message, fix }: Problem): Finding[] => [finding("error", code, target, message, fix)];
  if (owner && !owner.isThisPipeline && !owner.retired) return refused(ownedByOther(target, owner));
  if (owner?.isThisPipeline && owner.ownership.target.tenant && !target.tenant) return refused(mergeEdited());
  if (obstacle) return refused(obstacle);
  if (!description) return [];
  // A table that the pipeline owns may lag behind its source's columns. It catches up when the pipeline runs.
  const own = owner?.isThisPipeline ? owner.ownership : null;
  // A detached partition may hold the rows that were written through its root.
  const isDetached = isOwnPartition || target.detachedFrom !== undefined;
  const refusal = own ? null : await whyNotAdoptable(target, description, isDetached ? "keep" : existing);
  if (refusal) return refused(refusal);
  if (own?.created) return [];
  return target.key.length > 0 && !description.keyIsIndexed
    ? [keyNotIndexed(target, description), ...warnings]
    : warnings;
}

/** Whether `destination.existing` will decide what becomes of rows in the table. */
export async function holdsOthersRows({
  obstacle,
  owner,
  description,
  isOwnPartition,
}: InspectedTable): Promise<boolean> {
  if (obstacle || owner?.isThisPipeline || isOwnPartition || !description?.isTable) return false;
  return description.holdsRows();
}

/** Why a table that someone else made cannot take the target's rows. Null if it can. */
export async function whyNotAdoptable(
  target: Target,
  description: TableDescription,
  existing: ExistingRows,
): Promise<FlowError | null> {
  const table = formatTableName(target);
  const { isTable, columns, defect, advice } = description;
  if (!isTable) {
    const fix = "Drop it, or give the table another name with a mapping's `to`.";
    return new FlowError("destination.not-a-table", `${table} exists in the destination, and is not a table.`, fix);
  }
  const [present, supplied] = [namesIn(columns, description), namesIn(target.columns, description)];
  // SyncFlow adds the columns of a mode itself. Their ids are negative.
  const missing = target.columns.find((column) => column.id > 0 && !present(column));
  if (missing) {
    const fix = `${advice.addColumn(missing)}; or drop the column in a mapping.`;
    return new FlowError("destination.column-missing", `${table} has no column ${missing.name}.`, fix);
  }
  if (defect) return defect;
  const unfilled = columns.find((column) => column.required && !supplied(column));
  if (unfilled) {
    return new FlowError(
      "destination.column-required",
      `${table} needs a value for ${unfilled.name}, which the source does not supply.`,
      `${advice.allowNull(unfilled.name)}; or give the column a default.`,
    );
  }
  return existing === "fail" && (await description.holdsRows()) ? notEmpty(target) : null;
}

export function notEmpty(target: Target): FlowError {
  const whose = target.tenant ? ` of the tenant "${target.tenant.value}"` : "";
  return new FlowError(
    "destination.table-not-empty",
    `${formatTableName(target)} already holds rows${whose} in the destination.`,
    "Check that source and destination are not swapped. Then choose to keep or replace those rows (destination.existing).",
  );
}

function keyNotIndexed(target: Target, { advice }: TableDescription): Finding {
  const message = `${formatTableName(target)} has no index on its source's key, so updates and deletes scan it.`;
  return finding("warning", "destination.key-not-indexed", target, message, `${advice.indexKey()};`);
}
