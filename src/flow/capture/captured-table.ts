import type { RuledNames, Suspension, TableState } from "../../domain/checkpoint.ts";
import { isKind } from "../../domain/errors.ts";
import type { HiddenColumn } from "../../domain/hidden-column.ts";
import type { ExistingRows } from "../../domain/pipeline.ts";
import type { SourceTable } from "../../domain/source-table.ts";
import { type CopyState, fromStoredCopy, nextCopyState, toStoredCopy } from "../tables/copy-state.ts";
import { goneColumns } from "../tables/hidden-columns.ts";
import type { Planner, TablePlan } from "../tables/planner.ts";
import { mappedShape } from "../tables/suspension.ts";
import { openKeys, sealKeys } from "./cursor-seal.ts";

/** One table as capture sees it, which is ahead of what the destination has committed. Only `CapturedTables` changes it. */
export interface CapturedTable {
  readonly source: SourceTable;
  /** A digest of the mapping that its rows went through. */
  readonly mapping: string;
  /** A digest of what the rules did with its rows. */
  readonly rules?: string | undefined;
  readonly ruledNames?: RuledNames | undefined;
  /** Null while the table is suspended, or waits for a cut to bring its edited mapping into effect. */
  readonly plan: TablePlan | null;
  readonly suspended?: Suspension | undefined;
  /** What the mapping hid in earlier runs. It counts while there is no plan. */
  readonly hidden?: readonly HiddenColumn[] | undefined;
  readonly copy: CopyState;
  readonly copied: number;
  readonly estimated: number;
  /** Keys whose rows are read again at the next cut. */
  readonly rereads: Set<string>;
  /** Keys that verify found only in the destination. They are deleted at the next cut, unless they exist by then. */
  readonly extraKeys: readonly string[];
}

/** `edited` tells that the table's mapping or rules have changed since the state was stored. */
export function fromTableState(
  state: TableState,
  planner: Planner,
  existing: ExistingRows,
): { table: CapturedTable; edited: boolean } {
  // A recopy would sweep away the rows that `existing: keep` is meant to keep.
  const wouldSweepKeptRows = planner.capabilities.takes === "sets" && existing === "keep";
  const mayHaveBeenSent = !planner.capabilities.atomicWrites && !wouldSweepKeptRows;
  const { shape } = state.source;
  const copy = fromStoredCopy(state.copy);
  const gone = goneColumns(state.hidden ?? [], shape, shape);
  // An edit of its mapping gives a suspended table a new start. One that lacks a mapping must get one for that.
  const needsMapping = state.suspended && (state.suspended.unmapped || planner.mapsColumns(state.suspended.shape));
  const lacksMapping = needsMapping && !planner.mappingOf(shape);
  const ruling = planner.ruling(shape, state.ruledNames);
  const rulesEdited = planner.rulesDigest(ruling) !== state.rules && (!state.suspended || fits(planner, state));
  const edited = !lacksMapping && (planner.digest(mappedShape(state)) !== state.mapping || rulesEdited);
  const plan = edited || state.suspended ? null : planner.plan(shape, gone, ruling.names);
  const table = {
    ...state,
    ruledNames: ruling.names,
    suspended: edited ? undefined : state.suspended,
    copy: mayHaveBeenSent ? nextCopyState(copy, { type: "mayHaveBeenSent" }) : copy,
    plan,
    rereads: openKeys(plan, state.rereads),
    extraKeys: [],
  };
  return { table, edited };
}

export function toTableState(table: CapturedTable): TableState {
  const { source, plan, mapping, copy, copied, estimated, rereads } = table;
  const { hidden } = plan ?? table;
  // States go through the queue into the destination. A column's `fill` is the value of its older rows, so it is left
  // out where the mapping hides it.
  const columns = source.shape.columns.map((column) => {
    const { fill, ...rest } = column;
    const shown = fill === undefined || plan?.shape.columns.some((sent) => sent.id === column.id && sent.fill === fill);
    return shown ? column : rest;
  });
  const stored = { ...source, shape: { ...source.shape, columns } };
  return {
    source: stored,
    mapping,
    copy: toStoredCopy(copy),
    copied,
    estimated,
    rereads: sealKeys(plan, rereads),
    hidden,
    rules: table.rules,
    ruledNames: table.ruledNames,
    suspended: table.suspended,
  };
}

function fits(planner: Planner, { source, ruledNames }: TableState): boolean {
  try {
    planner.plan(source.shape, [], ruledNames);
    return true;
  } catch (error) {
    if (isKind(error, "fatal")) return false;
    throw error;
  }
}
