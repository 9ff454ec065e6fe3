import { execFile } from "node:child_process";
import { once } from "node:events";
import { readFile, writeFile } from "node:fs/promises";
import { createServer as createPlainServer, type IncomingMessage, request } from "node:http";
import { createServer } from "node:https";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { promisify } from "node:util";
import avsc from "avsc";
import { beforeAll, describe, expect, test } from "vitest";
import { FRAME_BYTES, framed, schemaIdOf } from "../../../../src/connectors/common/formats/avro/framing.ts";
import { SchemaRegistry } from "../../../../src/connectors/common/formats/avro/registry.ts";
import { Producer } from "../../../../src/connectors/kafka/producer.ts";
import { ensureTopic } from "../../../../src/connectors/kafka/topics.ts";
import { startAvroPeer } from "../../../support/avro-peer.ts";
import { cleanUp, temporaryFolder } from "../../../support/cleanup.ts";
import { openShell } from "../../../support/cli.ts";
import { expectMirrored } from "../../../support/expect-mirrored.ts";
import { anyKafka, clientOf, readTopic, uniqueName } from "../../../support/kafka.ts";
import { createMirror, startMirror } from "../../../support/mirror.ts";
import { createMysqlDatabase } from "../../../support/mysql.ts";
import { createDatabase } from "../../../support/postgres.ts";
import { columnSchemas, essence } from "../../../support/record-comparison.ts";
import { startRegistry } from "../../../support/schema-registry.ts";
import { spawnService, startService } from "../../../support/service.ts";
import { readCases, runScript } from "../../../support/sql-cases.ts";
import { SET_UP, TYPES } from "./postgres-types.ts";
import { createTable, insertRows } from "./typed-table.ts";

const [kafka, registry] = await Promise.all([anyKafka(), startRegistry()]);
const service = await startService({ SYNCFLOW_KAFKA_PARTITIONS: "1" });
const client = clientOf(kafka);

const write = (source: { url: string }, destination: object, more = {}) =>
  startMirror(service, source, kafka, { ...more, destination: { registry: registry.url, ...destination } });
const read = (destination: { url: string }, topic: string, source = {}) =>
  startMirror(service, kafka, destination, { source: { topics: [topic], registry: registry.url, ...source } });
const schemaOf = async (bytes: Buffer | null) =>
  JSON.parse((await registry.call("GET", `/schemas/ids/${schemaIdOf(bytes)}`)).schema);

/** Reads a topic's values as a consumer does that knows nothing of SyncFlow. */
async function consume(topic: string) {
  const rows = [];
  for (const { value } of await readTopic(kafka, topic)) {
    const type = avsc.Type.forSchema(await schemaOf(value), { wrapUnions: "never" });
    rows.push(type.fromBuffer(value!.subarray(FRAME_BYTES)));
  }
  return rows;
}

describe("beside Debezium and Java's converter", () => {
  const prefix = uniqueName();
  // As bytes, Debezium cannot write NaN, and drops the zeros at the end of a number without a fixed scale.
  const types = {
    ...TYPES,
    numeric: ["0.1", "-12345678901234567890.123456789", "128"],
    "numeric(12,2)": ["0.1", "-5"],
  };
  const things = `create table things (
    id bigint, part numeric(6,0), price numeric(12,2), free numeric, ratio float8, small real, day date, at timestamp,
    coarse timestamp(3), zoned timestamptz, clock time, span interval, blob bytea, tags text[], counts int[], doc json,
    code uuid, flags bit(10), yes boolean, stock smallint default 5, status text, more numeric, large text, primary key (id, part))`;
  let source: Awaited<ReturnType<typeof createDatabase>>;
  let peer: Awaited<ReturnType<typeof startAvroPeer>>;
  let ours: Awaited<ReturnType<typeof startMirror>>;
  const topicOf = (form: string, table: string) =>
    `${form}${prefix}.${table === "things" ? "public" : "other"}.${table}`;
  const javaReads = async (topic: string) => {
    const records = [];
    for (const { key, value } of await readTopic(kafka, topic))
      records.push({ topic, key: await peer.read(key), value: await peer.read(value) });
    return records;
  };

  beforeAll(async () => {
    source = await createDatabase();
    await source.sql(`create schema other; set search_path = other; ${SET_UP} ${createTable("typed", types)};
      create table first (id int primary key); create table last (id int primary key); insert into first values (1);
      create table taken (id int primary key, name text not null, price numeric(8,2) default 1); reset search_path;
      ${things}; alter table things alter large set storage external`);
    for (const form of ["avro", "flatavro", "flatjson", "flatbare"])
      for (const table of ["typed", "things", "taken", "first", "last"]) {
        const partitions = table === "things" ? 3 : 1;
        await ensureTopic(client, { name: topicOf(form, table), partitions, replicationFactor: 1 });
      }
    const properties = {
      "topic.prefix": prefix,
      "decimal.handling.mode": "precise",
      "field.name.adjustment.mode": "avro",
      "message.prefix.exclude.list": "syncflow",
    };
    peer = await startAvroPeer(source, { broker: kafka.broker, registry: registry.ownUrl, properties });
    await peer.hasSent(`${prefix}.other.first`);
    // Once this arrives, the snapshot is over, and tables may be altered.
    await source.sql("insert into other.taken values (1, 'a', 2)");
    await peer.hasSent(`${prefix}.other.taken`);
    ours = await write(source, { topic: `${prefix}.{schema}.{table}` }, { source: { tables: ["other.typed"] } });
    await ours.settle();

    await source.sql(`set search_path = other; ${insertRows("typed", types, 1)}; update typed set integer = 1;
      delete from typed where id = 1; reset search_path`);
    await source.sql(`insert into things values (9223372036854775807, 1, -12.30, 123456789012345678901234567890.000000001,
        0.1, 0.1, '1969-12-31', '2024-02-29 23:59:59.999999', '1901-01-01 00:00:00.001', '2024-06-01 12:00:00.5+02',
        '23:59:59.000001', '100:00:01.5', '\\x00ff', '{"a,b","",NULL,"NULL"}', '{1,NULL}', '{"b": 1,  "a": 1e400}',
        gen_random_uuid(), '0000000101', true, 7, 'END', -0.5, repeat('x', 9000));
      insert into things (id, part, day, ratio) values (1, 1, 'infinity', '-Infinity'), (2, 123456, null, null);
      update things set yes = false; delete from things where id = 2`);
    await source.sql(
      "alter table things add note text; update things set note = 'new'; insert into other.last values (1)",
    );
    await peer.hasSent(`${prefix}.other.last`);
    await ours.settle();
  });

  test.for([
    ["avro", "debezium"],
    ["flatavro", "flat"],
    ["flatjson", "flat"],
    ["flatbare", "flat"],
  ])("its records in the form %s are mirrored, through a schema change", async ([form, format]) => {
    const destination = await createDatabase();
    // Without schemas the types come from the table, and a decimal's bytes need a scale.
    if (form === "flatbare") await destination.sql(`${things}; alter table things add note text`);
    await (await read(destination, topicOf(form, "things"), { format })).settle();
    const rows = "select t::text from things t order by id";
    expect(await destination.sql(rows)).toEqual(await source.sql(rows));
  });

  test.for([
    ["avro", { registry: undefined }, "Set source.registry", {}],
    ["avro", { format: "flat" }, "Remove source.format", {}],
    ["flatavro", {}, "Set source.format to flat", { format: "flat" }],
    ["flatbare", {}, "Set source.format to flat", { format: "flat" }],
  ] as const)("the form %s read with %j fails with its fix, and loses nothing", async ([form, wrong, fix, right]) => {
    const destination = await createDatabase();
    const pipeline = await read(destination, topicOf(form, "first"), wrong);
    expect(await pipeline.failure()).toMatchObject({ code: "source.record-format", fix: expect.stringContaining(fix) });
    const corrected = { url: kafka.url, topics: [topicOf(form, "first")], registry: registry.url, ...right };
    await pipeline.backlog(() => pipeline.call("PUT", "", { ...pipeline.definition, source: corrected }));
    await pipeline.settle();
    expect(await destination.value("select id::int from other.first")).toBe(1);
  });

  test("Java reads the same keys, rows and columns' schemas from our records as from Debezium's", async () => {
    const [mine, theirs] = [await javaReads(topicOf("", "typed")), await javaReads(topicOf("avro", "typed"))];
    expect(theirs.length).toBeGreaterThan(10);
    expect(mine.map(essence)).toEqual(theirs.map(essence));
    expect(columnSchemas(mine[0])).toEqual(columnSchemas(theirs[0]));
  });

  test("our schemas are Debezium's, and a key has the same bytes", async () => {
    const [[mine], [theirs]] = [
      await readTopic(kafka, topicOf("", "typed")),
      await readTopic(kafka, topicOf("avro", "typed")),
    ];
    expect(mine.key).toEqual(theirs.key);
    const [envelope, expected] = [await schemaOf(mine.value), await schemaOf(theirs.value)];
    expect(envelope.fields[2].type.fields.pop()).toEqual({ name: "position", type: ["null", "string"], default: null });
    // Each of our arrays may hold nulls, and a respelled field keeps its column's name.
    const comparable = (name: string, value: unknown) =>
      name === "syncflow.column" ? undefined : name === "items" && Array.isArray(value) ? value[1] : value;
    expect(JSON.parse(JSON.stringify(envelope), comparable)).toEqual(JSON.parse(JSON.stringify(expected), comparable));
    expect(await registry.call("GET", `/subjects/${topicOf("", "typed")}-key/versions`)).toEqual([1]);
  });

  test("a subject that holds Debezium's schema takes ours as a compatible version", async () => {
    const [{ value }] = await readTopic(kafka, topicOf("avro", "taken"));
    const subject = `${topicOf("", "taken")}-value`;
    await registry.call("POST", `/subjects/${subject}/versions`, { schema: JSON.stringify(await schemaOf(value)) });
    await registry.call("PUT", `/config/${subject}`, { compatibility: "BACKWARD" });
    await (
      await write(source, { topic: `${prefix}.{schema}.{table}` }, { source: { tables: ["other.taken"] } })
    ).settle();
    expect(await registry.call("GET", `/subjects/${subject}/versions`)).toEqual([1, 2]);
  });
});

test.for([
  ["one topic", "debezium", ""],
  ["a topic for each table", "flat", ".{schema}.{table}"],
])("values of every kind come exactly through %s in the format %s", async ([, format, ending]) => {
  const names =
    /^(array-|bytea|composite|enum-and|infinite|json-null|nan-|number-|ranges|text-|time-|no-key-types|toast-)/;
  const cases = readCases()
    .filter(({ name, since }) => names.test(name) && since <= 15)
    // A flat record has no old row, by which to find one that has no key.
    .filter(({ name }) => format !== "flat" || !/no-key|identity-full/.test(name))
    // Topics have no order among each other, so two tables would show the versions of their type in any order.
    .filter(({ name }) => ending === "" || !name.startsWith("composite-altered"));
  const inOwnSchema = (part: "setup" | "changes") =>
    cases
      .map((each, index) => `create schema if not exists c${index};\nset search_path = c${index};\n${each[part]}`)
      .join("\n");
  const [source, destination, prefix] = [await createDatabase(), await createDatabase(), uniqueName()];
  await runScript(source, inOwnSchema("setup"));
  await source.sql(`create table public."1 odd-name" ("the key" numeric(5,1) primary key, "größe" numeric, "2nd" int[],
      "__proto__" point, there point, rounded numeric(3,-2), sums numeric[], n int);
    alter table public."1 odd-name" alter sums set storage external;
    insert into public."1 odd-name" values (1.5, 'NaN', '{{1,2},{3,NULL}}', '(1,2)', '(NaN,-0)', 12800, '{Infinity,-128}'),
      (2, -0.001, '{}', null, null, null, array(select generate_series(1, 2000)))`);
  const writer = await write(source, { topic: prefix + ending, format, unfit: "replace" });
  await writer.settle();
  await runScript(source, inOwnSchema("changes"));
  await source.sql(`update public."1 odd-name" set n = 1; update public."1 odd-name" set "the key" = "the key" + 10`);
  await writer.settle();
  await (await read(destination, `${prefix}*`, { format })).settle();
  await expectMirrored(source, destination);
});

test("a value that Avro cannot hold is a dead letter, until it is corrected or may be replaced", async () => {
  const [source, topic] = [await createDatabase(), uniqueName()];
  await source.sql(`create table sums (id int primary key, sum numeric(5,2), grid int[]);
    alter table sums replica identity full;
    insert into sums values (1, 1, '{1}'), (2, 'NaN', null), (3, 3, '{{1},{2}}'), (4, 'NaN', null)`);
  const writer = await write(source, { topic });
  expect(await writer.catchUp()).toMatchObject({ deadLetters: 3 });
  await source.sql("update sums set sum = 2 where id = 2");
  await writer.catchUp();
  const sent = async () => (await consume(topic)).map(({ after }) => [after.id, after.grid]);
  expect(await sent()).toEqual([
    [1, [1]],
    [2, null],
  ]);

  const destination = { ...writer.definition.destination, unfit: "replace" };
  await writer.backlog(() => writer.call("PUT", "", { ...writer.definition, destination }));
  await writer.catchUp();
  await writer.call("POST", "/dead-letters/replay");
  await writer.settle();
  expect((await sent()).slice(2)).toEqual([
    [3, [1, 2]],
    [4, null],
  ]);
  expect((await writer.status()).warnings).toMatchObject(
    ["grid", "sum"].map((column) => ({
      code: "destination.values-replaced",
      message: expect.stringContaining(`${column} of public.sums could not hold 1 of`),
    })),
  );
});

test.for(["debezium", "flat"])("MySQL's values and cascades come through the format %s", async (format) => {
  const [source, destination, prefix] = [await createMysqlDatabase("mariadb"), await createDatabase(), uniqueName()];
  await source.sql(`create table shops (id bigint unsigned primary key);
    create table sales (id int primary key, shop bigint unsigned, n int not null, price decimal(6,2), yes bit(1), tiny tinyint,
      made year, took time, size enum('s', 'l'), at datetime(6), foreign key (shop) references shops (id) on delete cascade);
    create table staff (id int primary key, shop bigint unsigned, age int not null,
      foreign key (shop) references shops (id) on delete set null);
    insert into shops values (1), (2); insert into staff values (1, 1, 30);
    insert into sales (id, shop, n) values (1, 1, 5)`);
  const writer = await write(source, { topic: `${prefix}.{table}`, format });
  await writer.settle();
  await source.sql(`delete from shops where id = 1;
    insert into sales values (2, 2, 6, -0.5, 1, -128, 2024, '-838:59:59', 'l', '2024-02-29 01:02:03.000004')`);
  await writer.settle();
  await (await read(destination, `${prefix}.*`, { format })).settle();
  const rows = `select t::text from ${source.name}.sales t union all select t::text from ${source.name}.staff t`;
  expect((await destination.sql(rows)).map(({ t }) => t)).toEqual([
    '(2,2,6,-0.50,1,-128,2024,-838:59:59,l,"2024-02-29 01:02:03.000004")',
    "(1,,30)",
  ]);
});

test("an outbox's events stay as they are stored, beside another table's Avro", async () => {
  const [source, route] = [await createDatabase(), uniqueName()];
  await source.sql(`create table items (id int primary key);
    create table outbox (id int primary key, aggregatetype text, aggregateid text, type text, payload json)`);
  const writer = await write(source, {}, { mappings: [{ table: "public.outbox", mode: "outbox" }] });
  await writer.settle();
  await source.sql(`insert into items values (7); insert into outbox values (1, '${route}', '7', 'new', '{"n":  1}')`);
  await writer.settle();
  const events = await readTopic(kafka, `outbox.event.${route}`);
  expect(events.map(({ key, value }) => [String(key), String(value)])).toEqual([["7", '{"n":  1}']]);
  expect(await consume(`syncflow.${writer.id}`)).toMatchObject([{ op: "c", after: { id: 7 } }]);
});

test("a schema change is a new version, and one that is refused fails the pipeline and loses nothing", async () => {
  const [source, destination, prefix] = [await createDatabase(), await createDatabase(), uniqueName()];
  await source.sql("create table notes (id int primary key, n int); insert into notes values (1, 1)");
  const writer = await write(source, { topic: `${prefix}.{table}` });
  await writer.settle();
  const subject = `${prefix}.notes-value`;
  await registry.call("PUT", `/config/${subject}`, { compatibility: "BACKWARD" });
  await source.sql("alter table notes add body text; insert into notes values (2, 2, 'b')");
  await writer.settle();
  expect(await registry.call("GET", `/subjects/${subject}/versions`)).toEqual([1, 2]);

  await source.sql(
    "insert into notes values (3, 3); alter table notes alter n type text; insert into notes values (4, 'd')",
  );
  expect(await writer.failure()).toMatchObject({
    code: "destination.schema-incompatible",
    fix: expect.stringContaining(`/config/${subject}`),
  });
  await registry.call("PUT", `/config/${subject}`, { compatibility: "NONE" });
  await writer.command("start");
  await writer.settle();
  await (await read(destination, `${prefix}.notes`)).settle();
  const rows = "select t::text from notes t order by id";
  expect(await destination.sql(rows)).toEqual(await source.sql(rows));
});

test("a subject that another request makes at the same moment is not taken for an incompatible one", async () => {
  const name = uniqueName();
  const schema = JSON.stringify({ type: "record", name, fields: [{ name: "id", type: "int" }] });
  const { origin, pathname } = new URL(registry.url);
  // A real race is rare and slow. Here the other request wins each time, and ours gets Apicurio's answer to the loser.
  const relay = createPlainServer((incoming, outgoing) => {
    const { url, method, headers } = incoming;
    if (url!.endsWith("/versions")) {
      const message = `An artifact with ID '${name}' in group 'null' already exists.`;
      const lose = () => outgoing.writeHead(409).end(JSON.stringify({ message }));
      void registry.call("POST", `/subjects/${name}/versions`, { schema }).then(lose);
    } else {
      const pass = (reply: IncomingMessage) => reply.pipe(outgoing.writeHead(reply.statusCode!));
      incoming.pipe(request(origin + url, { method, headers }, pass));
    }
  });
  await once(relay.listen(0, "127.0.0.1"), "listening");
  cleanUp(() => relay.close());
  const url = `http://127.0.0.1:${(relay.address() as AddressInfo).port}${pathname}`;
  const id = await new SchemaRegistry(url, "destination", new AbortController().signal).register(name, schema, "t");
  expect(await registry.call("GET", `/subjects/${name}/versions/latest`)).toMatchObject({ id, version: 1 });
});

test("tables that share a compacted topic have subjects of their own, and names that fall together are refused", async () => {
  const [source, destination, topic] = [await createDatabase(), await createDatabase(), uniqueName()];
  await ensureTopic(client, {
    name: topic,
    partitions: 1,
    replicationFactor: 1,
    config: { "cleanup.policy": "compact" },
  });
  await source.sql(`create table keyless (n numeric); insert into keyless values ('NaN');
    create table pairs (id int, "a b" int, a_b int, far interval, primary key (id, far));
    insert into pairs values (1, 2, 3, '1 hour'), (2, 0, 0, '1000000 years')`);
  const writer = await write(source, { topic, decimals: "string" });
  expect(await writer.failure()).toMatchObject({
    code: "destination.avro-names",
    message: expect.stringContaining("a b and a_b"),
  });
  const mappings = [{ table: "public.pairs", columns: { "a b": { to: "ab" } } }];
  await writer.backlog(() => writer.call("PUT", "", { ...writer.definition, mappings }));
  expect(await writer.catchUp()).toMatchObject({ deadLetters: 1 });
  expect((await writer.items("/dead-letters"))[0].error.message).toContain("Avro cannot hold the value of far");

  const subjects = (await registry.call("GET", "/subjects")).filter((name: string) => name.startsWith(topic));
  const names = ["public.keyless.Envelope", "public.pairs.Envelope", "public.pairs.Key"].map(
    (name) => `${topic}.${name}`,
  );
  expect(subjects.toSorted()).toEqual([...names, "syncflow.RecordKey"].map((name) => `${topic}-${name}`).toSorted());
  await (await read(destination, topic)).settle();
  expect(await destination.sql("select k::text, p::text from keyless k, pairs p")).toEqual([
    { k: "(NaN)", p: "(1,2,3,01:00:00)" },
  ]);
});

test("a schema's references are followed, and records that cannot be read say why", async () => {
  const [destination, topic] = [await createDatabase(), `${uniqueName()}.shop.items`];
  const register = async (subject: string, schema: object | string, more = {}) => {
    const text = typeof schema === "string" ? schema : JSON.stringify(schema);
    return (await registry.call("POST", `/subjects/${topic}-${subject}/versions`, { schema: text, ...more })).id;
  };
  const size = { type: "enum", name: "shop.Size", symbols: ["S", "L"] };
  const item = (type: unknown) => ({
    type: "record",
    name: "Item",
    fields: [
      { name: "size", type },
      { name: "__op", type: "string" },
    ],
  });
  await register("size", size);
  const id = await register("value", item(size.name), {
    references: [{ name: size.name, subject: `${topic}-size`, version: 1 }],
  });
  const protobuf = await register("other", 'syntax = "proto3"; message Item { int32 id = 1; }', {
    schemaType: "PROTOBUF",
  });
  const good = framed(id, avsc.Type.forSchema(item(size) as avsc.Schema).toBuffer({ size: "L", __op: "c" }));
  const producer = await Producer.open(client);
  const topicWriter = await producer.topic({ name: topic, partitions: 1, replicationFactor: 1 });
  const send = (...values: Buffer[]) => (values.forEach((value) => topicWriter.send(null, value)), producer.flush());

  await send(good, framed(protobuf, Buffer.from([0, 8, 1])), good.subarray(0, -1), Buffer.from("words"));
  const pipeline = await read(destination, topic, { format: "flat" });
  await pipeline.catchUp();
  await send(framed(987_654, Buffer.from([2])));
  expect(await pipeline.failure()).toMatchObject({ message: expect.stringContaining("no schema with the id 987654") });
  await send(good);
  await pipeline.command("start");
  await pipeline.catchUp();
  expect(await destination.sql("select * from shop.items")).toEqual([{ size: "L" }, { size: "L" }]);
  expect((await pipeline.items("/dead-letters")).map(({ error }) => error.message)).toEqual(
    ["is for Protobuf", "is not Avro of its schema", "neither Avro", "no schema with the id"].map((part) =>
      expect.stringContaining(part),
    ),
  );
});

test("a registry behind HTTPS and a password is checked first, waited for while it is down, and its secret kept", async () => {
  const folder = await temporaryFolder();
  const [certificate, key] = ["certificate", "key"].map((name) => join(folder, `${name}.pem`));
  const make =
    "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=registry -addext subjectAltName=IP:127.0.0.1";
  await promisify(execFile)("openssl", [...make.split(" "), "-keyout", key, "-out", certificate]);
  let refusedMethods: string[] = [];
  const gateway = createServer({ cert: await readFile(certificate), key: await readFile(key) }, (incoming, reply) => {
    const { method, headers, url } = incoming;
    if (refusedMethods.includes(method!)) return void incoming.destroy();
    if (headers.authorization !== `Basic ${btoa("app:s3cret/word")}`) return void reply.writeHead(401).end();
    const forwarded = request(new URL(url!, registry.url), { method, headers });
    incoming.pipe(
      forwarded.on("response", (answer) => answer.pipe(reply.writeHead(answer.statusCode!, answer.headers))),
    );
  });
  await once(gateway.listen(0, "127.0.0.1"), "listening");
  cleanUp(() => (gateway.close(), gateway.closeAllConnections()));
  const host = `127.0.0.1:${(gateway.address() as AddressInfo).port}`;
  const url = `https://app:s3cret%2Fword@${host}${new URL(registry.url).pathname}/`;

  const [source, destination, topic] = [await createDatabase(), await createDatabase(), uniqueName()];
  await source.sql("create table notes (id int primary key)");
  const node = await spawnService({ NODE_EXTRA_CA_CERTS: certificate });
  for (const [checker, wrong, code] of [
    [service, url, "registry-unreachable"],
    [node, url.replace("s3cret", "other"), "registry-unauthorized"],
    [node, url.replace("ccompat", "other"), "registry-unreachable"],
  ] as const) {
    const ends = { source: { topics: [topic], registry: wrong }, destination: { registry: wrong } };
    const pipeline = await createMirror(checker, kafka, kafka, ends);
    const { findings } = await pipeline.call("POST", "/check");
    expect(findings.map((each) => each.code)).toEqual(
      expect.arrayContaining([`source.${code}`, `destination.${code}`]),
    );
    await pipeline.remove();
  }

  const writer = await startMirror(node, source, kafka, { destination: { topic, registry: url } });
  await writer.settle();
  const reader = await startMirror(node, kafka, destination, { source: { topics: [topic], registry: url } });
  await reader.settle();
  const waits = (pipeline: typeof writer, code: string) =>
    expect.poll(async () => (await pipeline.status()).error?.code).toBe(code);
  refusedMethods = ["GET", "POST"];
  await source.sql("insert into notes values (1)");
  await waits(writer, "destination.registry-unreachable");
  refusedMethods = [];
  await writer.settle();
  await reader.settle();
  refusedMethods = ["GET"];
  await source.sql("alter table notes add n int; insert into notes values (2, 2)");
  await waits(reader, "source.registry-unreachable");
  refusedMethods = [];
  await reader.settle();
  await expectMirrored(source, destination);
  expect(JSON.stringify([await writer.call("GET"), await reader.call("GET"), node.output()])).not.toContain("s3cret");
});

test("a file sets the registry and the format, and an edit of what the API shows keeps them", async () => {
  const [source, shell, id] = [await createDatabase(), await openShell(), uniqueName()];
  await source.sql("create table notes (id int primary key); insert into notes values (1)");
  const withPassword = (password: string) => registry.url.replace("//", `//app:${password}@`);
  const destination = { url: kafka.url, topic: id, format: "flat", registry: withPassword("${PASSWORD}") };
  await writeFile(join(shell.folder, "feed.json"), JSON.stringify({ id, source: { url: source.url }, destination }));
  const pipeline = service.pipeline(id);
  cleanUp(() => service.request("DELETE", `${pipeline.path}?force=true`));
  const apply = () =>
    shell.run(["apply", "feed.json", "--start", "--json", "--url", service.url], { PASSWORD: "s3cret" });
  const created = await apply();
  expect(created).toMatchObject({ code: 0 });
  await pipeline.catchUp();

  const { status: _, ...shown } = await pipeline.call("GET");
  await pipeline.command("stop");
  await pipeline.call("PUT", "", shown);
  await pipeline.command("start");
  await source.sql("insert into notes values (2)");
  await pipeline.catchUp();
  expect(await consume(id)).toMatchObject([1, 2].map((each) => ({ id: each, __deleted: "false" })));
  expect(JSON.parse((await apply()).stdout).items).toMatchObject([{ change: "unchanged" }]);
  expect(JSON.stringify([created, shown, await pipeline.items("/history"), service.logged])).not.toContain("s3cret");
});
