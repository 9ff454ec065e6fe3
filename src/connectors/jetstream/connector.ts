import * as Schema from "effect/Schema";
import type { DestinationDefinition } from "../../domain/pipeline.ts";
import { rule, SizeText, text, urlRefusal, wholeNumber } from "../../lib/fields.ts";
import { parseSize } from "../../lib/units.ts";
import { type Connector, type FieldMistake, type SettingsSection, urlMistake } from "../common/connector.ts";
import { TOPIC_OPTIONS } from "../common/records/topics.ts";
import { parseAddress } from "./address.ts";

export interface NatsSettings {
  /** `url` holds comma-separated URLs. Without it, the node starts the embedded nats-server. */
  readonly nats: {
    readonly url?: string;
    /** The path of a credentials file, or its content. */
    readonly credentials?: string;
    readonly replicas: number;
    readonly maxMemoryBytes?: number;
  };
}

const UrlList = text(8192).check(
  Schema.makeFilter((list) =>
    list
      .split(/,\s*(?=[a-z]+:\/\/)/i)
      .map((url) => urlRefusal(url, ["nats", "tls"]))
      .find(Boolean),
  ),
);

const Memory = SizeText.check(
  rule((size) => (parseSize(size) ?? Infinity) >= 128 * 2 ** 20, "at least 128MB", "Try 512MB."),
);

const CredentialsText = text(65_536);

const KEYS = {
  "nats.url": UrlList,
  "nats.credentials": CredentialsText,
  "nats.replicas": wholeNumber(1, 5),
  "nats.max-memory": Memory,
};

const SETTINGS: SettingsSection<Partial<Schema.Struct.Type<typeof KEYS>>> = {
  keys: KEYS,
  lists: ["nats.url"],
  required: (values) => ({ ...(values["nats.credentials"] && { "nats.url": "nats.credentials is set" }) }),
  read: (values): NatsSettings => ({
    nats: {
      url: values["nats.url"],
      credentials: values["nats.credentials"],
      replicas: values["nats.replicas"] ?? 1,
      maxMemoryBytes: parseSize(values["nats.max-memory"] ?? "") ?? undefined,
    },
  }),
};

export const jetstream: Connector<NatsSettings> = {
  schemes: ["nats"],
  settings: SETTINGS,
  withOwnFiles: async (destination) => (await import("./credentials.ts")).withOwnCredentials(destination),
  recordSink: {
    options: { ...TOPIC_OPTIONS, credentials: { schema: CredentialsText, secret: "sent" } },
    validate,
    load: async () => (await import("./record-sink.ts")).createJetStreamSink,
  },
  queue: {
    name: "JetStream",
    serversKey: "nats.url",
    isChosen: () => true,
    embeddedServer: ({ nats: { url, maxMemoryBytes } }) => (url === undefined ? { maxMemoryBytes } : null),
    async open({ nats }, embedded) {
      const { createJetStreamBroker } = await import("./broker.ts");
      return createJetStreamBroker({ ...nats, url: nats.url ?? embedded!.url, embedded });
    },
  },
};

function validate({ url, credentials }: DestinationDefinition): FieldMistake | undefined {
  // Stored credentials are kept for one host, so the URL must not bring in a second.
  if (!urlMistake(() => parseAddress(url)) && !(credentials && parseAddress(url).hosts.includes(","))) return undefined;
  const fix =
    "Write nats://user:password@host:4222. Its only parameter is tls=true, subjects go in topic, and a .creds file in credentials.";
  return { field: "url", message: "is not a NATS address", fix };
}
