// The programs that only the tests use. They are found or fetched in the same way as the embedded servers.
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { shellQuote } from "../../src/embedded/command.ts";
import { CONDA_FORGE, type Supplier } from "../../src/embedded/fetch-program.ts";
import { cacheFolder, fetchProgram, findProgram, foldersOnPath } from "../../src/embedded/find-program.ts";
import { type Installation, POSTGRES, type Program } from "../../src/embedded/programs.ts";

export const JAVA: Program = {
  name: "Java",
  executable: "java",
  variable: "SYNCFLOW_JAVA_BIN",
  folders: ["/usr/lib/jvm/*/bin", "/opt/homebrew/opt/openjdk/bin"],
  minimumMajor: 17,
  companions: ["javac"],
  debian: { meta: "default-jdk-headless", packages: ["openjdk-{major}-jdk-headless", "openjdk-{major}-jre-headless"] },
  conda: "openjdk",
  brew: "openjdk",
};

export const MAVEN: Program = {
  name: "Maven",
  executable: "mvn",
  variable: "SYNCFLOW_MAVEN_BIN",
  folders: ["/usr/share/maven/bin"],
  debian: { meta: "maven", packages: ["maven"] },
  conda: "maven",
  brew: "maven",
};

export const KCAT: Program = {
  name: "kcat",
  executable: "kcat",
  variable: "SYNCFLOW_KCAT_BIN",
  folders: ["/usr/bin"],
  versionArgument: "-V",
  debian: { meta: "kcat", packages: ["kcat"] },
  brew: "kcat",
};

export const PGBOUNCER: Program = {
  name: "PgBouncer",
  executable: "pgbouncer",
  variable: "SYNCFLOW_PGBOUNCER_BIN",
  folders: ["/usr/sbin"],
  debian: { meta: "pgbouncer", packages: ["pgbouncer"] },
  brew: "pgbouncer",
};

export const TINYPROXY: Program = {
  name: "Tinyproxy",
  executable: "tinyproxy",
  variable: "SYNCFLOW_TINYPROXY_BIN",
  folders: ["/usr/bin"],
  versionArgument: "-v",
  debian: { meta: "tinyproxy-bin", packages: ["tinyproxy-bin"] },
  brew: "tinyproxy",
};

export const PROMTOOL: Program = {
  name: "promtool",
  executable: "promtool",
  variable: "SYNCFLOW_PROMTOOL_BIN",
  folders: ["/usr/bin"],
  debian: { meta: "prometheus", packages: ["prometheus"] },
  conda: "prometheus",
  brew: "prometheus",
};

export const OPENSSL: Program = {
  name: "OpenSSL",
  executable: "openssl",
  variable: "SYNCFLOW_OPENSSL_BIN",
  folders: ["/usr/bin"],
  versionArgument: "version",
  debian: { meta: "openssl", packages: ["openssl"] },
  conda: "openssl",
  brew: "openssl",
};

export const PYTHON: Program = {
  name: "Python",
  executable: "python3",
  variable: "SYNCFLOW_PYTHON_BIN",
  folders: ["/usr/bin"],
  debian: { meta: "python3", packages: ["python3"] },
  conda: "python",
  brew: "python",
};

const CHROMIUM: Program = {
  name: "Chromium",
  executable: "chromium",
  variable: "SYNCFLOW_CHROMIUM_BIN",
  folders: ["/usr/lib/chromium"],
  debian: { meta: "chromium", packages: ["chromium", "chromium-common", "fontconfig-config", "fonts-dejavu-core"] },
  brew: "chromium",
};

export const MARIADB: Program = {
  name: "MariaDB",
  executable: "mariadbd",
  variable: "SYNCFLOW_MARIADB_BIN",
  folders: ["/usr/sbin", "/usr/libexec", "/opt/homebrew/opt/mariadb/bin", "/usr/local/opt/mariadb/bin"],
  debian: {
    meta: "mariadb-server",
    packages: ["mariadb-server-core", "mariadb-server", "mariadb-client-core", "mariadb-client"],
  },
  brew: "mariadb",
};

export const MYSQL: Program = {
  name: "MySQL",
  executable: "mysqld",
  variable: "SYNCFLOW_MYSQL_BIN",
  folders: [],
  debian: { meta: "mysql-server", packages: ["mysql-server"] },
  conda: "mysql-server",
  brew: "mysql",
};

/** `tool` is part of the cache folder's name, so this keeps MySQL 8.0 apart from the newest MySQL. */
const CONDA_FORGE_8_0: Supplier = {
  ...CONDA_FORGE,
  tool: "8.0",
  fetch: (program, major, folder) => CONDA_FORGE.fetch({ ...program, conda: `${program.conda}=8.0` }, major, folder),
};

export const say = (line: string) => console.error(line);

/** MySQL is not searched for on the system, because Debian's `mysqld` is MariaDB. */
export function findMysql(flavor: "mariadb" | "mysql" | "mysql-8.0"): Promise<Installation> {
  if (flavor === "mariadb") return findProgram(MARIADB, say);
  if (process.env[MYSQL.variable]) return findProgram(MYSQL, say);
  return fromCondaForge(MYSQL, flavor === "mysql" ? CONDA_FORGE : CONDA_FORGE_8_0);
}

export function findNewestPostgres(): Promise<Installation> {
  return fromCondaForge(POSTGRES, CONDA_FORGE);
}

function fromCondaForge(program: Program, supplier: Supplier): Promise<Installation> {
  return fetchProgram(program, supplier, say).catch((error: unknown) => {
    if (foldersOnPath("micromamba").length > 0) throw error;
    throw new Error(`This ${program.name} comes from conda-forge. Install micromamba, and put it on PATH.`);
  });
}

/** Gives Playwright's launch options for an installed browser, or else for a fetched one. */
export async function findChromium() {
  const otherNames = ["chromium-browser", "google-chrome"];
  const others = otherNames.flatMap((name) => foldersOnPath(name).map((folder) => join(folder, name)));
  const executablePath = process.env.CHROMIUM ?? others[0];
  if (executablePath) return { executablePath };

  const { bin, env } = await findProgram(CHROMIUM, say);
  // A machine without a browser may have no fonts either, so a fetched browser uses the fonts unpacked with it.
  const root = join(bin, "../../..");
  const fonts = { FONTCONFIG_PATH: join(root, "etc/fonts"), XDG_DATA_HOME: join(root, "usr/share") };
  return {
    executablePath: join(bin, "chromium"),
    env: { ...process.env, ...env, ...(bin.startsWith(cacheFolder()) && fonts) },
  };
}

const addedToPath = new Map<Program, Promise<Installation>>();

/** Finds or fetches the program, and lets this process and its children run it by its name. */
export function addToPath(program: Program): Promise<Installation> {
  if (!addedToPath.has(program)) addedToPath.set(program, findAndWrap(program));
  return addedToPath.get(program)!;
}

/** Wrapper scripts set the program's library path, which must not apply to any other program. */
async function findAndWrap(program: Program): Promise<Installation> {
  const installation = await findProgram(program, say);
  const { bin, env } = installation;
  if (foldersOnPath(program.executable)[0] === bin) return installation;

  const wrappers = mkdtempSync(join(tmpdir(), "syncflow-path-"));
  process.once("exit", () => rmSync(wrappers, { recursive: true, force: true }));
  const variables = Object.entries(env).map(([name, value]) => `${name}=${shellQuote(value)}`);
  for (const name of [program.executable, ...(program.companions ?? [])]) {
    const script = `#!/bin/sh\n${variables.join(" ")} exec ${shellQuote(join(bin, name))} "$@"\n`;
    writeFileSync(join(wrappers, name), script, { mode: 0o755 });
  }
  process.env.PATH = `${wrappers}${delimiter}${process.env.PATH}`;
  return installation;
}
