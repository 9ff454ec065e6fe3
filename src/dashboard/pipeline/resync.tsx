import type { VNode } from "preact";
import type { PlannedCopy } from "../../domain/edit-plan.ts";
import { counted, formatCount } from "../../lib/counts.ts";
import type { LiveStatus } from "../../protocol/status.ts";
import { Button } from "../parts/controls.tsx";
import { Dialog } from "../parts/dialog.tsx";
import { Failed, Loading } from "../parts/notices.tsx";
import { client } from "../state/api.ts";
import { useAction, useLoaded } from "../state/requests.ts";

const MAX_NAMED = 50;

export interface ResyncChoice {
  /** Absent for all tables. */
  readonly tables?: readonly string[];
}

interface Props {
  readonly status: LiveStatus;
  readonly choice: ResyncChoice;
  readonly requested: () => void;
  readonly close: () => void;
}

/** Shows what a resync would do to the destination's rows, and requests it only once that is on the screen. */
export function ResyncDialog({ status, choice: { tables }, requested, close }: Props): VNode {
  const id = status.pipelineId;
  const force = status.cutOver !== null;
  const action = useAction([force]);
  const { value: plan, failure } = useLoaded((signal) => client.planResync(id, { tables, signal }), [id, tables]);
  return (
    <Dialog title={`Resync ${tables?.join(", ") ?? "all tables"}?`} close={close}>
      {!plan && !failure && <Loading />}
      {plan && <Effects copies={plan.items} />}
      {!status.can.copy && (
        <p>If the pipeline has lost its place in the source, it goes on from the oldest record kept.</p>
      )}
      {force ? (
        <p class="notice error">
          This pipeline was cut over. A forced resync waits for a forced start, and then replaces what the application
          has written to the new database with the old database's rows.
        </p>
      ) : (
        status.status !== "RUNNING" && <p class="quiet">It begins when the pipeline runs.</p>
      )}
      <Failed failure={action.failure ?? failure} />
      <div class="bar">
        <button type="button" class="last" autofocus onClick={close}>
          Cancel
        </button>
        <Button
          action={action}
          kind={force ? "danger" : "primary"}
          unavailable={!plan}
          work={() => client.resync(id, { tables, force }).then(requested)}
        >
          {force ? "Force the resync" : "Request the resync"}
        </Button>
      </div>
    </Dialog>
  );
}

function Effects({ copies }: { readonly copies: readonly PlannedCopy[] }): VNode[] {
  if (copies.length === 0) return [<p>No such table has been copied yet.</p>];
  return [...new Set(copies.map(({ effect }) => effect))].map((effect) => {
    const alike = copies.filter((copy) => copy.effect === effect);
    return (
      <section class="entry">
        <p>
          <b>{counted(alike.length, "table")} in the destination.</b> {effect}
        </p>
        <ul>
          {alike.slice(0, MAX_NAMED).map(({ table, target }) => (
            <li>
              <code>{target}</code> {target !== table && <span class="quiet">from {table}</span>}
            </li>
          ))}
          {alike.length > MAX_NAMED && <li>and {formatCount(alike.length - MAX_NAMED)} more</li>}
        </ul>
      </section>
    );
  });
}
