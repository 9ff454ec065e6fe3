import type { VNode } from "preact";
import { useMemo, useState } from "preact/hooks";
import { activeStates, describeChange } from "../../client/summaries.ts";
import type { HistoryItem } from "../../protocol/history.ts";
import type { LiveStatus } from "../../protocol/status.ts";
import { formatTime } from "../parts/format.ts";
import { Failed, Loading } from "../parts/notices.tsx";
import { client } from "../state/api.ts";
import { useLoaded } from "../state/requests.ts";
import { Statechart } from "../statechart/statechart.tsx";

const PAGE = 100;
const LATER_KEYS = new Set(["ArrowUp", "ArrowLeft"]);
const EARLIER_KEYS = new Set(["ArrowDown", "ArrowRight"]);

export function Inspector({ status }: { readonly status: LiveStatus }): VNode {
  const [picked, pick] = useState<HistoryItem | null>(null);
  // The list holds the events after this sequence number. While it is null, the list shows the latest page.
  const [listedAfter, listAfter] = useState<number | null>(null);
  const after = Math.max(0, listedAfter ?? status.sequence - PAGE);
  const { value, failure } = useEvents(status, after);
  const choose = (item: HistoryItem): void => {
    pick(item);
    // Earlier events are loaded ahead of the arrow keys.
    listAfter(item.sequence - after < PAGE / 2 ? after - PAGE : after);
  };
  // Radio buttons wrap around, from the first event to the latest.
  const stopAtEnds = (event: KeyboardEvent): void => {
    const end = LATER_KEYS.has(event.key) ? value?.at(-1) : EARLIER_KEYS.has(event.key) ? value?.[0] : undefined;
    if (end && (event.target as HTMLInputElement).value === String(end.sequence)) event.preventDefault();
  };
  return (
    <section class={picked ? "card inspector past" : "card inspector"}>
      <div>
        <div class="bar">
          <h2>Statechart</h2>
          <span class="quiet" role="status">
            {picked ? `After event ${picked.sequence}, at ${formatTime(picked.at)}` : "Now"}:{" "}
            {activeStates(picked?.state ?? status.state).join(" · ")}
          </span>
          {(picked !== null || listedAfter !== null) && (
            <button class="last" onClick={() => (pick(null), listAfter(null))}>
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
        {value?.length === 0 && <p class="empty">Nothing has happened yet.</p>}
        <fieldset aria-label="Stored events" onKeyDown={stopAtEnds}>
          {value?.toReversed().map((item) => (
            <label key={item.sequence}>
              <input
                type="radio"
                name="event"
                value={item.sequence}
                checked={item.sequence === picked?.sequence}
                onChange={() => choose(item)}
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
          {after > 0 && <button onClick={() => listAfter(after - PAGE)}>Earlier events</button>}
        </fieldset>
      </div>
    </section>
  );
}

/** The stored events after the sequence number `after`, oldest first. An event never changes, so each is read once. */
function useEvents({ pipelineId: id, sequence }: LiveStatus, after: number) {
  const known = useMemo(() => new Map<number, HistoryItem>(), [id]);
  const load = async (signal: AbortSignal): Promise<HistoryItem[]> => {
    const wanted = Array.from({ length: sequence - after }, (_, index) => after + 1 + index);
    const missing = wanted.filter((each) => !known.has(each));
    if (missing.length > 0) {
      const query = { after: missing[0]! - 1, limit: missing.at(-1)! - missing[0]! + 1 };
      for (const item of (await client.history(id, { ...query, signal })).items) known.set(item.sequence, item);
    }
    return wanted.flatMap((each) => known.get(each) ?? []);
  };
  return useLoaded(load, [id], undefined, [after, sequence]);
}
