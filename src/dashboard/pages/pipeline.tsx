import type { VNode } from "preact";
import type { Command } from "../../../actors/events.ts";
import { pipelineMachine } from "../../../actors/pipeline.ts";
import { formatCount } from "../../lib/counts.ts";
import type { DemoState } from "../../protocol/demo.ts";
import type { LiveStatus } from "../../protocol/status.ts";
import { mayCommand } from "../definition/before-start.ts";
import { Cutover } from "../migration/cutover.tsx";
import { StatusBadges } from "../parts/badges.tsx";
import { Button } from "../parts/controls.tsx";
import { Empty, Failed, Findings, Notice } from "../parts/notices.tsx";
import { Changes } from "../pipeline/changes.tsx";
import { DeadLetters } from "../pipeline/dead-letters.tsx";
import { DemoFaults } from "../pipeline/demo-faults.tsx";
import { Gauges } from "../pipeline/gauges.tsx";
import { Inspector } from "../pipeline/inspector.tsx";
import { Manage } from "../pipeline/manage.tsx";
import { Tables } from "../pipeline/tables.tsx";
import { Verify } from "../pipeline/verify.tsx";
import { client } from "../state/api.ts";
import { useAction } from "../state/requests.ts";
import type { Sample } from "../state/store.ts";

const TABS = {
  "": "Overview",
  changes: "Changes",
  "dead-letters": "Dead letters",
  verify: "Verify",
  migration: "Migration",
  manage: "Manage",
};
const COMMANDS: Readonly<Record<Command["type"], string>> = {
  START: "Start",
  RESUME: "Resume",
  PAUSE: "Pause",
  STOP: "Stop",
};
const FORCE_QUESTION = "This pipeline was cut over. Start it, and overwrite what the application has written since?";

interface Props {
  readonly status: LiveStatus;
  readonly samples: readonly Sample[];
  readonly tab: string;
  readonly demo: DemoState | null;
}

export function PipelinePage(props: Props): VNode {
  const { status, tab, demo } = props;
  const { pipelineId: id, state, error, deadLetters } = status;
  const action = useAction();
  const forces = (type: string): true | undefined => (type === "START" && status.cutOver !== null) || undefined;
  // Only top-level states handle commands, so that state alone says which buttons work.
  const { ownEvents } = pipelineMachine.states[typeof state === "string" ? state : Object.keys(state)[0]!]!;
  return (
    <>
      <div class="bar">
        <h1>{id}</h1>
        <StatusBadges status={status} />
        <div class="bar last" role="group" aria-label="Commands">
          {Object.entries(COMMANDS).map(([type, label]) => (
            <Button
              action={action}
              unavailable={!ownEvents.includes(type as Command["type"])}
              question={forces(type) && FORCE_QUESTION}
              work={async () =>
                (await mayCommand(id, type)) &&
                (forces(type)
                  ? client.start(id, { force: true })
                  : client[type.toLowerCase() as Lowercase<Command["type"]>](id))
              }
            >
              {label}
            </Button>
          ))}
        </div>
      </div>
      <nav class="tabs" aria-label="Pipeline">
        {Object.entries(TABS).map(([name, label]) => (
          <a href={`/pipelines/${id}${name && `/${name}`}`} aria-current={name === tab ? "page" : undefined}>
            {label}
            {name === "dead-letters" && deadLetters > 0 && (
              <span class="badge" data-word="pending">
                {formatCount(deadLetters)}
              </span>
            )}
          </a>
        ))}
      </nav>
      {demo && <DemoFaults demo={demo} deadLetters={deadLetters} />}
      <Failed failure={action.failure} />
      {error && <Notice problem={error} level={status.status === "FAILED" ? "error" : "warning"} />}
      <Tab {...props} />
    </>
  );
}

function Tab({ status, samples, tab }: Props): VNode {
  const id = status.pipelineId;
  if (tab === "changes") return <Changes id={id} />;
  if (tab === "dead-letters") return <DeadLetters status={status} />;
  if (tab === "verify") return <Verify status={status} />;
  if (tab === "migration") return <Cutover id={id} />;
  if (tab === "manage") return <Manage id={id} />;
  if (tab !== "") return <Empty title="There is no such page" />;
  return (
    <>
      <Gauges status={status} samples={samples} />
      <Findings findings={status.warnings} />
      <Inspector status={status} />
      <Tables id={id} />
    </>
  );
}
