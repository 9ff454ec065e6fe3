import { FlowError } from "../../domain/errors.ts";
import type { ChangeRecord } from "../../domain/record.ts";
import { formatTableName } from "../../domain/table-name.ts";
import { Header } from "../common/formats/debezium/vocabulary.ts";
import {
  DEFAULT_EVENT_TOPIC,
  requireRoute,
  ROUTE_HEADER,
  routeRefused,
  topicOfTables,
} from "../common/formats/outbox/topics.ts";
import { topicPattern } from "../common/records/topics.ts";

const DEFAULT_SUBJECT = "{prefix}.{pipelineId}.{schema}.{table}";
const PREFIX = "changes";
const FORBIDDEN = /[\s.*>\p{Cc}]/gu;
/** The server closes a connection whose subject does not fit into its protocol's line. */
const MAX_ROUTE_BYTES = 1024;
/** JetStream stores no message with more than 64 KB of headers. */
const MAX_HEADER_BYTES = 60_000;

/** Says which subject and headers each record gets. */
export class Subjects {
  readonly #tables: ReturnType<typeof topicPattern>;
  readonly #events: ReturnType<typeof topicPattern>;
  readonly #eventPattern: string;

  constructor(topic: string | undefined, pipelineId: string) {
    this.#eventPattern = topic ?? DEFAULT_EVENT_TOPIC;
    this.#tables = topicPattern(topicOfTables(topic) ?? DEFAULT_SUBJECT, PREFIX, pipelineId, FORBIDDEN);
    this.#events = topicPattern(this.#eventPattern, PREFIX, pipelineId, FORBIDDEN);
  }

  wildcardOf(records: "tables" | "events"): string {
    return (records === "tables" ? this.#tables : this.#events).wildcard;
  }

  /** `wildcard` is what a new stream listens on, so that it also takes the tables and routes that come later. */
  of(record: ChangeRecord): { readonly subject: string; readonly wildcard: string } {
    const { table, route } = record;
    if (route === undefined) return { subject: this.#tables.nameFor(table), wildcard: this.#tables.wildcard };
    requireRoute(record, this.#eventPattern);
    if (Buffer.byteLength(route) > MAX_ROUTE_BYTES) throw routeRefused(record, `it is over ${MAX_ROUTE_BYTES} bytes.`);
    const { nameFor, wildcard } = this.#events;
    // The server's own subjects begin with $.
    const safe = route.replace(/^\$/, "_");
    if (!this.#eventPattern.endsWith(".{route}")) return { subject: nameFor(table, safe), wildcard };
    // At the end of a subject, a route keeps its dots, as it does in Kafka.
    const [first, ...rest] = safe.split(".").map((token) => token.replace(FORBIDDEN, "_") || "_");
    return { subject: [nameFor(table, first), ...rest].join("."), wildcard: wildcard.replace(/\*$/, ">") };
  }
}

/** Those beside `Nats-Msg-Id`. A message has no key of its own, so an event's is a header. */
export function headersOf(record: ChangeRecord, subject: string): [name: string, value: string][] {
  const { table, route, key, position } = record;
  if (route === undefined) return [[Header.position, position]];
  const headers = Object.entries({
    ...record.headers,
    ...(key !== null && { key: Buffer.isBuffer(key) ? key.toString("base64") : key }),
    ...(!subject.includes(route) && { [ROUTE_HEADER]: route.replace(/[\r\n]/g, " ") }),
    [Header.position]: position,
  });
  if (!headers.some(([, value]) => /[\r\n]/.test(value)) && headerBytes(headers) <= MAX_HEADER_BYTES) return headers;
  throw new FlowError(
    "destination.event-invalid",
    `the id, key or type of an event of ${formatTableName(table)} has a line break, or is too long for a NATS header.`,
    "Insert the event again with other values.",
  );
}

export function headerBytes(headers: readonly (readonly [string, string])[]): number {
  return headers.reduce((sum, [name, value]) => sum + Buffer.byteLength(`${name}: ${value}\r\n`), 0);
}
