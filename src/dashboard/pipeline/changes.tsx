import type { VNode } from "preact";
import { useMemo, useState } from "preact/hooks";
import type { ChangePage, KeptChange } from "../../domain/replay.ts";
import { Badge } from "../parts/badges.tsx";
import { Grid } from "../parts/controls.tsx";
import { formatTime } from "../parts/format.ts";
import { Empty, Failed, Loading } from "../parts/notices.tsx";
import { RowValues } from "../parts/row-values.tsx";
import { client } from "../state/api.ts";
import { useLoaded } from "../state/requests.ts";
import { Replay } from "./replay.tsx";
import { TableChoice } from "./table-choice.tsx";

const PAGE = 100;
const TAIL_PAGE = 1000;

type Range = Readonly<{ table: string; since?: string; until?: string; after?: string }>;
type Read = (query: Partial<Range> & { limit: number }, signal: AbortSignal) => Promise<ChangePage>;

export function Changes({ id }: { readonly id: string }): VNode {
  const [range, setRange] = useState<Range>({ table: "" });
  const [frozen, setFrozen] = useState<ChangePage>();
  const live = !range.since && !range.until;
  const load = useMemo(() => {
    const read: Read = (query, signal) => client.changePage(id, { ...range, ...query, signal });
    return live ? tail(read) : (signal: AbortSignal) => read({ limit: PAGE }, signal);
  }, [range]);
  const { value, failure } = useLoaded(load, [load], live ? 1000 : undefined);
  const page = frozen ?? value;
  const narrow = (more: Partial<Range>): void => {
    setFrozen(undefined);
    setRange({ ...range, after: undefined, ...more });
  };
  const time = (name: "since" | "until", label: string): VNode => (
    <label class="bar">
      {label}
      <input
        type="datetime-local"
        step="1"
        // Without a maximum, the field accepts six-digit years, which Date cannot parse.
        max="9999-12-31T23:59:59"
        onChange={({ currentTarget: { value: text } }) =>
          narrow({ [name]: text ? new Date(text).toISOString() : undefined })
        }
      />
    </label>
  );
  return (
    <>
      <section class="card changes">
        <div class="bar">
          <TableChoice id={id} table={range.table} choose={(table) => narrow({ table })} />
          {time("since", "From")}
          {time("until", "Until")}
          {live && (
            <button class="last" onClick={() => setFrozen(frozen ? undefined : value)}>
              {frozen ? "Follow" : "Freeze"}
            </button>
          )}
          {!live && page?.more && (
            <button class="last" onClick={() => narrow({ after: page.next ?? undefined })}>
              Next page
            </button>
          )}
        </div>
        <p class="quiet">
          {live ? "Live, newest first." : "Oldest first."}
          {page?.gap &&
            (live
              ? " Changes come faster than this page reads them, so it skips some."
              : " The start of this range is no longer kept.")}
        </p>
        <Failed failure={failure} />
        {!page && !failure && <Loading />}
        {page?.items.length === 0 && <Empty title={live ? "Waiting for changes" : "No changes in this range"} />}
        {page && page.items.length > 0 && (
          <Grid columns={["Committed", "Table", "Operation", "Row"]}>
            {page.items.map(({ position, committedAt, table, operation, before, after }) => (
              <tr key={position}>
                <td>
                  <time dateTime={committedAt} title={`${committedAt}, position ${position}`}>
                    {formatTime(committedAt)}
                  </time>
                </td>
                <td>
                  <code>{table}</code>
                </td>
                <td>
                  <Badge word={operation} />
                </td>
                <td>
                  <RowValues row={after ?? before ?? {}} before={before} />
                </td>
              </tr>
            ))}
          </Grid>
        )}
      </section>
      <Replay id={id} range={range} />
    </>
  );
}

/** Each call returns the newest changes. It starts one minute ago, and skips to the end whenever it falls behind. */
function tail(read: Read): (signal: AbortSignal) => Promise<ChangePage> {
  const since = new Date(Date.now() - 60_000).toISOString();
  let after: string | undefined;
  let items: readonly KeptChange[] = [];
  return async (signal) => {
    const first = after === undefined;
    const page = await read({ ...(first ? { since } : { after }), limit: TAIL_PAGE }, signal);
    after = (page.more ? page.newest : page.next) ?? after;
    if (!(first && page.more)) items = [...page.items.toReversed(), ...items].slice(0, PAGE);
    return { ...page, items, gap: page.more && !first };
  };
}
