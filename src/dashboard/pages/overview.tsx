import type { VNode } from "preact";
import { heldUpBy } from "../../client/summaries.ts";
import { formatCount } from "../../lib/counts.ts";
import { formatDuration, formatSize } from "../../lib/units.ts";
import type { LiveStatus } from "../../protocol/status.ts";
import { StatusBadges } from "../parts/badges.tsx";
import { Grid } from "../parts/controls.tsx";
import { formatTime, shortList } from "../parts/format.ts";
import { Empty } from "../parts/notices.tsx";
import { Trend } from "../parts/trend.tsx";
import { type Sample, useDashboard, useIsLive } from "../state/store.ts";
import { suspendedTables } from "../status/health.ts";

const MAX_NAMED = 3;

export function Overview(): VNode {
  const { latest, samples } = useDashboard();
  const items = latest?.items ?? [];
  return (
    <>
      <div class="bar">
        <h1>Pipelines</h1>
        <a class="button primary last" href="/new">
          New pipeline
        </a>
      </div>
      <section class="card stacked">
        {items.length === 0 ? (
          <Empty title="No pipelines yet">
            <p>A pipeline copies a database and then follows its changes.</p>
          </Empty>
        ) : (
          <Grid columns={["Pipeline", "Status", "Throughput", "Lag", "Last audit", "Dead letters", "Retained log"]}>
            {items.map((status) => (
              <Row key={status.instance} status={status} samples={samples.get(status.instance) ?? []} />
            ))}
          </Grid>
        )}
      </section>
    </>
  );
}

function Row({ status, samples }: Readonly<{ status: LiveStatus; samples: readonly Sample[] }>): VNode {
  const { pipelineId: id, lag, deadLetters, audit } = status;
  const isLive = useIsLive();
  const cause = heldUpBy(status) ?? status.error;
  const suspended = suspendedTables(status);
  return (
    <tr>
      <th scope="row">
        <a href={`/pipelines/${id}`}>{id}</a>
      </th>
      <td class="wide">
        <StatusBadges status={status} />
        {cause && <small>{cause.message}</small>}
        {suspended.length > 0 && <small>Suspended: {shortList(suspended, MAX_NAMED)}</small>}
      </td>
      <td data-label="Throughput">
        <span class="rate">
          <Trend samples={samples} measure="rate" minScale={10} />
          {isLive ? `${formatCount(samples.at(-1)?.rate ?? 0)}/s` : "unknown"}
        </span>
      </td>
      <td data-label="Lag">{isLive ? formatDuration(lag.ms) : "unknown"}</td>
      <td data-label="Last audit">
        {audit ? (
          <a class={audit.ok ? undefined : "bad"} href={`/pipelines/${id}/verify`}>
            {audit.ok ? "passed" : "not passed"} at {formatTime(audit.at)}
          </a>
        ) : (
          <span class="quiet">none</span>
        )}
      </td>
      <td data-label="Dead letters">
        {deadLetters > 0 ? (
          <a class="bad" href={`/pipelines/${id}/dead-letters`}>
            {formatCount(deadLetters)}
          </a>
        ) : (
          0
        )}
      </td>
      <td data-label="Retained log">{formatSize(lag.retainedBytes)}</td>
    </tr>
  );
}
