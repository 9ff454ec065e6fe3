import type { Operation } from "../../domain/change.ts";
import type { DeadLetter } from "../../domain/dead-letter.ts";
import { hasAbsent, NULL_FIELD, splitFields, UNFIT_MARK } from "../../domain/row.ts";
import type { StateStore } from "../../domain/state-store.ts";
import { MODE_COLUMNS } from "../../domain/table.ts";
import type { Tap } from "../delivery/open-destination.ts";
import { goneColumns } from "../tables/hidden-columns.ts";
import type { Planner } from "../tables/planner.ts";
import { rowsOf } from "./rows.ts";

/** Call it for a dead letter that was just replayed, before that commits. */
export type PublishLate = (deadLetter: DeadLetter) => Promise<void>;

/** The change topic has had every rejected change but those with an unfit value. It gets these when they are replayed. */
export function lateRecords(tap: Tap | null, state: StateStore, planner: Planner): PublishLate {
  let loading: ReturnType<StateStore["load"]> | undefined;
  return async (deadLetter) => {
    const { tableId, origin } = deadLetter;
    if (!tap || !origin || ![deadLetter.before, deadLetter.after].some((row) => row?.includes(UNFIT_MARK))) return;
    const stored = (await (loading ??= state.load()))?.tables.find((each) => each.state.source.shape.id === tableId);
    if (!stored) return;
    const { source, hidden = [], ruledNames } = stored.state;
    const table = planner.plan(source.shape, goneColumns(hidden, source.shape, source.shape), ruledNames).shape;
    const rows = rowsOf(deadLetter, table);
    const operation = sourceOperation(deadLetter);
    const [before, after] = operation === "delete" ? [rows.before ?? rows.after, null] : [rows.before, rows.after];
    const flags = { partial: after !== null && hasAbsent(after), presenceUnknown: false, markedUnfit: true } as const;
    await tap([{ ...origin, ...flags, table, operation, before, after, count: 1, replayed: true }]);
  };
}

/** An `append` table gets each change as an insert, and a `soft-delete` table gets a delete as an update. */
function sourceOperation({ operation, columns, after }: DeadLetter): Operation {
  const fields = after === null ? [] : splitFields(Buffer.from(after));
  const [logged, deletedAt] = (["append", "soft-delete"] as const).map(
    (mode) => fields[columns.findIndex(({ id }) => id === MODE_COLUMNS[mode][0]!.id)],
  );
  return (logged as Operation | undefined) ?? ((deletedAt ?? NULL_FIELD) === NULL_FIELD ? operation : "delete");
}
