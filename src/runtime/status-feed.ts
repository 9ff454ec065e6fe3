import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { withScope } from "../lib/signals.ts";
import type { LiveStatus, StatusesReply } from "../protocol/status.ts";
import type { Pipeline } from "./pipeline/pipeline.ts";
import { whyNoWayBack } from "./pipeline/reverse.ts";
import { statusOf } from "./pipeline/status.ts";
import type { Service } from "./service.ts";

const SHORTEST_GAP_MS = 200;
const LONGEST_GAP_MS = 1000;

const nextSamples = new WeakMap<Service, Promise<Sample>>();

interface Sample {
  readonly pipelines: readonly Pipeline[];
  readonly reply: StatusesReply;
}

/**
 * Yields the statuses of all pipelines whenever they may have changed. After its first sample, a follower shares each
 * sample with all others. A slow follower skips samples, so none is queued for it.
 */
export async function* followStatuses(service: Service, signal: AbortSignal): AsyncGenerator<StatusesReply> {
  for (let sample = await read(service); !signal.aborted;) {
    yield sample.reply;
    if (!nextSamples.has(service)) {
      const next = nextChange(sample).then(() => read(service));
      const forget = () => nextSamples.delete(service);
      nextSamples.set(service, next.finally(forget));
    }
    sample = await nextSamples.get(service)!;
  }
}

async function read({ supervisor, demo }: Service): Promise<Sample> {
  const pipelines = await supervisor.list();
  const items = await Promise.all(pipelines.map(liveStatus));
  const { lease, database } = supervisor.node;
  const at = new Date().toISOString();
  const reply = { at, node: lease.nodeId, control: database.reachable, demo: demo?.state ?? null, items };
  return { pipelines, reply };
}

async function liveStatus(pipeline: Pipeline): Promise<LiveStatus> {
  const status = await statusOf(pipeline);
  const { summary, state, definition } = pipeline.lifecycle;
  const { abilities } = pipeline.flow;
  const can = { ...abilities, reverse: abilities.cutOver && whyNoWayBack(definition) === null };
  return { ...status, instance: summary.instance, sequence: summary.sequence, state: state.value, can };
}

/** Waits until an event is stored, or until figures such as the lag are due for an update. */
async function nextChange({ pipelines, reply }: Sample): Promise<void> {
  await sleep(SHORTEST_GAP_MS, undefined, { ref: false });
  await withScope(async (signal) => {
    setMaxListeners(0, signal);
    const stored = pipelines.map((pipeline, index) =>
      pipeline.until(() => pipeline.lifecycle.summary.sequence !== reply.items[index]?.sequence, signal, {
        poll: false,
      }),
    );
    // Waiting on a deleted pipeline rejects, and that is a change too.
    await Promise.race([...stored, sleep(LONGEST_GAP_MS - SHORTEST_GAP_MS, undefined, { ref: false })]).catch(() => {});
  });
}
