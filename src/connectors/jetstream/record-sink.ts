import { JetStreamApiError } from "@nats-io/jetstream";
import { headers as newHeaders } from "@nats-io/transport-node";
import type { FlowErrorCode } from "../../domain/error-catalogue.ts";
import { FlowError, toFlowError } from "../../domain/errors.ts";
import type { DestinationDefinition, PipelineIdentity } from "../../domain/pipeline.ts";
import type { ChangeRecord, RecordSink } from "../../domain/record.ts";
import { formatTableName } from "../../domain/table-name.ts";
import type { Shape } from "../../domain/table.ts";
import { waiting } from "../../domain/waits.ts";
import { SendWindow } from "../common/queue/send-window.ts";
import { Routes } from "../common/records/routes.ts";
import { addStream } from "./add-stream.ts";
import { parseAddress } from "./address.ts";
import { type Connection, NatsClient } from "./client.ts";
import { parseCredentials } from "./credentials.ts";
import { slowServer } from "./errors.ts";
import { headerBytes, headersOf, Subjects } from "./subjects.ts";

/** The part of a message's size limit that is left free for the headers that the library adds. */
const HEADER_ROOM_BYTES = 192;
const ACK_TIMEOUT_MS = 10_000;
const WEEK_NANOSECONDS = 7 * 86_400e9;
const MAX_RECORDS = 1000;

/** Publishes a JetStream message per record, with the record's id as its message id. */
export function createJetStreamSink(pipeline: PipelineIdentity, definition: DestinationDefinition): RecordSink {
  const { url, credentials, topic, schemas = false } = definition;
  const subjects = new Subjects(topic, pipeline.id);
  const createClient = (): NatsClient => {
    if (credentials !== undefined && !parseCredentials(credentials)) throw NOT_CREDENTIALS;
    return new NatsClient(url, async () => credentials);
  };
  return {
    format: { style: definition.format, name: pipeline.id, keys: "row", tombstones: false, schemas },
    identity: `nats://${parseAddress(url).hosts}/${subjects.wildcardOf(definition.hasOutbox ? "events" : "tables")}`,
    async check() {
      const client = createClient();
      await useAsDestination(client, ({ api }) => api.getAccountInfo()).finally(() => client.close());
      return [];
    },
    async open(signal) {
      signal.throwIfAborted();
      const client = createClient();
      signal.addEventListener("abort", () => void client.close());
      // Connect now, so that an unreachable server fails the opening.
      await useAsDestination(client, async () => {});
      const routes = new Routes<{ readonly subject: string; readonly maxBytes: number }>();
      const send = async (connection: Connection, records: readonly ChangeRecord[]): Promise<void> => {
        // Check every record first, since none may be sent if one is rejected.
        for (const record of records) {
          const { table, route, value } = record;
          const { subject, maxBytes } =
            routes.get(table, route) ?? routes.set(table, route, await findRoute(connection, subjects.of(record)));
          const bytes = Buffer.byteLength(value ?? "") + headerBytes(headersOf(record, subject)) + HEADER_ROOM_BYTES;
          if (bytes > maxBytes) throw tooLargeError(table, maxBytes);
        }
        const jetstream = connection.api.jetstream();
        for (const group of concurrentGroups(records)) {
          const acks = group.map((record) => {
            const { subject } = routes.get(record.table, record.route)!;
            const headers = newHeaders();
            for (const [name, value] of headersOf(record, subject)) headers.set(name, value);
            return jetstream.publish(subject, record.value ?? "", {
              msgID: record.id,
              headers,
              timeout: ACK_TIMEOUT_MS,
            });
          });
          // Version 2.10 remembers the id of a message that a replicated stream refused, and calls its retry a
          // duplicate. Such a reply has no sequence.
          if ((await Promise.all(acks)).some(({ seq }) => !seq)) throw NOT_STORED;
        }
      };
      const slow = slowServer("destination", parseAddress(url).hosts);
      const window = new SendWindow();
      return {
        get limits() {
          return { records: MAX_RECORDS, bytes: window.bytes };
        },
        async send(records) {
          const sentAt = performance.now();
          await waiting(
            signal,
            slow,
            useAsDestination(client, (connection) => send(connection, records)),
          );
          const bytes = records.reduce((sum, { value }) => sum + (value?.length ?? 0), 0);
          window.confirmed(bytes, bytes, performance.now() - sentAt);
        },
      };
    },
  };
}

/** Uses the stream that already listens on `subject`, unchanged. If there is none, creates one for `wildcard`. */
async function findRoute({ api, nats }: Connection, { subject, wildcard }: ReturnType<Subjects["of"]>) {
  const [existing] = await api.streams.list(subject).next();
  const name = wildcard.replace(/(\.[*>])+$/, "").replace(/[^\w-]/g, "_");
  const { config } =
    existing ??
    (await addStream(api, { name, subjects: [wildcard], max_age: WEEK_NANOSECONDS }).catch((error: unknown) => {
      if (!(error instanceof JetStreamApiError) || error.status !== 400) throw error;
      const message = `no stream takes the subject ${subject}, and none can be made for ${wildcard}: ${error.message}.`;
      throw new FlowError(
        "destination.no-stream",
        message,
        "Add the subject to a stream, or change destination.topic.",
      );
    }));
  const limits = [nats.info?.max_payload ?? Infinity, config.max_msg_size > 0 ? config.max_msg_size : Infinity];
  return { subject, maxBytes: Math.min(...limits) };
}

/**
 * Splits records into groups that may be in flight together. A group has at most one record of each key, and one that
 * concerns a whole table is alone. Otherwise, if a key's first record were lost and its second stored, a retry would store the first after the
 * second, and JetStream would drop the repeated second as a duplicate.
 */
function* concurrentGroups(records: readonly ChangeRecord[]): Generator<ChangeRecord[]> {
  let group: ChangeRecord[] = [];
  const keys = new Set<string>();
  for (const record of records) {
    // Records without a key keep their order within a table. Copied rows, with `-r-` in their ids, have no order.
    const key = `${record.table.id} ${record.key?.toString("latin1") ?? (record.id.includes("-r-") ? record.id : "")}`;
    if (keys.has(key) || isAlone(record) || isAlone(group.at(-1))) {
      yield group;
      group = [];
      keys.clear();
    }
    keys.add(key);
    group.push(record);
  }
  yield group;
}

function isAlone(record: ChangeRecord | undefined): boolean {
  return Boolean(record?.truncates || record?.toAll);
}

/** Like `client.use`, whose errors speak of the queue and of nats.url. This rewords them for a destination. */
async function useAsDestination<Result>(
  client: NatsClient,
  work: (connection: Connection) => Promise<Result>,
): Promise<Result> {
  try {
    return await client.use(work);
  } catch (thrown) {
    const { kind, side, code, message, fix } = toFlowError(thrown);
    if (side !== "queue") throw thrown;
    const destinationCode = code.replace("queue.", "destination.nats-") as FlowErrorCode;
    const destinationFix = DESTINATION_FIXES.get(code) ?? fix.replace(/nats\.(url|credentials)/g, "destination.$1");
    throw new FlowError(destinationCode, message, destinationFix).as(kind);
  }
}

const NOT_CREDENTIALS = new FlowError(
  "destination.nats-authentication",
  "destination.credentials holds no NATS credentials, and the service does not open a file that a pipeline names.",
  "Put the content of the .creds file there, or give its path in a pipeline file for syncflow apply.",
).as("fatal");

const NOT_STORED = new FlowError(
  "destination.nats-refused",
  "JetStream calls a record a duplicate, but has not stored it: the stream refused it earlier, as when it was full.",
  "Make sure that the stream has room. The record is accepted once the stream's duplicate window has passed.",
);

const DESTINATION_FIXES = new Map([
  ["queue.full", "Give the stream or JetStream more room."],
  ["queue.permission", "Let the NATS user publish to $JS.API.> and the records' subjects, and subscribe to _INBOX.>."],
]);

function tooLargeError(table: Shape, maxBytes: number): FlowError {
  return new FlowError(
    "destination.record-too-large",
    `a record of ${formatTableName(table)} is larger than the ${maxBytes} bytes that NATS accepts.`,
    "Raise the server's max_payload or the stream's max_msg_size, then replay the dead letter.",
  );
}
