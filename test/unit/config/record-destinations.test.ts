import { expect, test } from "vitest";
import { parseDefinition } from "../../../src/config/definition/parse.ts";
import { keepSecrets, redactDefinition } from "../../../src/config/definition/secrets.ts";
import { parseAddress } from "../../../src/connectors/jetstream/address.ts";
import { parseKafkaUrl } from "../../../src/connectors/kafka/address.ts";

const to = (destination: object) => parseDefinition({ id: "p", source: { url: "postgres://db/shop" }, destination });

test.each([
  [{ url: "postgres://db/copy", secret: "s" }, "destination.secret: is only for http://"],
  [
    { url: "kafka://broker:9092", merge: { column: "tenant", value: "eu" } },
    "destination.merge: is only for postgres://",
  ],
  [{ url: "https://hook.test/in", topic: "a" }, "destination.topic: is only for kafka://"],
  [{ url: "https://hook.test/in", existing: "replace" }, "destination.existing"],
  [{ url: "https://hook.test/in", timeout: "0s" }, "destination.timeout"],
  [{ url: "https://u:pa#ss@hook.test/in" }, "destination.url"],
  [{ url: "kafka://broker:9092", topic: "{tabel}" }, "destination.topic"],
  [{ url: "postgres://db/copy", format: "plain" }, "destination.format: is only for http://"],
  [{ url: "kafka://broker:9092", format: "plain", schemas: true }, "destination.schemas: is not for the format plain"],
  [{ url: "nats://broker:4222", headers: {} }, "destination.headers: is only for http://"],
  [{ url: "https://hook.test", headers: { A: "1", "B: secret": "" } }, "the name of header 2 is not one"],
  [{ url: "https://hook.test", headers: { A: "1\r\nB: 2" } }, "destination.headers.A: must be on one line"],
  [{ url: "https://hook.test", headers: { A: "\u20ac" } }, "must be printable ASCII"],
  [{ url: "https://hook.test", headers: { "X-A": "1", "x-a": "2" } }, "X-A and x-a are one header"],
  [{ url: "https://hook.test", headers: { "Content-Length": "1" } }, "SyncFlow decides itself"],
  [{ url: "https://me@hook.test", headers: { authorization: "x" } }, "the user in the URL"],
  [{ url: "nats://one:4222,nats://me@two:4222/", credentials: "***" }, "is not a NATS address"],
  [{ url: "kafka://broker:9092/topic" }, "has a path"],
  [{ url: "nats://broker:4222/subject" }, "is not a NATS address"],
])("%j is refused", (destination, message) => {
  expect(() => to(destination)).toThrow(message);
});

test("a webhook's credentials are hidden, and never follow it to another server", () => {
  const stored = to({ url: "https://token@hook.test/in?sig=abc&page=1", secret: "s" });
  const shown = redactDefinition(stored);
  expect(shown.destination).toEqual({ url: "https://***@hook.test/***?***", secret: "***" });
  expect(keepSecrets(shown, stored)).toEqual(stored);
  for (const url of [
    "https://***@other.test/in",
    "http://hook.test/in?***",
    "https://other.test/***",
    "https://hook.test/in?sig=***",
  ])
    expect(() => keepSecrets(to({ url }), stored)).toThrow("redacted");
  expect(() => keepSecrets(to({ url: "https://hook.test", secret: "***" }), null)).toThrow("destination.secret");
});

test("a broker's URL may demand TLS in another client's words, and has no unknown parameter", () => {
  for (const query of ["ssl=true", "tls=1", "security.protocol=SSL", "sslMode=verify-full"]) {
    expect(parseKafkaUrl(`kafka://broker?${query}`, "destination").tls).toBe(true);
    expect(parseAddress(`nats://me:a?b@broker:4222?${query}`).options).toMatchObject({ tls: {}, pass: "a?b" });
  }
  for (const scheme of ["kafka", "nats"])
    for (const query of ["ssl=maybe", "tls=true&ssl=false", "insecure=true"])
      expect(() => to({ url: `${scheme}://broker:1?${query}` })).toThrow("destination.url");
});

test.each([
  [{ url: "postgres://db/copy" }, { mode: "outbox" }, "mappings[0].mode: cannot be outbox"],
  [{ url: "kafka://broker" }, { outbox: { key: "k" } }, "is only for the mode outbox"],
  [{ url: "nats://broker" }, { mode: "outbox", outbox: { route: null } }, "the topic needs one"],
  [{ url: "kafka://broker", topic: "a.{route}" }, {}, "no mapping has the mode outbox"],
])("%j with the mapping %j is refused", (destination, mapping, message) => {
  const mappings = [{ table: "public.outbox", ...mapping }];
  expect(() => parseDefinition({ id: "p", source: { url: "postgres://db/shop" }, destination, mappings })).toThrow(
    message,
  );
});
