import type { VNode } from "preact";
import { Badge } from "../parts/badges.tsx";
import { formatExactTime } from "../parts/exact-time.ts";
import { Failed } from "../parts/notices.tsx";
import { RowValues } from "../parts/row-values.tsx";
import { changeQuery, useQuery } from "../state/address.ts";
import { client } from "../state/api.ts";
import { useLoaded } from "../state/requests.ts";

export const NOTHING_PICKED = { picked: undefined, end: undefined, start: undefined };

/** The change at which a replay is to end, and on which side of it. */
export function PickedChange({ id, position }: Readonly<{ id: string; position: string }>): VNode {
  const { end = "before", start, since } = useQuery();
  const { value, failure } = useLoaded(
    (signal) => client.changePage(id, { order: "newest", through: position, limit: 1, signal }),
    [id, position],
  );
  const change = value?.items.find((each) => each.position === position);
  const choose = (choice: Record<string, string | undefined>) => (): void => changeQuery(choice, { replace: true });
  return (
    <fieldset class="picked">
      <legend>The picked change</legend>
      <div class="bar">
        {change && (
          <>
            <time dateTime={change.committedAt}>{formatExactTime(change.committedAt)}</time>
            <code>{change.table}</code>
            <Badge word={change.operation} />
          </>
        )}
        {value && !change && <span class="bad">This change is no longer kept.</span>}
        <button type="button" class="last" onClick={() => changeQuery(NOTHING_PICKED)}>
          Unpick
        </button>
      </div>
      <Failed failure={failure} />
      {change && <RowValues row={change.after ?? change.before ?? {}} before={change.before} />}
      <div class="bar choices">
        {["before", "after"].map((side) => (
          <label>
            <input type="radio" name="end" checked={end === side} onChange={choose({ end: side })} />
            End just {side} it
          </label>
        ))}
        {since && (
          <label>
            <input type="checkbox" checked={!!start} onChange={choose({ start: start ? undefined : "since" })} />
            Begin where the list does, not at the first copy
          </label>
        )}
      </div>
      <small>
        {change?.operation === "snapshot"
          ? "Rows that a copy read at one moment count as one transaction. "
          : "A replay writes only whole transactions. "}
        {end === "before"
          ? "It leaves out all of this change's transaction, also the changes that come ahead of this one."
          : "It includes all of this change's transaction, also the changes that follow this one."}
      </small>
    </fieldset>
  );
}
