import { ABSENT_FIELD, joinFields, type Row, splitFields } from "../../domain/row.ts";
import type { TablePlan } from "../tables/planner.ts";

type RowOperation = "insert" | "update" | "delete";

export interface MappedChange {
  /** Null where nothing reaches the destination. */
  readonly change: {
    readonly operation: RowOperation;
    readonly before: Row | null;
    readonly after: Row | null;
    readonly partial: boolean;
  } | null;
  /** The change does not tell enough, so the new row must be read from the source. */
  readonly reread: boolean;
}

const NOTHING: MappedChange = { change: null, reread: false };

/** Puts one change through a table's filter and transforms. `key` is the source's. With `wholeOnly`, no new row lacks a value. */
export function mapChange(
  plan: TablePlan,
  key: readonly number[],
  operation: RowOperation,
  before: Row | null,
  after: Row | null,
  wholeOnly = false,
): MappedChange {
  const { rows, needsRereads } = plan;
  if (needsRereads && plan.writesBeforeReread) {
    const { change, reread } = mapChange({ ...plan, needsRereads: false }, key, operation, before, after);
    return { change, reread: reread || Boolean(change?.after) };
  }
  const old = before && splitFields(before);
  const projectOld = (fields: string[]): Row => joinFields(rows ? rows.projectOld(fields) : fields);
  const removal = (fields: string[], reread: boolean): MappedChange => ({
    change: { operation: "delete", before: projectOld(fields), after: null, partial: false },
    reread,
  });

  // Without a key, a row whose values are not all logged cannot even be found.
  if (needsRereads && key.length === 0) return { change: null, reread: true };
  // Undefined where the change does not tell.
  const matchedBefore = !rows?.filters ? true : old && !needsRereads ? rows.matches(old) : undefined;
  if (!after) return old && matchedBefore !== false ? removal(old, false) : NOTHING;

  const fields = splitFields(after);
  const matches = needsRereads ? undefined : (rows?.matches(fields) ?? (rows ? undefined : true));
  if (matches === false) {
    if (operation === "insert" || matchedBefore === false) return NOTHING;
    // Only the key: the values of a row that the filter keeps out must not reach the queue.
    return removal(old ?? fields.map((field, column) => (key.includes(column) ? field : ABSENT_FIELD)), false);
  }

  const projected = matches ? (rows ? rows.project(fields) : fields) : null;
  if (!projected || (wholeOnly && projected.includes(ABSENT_FIELD))) {
    const moved = old && key.some((column) => old[column] !== fields[column]);
    return moved ? removal(old, true) : { change: null, reread: true };
  }

  const partial = projected.includes(ABSENT_FIELD);
  const entersFilter = operation === "update" && matchedBefore === false;
  if (entersFilter && partial) return { change: null, reread: true };
  return {
    change: {
      operation: entersFilter ? "insert" : operation,
      before: old && !entersFilter ? projectOld(old) : null,
      after: joinFields(projected),
      partial,
    },
    // The row may have just come to match, and then the destination lacks its unchanged values.
    reread: partial && matchedBefore !== true,
  };
}
