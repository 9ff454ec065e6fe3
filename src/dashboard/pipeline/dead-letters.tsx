import type { VNode } from "preact";
import { countOutcomes } from "../../client/summaries.ts";
import type { DeadLetterStatus } from "../../domain/dead-letter.ts";
import type { DeadLetterReply } from "../../protocol/dead-letters.ts";
import type { LiveStatus } from "../../protocol/status.ts";
import { Button } from "../parts/controls.tsx";
import { Choice } from "../parts/fields.tsx";
import { Empty, Failed, Loading } from "../parts/notices.tsx";
import { Pager } from "../parts/pager.tsx";
import { changeQuery, type Query, useQuery } from "../state/address.ts";
import { client } from "../state/api.ts";
import { useAction, useLoaded, useResult } from "../state/requests.ts";
import { DeadLetter } from "./dead-letter.tsx";
import { TableChoice } from "./table-choice.tsx";

const PAGE = 50;
/** The count of pending dead letters stays the same when one supersedes another, so the list is polled. */
const POLL_MS = 1500;
const STATUSES = Object.fromEntries(
  ["pending", "replayed", "superseded", "discarded", "any"].map((each) => [each, each]),
);
const FIRST_PAGE = { after: undefined, before: undefined, letter: undefined };
const FORCE_QUESTION = "This pipeline was cut over. Replay, and overwrite what the application may have written since?";

interface Page {
  readonly items: readonly DeadLetterReply[];
  readonly hasEarlier: boolean;
  readonly hasLater: boolean;
}

export function DeadLetters({ status }: { readonly status: LiveStatus }): VNode {
  const { pipelineId: id, deadLetters: pending, cutOver } = status;
  const query = useQuery();
  const { table, letter, status: wanted = "pending" } = query;
  const inputs = [id, JSON.stringify(query)];
  const action = useAction([...inputs, status.status, status.breaker, cutOver]);
  const [handled, setHandled] = useResult<readonly DeadLetterReply[]>(inputs);
  const { value: page, failure } = useLoaded((signal) => readPage(id, query, signal), inputs, POLL_MS, [
    pending,
    handled,
  ]);
  const handle =
    (work: () => Promise<DeadLetterReply | { readonly items: readonly DeadLetterReply[] }>) => async () => {
      setHandled(undefined);
      const reply = await work();
      setHandled("items" in reply ? reply.items : [reply]);
    };
  const force = cutOver !== null || undefined;
  const replaying = { action, question: force && FORCE_QUESTION };
  const discarding = { action, kind: "danger" } as const;
  return (
    <section class="card dead-letters">
      {letter ? (
        <a href={`/pipelines/${id}/dead-letters`}>← All pending dead letters</a>
      ) : (
        <div class="filters">
          <Choice
            label="Status"
            options={STATUSES}
            value={wanted}
            choose={(chosen) => changeQuery({ ...FIRST_PAGE, status: chosen })}
          />
          <TableChoice id={id} table={table} choose={(name) => changeQuery({ ...FIRST_PAGE, table: name })} />
          <div class="bar last">
            <Button
              {...replaying}
              unavailable={pending === 0}
              work={handle(() => client.replayDeadLetters(id, { table, force }))}
            >
              Replay all
            </Button>
            <Button
              {...discarding}
              unavailable={pending === 0}
              question={`Discard every pending dead letter of ${table ?? id}? Their changes will never be written.`}
              work={handle(() => client.discardDeadLetters(id, { table }))}
            >
              Discard all
            </Button>
          </div>
        </div>
      )}
      <Failed failure={failure} />
      {!page && !failure && <Loading />}
      {page?.items.length === 0 && (
        <Empty title={emptyTitle(query)}>
          <p>A row that the destination rejects is kept here, and the pipeline continues.</p>
        </Empty>
      )}
      {page?.items.map((each) => (
        <DeadLetter key={each.id} id={id} deadLetter={each}>
          <Button {...replaying} work={handle(() => client.replayDeadLetter(id, each.id, { force }))}>
            Replay
          </Button>
          <Button
            {...discarding}
            question="Discard this dead letter? Its change will never be written."
            work={handle(() => client.discardDeadLetter(id, each.id))}
          >
            Discard
          </Button>
        </DeadLetter>
      ))}
      <div class="in-view">
        <Failed failure={action.failure} />
        {action.busy && (
          <p class="notice" role="status">
            Waiting for the destination…
          </p>
        )}
        {handled && !isOvertaken(handled, page, pending) && <Outcome handled={handled} />}
        {(page?.hasLater || query.after || query.before) && <Pages page={page} />}
      </div>
    </section>
  );
}

function Outcome({ handled }: { readonly handled: readonly DeadLetterReply[] }): VNode {
  return (
    <p class={handled.some(({ status }) => status === "pending") ? "notice warning" : "notice good"} role="status">
      {handled.length === 1 && <b>#{handled[0]!.id}: </b>}
      {countOutcomes(handled) || "No dead letter was pending"}.
    </p>
  );
}

function Pages({ page }: { readonly page: Page | undefined }): VNode {
  const turnTo = (place: Query) => (): void => {
    changeQuery({ ...FIRST_PAGE, ...place });
    scrollTo(0, 0);
  };
  const [first, last] = [page?.items[0], page?.items.at(-1)];
  return (
    <Pager
      turns={{
        "Previous page": page?.hasEarlier && turnTo({ before: first?.id.toString() }),
        "Next page": page?.hasLater && turnTo({ after: last?.id.toString() }),
      }}
    />
  );
}

async function readPage(id: string, query: Query, signal: AbortSignal): Promise<Page> {
  const { table, letter, status = "pending" } = query;
  if (letter)
    return { items: [await client.deadLetter(id, Number(letter), { signal })], hasEarlier: false, hasLater: false };
  const [after, before] = [query.after, query.before].map((text) => (text ? Number(text) : undefined));
  const filter = { table, status: status === "any" ? undefined : (status as DeadLetterStatus) };
  const { items } = await client.deadLetters(id, { ...filter, after, before, limit: PAGE + 1, signal });
  const more = items.length > PAGE;
  if (before !== undefined) return { items: items.slice(-PAGE), hasEarlier: more, hasLater: true };
  return { items: items.slice(0, PAGE), hasEarlier: after !== undefined, hasLater: more };
}

/** "Rejected again" is no longer the news once such a dead letter has been replayed elsewhere, or superseded. */
function isOvertaken(handled: readonly DeadLetterReply[], page: Page | undefined, pending: number): boolean {
  const rejected = handled.filter(({ status }) => status === "pending");
  if (rejected.length === 0 || !page) return false;
  const statuses = new Map(page.items.map(({ id, status }) => [id, status]));
  const isWhole = !page.hasEarlier && !page.hasLater && page.items.some(({ status }) => status === "pending");
  return pending === 0 || rejected.some(({ id }) => (statuses.has(id) ? statuses.get(id) !== "pending" : isWhole));
}

function emptyTitle({ status = "pending", table, after, before }: Query): string {
  const kind = status === "any" ? "dead letters" : `${status} dead letters`;
  return `No ${kind}${table ? ` of ${table}` : ""}${(after ?? before) ? " on this page" : ""}`;
}
