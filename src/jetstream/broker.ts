import type { Broker, Queue } from "../domain/queue.ts";
import { Link } from "./link.ts";
import { JetStreamQueue, streamName } from "./queue.ts";

/** Connects when first used. All of its queues share one connection. */
export function createJetStreamBroker({ url, replicas }: { url: string; replicas: number }): Broker {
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
