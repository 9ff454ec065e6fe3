import type { VNode } from "preact";
import { REPLAY_EFFECTS, touchesRows } from "../../client/summaries.ts";
import type { ReplayPlan } from "../../domain/replay.ts";
import { counted, formatCount } from "../../lib/counts.ts";
import { Grid } from "../parts/controls.tsx";

interface Props {
  readonly plan: ReplayPlan;
  readonly accept: () => void;
  readonly reject: () => void;
}

/** Asks before a replay removes or overwrites rows. The tables that it would do that to come first. */
export function ReplayQuestion({ plan, accept, reject }: Props): VNode {
  const touched = plan.tables.filter(touchesRows);
  return (
    <div class="replay-plan stacked" role="group" aria-label="Plan">
      <p class="notice warning" role="alert">
        This replay removes or overwrites rows in {counted(touched.length, "table")} of its destination. Nothing has
        been written yet.
      </p>
      <Grid columns={["Destination table", "Changes", "What happens"]}>
        {[...touched, ...plan.tables.filter((table) => !touchesRows(table))].map((table) => (
          <tr>
            <th scope="row">
              <code>{table.target}</code>
            </th>
            <td data-label="Changes">{formatCount(table.changes)}</td>
            <td class={touchesRows(table) ? "wide bad" : "wide"}>{REPLAY_EFFECTS[table.effect]}</td>
          </tr>
        ))}
      </Grid>
      <div class="bar">
        <button type="button" class="danger" onClick={accept}>
          Replay and change these rows
        </button>
        <button type="button" onClick={reject}>
          Cancel
        </button>
      </div>
    </div>
  );
}
