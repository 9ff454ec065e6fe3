import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { counted, formatCount } from "../../lib/counts.ts";
import { Badge } from "../parts/badges.tsx";
import { Button, Grid } from "../parts/controls.tsx";
import { Failed, Loading } from "../parts/notices.tsx";
import { client } from "../state/api.ts";
import { useAction, useLoaded } from "../state/requests.ts";

const MAX_SHOWN = 200;

export function Tables({ id }: { readonly id: string }): VNode {
  const action = useAction();
  const [filter, setFilter] = useState("");
  const { value, failure } = useLoaded((signal) => client.tables(id, { signal }), [id], 1500);
  const found = value?.items.filter(({ table }) => table.toLowerCase().includes(filter.toLowerCase())) ?? [];
  return (
    <section class="card">
      <div class="bar">
        <h2>Tables</h2>
        <input
          class="last"
          type="search"
          aria-label="Filter tables"
          placeholder="Filter"
          onInput={(event) => setFilter(event.currentTarget.value)}
        />
        <Button action={action} question="Copy every table again?" work={() => client.resync(id)}>
          Copy everything again
        </Button>
      </div>
      <Failed failure={action.failure ?? failure} />
      {!value && !failure && <Loading />}
      {value && found.length === 0 && (
        <p class="empty">{filter ? "No table matches." : "Tables appear once the pipeline has started."}</p>
      )}
      {found.length > 0 && (
        <Grid columns={["Table", "State", "Copy", "Events", "Actions"]}>
          {found.slice(0, MAX_SHOWN).map(({ table, state, copied, estimated, eventCount }) => (
            <tr key={table}>
              <th scope="row">
                <code>{table}</code>
              </th>
              <td>
                <Badge word={state} />
              </td>
              <td>
                <progress
                  aria-label="Copied"
                  value={state === "streaming" ? 1 : Math.min(0.99, copied / Math.max(estimated, 1))}
                />{" "}
                {state === "streaming"
                  ? counted(copied, "row")
                  : `${formatCount(copied)} of about ${formatCount(Math.max(estimated, copied))}`}
              </td>
              <td>{formatCount(eventCount)}</td>
              <td>
                <Button
                  action={action}
                  question={`Copy ${table} again?`}
                  work={() => client.resync(id, { tables: [table] })}
                >
                  Copy again
                </Button>
              </td>
            </tr>
          ))}
        </Grid>
      )}
      {found.length > MAX_SHOWN && (
        <p class="quiet">And {formatCount(found.length - MAX_SHOWN)} more. Use the filter to find them.</p>
      )}
    </section>
  );
}
