import { execFile } from "node:child_process";
import { readdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { freePort } from "../../src/embedded/access.ts";
import { launch } from "../../src/embedded/child.ts";
import { cleanUp, temporaryFolder } from "./cleanup.ts";
import { LEAN_JVM, mavenClassPath } from "./maven.ts";
import { until } from "./until.ts";

const VERSION = "2.3.1.Final";
/** Its in-memory database hands out an id twice when two clients register at once, so their requests must take turns. */
const ONE_AT_A_TIME = "-Dquarkus.thread-pool.max-threads=1";

export const registryArchive = () => mavenClassPath([`io.apicurio:apicurio-registry-app:${VERSION}:tar.gz:all`]);

/** Starts Apicurio's registry, which keeps its schemas in memory. `url` is where it speaks Confluent's API. */
export async function startRegistry() {
  const [cache, folder, port] = [dirname(await registryArchive()), await temporaryFolder(), await freePort()];
  await promisify(execFile)("tar", ["xzf", join(cache, (await readdir(cache))[0]!), "-C", folder]);
  const settings = ["-Dquarkus.http.host=127.0.0.1", `-Dquarkus.http.port=${port}`, "-Dquarkus.log.level=WARN"];
  const child = launch({
    installation: { bin: "", env: {} },
    executable: "java",
    args: [...LEAN_JVM, "-Xmx384m", ...settings, ONE_AT_A_TIME, "-jar", `apicurio-registry-app-${VERSION}-runner.jar`],
    cwd: folder,
    log: join(folder, "registry.log"),
    signalOnParentExit: "TERM",
  });
  cleanUp(() => child.end("SIGKILL"));
  const origin = `http://127.0.0.1:${port}`;
  const url = `${origin}/apis/ccompat/v6`;

  async function call(method: string, path: string, body?: object) {
    const headers = { "content-type": "application/vnd.schemaregistry.v1+json" };
    const response = await fetch(url + path, { method, headers, body: body && JSON.stringify(body) });
    if (!response.ok) throw new Error(`${method} ${path}: ${await response.text()}`);
    return response.json();
  }

  await until("the registry", async () => !child.isAlive() || call("GET", "/subjects").catch(() => false));
  if (!child.isAlive()) throw new Error(`The registry did not start: ${child.lastOutput()}`);
  return { url, ownUrl: `${origin}/apis/registry/v2`, call };
}
