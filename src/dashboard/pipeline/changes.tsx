import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import type { KeptChange } from "../../domain/replay.ts";
import { counted } from "../../lib/counts.ts";
import { Badge } from "../parts/badges.tsx";
import { Grid } from "../parts/controls.tsx";
import { formatExactTime } from "../parts/exact-time.ts";
import { Empty, Failed, Loading } from "../parts/notices.tsx";
import { Pager } from "../parts/pager.tsx";
import { RowValues } from "../parts/row-values.tsx";
import { TimeField } from "../parts/time-field.tsx";
import { changeQuery, useQuery } from "../state/address.ts";
import { useLoaded } from "../state/requests.ts";
import { isNewest, listReader, type Place } from "./change-list.ts";
import { type Range, rangeIn } from "./change-range.ts";
import { NOTHING_PICKED } from "./picked-change.tsx";
import { Replay } from "./replay.tsx";
import { TableChoice } from "./table-choice.tsx";

const POLL_MS = 1000;
const NEWEST: Place = { before: undefined, through: undefined, after: undefined, oldest: undefined };

export function Changes({ id }: { readonly id: string }): VNode {
  const query = useQuery();
  const range = rangeIn(query);
  const time = (name: "since" | "until", label: string): VNode => (
    <TimeField
      label={label}
      value={query[name] ?? ""}
      problem={range.problems?.[name]}
      change={(value, replace) => changeQuery({ ...NEWEST, [name]: value }, { replace })}
    />
  );
  return (
    <>
      <section class="card changes" aria-label="Changes">
        <div class="filters">
          <TableChoice id={id} table={range.table} choose={(table) => changeQuery({ ...NEWEST, table })} />
          {time("since", "From")}
          {time("until", "Until")}
        </div>
        {range.problems ? (
          <Empty title="Correct the marked time, or clear it" />
        ) : (
          <ChangesInRange id={id} range={range} place={query} picked={query.picked} />
        )}
      </section>
      <Replay id={id} range={range} />
    </>
  );
}

interface ListProps {
  readonly id: string;
  readonly range: Range;
  readonly place: Place;
  /** The position of the change at which a replay is to end. */
  readonly picked: string | undefined;
}

function ChangesInRange({ id, range, place, picked }: ListProps): VNode {
  const { table, since, until } = range;
  const { before, through, after, oldest } = place;
  // A list that moved on would take the picked change out of view.
  const follows = isNewest(place) && !picked;
  const read = useMemo(() => listReader(id, range, place), [id, table, since, until, before, through, after, oldest]);
  const { value: list, failure } = useLoaded(read, [read], follows ? POLL_MS : undefined);
  const [first, last] = [list?.items[0]?.position, list?.items.at(-1)?.position];
  const turnTo = (to: Place) => (): void => changeQuery({ ...NEWEST, ...to });
  const follow = (): void => changeQuery({ ...NEWEST, ...NOTHING_PICKED });
  return (
    <>
      <div class="bar">
        <span class="quiet">
          {follows && !until ? "Live, newest first." : "Newest first."}
          {list && ` ${counted(list.items.length, "change")}.`} Times are in{" "}
          {Intl.DateTimeFormat().resolvedOptions().timeZone}.
          {list?.gap && !list.hasOlder && " Older changes are no longer kept."}
        </span>
        <Pager
          turns={{
            [follows ? "Hold" : "Follow"]: follows ? first !== undefined && turnTo({ through: first }) : follow,
            Newer: list?.hasNewer && turnTo({ after: first }),
            Older: list?.hasOlder && turnTo(last ? { before: last } : { through: after }),
            Oldest: list?.hasOlder && turnTo({ oldest: "true" }),
          }}
        />
      </div>
      <Failed failure={failure} />
      {!list && !failure && <Loading />}
      {list?.items.length === 0 && (
        <Empty title={since || until || !follows ? "No changes in this range" : "No changes are kept yet"} />
      )}
      {list && list.items.length > 0 && (
        <Grid columns={["Committed", "Table", "Operation", "Row"]}>
          {list.items.map((change) => (
            <ChangeRow
              key={change.position}
              change={change}
              picked={change.position === picked}
              pick={() => changeQuery({ picked: change.position }, { replace: !!picked })}
            />
          ))}
        </Grid>
      )}
    </>
  );
}

function ChangeRow({
  change,
  picked,
  pick,
}: Readonly<{ change: KeptChange; picked: boolean; pick: () => void }>): VNode {
  const { position, committedAt, table, operation, before, after } = change;
  const time = formatExactTime(committedAt);
  return (
    <tr>
      <td>
        <input
          type="radio"
          name="change"
          aria-label={`Pick the ${operation} of ${time}`}
          checked={picked}
          onChange={pick}
        />
        <time dateTime={committedAt} title={`Position ${position}`}>
          {time}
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
  );
}
