import { chown, readFile, stat, writeFile } from "node:fs/promises";
import { beforeAll, expect, test } from "vitest";
import { Connection } from "../../../../src/connectors/postgres/connection.ts";
import { dumpStructure, leastDumpVersion } from "../../../../src/connectors/postgres/structure/read/pg-dump.ts";
import { runCommand } from "../../../../src/embedded/command.ts";
import { findPgDump } from "../../../../src/embedded/find-program.ts";
import { temporaryFolder } from "../../../support/cleanup.ts";
import { addItems, ITEMS, postgresPair } from "../../../support/postgres-pair.ts";
import { createDatabase, postgresUrl, startPostgres } from "../../../support/postgres.ts";
import { say } from "../../../support/programs.ts";
import { startService } from "../../../support/service.ts";

let folder, server, major;

/** A certificate for the name localhost, signed by `signer` or by itself. */
function certify(name: string, signer?: string) {
  const key = [
    "-newkey",
    "ec",
    "-pkeyopt",
    "ec_paramgen_curve:prime256v1",
    "-nodes",
    "-keyout",
    `${folder}/${name}.key`,
  ];
  const signed = signer ? ["-CA", `${folder}/${signer}.crt`, "-CAkey", `${folder}/${signer}.key`] : [];
  const names = ["-subj", `/CN=${name}`, "-addext", "subjectAltName=DNS:localhost"];
  return runCommand("openssl", ["req", "-x509", ...key, ...signed, ...names, "-out", `${folder}/${name}.crt`]);
}

beforeAll(async () => {
  folder = await temporaryFolder();
  await Promise.all([certify("root"), certify("stranger")]);
  await Promise.all([certify("server", "root"), certify("postgres", "root")]);
  server = await startPostgres();
  const { sql, value } = await createDatabase(server);
  major = await value("select current_setting('server_version_num')::int / 10000");
  for (const name of ["either", "encrypted", "plain", "certified", "clear", "trusting"])
    await sql(`create database ${name}`);

  const { uid, gid } = await stat(server.dataFolder);
  async function install(name: string, text: string | Buffer) {
    await writeFile(`${server.dataFolder}/${name}`, text, { mode: 0o600 });
    await chown(`${server.dataFolder}/${name}`, uid, gid);
  }
  for (const name of ["server.crt", "server.key", "root.crt"]) await install(name, await readFile(`${folder}/${name}`));
  const rules = [
    "hostnossl encrypted,certified all all reject",
    "hostssl plain all all reject",
    "hostssl certified all all cert",
    "host clear all all password",
    "host trusting all all trust",
    "host all all all scram-sha-256",
  ];
  await install("pg_hba.conf", `${rules.join("\n")}\n`);
  await install("postgresql.auto.conf", "ssl = on\nssl_ca_file = 'root.crt'\n");
  await server.stop();
  await server.start();
});

function urlOf(place: string, query: string) {
  const [hostname, pathname] = place.split("/");
  return Object.assign(new URL(server.url), { hostname, pathname, search: query.replaceAll("=./", `=${folder}/`) })
    .href;
}

/** "tls", "plain", or the code of the refusal. */
function outcome(url: string) {
  const how = "select case when ssl then 'tls' else 'plain' end as how from pg_stat_ssl where pid = pg_backend_pid()";
  return Connection.use({ url, side: "source", name: "test" }, (connection) =>
    connection.one<{ how: string }>(how),
  ).then(
    (row) => row.how,
    (error) => error.code,
  );
}

async function isDumped(url: string) {
  const options = { url, side: "source", name: "test" } as const;
  const program = await findPgDump(leastDumpVersion(options, major), say);
  return dumpStructure(program, options, { without: [], escapesStrings: false }).then(
    () => true,
    () => false,
  );
}

test.each([
  ["127.0.0.1/either", "", "tls"],
  ["127.0.0.1/either", "sslmode=disable", "plain"],
  ["127.0.0.1/encrypted", "sslmode=disable", "source.login-refused"],
  ["127.0.0.1/either", "sslmode=allow", "plain"],
  ["127.0.0.1/encrypted", "sslmode=allow", "tls"],
  ["127.0.0.1/either", "sslmode=prefer", "tls"],
  ["127.0.0.1/plain", "sslmode=prefer", "plain"],
  ["127.0.0.1/either", "sslmode=require", "tls"],
  ["127.0.0.1/plain", "sslmode=require", "source.login-refused"],
  ["127.0.0.1/either", "sslmode=require&sslrootcert=./stranger.crt", "source.tls"],
  ["127.0.0.1/either", "sslmode=verify-ca&sslrootcert=./root.crt", "tls"],
  ["127.0.0.1/either", "sslmode=verify-ca&sslrootcert=./stranger.crt", "source.tls"],
  ["127.0.0.1/either", "sslmode=verify-ca&sslrootcert=./absent.crt", "source.tls"],
  ["localhost/either", "sslmode=verify-full&sslrootcert=./root.crt", "tls"],
  ["127.0.0.1/either", "sslmode=verify-full&sslrootcert=./root.crt", "source.tls"],
  ["localhost/either", "sslmode=verify-full&sslrootcert=./stranger.crt", "source.tls"],
  ["localhost/either", "sslrootcert=system", "source.tls"],
  ["localhost/certified", "sslmode=require&sslcert=./postgres.crt&sslkey=./postgres.key", "tls"],
  ["localhost/certified", "sslmode=require", "source.login-refused"],
  ["localhost/either", "tls=true", "source.tls"],
  ["localhost/either", "tls=true&sslrootcert=./root.crt", "tls"],
  ["127.0.0.1/either", "channel_binding=require&require_auth=scram-sha-256", "tls"],
  ["127.0.0.1/either", "channel_binding=require&sslmode=disable", "source.authentication"],
  ["127.0.0.1/clear", "channel_binding=require", "source.authentication"],
  ["127.0.0.1/trusting", "channel_binding=require", "source.authentication"],
  ["127.0.0.1/clear", "require_auth=password", "tls"],
  ["127.0.0.1/clear", "require_auth=!password", "source.authentication"],
  ["127.0.0.1/trusting", "require_auth=scram-sha-256", "source.authentication"],
])("%s?%s gives %s, and pg_dump agrees", async (place, query, expected) => {
  expect(await outcome(urlOf(place, query))).toBe(expected);
  expect(await isDumped(urlOf(place, query))).toBe(!expected.startsWith("source."));
});

test("a server without TLS is used under prefer and refused under require", async () => {
  expect(await outcome(`${postgresUrl()}?sslmode=prefer`)).toBe("plain");
  expect(await outcome(`${postgresUrl()}?sslmode=require`)).toBe("source.tls");
});

test("the copy, the stream, the writes and the control database all work under verify-full", async () => {
  const [source, destination] = [await createDatabase(server), await createDatabase(server)];
  const verified = (name) => urlOf(`localhost/${name}`, "sslmode=verify-full&sslrootcert=./root.crt");
  const service = await startService({ SYNCFLOW_DATABASE_URL: verified("encrypted") });
  const definition = { source: { url: verified(source.name) }, destination: { url: verified(destination.name) } };
  const { expectSame } = await postgresPair(service, {
    source,
    destination,
    definition,
    atSource: ITEMS + addItems(1, 10_000),
  });
  await source.sql("update items set note = 'changed'");
  await expectSame();
  const encrypted =
    "select bool_and(ssl) from pg_stat_ssl join pg_stat_activity using (pid) where application_name ~ '^syncflow'";
  expect(await source.value(encrypted)).toBe(true);
});
