import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { activeStates, describeChange } from "../../client/summaries.ts";
import type { HistoryItem } from "../../protocol/history.ts";
import type { LiveStatus } from "../../protocol/status.ts";
import { formatTime } from "../parts/format.ts";
import { Failed, Loading } from "../parts/notices.tsx";
import { client } from "../state/api.ts";
import { useLoaded } from "../state/requests.ts";
import { Statechart } from "../statechart/statechart.tsx";

const PAGE = 100;

export function Inspector({ status }: { readonly status: LiveStatus }): VNode {
  const [picked, pick] = useState<HistoryItem | null>(null);
  // The sequence number at which the page ends, or null while the page shows the latest events.
  const [pageEnd, setPageEnd] = useState<number | null>(null);
  const end = pageEnd ?? status.sequence;
  const query = { after: Math.max(0, end - PAGE), limit: PAGE };
  const { value, failure } = useLoaded(
    (signal) => client.history(status.pipelineId, { ...query, signal }),
    [status.pipelineId, query.after],
    undefined,
    [end],
  );
  return (
    <section class={picked ? "card inspector past" : "card inspector"}>
      <div>
        <div class="bar">
          <h2>Statechart</h2>
          <span class="quiet" role="status">
            {picked ? `After event ${picked.sequence}, at ${formatTime(picked.at)}` : "Now"}:{" "}
            {activeStates(picked?.state ?? status.state).join(" · ")}
          </span>
          {(picked ?? pageEnd) && (
            <button class="last" onClick={() => (pick(null), setPageEnd(null))}>
              Back to live
            </button>
          )}
        </div>
        <div class="scroll" tabindex={0}>
          <Statechart chart={CHART_LAYOUT} state={picked?.state ?? status.state} />
        </div>
      </div>
      <div class="timeline">
        <div class="bar">
          <h2>Stored events</h2>
          <span class="quiet">Pick one to go back</span>
        </div>
        <Failed failure={failure} />
        {!value && !failure && <Loading />}
        {value?.items.length === 0 && <p class="empty">Nothing has happened yet.</p>}
        <fieldset aria-label="Stored events">
          {value?.items.toReversed().map((item) => (
            <label key={item.sequence}>
              <input
                type="radio"
                name="event"
                checked={item.sequence === picked?.sequence}
                onChange={() => pick(item)}
              />
              <span class="quiet">{item.sequence}</span>
              <b class={item.error && "bad"}>{item.type}</b>
              <time class="quiet" dateTime={item.at}>
                {formatTime(item.at)}
              </time>
              <small>{activeStates(item.state).join(" · ")}</small>
              {item.error && item.sequence === picked?.sequence && <small class="bad">{item.error.message}</small>}
              {item.sequence === picked?.sequence &&
                item.changes?.map((change) => <small>{describeChange(change)}</small>)}
            </label>
          ))}
          {end > PAGE && <button onClick={() => setPageEnd(end - PAGE)}>Earlier events</button>}
        </fieldset>
      </div>
    </section>
  );
}
