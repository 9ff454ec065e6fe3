import { execFile } from "node:child_process";
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { parseKafkaUrl } from "../../../../src/connectors/kafka/address.ts";
import { Producer } from "../../../../src/connectors/kafka/producer.ts";
import { freePort } from "../../../../src/embedded/access.ts";
import { temporaryFolder } from "../../../support/cleanup.ts";
import { clientOf, readTopic, startKafka, uniqueName } from "../../../support/kafka.ts";
import { createMirror, startMirror } from "../../../support/mirror.ts";
import { createDatabase } from "../../../support/postgres.ts";
import { spawnService, startService } from "../../../support/service.ts";

const PASSWORD = "s3cret-of-the-test";
const folder = await temporaryFolder();
const [certificate, key, keystore] = ["certificate", "key", "keystore"].map((name) => join(folder, `${name}.pem`));
const request =
  "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=kafka -addext subjectAltName=IP:127.0.0.1";
await promisify(execFile)("openssl", [...request.split(" "), "-keyout", key, "-out", certificate]);
await writeFile(keystore, Buffer.concat([await readFile(key), await readFile(certificate)]));

const port = await freePort();
const scram = "org.apache.kafka.common.security.scram.ScramLoginModule required;";
const kafka = await startKafka({
  listeners: { SASL_SSL: port },
  format: [256, 512].flatMap((bits) => ["--add-scram", `SCRAM-SHA-${bits}=[name=app,password=${PASSWORD}]`]),
  settings: {
    "ssl.keystore.type": "PEM",
    "ssl.keystore.location": keystore,
    "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
    "listener.name.sasl_ssl.plain.sasl.jaas.config": `org.apache.kafka.common.security.plain.PlainLoginModule required user_app="${PASSWORD}" user_guest="${PASSWORD}";`,
    "listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config": scram,
    "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": scram,
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users": "User:app;User:ANONYMOUS",
  },
});

const at = (login: string, query: string) => ({
  address: parseKafkaUrl(`kafka://${login}127.0.0.1:${port}?${query}`, "queue"),
});

test.for(["plain", "scram-sha-256", "scram-sha-512"])("records travel over TLS with SASL %s", async (mechanism) => {
  const secured = at(`app:${PASSWORD}@`, `sasl=${mechanism}&sslrootcert=${certificate}`);
  const name = uniqueName();
  const producer = await Producer.open(clientOf(secured));
  (await producer.topic({ name, partitions: 1, replicationFactor: 1 })).send(null, mechanism);
  await producer.flush();
  expect((await readTopic(secured, name)).map(({ value }) => String(value))).toEqual([mechanism]);
});

test.for([
  ["a wrong password", "app:not-it-at-all@", `sasl=scram-sha-512&sslrootcert=${certificate}`, "authentication"],
  ["a wrong plain password", "app:not-it-at-all@", `sslrootcert=${certificate}`, "authentication"],
  ["an unknown authority", `app:${PASSWORD}@`, "tls=true", "tls"],
  ["no TLS", `app:${PASSWORD}@`, "tls=false", "(unreachable|timeout)"],
  ["no login", "", `sslrootcert=${certificate}`, "unreachable"],
  ["a user without rights", `guest:${PASSWORD}@`, `sslrootcert=${certificate}`, "permission"],
])("%s is named, and no password is shown", async ([, login, query, code]) => {
  const error = await clientOf(at(login, query))
    .describe(["any"])
    .catch((thrown) => thrown);
  expect(error.code).toMatch(new RegExp(`^queue\\.${code}$`));
  expect(JSON.stringify(error.problem)).not.toMatch(/s3cret|not-it/);
});

test("the settings reach the transport, and a kafka:// source reads its topic with a login of its own", async () => {
  const [source, first, second] = [await createDatabase(), await createDatabase(), await createDatabase()];
  await source.sql("create table notes (id int primary key); insert into notes values (1), (2)");
  const service = await spawnService({
    SYNCFLOW_NATS_URL: "",
    SYNCFLOW_KAFKA_ENABLED: "true",
    SYNCFLOW_KAFKA_BROKERS: `127.0.0.1:${port}`,
    SYNCFLOW_KAFKA_TLS: "true",
    SYNCFLOW_KAFKA_SASL_MECHANISM: "scram-sha-256",
    SYNCFLOW_KAFKA_SASL_USERNAME: "app",
    SYNCFLOW_KAFKA_SASL_PASSWORD: PASSWORD,
    NODE_EXTRA_CA_CERTS: certificate,
  });
  const pipeline = await startMirror(service, source, first);
  await pipeline.expectMirrored();
  const topic = `syncflow.${pipeline.id}`;
  expect(await readTopic(kafka, topic)).toHaveLength(2);

  const url = `kafka://app:${PASSWORD}@127.0.0.1:${port}?tls=true`;
  const reader = await startMirror(service, { url }, second, { source: { topics: [topic] } });
  await reader.settle();
  expect(await second.value("select count(*) from notes")).toBe("2");
  expect(service.output() + JSON.stringify(await reader.call("GET"))).not.toContain(PASSWORD);
});

test("a kafka:// destination logs in with each mechanism, and the check names a wrong password or authority", async () => {
  const source = await createDatabase();
  await source.sql("create table notes (id int primary key); insert into notes values (1)");
  const service = await startService();
  for (const mechanism of ["plain", "scram-sha-256", "scram-sha-512"]) {
    const url = `kafka://app:${PASSWORD}@127.0.0.1:${port}?sasl=${mechanism}&sslrootcert=${certificate}`;
    const pipeline = await startMirror(service, source, { url });
    await pipeline.settle();
    expect(await readTopic(kafka, `syncflow.${pipeline.id}`)).toHaveLength(1);
    for (const [wrong, code] of [
      [url.replace(PASSWORD, "not-it"), "destination.authentication"],
      [url.replace(/sslrootcert=.*/, "tls=true"), "destination.tls"],
    ]) {
      const { findings } = await (await createMirror(service, source, { url: wrong }, {})).call("POST", "/check");
      expect(findings).toMatchObject([{ code }]);
      expect(JSON.stringify([findings, service.logged])).not.toMatch(/s3cret|not-it/);
    }
  }
});
