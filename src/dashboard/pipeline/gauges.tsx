import type { VNode } from "preact";
import { heldUpBy } from "../../client/summaries.ts";
import { counted, formatCount } from "../../lib/counts.ts";
import { formatDuration, formatSize } from "../../lib/units.ts";
import type { StatusReply } from "../../protocol/status.ts";
import type { WithChildren } from "../parts/controls.tsx";
import { formatTime } from "../parts/format.ts";
import { peak, Trend } from "../parts/trend.tsx";
import { type Sample, useIsLive } from "../state/store.ts";

export function Gauges({ status, samples }: Readonly<{ status: StatusReply; samples: readonly Sample[] }>): VNode {
  const { lag, queue, eventCount, audit, cutOver } = status;
  const cause = heldUpBy(status);
  const rate = samples.at(-1)?.rate ?? 0;
  return (
    <div class="gauges">
      <Gauge name="Throughput" value={`${formatCount(rate)}/s`} note={`peak ${formatCount(peak(samples, "rate"))}/s`}>
        <Trend samples={samples} measure="rate" minScale={10} />
      </Gauge>
      <Gauge name="Lag" value={formatDuration(lag.ms)} note={`peak ${formatDuration(peak(samples, "lagMs"))}`}>
        <Trend samples={samples} measure="lagMs" minScale={100} />
        {/* Once the wait has lasted, a warning above says the same. */}
        {cause && !status.warnings.some(({ code }) => code === cause.code) && (
          <small>
            <code>{cause.code}</code> {cause.message}
          </small>
        )}
      </Gauge>
      <Gauge name="Queue depth" value={formatCount(queue.depth)} note={`of ${formatCount(queue.capacity)}`}>
        <Trend samples={samples} measure="depth" minScale={queue.capacity} />
      </Gauge>
      <Gauge name="Retained log" value={formatSize(lag.retainedBytes)} note="at the source">
        <small>{counted(eventCount, "event")} handled</small>
        <small>{counted(status.deadLetters, "dead letter")} pending</small>
        {audit && (
          <small class={audit.ok ? undefined : "bad"}>
            Audit {audit.ok ? "passed" : "not passed"} at {formatTime(audit.at)}
          </small>
        )}
        {cutOver && <small>Cut over at {formatTime(cutOver)}</small>}
      </Gauge>
    </div>
  );
}

function Gauge({ name, value, note, children }: WithChildren<{ name: string; value: string; note: string }>): VNode {
  const isLive = useIsLive();
  return (
    <section class="card gauge">
      <h2>{name}</h2>
      <p>
        <b>{isLive ? value : "unknown"}</b> <span class="quiet">{isLive ? note : `was ${value}`}</span>
      </p>
      {children}
    </section>
  );
}
