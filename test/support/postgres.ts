import { randomBytes } from "node:crypto";
import pg from "pg";
import { inject } from "vitest";
import { cleanUp } from "./cleanup.ts";
import { until } from "./until.ts";

export { postgresPrograms, startPostgres } from "./local-servers.ts";

export type TestDatabase = Awaited<ReturnType<typeof createDatabase>>;

/** The superuser's URL of the Postgres that all test files share. */
export function postgresUrl(): string {
  return inject("postgresUrl");
}

/**
 * An empty database on the shared server, or on `server`. It is dropped with its slots when the test ends; when made
 * outside a test, when the file ends.
 */
export async function createDatabase(server?: { url: string }, options = "") {
  const adminUrl = server?.url ?? postgresUrl();
  const isShared = adminUrl === postgresUrl();
  const name = `test_${randomBytes(6).toString("hex")}`;
  const url = Object.assign(new URL(adminUrl), { pathname: `/${name}` }).href;
  await asAdmin(adminUrl, async (admin) =>
    admin.query(`create database ${name} ${options} ${isShared ? await quickStrategy(admin) : ""}`),
  );

  // All calls use one connection, so that a transaction or a SET spans them. It reconnects after a server crash.
  let session: Promise<pg.Client> | undefined;
  let sessionUrl = url;
  async function query(text: string, params?: unknown[]) {
    session ??= connect(sessionUrl, () => (session = undefined));
    const results: pg.QueryResult | pg.QueryResult[] = await (await session).query(text, params);
    return [results].flat().at(-1)!.rows;
  }
  async function disconnect() {
    await session?.then((client) => client.end()).catch(() => {});
  }
  async function drop() {
    await disconnect();
    await asAdmin(adminUrl, (admin) => until(`${name} to be dropped`, () => dropWithSlots(admin, name)));
  }
  // A private server's database is not dropped: the server may be down by then, and its files are deleted anyway.
  cleanUp(isShared ? drop : disconnect);

  return {
    url,
    name,
    /** The rows of the last statement. */
    sql: query,
    /** The first column of the first row, as pg parses it: a bigint such as count(*) is a string. */
    value: async (text: string, params?: unknown[]) => Object.values((await query(text, params))[0] ?? {})[0],
    /** Later calls log in with this URL. */
    async connectAs(other: string) {
      await disconnect();
      [session, sessionUrl] = [undefined, other];
    },
    drop,
  };
}

/**
 * Postgres 15 and later copy the template through the log, which is slower than copying its files. The latter forces a
 * checkpoint, which a test with a private server may not want.
 */
async function quickStrategy(admin: pg.Client) {
  const { rows } = await admin.query("show server_version_num");
  return Number(rows[0].server_version_num) >= 150_000 ? "strategy file_copy" : "";
}

async function dropWithSlots(admin: pg.Client, name: string) {
  await admin.query("select pg_terminate_backend(pid) from pg_stat_activity where datname = $1", [name]);
  await admin.query("select pg_drop_replication_slot(slot_name) from pg_replication_slots where database = $1", [name]);
  return admin.query(`drop database if exists ${name} with (force)`);
}

async function asAdmin(url: string, use: (admin: pg.Client) => Promise<unknown>) {
  const admin = await connect(url, () => {});
  await use(admin).finally(() => admin.end());
}

async function connect(url: string, onLost: () => void) {
  const client = new pg.Client(url).on("error", onLost).on("end", onLost);
  await client.connect();
  return client;
}
