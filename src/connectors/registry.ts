import type { PipelineDefinition } from "../domain/pipeline.ts";
import { parseServerUrl } from "../lib/url.ts";
import { clickhouse } from "./clickhouse/connector.ts";
import type { Connector, Option, Programs, QueueRole, SettingsSection } from "./common/connector.ts";
import { jetstream, type NatsSettings } from "./jetstream/connector.ts";
import { kafka } from "./kafka/connector.ts";
import type { KafkaSettings } from "./kafka/settings.ts";
import { mysql } from "./mysql/connector.ts";
import { postgres } from "./postgres/connector.ts";
import type { ClientOptions } from "./postgres/url.ts";
import { webhook } from "./webhook/connector.ts";

/** Messages list schemes in this order, and the first queue that the settings choose is used. */
// prettier-ignore
const CONNECTORS: readonly Connector<ConnectorSettings>[] = [
  postgres,
  mysql,
  clickhouse,
  webhook,
  kafka,
  jetstream,
];

/** The connectors' part of a node's settings. */
export type ConnectorSettings = KafkaSettings & NatsSettings;

/** A pipeline's sources and destinations, as factories that connect to nothing. */
export type ConnectorFactories = Awaited<ReturnType<typeof loadFactories>>;

export type PipelineEnd = "source" | "destination";

export const SETTINGS_SECTIONS: readonly SettingsSection[] = CONNECTORS.flatMap(({ settings }) => settings ?? []);

/** Takes any text, and returns undefined unless it begins with a connector's scheme. */
export function connectorFor(url: string): Connector<ConnectorSettings> | undefined {
  const scheme = url.trim().split(":")[0]!.toLowerCase();
  return CONNECTORS.find(({ schemes }) => schemes.includes(scheme));
}

/** The schemes that this end of a pipeline may have. With `option`, only those that take that option. */
export function schemesOf(end: PipelineEnd, option?: string): string[] {
  return CONNECTORS.flatMap((connector) => {
    const role = roleAt(end, connector);
    return role && (option === undefined || role.options?.[option]) ? connector.schemes : [];
  });
}

/** Every connector's options for this end of a pipeline. Connectors that share an option's name share its schema. */
export function optionsOf(end: PipelineEnd): Readonly<Record<string, Option>> {
  return Object.fromEntries(CONNECTORS.flatMap((connector) => Object.entries(roleAt(end, connector)?.options ?? {})));
}

export function chosenQueue(settings: ConnectorSettings): QueueRole<ConnectorSettings> {
  return CONNECTORS.find(({ queue }) => queue?.isChosen(settings))!.queue!;
}

export async function loadFactories(settings: ConnectorSettings, programs: Programs) {
  const { createFactories } = await import("./common/factories.ts");
  return createFactories(CONNECTORS, chosenQueue(settings), settings, programs);
}

/** The control database's URL is read as a Postgres source's is, with the same TLS modes. */
export async function controlDatabaseOptions(url: string): Promise<ClientOptions> {
  return (await import("./postgres/url.ts")).connectionOptions(url, "control");
}

/** For commands that act as the user who runs them. The service never adds its own passwords or files to a caller's. */
export async function withOwnPasswords(definition: PipelineDefinition): Promise<PipelineDefinition> {
  const complete = async <End extends { readonly url: string }>(end: End): Promise<End> => {
    const connector = connectorFor(end.url);
    if (!connector?.withOwnPassword || parseServerUrl(end.url).password !== undefined) return end;
    return { ...end, url: await connector.withOwnPassword(end.url) };
  };
  const destination = await complete(definition.destination);
  return {
    ...definition,
    source: await complete(definition.source),
    destination: (await connectorFor(destination.url)?.withOwnFiles?.(destination)) ?? destination,
  };
}

function roleAt(end: PipelineEnd, { source, destination, recordSink }: Connector<ConnectorSettings>) {
  return end === "source" ? source : (destination ?? recordSink);
}
