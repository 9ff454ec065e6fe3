import type { VNode } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { touchesRows } from "../../client/summaries.ts";
import type { ReplayPlan, ReplayReport } from "../../domain/replay.ts";
import { counted } from "../../lib/counts.ts";
import type { JobReply, ReplaySubject } from "../../protocol/jobs.ts";
import { Form } from "../parts/controls.tsx";
import { formatExactTime } from "../parts/exact-time.ts";
import { formatTime } from "../parts/format.ts";
import { useLatestJob } from "../parts/job.tsx";
import { Failed, Findings } from "../parts/notices.tsx";
import { IsAboutPipeline } from "../parts/remedy-link.tsx";
import { type Query, useQuery } from "../state/address.ts";
import { client } from "../state/api.ts";
import { useAction, useResult } from "../state/requests.ts";
import type { Range } from "./change-range.ts";
import { PickedChange } from "./picked-change.tsx";
import { BLANK, ReplayFields, requestOf, withSecretsHidden } from "./replay-destination.tsx";
import { ReplayQuestion } from "./replay-plan.tsx";

type Bounds = Omit<ReplaySubject, "destination">;

export function Replay({ id, range }: Readonly<{ id: string; range: Range }>): VNode {
  const query = useQuery();
  const [form, setForm] = useState(BLANK);
  const bounds = boundsOf(range, query);
  const asked = requestOf(form);
  const body = asked && { ...bounds, ...asked };
  const inputs = [id, JSON.stringify([body, range.problems])];
  // The URL may hold a password, so a reload loses it. The last replay of this range is shown until another is typed.
  const fits = ({ request }: JobReply): boolean =>
    form === BLANK && !range.problems && request !== undefined && keyOf(request) === keyOf(bounds);
  const { job, start, view } = useLatestJob<ReplayReport>(id, "replay", { inputs, fits });
  const planning = useAction(inputs);
  const [plan, setPlan] = useResult<ReplayPlan>(inputs);
  const run = (): void => {
    setPlan(undefined);
    if (body) start(() => client.startReplay(id, body));
  };
  const isRefused = plan !== undefined && plan.findings.length > 0;
  const asks = !isRefused && plan?.tables.some(touchesRows);
  // A plan arrives only while the form is as it was, so an edit meanwhile starts nothing.
  useLayoutEffect(() => {
    if (!plan) return;
    setForm(withSecretsHidden);
    if (!isRefused && !asks) run();
  }, [plan]);

  // The form ends the page, so what follows its button would often lie below the screen.
  const news = useRef<HTMLDivElement>(null);
  useEffect(() => {
    if (form !== BLANK && (plan ?? planning.failure ?? job)) news.current?.scrollIntoView({ block: "nearest" });
  }, [plan, planning.failure, job?.state]);

  const running = job?.state === "running";
  const blocked = running || planning.busy || range.problems !== undefined || !body;
  const submit = (): void => {
    if (blocked) return;
    setPlan(undefined);
    planning.run(async () => setPlan(await client.planReplay(id, body)));
  };
  return (
    <Form class="card form replay" submit={submit}>
      <h2>Replay to another database</h2>
      <p class="quiet">
        {range.problems
          ? "A replay needs a valid range. Correct the marked time above."
          : `Writes the kept changes ${describe(bounds)}. The pipeline is not touched.`}
        {!query.picked && " To end just before or after one change, pick it in the list."}
      </p>
      {query.picked && <PickedChange id={id} position={query.picked} />}
      <ReplayFields form={form} set={setForm} />
      <button class="primary" aria-disabled={blocked}>
        Replay
      </button>
      <div class="replay-news" ref={news}>
        <IsAboutPipeline.Provider value={false}>
          {planning.busy && <p role="status">Working out what the replay would do…</p>}
          <Failed failure={planning.failure} />
          <Findings findings={plan?.findings ?? []} />
          {plan && asks && <ReplayQuestion plan={plan} accept={run} reject={() => setPlan(undefined)} />}
          {(running || !(planning.busy || planning.failure || plan)) && (
            <>
              {view}
              {job && <Outcome job={job} />}
            </>
          )}
        </IsAboutPipeline.Provider>
      </div>
    </Form>
  );
}

function Outcome({ job: { result, request, startedAt } }: { readonly job: JobReply<ReplayReport> }): VNode | null {
  if (!result) return null;
  const { events, rejected, warnings } = result;
  return (
    <>
      <p class={events === 0 || rejected > 0 || warnings.length > 0 ? "notice warning" : "notice good"} role="status">
        {counted(events, "change")} written{rejected > 0 && `, and ${counted(rejected, "rejected change")} skipped`}.{" "}
        {request &&
          `The replay to ${request.destination} began at ${formatTime(startedAt)}, with the changes ${describe(request)}.`}
      </p>
      <Findings findings={warnings} />
    </>
  );
}

/** From and Until often serve only to find a change, so a picked one ends a replay that begins at the first copy. */
function boundsOf({ table, since, until }: Range, { picked, end, start }: Query): Bounds {
  const tables = table ? [table] : undefined;
  if (!picked) return { tables, since, until };
  return { tables, since: start ? since : undefined, [end === "after" ? "through" : "before"]: picked };
}

function keyOf({ tables, after, since, until, before, through }: Bounds): string {
  return JSON.stringify([tables, after, since, until, before, through]);
}

function describe({ tables, after, since, until, before, through }: Bounds): string {
  const start = since ? formatExactTime(since) : after ? `the position ${after}` : "the first copy";
  const side = before ? "before" : through && "after";
  const end = side ? `just ${side} the picked change` : until ? formatExactTime(until) : "the newest";
  return `of ${tables?.join(", ") ?? "all tables"}, from ${start} until ${end}`;
}
