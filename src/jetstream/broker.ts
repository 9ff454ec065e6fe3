import type { PipelineIdentity } from "../domain/pipeline.ts";
import type { Queue } from "../domain/queue.ts";
import { Link } from "./link.ts";
import { JetStreamQueue, streamName } from "./queue.ts";

export interface JetStreamBroker {
  queue(identity: PipelineIdentity): Queue;
  /** Whether JetStream answers now. */
  ready(): Promise<boolean>;
  close(): Promise<void>;
}

/** Connects when first used. All of its queues share one connection. */
export function createJetStreamBroker({ url, replicas }: { url: string; replicas: number }): JetStreamBroker {
  const link = new Link(url);
  // A queue remembers from one run to the next that its store was full.
  const queues = new Map<string, Queue>();
  return {
    queue(identity) {
      const queue = queues.get(streamName(identity)) ?? new JetStreamQueue(link, identity, replicas);
      queues.set(streamName(identity), queue);
      return queue;
    },
    ready: () =>
      link
        .use(({ api }) => api.getAccountInfo())
        .then(
          () => true,
          () => false,
        ),
    close: () => link.close(),
  };
}
