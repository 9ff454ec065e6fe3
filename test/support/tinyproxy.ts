import { spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { freePort } from "../../src/embedded/access.ts";
import { cleanUp, temporaryFolder } from "./cleanup.ts";
import { addToPath, TINYPROXY } from "./programs.ts";
import { until } from "./until.ts";

/** An HTTP proxy on loopback that demands this login, until the test ends. */
export async function startTinyproxy(user: string, password: string) {
  await addToPath(TINYPROXY);
  const [folder, port] = [await temporaryFolder(), await freePort()];
  const settings = [`Port ${port}`, "Listen 127.0.0.1", `BasicAuth ${user} ${password}`, `LogFile "${folder}/log"`];
  await writeFile(`${folder}/tinyproxy.conf`, `${settings.join("\n")}\n`);
  const child = spawn("tinyproxy", ["-d", "-c", `${folder}/tinyproxy.conf`], { stdio: "ignore" });
  cleanUp(() => child.kill("SIGKILL"));
  const log = () => readFileSync(`${folder}/log`, "utf8");
  await until("tinyproxy", () => log().includes("Accepting connections"));
  return { address: `127.0.0.1:${port}`, log };
}
