import type { Destination } from "../../../domain/destination.ts";
import { FlowError } from "../../../domain/errors.ts";
import type { RecordSink } from "../../../domain/record.ts";
import type { RecordOrigin } from "./encoder.ts";
import { Publisher } from "./publisher.ts";

/**
 * Makes a destination of anything that takes records. The flow stores its checkpoint only after the records are
 * accepted, so a crash repeats some and loses none.
 */
export function createRecordDestination(sink: RecordSink, origin: RecordOrigin): Destination {
  const { identity, topicOf } = sink;
  const wholeRows = sink.format.style === "plain";
  return {
    capabilities: {
      takes: "changes",
      atomicWrites: false,
      transactionalDdl: true,
      unloggedColumns: "omit",
      wholeRows,
      topicOf,
    },
    inspect: async (targets) => ({ identity, findings: await sink.check(targets), tables: [] }),
    connect: async (_, signal) => ({
      takes: "changes",
      identity,
      writer: new Publisher(await sink.open(signal), sink.format, origin, signal),
    }),
    async probe() {
      const failure = (await sink.check([])).find(({ level }) => level === "error");
      if (failure) throw FlowError.of(failure, "outage");
    },
    // The records belong to their readers.
    remove: async () => {},
  };
}
