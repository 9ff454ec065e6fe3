import { FlowError } from "../../../../domain/errors.ts";
import type { ChangeRecord } from "../../../../domain/record.ts";
import { formatTableName } from "../../../../domain/table-name.ts";

/** Debezium's router has the same default. */
export const DEFAULT_EVENT_TOPIC = "outbox.event.{route}";
/** Has the route as it is stored, on an event whose topic or subject could not spell it so. */
export const ROUTE_HEADER = "syncflow.route";

/** A `destination.topic` with `{route}` is for outboxes alone, so other tables keep their default. */
export function topicOfTables(topic: string | undefined): string | undefined {
  return topic?.includes("{route}") ? undefined : topic;
}

/** Rejects an event that has no route, if `pattern` needs one. */
export function requireRoute({ route, table }: ChangeRecord, pattern: string): void {
  if (route || !pattern.includes("{route}")) return;
  throw new FlowError(
    "destination.event-invalid",
    `an event of ${formatTableName(table)} has a NULL or empty route, and ${pattern} needs one.`,
    "Insert the event again with a route. A default transform on the route's column would cover later ones.",
  );
}

/** `detail` may quote the route. */
export function routeRefused({ table }: ChangeRecord, detail: string): FlowError {
  const message = `the route of an event of ${formatTableName(table)} gives a name that the broker does not allow.`;
  const fix = "Insert the event again with another route, or change destination.topic and replay the dead letter.";
  return new FlowError("destination.event-invalid", message, fix, `${message.slice(0, -1)}: ${detail}`);
}
