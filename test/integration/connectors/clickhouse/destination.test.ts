import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { type AddressInfo, connect } from "node:net";
import { createServer } from "node:tls";
import { beforeAll, expect, test } from "vitest";
import { createClickHouseDestination } from "../../../../src/connectors/clickhouse/destination.ts";
import { runCommand } from "../../../../src/embedded/command.ts";
import { checkDestination } from "../../../../src/flow/preflight.ts";
import { newIdentity } from "../../../contract/queue-suite.ts";
import type { ApiClient } from "../../../support/api-client.ts";
import { cleanUp, temporaryFolder } from "../../../support/cleanup.ts";
import { type ClickHouseServer, startClickHouse } from "../../../support/clickhouse.ts";
import { startMirror } from "../../../support/mirror.ts";
import { createDatabase } from "../../../support/postgres.ts";
import { addToPath, OPENSSL } from "../../../support/programs.ts";
import { startService } from "../../../support/service.ts";

let server: ClickHouseServer;
let service: ApiClient;
beforeAll(async () => void ([server, service] = await Promise.all([startClickHouse(), startService()])));

async function mirror(setup: string, more = {}) {
  const [source, destination] = [await createDatabase(), await server.createDatabase()];
  await source.sql(setup);
  const pipeline = await startMirror(service, source, destination, more);
  await pipeline.catchUp();
  const verify = (options = {}) => pipeline.call("POST", "/verify", options);
  return { source, destination, pipeline, verify, lines: destination.lines };
}

/** A type, a value as Postgres takes it, and the type and the text that a reader of ClickHouse gets. */
const VALUES = [
  ["smallint", "-32768", "Int16", "-32768"],
  ["bigint", "9223372036854775807", "Int64", "9223372036854775807"],
  ["boolean", "t", "Bool", "true"],
  ["numeric(2,2)", "-0.05", "Decimal(2, 2)", "-0.05"],
  ["numeric(76,1)", `${"9".repeat(75)}.9`, "Decimal(76, 1)", `${"9".repeat(75)}.9`],
  ["numeric(3,-2)", "12300", "Decimal(5, 0)", "12300"],
  ["numeric", "1.50", "Decimal(76, 30)", "1.5"],
  ["numeric", `-${"9".repeat(46)}.${"9".repeat(30)}`, "Decimal(76, 30)", `-${"9".repeat(46)}.${"9".repeat(30)}`],
  ["numeric(78)", "NaN", "String", "NaN"],
  ["real", "1e-45", "Float32", "1e-45"],
  ["real", "-Infinity", "Float32", "-inf"],
  ["float8", "NaN", "Float64", "nan"],
  ["float8", "0.30000000000000004", "Float64", "0.30000000000000004"],
  ["float8", "1.7976931348623157e308", "Float64", "1.7976931348623157e308"],
  ["date", "1900-01-01", "Date32", "1900-01-01"],
  ["timestamp", "1969-12-31 23:59:59.5", "DateTime64(6, 'UTC')", "1969-12-31 23:59:59.500000"],
  ["timestamptz", "2299-12-31 23:59:59.999999Z", "DateTime64(6, 'UTC')", "2299-12-31 23:59:59.999999"],
  ["time", "24:00:00", "String", "24:00:00"],
  ["uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "UUID", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"],
  ["bytea", "\\x41005c", "String", "A\0\\"],
  ["text", "it's\t\\N\v\r\n😀", "String", "it's\t\\N\v\r\n😀"],
  ["int[]", "{1,NULL}", "Variant(Array(Nullable(Int32)), String)", "[1,NULL]"],
  ["int[]", "{}", "Variant(Array(Nullable(Int32)), String)", "[]"],
  ["int[]", "{{1},{2}}", "Variant(Array(Nullable(Int32)), String)", "{{1},{2}}"],
  ["int[]", "[0:0]={1}", "Variant(Array(Nullable(Int32)), String)", "[0:0]={1}"],
  ["bool[]", "{t,f}", "Variant(Array(Nullable(Bool)), String)", "[true,false]"],
  [
    "float8[]",
    "{1.7091,0.30000000000000004,5e-324,1.2345678901234567e-200,NaN,-Infinity}",
    "Variant(Array(Nullable(Float64)), String)",
    "[1.7091,0.30000000000000004,5e-324,1.2345678901234567e-200,nan,-inf]",
  ],
  ["text[]", '{"a,\\"b","NULL",NULL,""}', "Variant(Array(Nullable(String)), String)", `['a,"b','NULL',NULL,'']`],
];

test("each type arrives exactly: in a copy, in the stream, as a new column's default, and in a row without a key", async () => {
  const columns = VALUES.map(([type, value], at) => `c${at} ${type} default $$${value}$$`);
  const { source, destination, pipeline, verify } =
    await mirror(`create table typed (id int primary key, ${columns.join()});
    create table keyless (like typed including defaults); create table later (id int primary key);
    insert into typed (id) values (1); insert into later values (1); insert into keyless (id) values (1), (1), (1)`);
  await source.sql(`insert into typed (id) values (2); insert into typed values (3, ${VALUES.map(() => "null").join()});
    alter table later ${columns.map((column) => `add ${column}`).join()}; insert into later (id) values (2);
    delete from keyless where ctid in (select ctid from keyless limit 1)`);
  await pipeline.settle();
  const shown = VALUES.map((_, at) => `if(c${at} is null, null, toString(c${at})) as v${at}`).join();
  const rows = async (table: string) =>
    (await destination.sql(`select ${shown} from ${table} order by id settings precise_float_parsing = 0`)).map(
      Object.values,
    );
  const wanted = VALUES.map((each) => each[3]);
  expect(await rows("typed")).toEqual([wanted, wanted, VALUES.map(() => null)]);
  for (const table of ["later", "keyless"]) expect(await rows(table)).toEqual([wanted, wanted]);
  const types = await destination.sql(
    "select type from system.columns where database = currentDatabase() and table = 'typed' order by position",
  );
  expect(types.map(({ type }) => String(type).replace(/^Nullable\((.*)\)$/, "$1"))).toEqual([
    "Int32",
    ...VALUES.map((each) => each[2]),
  ]);
  expect(await verify()).toMatchObject({ ok: true });
});

test("reports use arrays and plain numerics as they are, and an array column widens for what an Array cannot hold", async () => {
  const { source, pipeline, lines, verify } = await mirror(`
    create table posts (id numeric primary key, tags text[], votes int[], price numeric, wide numeric(60,40));
    insert into posts values (1.0, '{a,"b c"}', '{1}', 1.50, 1e-40), (2, '{}', '{2,3}', 1 / 3.0, 0)`);
  expect(await lines("select id, length(tags), arrayJoin(tags) from posts where has(tags, 'a')")).toEqual([
    "1\t2\ta",
    "1\t2\tb c",
  ]);
  expect(await lines("select sum(price), sum(price * id) from posts")).toEqual([
    "1.83333333333333333333\t2.16666666666666666666",
  ]);
  await source.sql(`update posts set id = 1.00, tags = null where id = 1; alter table posts add more int[] default '{7}';
    alter table posts add later int[]`);
  await pipeline.settle();
  expect(await lines("select id, tags, has(votes, 3), has(more, 7), later from posts order by id")).toEqual([
    "1\t\\N\t0\t1\t\\N",
    "2\t[]\t1\t1\t\\N",
  ]);
  expect(await lines("select count() from posts where has(tags::Array(Nullable(String)), 'a')")).toEqual(["0"]);
  expect(await verify()).toMatchObject({ ok: true });

  // The source rewrites no row for this, and one value has too many digits now.
  await source.sql("alter table posts alter wide type numeric; insert into posts (id) values (3)");
  await pipeline.reaches({ status: "RUNNING", deadLetters: 1 });
  await pipeline.catchUp();
  expect(await lines("select id, wide from posts order by id")).toEqual(["2\t0", "3\t\\N"]);
});

test("rules that come later leave nothing in any version or tombstone, and the audit passes", async () => {
  const table = (
    name: string,
    key: string,
  ) => `create table ${name} (id int, login text, email text, ssn text, primary key (${key}));
    insert into ${name} select g, 'private' || g, 'private', 'private' from generate_series(1, 3) g;`;
  const { source, pipeline, lines } = await mirror(
    table("users", "id") + table("logins", "login") + table("log", "id"),
    {
      mappings: [{ table: "public.log", mode: "append" }],
    },
  );
  for (const name of ["users", "logins", "log"])
    await source.sql(`delete from ${name} where id = 1; update ${name} set email = 'private too' where id = 2`);
  await pipeline.settle();
  const rules = [
    { columns: ["email"], transforms: [{ type: "mask" }] },
    { columns: ["ssn"], drop: true },
    { columns: ["login"], transforms: [{ type: "hash", key: "the-hash-key" }] },
  ];
  await pipeline.backlog(() => pipeline.call("PUT", "", { ...pipeline.definition, rules, audit: { every: "1s" } }));
  await source.sql("insert into logins values (4, 'private4', 'private', 'private')");
  await pipeline.settle();
  expect(await lines("select id, length(login), email from logins order by id")).toEqual([
    "2\t64\t***********",
    "3\t64\t*******",
    "4\t64\t*******",
  ]);
  for (const name of await lines("show tables"))
    expect((await lines(`select * from ${name}`)).join(), name).not.toContain("private");
  await pipeline.reaches({ audit: { ok: true } });
});

const UNFIT = `create table t (id int primary key, day date, at timestamptz, price numeric(5,2));
  insert into t values (1, '2024-02-29', null, 1), (2, '9999-12-31', null, 1), (3, null, '-infinity', 1), (4, null, null, 'NaN')`;

test("a value that ClickHouse would change is a dead letter, which can be replayed once it may be replaced", async () => {
  const { source, pipeline, lines, verify } = await mirror(UNFIT);
  expect(await lines("select id from t")).toEqual(["1"]);
  expect((await pipeline.items("/dead-letters")).map(({ error }) => error.code)).toEqual(
    Array(3).fill("destination.value-unfit"),
  );
  await source.sql("update t set price = 2 where id = 4");
  await pipeline.catchUp();
  await pipeline.command("stop");
  await pipeline.call("PUT", "", {
    ...pipeline.definition,
    destination: { ...pipeline.definition.destination, unfit: "replace" },
  });
  await pipeline.command("start");
  await pipeline.call("POST", "/dead-letters/replay", {});
  await pipeline.settle();
  expect(await lines("select day, at, price from t where id > 1 order by id")).toEqual([
    "2299-12-31\t\\N\t1",
    "\\N\t1900-01-01 00:00:00.000000\t1",
    "\\N\t\\N\t2",
  ]);
  expect(await verify()).toMatchObject({ ok: true });
  expect((await pipeline.status()).warnings).toContainEqual(
    expect.objectContaining({ code: "destination.values-replaced" }),
  );
  expect(await lines("select pipeline_id, dead_letters, current_as_of is null from syncflow_freshness")).toEqual([
    `${pipeline.id}\t0\t0`,
  ]);
});

test("soft delete and append keep large values that a change leaves out, and a replay rebuilds the tables", async () => {
  const table = (name: string) => `create table ${name} (id int primary key, n int, body text);
    alter table ${name} alter body set storage external; insert into ${name} select g, 0, repeat('x', 9000) from generate_series(1, 2) g;`;
  const mappings = [
    { table: "public.soft", mode: "soft-delete" },
    { table: "shop.log", mode: "append" },
  ];
  const { source, destination, pipeline, lines, verify } = await mirror(
    `create schema shop; ${table("soft")} ${table("shop.log")}`,
    { mappings },
  );
  for (const name of ["soft", "shop.log"])
    await source.sql(
      `update ${name} set n = 1; update ${name} set id = 3 where id = 1; delete from ${name} where id = 2`,
    );
  await source.sql("truncate soft; insert into soft values (2, 5, 'new')");
  await pipeline.settle();
  await pipeline.call("POST", "/replay", { destination: { url: destination.url, schema: "again" } });
  for (const [soft, log] of [
    ["soft", "shop_log"],
    ["again_soft", "again_log"],
  ]) {
    expect(await lines(`select id, n, length(body), _deleted_at is null from ${soft} order by id`)).toEqual([
      "1\t1\t9000\t0",
      "2\t5\t3\t1",
      "3\t1\t9000\t0",
    ]);
    expect(await lines(`select id, length(body) from ${log} where _op = 'update' order by _position`)).toEqual([
      "1\t9000",
      "2\t9000",
      "3\t9000",
    ]);
  }
  expect(await verify()).toMatchObject({ ok: true });
});

test("verify repairs damage, a dropped table comes back, and so does one whose rows cannot hold a new default", async () => {
  const { source, pipeline, lines, verify } =
    await mirror(`create table a (id uuid primary key, n int); create table b (id int primary key);
    insert into a select gen_random_uuid(), g from generate_series(1, 12000) g; insert into b values (1)`);
  const [[storage, column]] = (
    await lines(
      "select table, name from system.columns where database = currentDatabase() and name like 'c\\\\_n\\\\_%'",
    )
  ).map((line) => line.split("\t"));
  await lines(`alter table ${storage} update ${column} = 0 where ${column} = 7 settings mutations_sync = 1`);
  expect((await verify({ tables: ["a"] })).tables).toMatchObject([{ rows: 12000, different: 1, missing: 0, extra: 0 }]);
  await verify({ repair: true });
  expect(await lines("select count() from a where n = 7")).toEqual(["1"]);

  await lines("drop view b");
  await source.sql("insert into b values (2)");
  await expect.poll(() => lines("select count() from b"), { timeout: 60_000 }).toEqual(["2"]);
  await source.sql("alter table b add until date default 'infinity'; insert into b values (3, '2025-01-01')");
  await pipeline.reaches({ status: "RUNNING", deadLetters: 2 });
  await pipeline.catchUp();
  expect(await lines("select * from b")).toEqual(["3\t2025-01-01"]);
});

test("the check names a wrong password, database, right or certificate, and passes over TLS", async () => {
  const { url } = await server.createDatabase();
  const folder = await temporaryFolder();
  await addToPath(OPENSSL);
  const [key, cert] = [`${folder}/key`, `${folder}/cert`];
  const names = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"];
  await runCommand("openssl", [
    "req",
    "-x509",
    "-newkey",
    "rsa:2048",
    "-nodes",
    "-keyout",
    key,
    "-out",
    cert,
    ...names,
  ]);
  const { port, password } = new URL(url);
  const front = createServer({ key: await readFile(key), cert: await readFile(cert) }, (socket) => {
    const back = connect(Number(port), "127.0.0.1").on("error", () => {});
    socket
      .on("error", () => {})
      .on("close", () => back.destroy())
      .pipe(back)
      .pipe(socket);
  });
  await once(front.listen(0, "127.0.0.1"), "listening");
  cleanUp(() => void front.close());
  const secure = `${url.replace(`:${port}/`, `:${(front.address() as AddressInfo).port}/`)}?secure=true`;

  for (const [given, codes] of [
    [`${secure}&sslrootcert=${cert}`, []],
    [secure, ["destination.tls"]],
    [`${url}?secure=true`, ["destination.tls"]],
    [url.replace(password, "wrong-secret"), ["destination.password"]],
    [`${url}_absent`, ["destination.database-missing"]],
    [url.replace("app:", "guest:"), ["destination.privilege"]],
  ] as const) {
    const { findings } = await checkDestination(createClickHouseDestination(newIdentity(), { url: given }), [], "fail");
    expect(
      findings.map(({ code }) => code),
      given,
    ).toEqual(codes);
    expect(JSON.stringify(findings)).not.toMatch(new RegExp(`${password}|wrong-secret`));
  }
});
