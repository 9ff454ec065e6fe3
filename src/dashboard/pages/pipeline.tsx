import type { VNode } from "preact";
import type { Command } from "../../../actors/events.ts";
import { pipelineMachine } from "../../../actors/pipeline.ts";
import { formatCount } from "../../lib/counts.ts";
import type { DemoState } from "../../protocol/demo.ts";
import type { LiveStatus } from "../../protocol/status.ts";
import { mayCommand } from "../definition/before-start.ts";
import { type CutoverAttempt, useCutoverAttempt } from "../migration/attempt.ts";
import { Migration } from "../migration/migration.tsx";
import { StatusBadges } from "../parts/badges.tsx";
import { Button } from "../parts/controls.tsx";
import { Empty, Failed } from "../parts/notices.tsx";
import { Changes } from "../pipeline/changes.tsx";
import { DeadLetters } from "../pipeline/dead-letters.tsx";
import { DemoFaults } from "../pipeline/demo-faults.tsx";
import { Gauges } from "../pipeline/gauges.tsx";
import { Inspector } from "../pipeline/inspector.tsx";
import { Manage } from "../pipeline/manage.tsx";
import { Tables } from "../pipeline/tables.tsx";
import { Troubles } from "../pipeline/troubles.tsx";
import { Verify } from "../pipeline/verify.tsx";
import { client } from "../state/api.ts";
import { useAction } from "../state/requests.ts";
import { type Sample, useIsLive } from "../state/store.ts";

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
const FORCE_QUESTION =
  "This pipeline was cut over. A forced start delivers every change made in the old database since, and can overwrite what the application has written to the new one. Start it?";

interface Props {
  readonly status: LiveStatus;
  readonly samples: readonly Sample[];
  readonly tab: string;
  readonly demo: DemoState | null;
}

export function PipelinePage(props: Props): VNode {
  const { status, tab, demo } = props;
  const { pipelineId: id, state, deadLetters } = status;
  const isLive = useIsLive();
  const action = useAction([status.sequence]);
  const cutover = useCutoverAttempt(status);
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
              unavailable={!isLive || !ownEvents.includes(type as Command["type"])}
              question={forces(type) && FORCE_QUESTION}
              work={async () =>
                (await mayCommand(id, type)) &&
                (forces(type)
                  ? client.start(id, { force: true })
                  : client[type.toLowerCase() as Lowercase<Command["type"]>](id))
              }
            >
              {forces(type) ? "Force a start" : label}
            </Button>
          ))}
        </div>
      </div>
      <nav class="tabs" aria-label="Pipeline">
        {Object.entries(TABS)
          .filter(([name]) => isOffered(name, status))
          .map(([name, label]) => (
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
      <Troubles status={status} withWarnings={tab === "" || tab === "migration"} />
      <Tab {...props} cutover={cutover} />
    </>
  );
}

function isOffered(tab: string, { can }: LiveStatus): boolean {
  return { verify: can.verify, migration: can.cutOver }[tab] ?? true;
}

function Tab({ status, samples, tab, cutover }: Props & { readonly cutover: CutoverAttempt }): VNode {
  const id = status.pipelineId;
  if (!isOffered(tab, status)) return <Empty title="This page is for a pipeline between two databases" />;
  if (tab === "changes") return <Changes id={id} />;
  if (tab === "dead-letters") return <DeadLetters status={status} />;
  if (tab === "verify") return <Verify status={status} />;
  if (tab === "migration") return <Migration status={status} attempt={cutover} />;
  if (tab === "manage") return <Manage status={status} />;
  if (tab !== "") return <Empty title="There is no such page" />;
  return (
    <>
      <Gauges status={status} samples={samples} />
      <Inspector status={status} />
      <Tables status={status} />
    </>
  );
}
