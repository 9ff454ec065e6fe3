import { createKafkaBroker } from "../../../src/kafka/queue/broker.ts";
import { cleanUp } from "../../support/cleanup.ts";
import { anyKafka, uniqueName } from "../../support/kafka.ts";
import { newIdentity, queueSuite } from "../../support/queue-suite.ts";

const { address } = await anyKafka();
const broker = createKafkaBroker({ ...address, topicPrefix: uniqueName(), replicationFactor: 1 });
cleanUp(() => broker.close());

queueSuite(() => {
  const queue = broker.queue(newIdentity());
  cleanUp(() => queue.remove());
  return queue;
});
