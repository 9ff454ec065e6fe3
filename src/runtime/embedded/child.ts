import { spawn } from "node:child_process";
import {
  closeSync,
  fstatSync,
  openSync,
  readFileSync,
  readlinkSync,
  realpathSync,
  renameSync,
  statSync,
} from "node:fs";
import { basename, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { lastLines, runCommand } from "./command.ts";
import type { Installation } from "./programs.ts";

export interface Account {
  readonly uid: number;
  readonly gid: number;
}

export interface Launch {
  readonly installation: Installation;
  readonly executable: string;
  readonly args: readonly string[];
  readonly cwd: string;
  readonly log: string;
  /** Sent to the child when this process ends, however it ends. */
  readonly whenOrphaned: "QUIT" | "TERM";
  readonly account?: Account;
  /** Files and folders that the child gets open, as descriptors 3 and up. */
  readonly handOver?: readonly string[];
}

export interface Child {
  readonly pid: number;
  /** Whether it ended with status 0. */
  readonly exited: Promise<boolean>;
  isAlive(): boolean;
  /** Sends the signal and waits for the exit; kills a child that does not heed it. */
  end(signal: NodeJS.Signals): Promise<void>;
  lastWords(): string;
}

const PATIENCE_MS = 3000;
const LINGER_TIMEOUT_MS = 30_000;
const MAX_LOG_BYTES = 10 * 2 ** 20;

// The shell leaves a watcher behind and becomes the server. The watcher reads a pipe that only we hold, so it wakes
// even when we get kill -9. It signals the group, whose id cannot be reused while the watcher is in it.
const TETHER = `signal=$1; shift; exec 9<&0
( ( read -r _ <&9; trap '' "$signal"; kill -s "$signal" -- "-$$" ) >/dev/null 2>&1 & )
exec "$@" </dev/null 9<&-`;

export function launch({ installation, executable, args, cwd, log, whenOrphaned, account, handOver }: Launch): Child {
  if ((statSync(log, { throwIfNoEntry: false })?.size ?? 0) > MAX_LOG_BYTES) renameSync(log, `${log}.old`);
  const output = openSync(log, "a", 0o600);
  const logStart = fstatSync(output).size;
  const handed = (handOver ?? []).map((path) => openSync(path, "r"));
  const child = spawn("/bin/sh", ["-c", TETHER, "sh", whenOrphaned, join(installation.bin, executable), ...args], {
    cwd,
    // The user's PGPORT, PGDATA and secrets are not meant for this server.
    env: { PATH: process.env.PATH, LC_ALL: "C", ...installation.env },
    // Out of the terminal's group, so that Ctrl-C lets us finish our writes before the server stops.
    detached: true,
    stdio: ["pipe", output, output, ...handed],
    ...account,
  });
  for (const descriptor of [output, ...handed]) closeSync(descriptor);

  let alive = true;
  let refusal = "";
  const exited = new Promise<boolean>((resolve) => {
    child.on("exit", (status) => resolve(status === 0));
    child.on("error", (error) => {
      refusal = error.message;
      resolve(false);
    });
  }).finally(() => {
    alive = false;
    child.stdin?.destroy();
  });

  return {
    pid: child.pid ?? 0,
    exited,
    isAlive: () => alive,
    lastWords: () => refusal || lastLines(readFileSync(log).subarray(logStart).toString()),
    async end(signal) {
      child.kill(signal);
      // Postgres's clean stop waits for replication clients; on SIGQUIT it does not, and still frees its memory.
      const escalations = [
        setTimeout(() => child.kill("SIGQUIT"), PATIENCE_MS),
        setTimeout(() => child.kill("SIGKILL"), 2 * PATIENCE_MS),
      ];
      await exited;
      for (const timer of escalations) clearTimeout(timer);
    },
  };
}

/** Waits for the server that a killed SyncFlow left in `folder` to finish stopping. Gives its pid if it does not. */
export async function lingeringServer(pidFile: string, executable: string, folder: string): Promise<number | null> {
  const pid = Math.abs(Number.parseInt(attempt(() => readFileSync(pidFile, "utf8")) ?? "", 10));
  const deadline = Date.now() + LINGER_TIMEOUT_MS;
  while (pid > 0 && (await runsIn(pid, executable, folder))) {
    if (Date.now() > deadline) return pid;
    await sleep(50);
  }
  return null;
}

/** A pid alone proves nothing: it may be a zombie's, or reused after a reboot. */
async function runsIn(pid: number, executable: string, folder: string): Promise<boolean> {
  if (process.platform !== "linux") {
    const command = await runCommand("ps", ["-o", "comm=", "-p", String(pid)]).catch(() => "");
    return basename(command.trim()) === executable;
  }
  const [, name, state] = /\((.*)\) (\S)/.exec(attempt(() => readFileSync(`/proc/${pid}/stat`, "utf8")) ?? "") ?? [];
  if (name !== executable || state === "Z") return false;
  const cwd = attempt(() => readlinkSync(`/proc/${pid}/cwd`));
  return cwd === undefined || cwd === realpathSync(folder);
}

function attempt(read: () => string): string | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}
