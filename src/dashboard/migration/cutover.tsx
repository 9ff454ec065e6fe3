import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { VerifyReport } from "../../domain/verification.ts";
import type { LiveStatus } from "../../protocol/status.ts";
import type { WithChildren } from "../parts/controls.tsx";
import { Dialog } from "../parts/dialog.tsx";
import { Choice, Tick } from "../parts/fields.tsx";
import { formatTime } from "../parts/format.ts";
import { useLatestJob } from "../parts/job.tsx";
import { Failed } from "../parts/notices.tsx";
import { summarise, toneOf } from "../pipeline/verdicts.ts";
import { client } from "../state/api.ts";
import { useIsLive } from "../state/store.ts";
import type { CutoverAttempt, CutoverOptions } from "./attempt.ts";
import { obstaclesOf } from "./progress.ts";

const TIMEOUTS = { "1m": "1 minute", "10m": "10 minutes", "1h": "1 hour" };

type Props = Readonly<{ status: LiveStatus; attempt: CutoverAttempt }>;

export function Cutover({ status, attempt }: Props): VNode {
  const [asking, setAsking] = useState(false);
  const obstacles = useIsLive() ? obstaclesOf(status) : ["The pipeline's present state is not known."];
  const blocked = obstacles.length > 0 || attempt.busy;
  const begin = (): void => {
    setAsking(false);
    attempt.begin();
  };
  return (
    <section class="card" aria-label="Cutover">
      <h2>Cutover</h2>
      <ol class="steps">
        <Step title={obstacles.length > 0 ? "Not ready" : "Ready"}>
          {obstacles.map((obstacle) => (
            <p class="notice warning">{obstacle}</p>
          ))}
          {obstacles.length === 0 && (
            <p>
              Every table is copied, and no dead letter waits. The cutover checks the rest before it changes anything.
            </p>
          )}
        </Step>
        {status.can.verify && <VerifyStep status={status} />}
        <Step title="Choose how">
          <Options status={status} attempt={attempt} />
        </Step>
        <Step title="Cut over">
          <div class="bar">
            <button class="primary" aria-disabled={blocked} onClick={() => setAsking(!blocked)}>
              Cut over
            </button>
            <span class="quiet" role="status">
              {attempt.busy
                ? "Cutting over. If you close or reload this page before it is stored, it is undone."
                : "Delivers the last changes, sets the destination's sequences, and stops the pipeline."}
            </span>
          </div>
          <Failed failure={attempt.failure} />
        </Step>
      </ol>
      {asking && (
        <Dialog title={`Cut ${status.pipelineId} over?`} close={() => setAsking(false)}>
          <ul>
            {consequences(attempt.options).map((consequence) => (
              <li>{consequence}</li>
            ))}
          </ul>
          <div class="bar">
            <button class="last" autofocus onClick={() => setAsking(false)}>
              Cancel
            </button>
            <button class="primary" onClick={begin}>
              Cut over now
            </button>
          </div>
        </Dialog>
      )}
    </section>
  );
}

function Step({ title, children }: WithChildren<{ title: string }>): VNode {
  return (
    <li>
      <h3>{title}</h3>
      {children}
    </li>
  );
}

function VerifyStep({ status }: Pick<Props, "status">): VNode {
  const id = status.pipelineId;
  const { job, start, view } = useLatestJob<VerifyReport>(id, "verify", { inputs: [status.status] });
  const report = job?.result;
  return (
    <Step title="Verify">
      <div class="bar">
        <button
          aria-disabled={job?.state === "running"}
          onClick={() => job?.state !== "running" && start(() => client.startVerify(id))}
        >
          Verify now
        </button>
        <span class="quiet">Compares every row while the application still writes. A cutover compares no rows.</span>
      </div>
      {view}
      {report && (
        <p class={`notice ${toneOf(report, job.startedAt, status)}`} role="status">
          {summarise(report, formatTime(job.startedAt))} <a href={`/pipelines/${id}/verify`}>See the report</a>
        </p>
      )}
    </Step>
  );
}

function Options({ status, attempt: { options, choose, busy } }: Props): VNode {
  const option = (name: "freeze" | "reverse" | "force", label: string, hint: string): VNode => (
    <Tick checked={options[name]} set={(on) => choose({ [name]: on })}>
      <b>{label}</b>
      <small>{hint}</small>
    </Tick>
  );
  return (
    <fieldset class="form" aria-label="How to cut over" disabled={busy}>
      {option(
        "freeze",
        "Freeze the source",
        "It refuses the application's writes until you lift the freeze. Without this, stop them yourself first.",
      )}
      {status.can.reverse &&
        option(
          "reverse",
          "Start a reverse pipeline",
          "It keeps the old database current from the new one, as the way back.",
        )}
      {option(
        "force",
        "Force the cutover",
        "It goes ahead although the destination lacks some structure, or data that the log does not carry. Those stay behind.",
      )}
      <Choice
        label="Timeout"
        hint="The longest that it may take to catch up, and that the source may be frozen before the cutover is stored."
        options={TIMEOUTS}
        value={options.timeout}
        choose={(timeout) => choose({ timeout })}
      />
    </fieldset>
  );
}

function consequences({ freeze, reverse, force }: CutoverOptions): string[] {
  return [
    freeze
      ? "The source refuses the application's writes from now on, and its open transactions may be ended."
      : "The application must have stopped writing to the source. A write meanwhile refuses the cutover.",
    "The pipeline stops. Later changes in the source do not reach the destination.",
    reverse
      ? "A reverse pipeline writes the new database's changes to the old one."
      : "There is no way back: the old database does not get the new one's changes.",
    ...(force ? ["Structure and data that the destination lacks stay behind in the old database."] : []),
  ];
}
