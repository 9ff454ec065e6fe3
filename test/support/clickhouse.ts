// ClickHouse's real engine, from its makers' chdb package. Only the library's command-line entry can listen for HTTP,
// and the package's Node binding does not offer that entry, so Python calls it.
import { randomBytes } from "node:crypto";
import { existsSync, readdirSync } from "node:fs";
import { mkdir, mkdtemp, rename, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { freePort, LOOPBACK } from "../../src/embedded/access.ts";
import { launch } from "../../src/embedded/child.ts";
import { runCommand } from "../../src/embedded/command.ts";
import { cacheFolder, findProgram } from "../../src/embedded/find-program.ts";
import { waitUntilReady } from "../../src/embedded/server.ts";
import { cleanUp, temporaryFolder } from "./cleanup.ts";
import { PYTHON, say } from "./programs.ts";

const CHDB = "chdb@3.4.0";
const CALL_LIBRARY = `import ctypes, sys
words = [word.encode() for word in ["clickhouse", *sys.argv[2:]]]
ctypes.CDLL(sys.argv[1]).chdb_query_cmdline(len(words), (ctypes.c_char_p * len(words))(*words))`;
const SERVE =
  "system start listen http; select sleepEachRow(1) from numbers(86400) settings max_block_size = 1 format Null";

export type ClickHouseServer = Awaited<ReturnType<typeof startClickHouse>>;

export async function clickHouseLibrary(): Promise<string> {
  const folder = join(cacheFolder(), CHDB.replace("@", "-"));
  if (!existsSync(folder)) {
    say(`Fetching ClickHouse from npm into ${cacheFolder()} (once; about 570 MB)`);
    await mkdir(cacheFolder(), { recursive: true });
    const partial = await mkdtemp(`${folder}-`);
    await runCommand("npm", ["install", "--ignore-scripts", "--prefix", partial, CHDB], { timeout: 900_000 })
      .then(() => rename(partial, folder))
      .finally(() => rm(partial, { recursive: true, force: true }));
  }
  const platforms = join(folder, "node_modules/@chdb");
  return join(platforms, readdirSync(platforms)[0]!, "libchdb.so");
}

/** Starts a private server. `stop` kills it with SIGKILL, and `start` restarts it on the same port. */
export async function startClickHouse() {
  const [library, installation] = [await clickHouseLibrary(), await findProgram(PYTHON, say)];
  const [folder, port, password] = [await temporaryFolder(), await freePort(), randomBytes(16).toString("hex")];
  const account = (name: string, secret: string, more = "") =>
    `<${name}><password>${secret}</password><networks><ip>${LOOPBACK}</ip></networks>${more}</${name}>`;
  const users = [
    // The library runs its own statements as this user, and gives no password.
    account("default", ""),
    account("app", password),
    account("guest", password, "<grants><query>GRANT SELECT ON *.*</query></grants>"),
  ];
  await writeFile(
    join(folder, "users.xml"),
    `<clickhouse><profiles><default/></profiles><users>${users.join("")}</users></clickhouse>`,
  );
  await writeFile(
    join(folder, "config.xml"),
    `<clickhouse><users_config>${folder}/users.xml</users_config></clickhouse>`,
  );

  async function text(statement: string, database = "default"): Promise<string> {
    const headers = { "X-ClickHouse-User": "app", "X-ClickHouse-Key": password };
    const reply = await fetch(`http://${LOOPBACK}:${port}/?database=${database}`, {
      method: "POST",
      headers,
      body: statement,
    });
    if (!reply.ok) throw new Error(await reply.text());
    return reply.text();
  }
  async function boot() {
    const options = [`--path=${folder}/data`, `--config-file=${folder}/config.xml`, `--listen_host=${LOOPBACK}`];
    const args = ["-c", CALL_LIBRARY, library, ...options, `--http_port=${port}`, `--query=${SERVE}`];
    const log = join(folder, "server.log");
    const started = launch({
      installation,
      executable: PYTHON.executable,
      args,
      cwd: folder,
      log,
      signalOnParentExit: "QUIT",
    });
    if (await waitUntilReady(started, () => text("select 1").then(Boolean, () => false))) return started;
    throw new Error(`ClickHouse did not start: ${started.lastOutput()}`);
  }

  let child = await boot();
  const stop = () => child.end("SIGKILL");
  cleanUp(stop);
  return {
    pid: () => child.pid,
    stop,
    async start() {
      if (!child.isAlive()) child = await boot();
    },
    async createDatabase() {
      const name = `test_${randomBytes(6).toString("hex")}`;
      await text(`create database ${name}`);
      const lines = async (statement: string) => (await text(statement, name)).split("\n").slice(0, -1);
      return {
        name,
        url: `clickhouse://app:${password}@${LOOPBACK}:${port}/${name}`,
        /** The reply's lines. Fields are separated by tabs, unless the statement names another format. */
        lines,
        sql: async (statement: string): Promise<Record<string, unknown>[]> =>
          (await lines(/^select/i.test(statement) ? `${statement} format JSONEachRow` : statement)).map((line) =>
            JSON.parse(line),
          ),
      };
    },
  };
}
