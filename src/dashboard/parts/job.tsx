import type { VNode } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import type { TaskProgress } from "../../domain/task.ts";
import { counted } from "../../lib/counts.ts";
import type { JobReply } from "../../protocol/jobs.ts";
import { client } from "../state/api.ts";
import { type Inputs, useAction, useLoaded, useResult } from "../state/requests.ts";
import { Button } from "./controls.tsx";
import { formatTime } from "./format.ts";
import { Failed, Notice } from "./notices.tsx";

interface LatestJob<Result> {
  readonly job: JobReply<Result> | undefined;
  readonly start: (begin: () => Promise<JobReply<Result>>) => void;
  /** Shows the job's progress, or why it failed. */
  readonly view: VNode;
}

interface JobOptions<Result> {
  /** The fields and the state that a new job would start from. A refusal or a failure goes when they change. */
  readonly inputs?: Inputs;
  /** Whether a job that ended earlier answers what the page now asks. By default every one does. */
  readonly fits?: (job: JobReply<Result>) => boolean;
}

/** The job is read from the node, so it is still shown after a visit to another page, and after a reload. */
export function useLatestJob<Result>(
  id: string,
  kind: JobReply["kind"],
  { inputs = [], fits = () => true }: JobOptions<Result> = {},
): LatestJob<Result> {
  const action = useAction(inputs);
  // The id of the job that was seen running under the present inputs.
  const [watched, watch] = useResult<string>(inputs);
  const [started, setStarted] = useState<JobReply<Result>>();
  // A list that was read before the start lacks the new job, so it is dropped.
  const load = (signal: AbortSignal) => client.jobs(id, { signal });
  const jobs = useLoaded(load, [id, started], 1000);
  const latest = jobs.value ? (jobs.value.items as JobReply<Result>[]).findLast((each) => each.kind === kind) : started;
  const running = latest?.state === "running";
  useLayoutEffect(() => {
    if (running && latest.id !== watched) watch(latest.id);
  });
  const changed = useHasChanged(inputs);
  const isCurrent = latest && (latest.id === watched || (fits(latest) && !(latest.error && changed)));
  const job = running || (isCurrent && !action.busy && !action.failure) ? latest : undefined;

  const start = (begin: () => Promise<JobReply<Result>>): void => action.run(async () => setStarted(await begin()));
  const view = (
    <>
      <Failed failure={action.failure ?? jobs.failure} />
      {job?.error && (
        <>
          <p class="quiet">
            The {kind} that began at {formatTime(job.startedAt)} did not finish.
          </p>
          <Notice problem={job.error} level={job.state === "cancelled" ? "warning" : "error"} />
        </>
      )}
      {job?.state === "running" && (
        <div class="bar">
          <progress value={job.progress?.share ?? 0} aria-label="Progress" />
          <span>{describeProgress(job.progress)}</span>
          <Button action={action} work={() => client.cancelJob(id, job.id)}>
            Cancel
          </Button>
        </div>
      )}
    </>
  );
  return { job, start, view };
}

function useHasChanged(inputs: Inputs): boolean {
  const present = useMemo(() => ({}), [...inputs]);
  return useRef(present).current !== present;
}

function describeProgress(progress: TaskProgress | null): string {
  if (!progress) return "Starting";
  const { stage, table, count } = progress;
  return {
    waiting: "Waiting for copies, and for transactions that are open at the source",
    comparing: `Comparing ${table}: ${counted(count, "row")} so far`,
    locating: `Finding the rows of ${table} that differ`,
    repairing: "Repairing",
    writing: `Writing: ${counted(count, "change")} so far`,
  }[stage];
}
