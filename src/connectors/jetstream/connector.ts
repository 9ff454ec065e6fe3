import * as Schema from "effect/Schema";
import { rule, SizeText, text, urlRefusal, wholeNumber } from "../../lib/fields.ts";
import { parseSize } from "../../lib/units.ts";
import { type Connector, type SettingsSection, urlMistake } from "../common/connector.ts";
import { TOPIC_OPTIONS } from "../common/records/topics.ts";
import { parseAddress } from "./address.ts";

export interface NatsSettings {
  /** `url` holds comma-separated URLs. Without it, the node starts the embedded nats-server. */
  readonly nats: { readonly url?: string; readonly replicas: number; readonly maxMemoryBytes?: number };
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

const SETTINGS: SettingsSection<{ "nats.url"?: string; "nats.replicas"?: number; "nats.max-memory"?: string }> = {
  keys: { "nats.url": UrlList, "nats.replicas": wholeNumber(1, 5), "nats.max-memory": Memory },
  lists: ["nats.url"],
  read: (values): NatsSettings => ({
    nats: {
      url: values["nats.url"],
      replicas: values["nats.replicas"] ?? 1,
      maxMemoryBytes: parseSize(values["nats.max-memory"] ?? "") ?? undefined,
    },
  }),
};

export const jetstream: Connector<NatsSettings> = {
  schemes: ["nats"],
  settings: SETTINGS,
  recordSink: {
    options: TOPIC_OPTIONS,
    validate: ({ url }) =>
      urlMistake(() => parseAddress(url)) && {
        field: "url",
        message: "is not a NATS address",
        fix: "Write nats://user:password@host:4222. Its only parameter is tls=true, and subjects go in topic.",
      },
    load: async () => (await import("./record-sink.ts")).createJetStreamSink,
  },
  queue: {
    name: "JetStream",
    serversKey: "nats.url",
    isChosen: () => true,
    embeddedServer: ({ nats: { url, maxMemoryBytes } }) => (url === undefined ? { maxMemoryBytes } : null),
    async open({ nats }, embedded) {
      const { createJetStreamBroker } = await import("./broker.ts");
      return createJetStreamBroker({ url: nats.url ?? embedded!.url, replicas: nats.replicas, embedded });
    },
  },
};
