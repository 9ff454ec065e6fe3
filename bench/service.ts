import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { type Client, createClient } from "../src/client/index.ts";

const BIN = fileURLToPath(new URL("../src/cli/main.js", import.meta.url));

/** These are cleared, so that a benchmark never joins an installation that the shell's variables name. */
const CLEARED = {
  SYNCFLOW_DATABASE_URL: "",
  SYNCFLOW_NATS_URL: "",
  SYNCFLOW_HTTP_HOST: "",
  SYNCFLOW_HTTP_TOKEN: "",
  SYNCFLOW_KAFKA_ENABLED: "",
};

/**
 * The built `syncflow serve`, which can be restarted. It inherits other SYNCFLOW_ variables, so a setting can be tried.
 */
export class ServiceProcess {
  readonly api: Client;
  #stderr = "";
  #child: ChildProcess | null = null;

  constructor(
    private readonly folder: string,
    private readonly port: number,
    private readonly settings: Readonly<Record<string, string>>,
  ) {
    this.api = createClient({ url: `http://127.0.0.1:${port}` });
  }

  get pid(): number {
    return this.#child!.pid!;
  }

  /** The warnings and errors in its log. */
  get warnings(): string[] {
    return this.#stderr.split("\n").filter((line) => /warn|error/i.test(line));
  }

  async start(): Promise<void> {
    const location = { SYNCFLOW_DATA_DIR: this.folder, SYNCFLOW_HTTP_PORT: String(this.port) };
    const child = spawn(process.execPath, [BIN, "serve"], {
      env: { ...process.env, ...CLEARED, ...location, ...this.settings },
      cwd: this.folder,
      stdio: ["ignore", "ignore", "pipe"],
    });
    this.#child = child;
    // An interrupted benchmark may exit before its clean-up stops this process.
    const kill = () => child.kill("SIGTERM");
    process.once("exit", kill);
    child.once("exit", () => process.off("exit", kill));
    child.stderr.on("data", (chunk: Buffer) => (this.#stderr += chunk.toString()));
    while (!(await this.api.ready().catch(() => false))) {
      if (!this.#running) throw new Error(`syncflow serve exited: ${this.#stderr.slice(-2000)}`);
      await sleep(100);
    }
  }

  async stop(): Promise<void> {
    if (!this.#running) return;
    this.#child!.kill("SIGTERM");
    await once(this.#child!, "exit");
  }

  residentBytes(): number {
    return 1024 * Number(/VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${this.pid}/status`, "utf8"))?.[1]);
  }

  get #running(): boolean {
    return this.#child?.exitCode === null && this.#child.signalCode === null;
  }
}
