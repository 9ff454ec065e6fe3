import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { countOutcomes } from "../../client/summaries.ts";
import { counted } from "../../lib/counts.ts";
import type { DeadLetterReply } from "../../protocol/dead-letters.ts";
import { Badge } from "../parts/badges.tsx";
import { Button } from "../parts/controls.tsx";
import { formatTime } from "../parts/format.ts";
import { Empty, Failed, Loading, Notice } from "../parts/notices.tsx";
import { RowValues } from "../parts/row-values.tsx";
import { client } from "../state/api.ts";
import { useAction, useLoaded } from "../state/requests.ts";
import { TableChoice } from "./table-choice.tsx";

const PAGE = 50;
const STATUSES = ["pending", "replayed", "superseded", "discarded", ""];

export function DeadLetters({ id, pending }: { readonly id: string; readonly pending: number }): VNode {
  const action = useAction();
  const [filter, setFilter] = useState({ status: "pending", table: "", after: 0 });
  const [handled, setHandled] = useState<readonly DeadLetterReply[]>();
  const query = { ...filter, status: filter.status as DeadLetterReply["status"], limit: PAGE + 1 };
  const { value, failure } = useLoaded(
    (signal) => client.deadLetters(id, { ...query, signal }),
    [id, JSON.stringify(query)],
    undefined,
    [pending, handled],
  );
  const deadLetters = value?.items.slice(0, PAGE) ?? [];
  const handleAll = (method: "replayDeadLetters" | "discardDeadLetters") => async () =>
    setHandled((await client[method](id, { table: filter.table })).items);
  const handleOne = (method: "replayDeadLetter" | "discardDeadLetter", letter: number) => async () =>
    setHandled([await client[method](id, letter)]);
  return (
    <section class="card">
      <div class="bar">
        <select
          aria-label="Status"
          value={filter.status}
          onChange={(event) => setFilter({ ...filter, status: event.currentTarget.value, after: 0 })}
        >
          {STATUSES.map((status) => (
            <option value={status}>{status || "any status"}</option>
          ))}
        </select>
        <TableChoice id={id} table={filter.table} choose={(table) => setFilter({ ...filter, table, after: 0 })} />
        <div class="bar last">
          <Button action={action} unavailable={pending === 0} work={handleAll("replayDeadLetters")}>
            Replay all
          </Button>
          <Button
            action={action}
            unavailable={pending === 0}
            kind="danger"
            question={`Discard every pending dead letter of ${filter.table || id}? Their changes will never be written.`}
            work={handleAll("discardDeadLetters")}
          >
            Discard all
          </Button>
        </div>
      </div>
      <Failed failure={action.failure ?? failure} />
      {handled && (
        <p class={handled.some(({ status }) => status === "pending") ? "notice warning" : "notice good"} role="status">
          {`${countOutcomes(handled) || "No dead letter was pending"}.`}
        </p>
      )}
      {!value && !failure && <Loading />}
      {value && deadLetters.length === 0 && (
        <Empty title={`No ${filter.status} dead letters`}>
          <p>A row that the destination rejects is kept here, and the pipeline continues.</p>
        </Empty>
      )}
      {deadLetters.map((deadLetter) => (
        <article class="entry" key={deadLetter.id}>
          <div class="bar">
            <b>#{deadLetter.id}</b>
            <code>{deadLetter.table}</code>
            <Badge word={deadLetter.operation} />
            <Badge word={deadLetter.status} />
            <span class="quiet">
              {formatTime(deadLetter.createdAt)} · {counted(deadLetter.attempts, "attempt")} ·{" "}
              {counted(deadLetter.replayCount, "replay")}
            </span>
            {deadLetter.status === "pending" && (
              <div class="bar last">
                <Button action={action} work={handleOne("replayDeadLetter", deadLetter.id)}>
                  Replay
                </Button>
                <Button
                  action={action}
                  kind="danger"
                  question="Discard this dead letter? Its change will never be written."
                  work={handleOne("discardDeadLetter", deadLetter.id)}
                >
                  Discard
                </Button>
              </div>
            )}
          </div>
          <RowValues row={deadLetter.row} />
          {deadLetter.abridged && (
            <p class="quiet">
              Large values are left out. <code>{`syncflow dlq show ${id} ${deadLetter.id}`}</code> shows them.
            </p>
          )}
          <Notice problem={deadLetter.error} level="warning" />
        </article>
      ))}
      <div class="bar">
        {filter.after > 0 && <button onClick={() => setFilter({ ...filter, after: 0 })}>First page</button>}
        {value && value.items.length > PAGE && (
          <button onClick={() => setFilter({ ...filter, after: deadLetters.at(-1)!.id })}>Next page</button>
        )}
      </div>
    </section>
  );
}
