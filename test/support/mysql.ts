import { randomBytes } from "node:crypto";
import type { Connection, RowDataPacket } from "mysql2/promise";
import { cleanUp } from "./cleanup.ts";
import { connectMysql, type Flavor } from "./mysql-servers.ts";
import { sharedUrl } from "./shared-url.ts";

export { ALL_FLAVORS, FLAVORS, startMysql, type Flavor } from "./mysql-servers.ts";

export type MysqlDatabase = Awaited<ReturnType<typeof createMysqlDatabase>>;

/** The administrator's URL, without a database, of the server that all test files share. The first call starts it. */
export function mysqlUrl(flavor: Flavor): Promise<string> {
  return sharedUrl(flavor);
}

/** An empty database on a shared server, or on one from `startMysql`. It is dropped when the test ends. */
export async function createMysqlDatabase(server: Flavor | { url: string }) {
  const adminUrl = typeof server === "string" ? await mysqlUrl(server) : server.url;
  const name = `test_${randomBytes(6).toString("hex")}`;
  const url = Object.assign(new URL(adminUrl), { pathname: `/${name}` }).href;
  await asAdmin(adminUrl, (admin) => admin.query(`create database ${name}`));

  // All calls use one connection, so that a transaction or a SET spans them. It reconnects after a server crash.
  let session: Promise<Connection> | undefined;
  async function connect() {
    const connection = await connectMysql(url);
    connection.on("error", () => (session = undefined));
    await connection.query("set time_zone = '+00:00'");
    return connection;
  }
  async function sql(text: string, params?: unknown[]): Promise<RowDataPacket[]> {
    try {
      const [results, fields] = await (
        await (session ??= connect())
      ).query<RowDataPacket[] | RowDataPacket[][]>(text, params);
      const several = fields !== undefined && (fields[0] === undefined || Array.isArray(fields[0]));
      const last = several ? results.at(-1) : results;
      return Array.isArray(last) ? (last as RowDataPacket[]) : [];
    } catch (error) {
      if ((error as { fatal?: boolean }).fatal) session = undefined;
      throw error;
    }
  }
  async function disconnect() {
    await session?.then((connection) => connection.destroy()).catch(() => {});
    session = undefined;
  }
  async function drop() {
    await disconnect();
    await asAdmin(adminUrl, async (admin) => {
      const [users] = await admin.query<RowDataPacket[]>("select id from information_schema.processlist where db = ?", [
        name,
      ]);
      for (const { id } of users) await admin.query(`kill ${id}`).catch(() => {});
      await admin.query(`set foreign_key_checks = 0; drop database if exists ${name}`);
    });
  }
  // A private server's database is not dropped: the server may be down by then, and its files are deleted anyway.
  cleanUp(typeof server === "string" ? drop : disconnect);

  return {
    url,
    name,
    /** The rows of the last statement. Dates, JSON, DECIMAL and BIGINT, such as count(*), are strings. */
    sql,
    /** The first column of the first row. */
    value: async (text: string, params?: unknown[]) => Object.values((await sql(text, params))[0] ?? {})[0],
    drop,
  };
}

async function asAdmin(url: string, use: (admin: Connection) => Promise<unknown>) {
  const admin = await connectMysql(url);
  await use(admin).finally(() => admin.end());
}
