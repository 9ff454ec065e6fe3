import { accessSync, constants, existsSync, readdirSync, realpathSync } from "node:fs";
import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import { basename, delimiter, dirname, join, resolve } from "node:path";
import { FlowError, messageOf } from "../domain/errors.ts";
import { runCommand } from "./command.ts";
import { CONDA_FORGE, DEBIAN, type Supplier } from "./fetch-program.ts";
import { type Installation, installCommand, PG_DUMP, POSTGRES, type Program, type Say } from "./programs.ts";

/** This file is written last, so that an unfinished download is never mistaken for an installation. */
const COMPLETE = ".complete-v1";
const LIBRARY_FOLDERS = ["usr/lib/*-linux-gnu", "lib/*-linux-gnu", "usr/lib/*-linux-gnu/pulseaudio"];
const NOBODY = { uid: 65_534, gid: 65_534 };

/** Uses the folder that the program's variable names, or else the system's or the cached build, or fetches it. */
export async function findProgram(program: Program, say: Say, major?: number): Promise<Installation> {
  const least = program.minimumMajor === undefined ? "" : ` ${program.minimumMajor} or later`;
  const wanted = major === undefined ? program.name + least : `${program.name} ${major}`;
  const chosen = process.env[program.variable];
  if (chosen) {
    const named = await firstUsable(program, [{ bin: resolve(chosen), env: {} }], major);
    if (named) return named;
    const message = `${program.variable} names ${chosen}, which holds no ${wanted} that runs.`;
    throw new FlowError("control.program-missing", message, `Unset it, or name the folder that holds ${wanted}.`);
  }
  const present = await firstUsable(program, [...installed(program), ...cached(program, "*")], major);
  if (present) return present;

  const failures: string[] = [];
  for (const supplier of [DEBIAN, CONDA_FORGE].filter(({ tool }) => foldersOnPath(tool).length > 0)) {
    try {
      return await fetchProgram(program, supplier, say, major);
    } catch (error) {
      failures.push(` Fetching it from ${supplier.name} failed: ${messageOf(error)}`);
    }
  }
  const fix = `Run: ${installCommand(program, major)}; or set ${program.variable} to the folder that holds it.`;
  throw new FlowError("control.program-missing", `${wanted} is not installed.${failures.join("")}`, fix);
}

const pgDumps = new Map<number, Promise<Installation>>();

/** Any pg_dump of this version or a later one will do. If there is none, that version is fetched. */
export function findPgDump(leastMajor: number, say: Say): Promise<Installation> {
  const program = { ...PG_DUMP, minimumMajor: leastMajor };
  const find = async (): Promise<Installation> => {
    if (process.env[program.variable]) return findProgram(program, say);
    // PATH comes late, since Debian has a script there that chooses a version by the user's settings.
    const folders = [process.env[POSTGRES.variable] ?? [], program.folders.flatMap(expand)].flat();
    const candidates = [...folders.map((bin) => ({ bin, env: {} })), ...cached(program, "*"), ...cached(POSTGRES, "*")];
    return (
      (await firstUsable(program, [...candidates, ...installed(program)])) ?? findProgram(program, say, leastMajor)
    );
  };
  const found = pgDumps.get(leastMajor) ?? find();
  pgDumps.set(leastMajor, found);
  found.catch(() => pgDumps.delete(leastMajor));
  return found;
}

/**
 * Gives one supplier's build, from the cache if it was fetched before. Each download has a folder of its own, so two
 * processes can fetch at once.
 */
export async function fetchProgram(program: Program, from: Supplier, say: Say, major?: number): Promise<Installation> {
  const earlier = await firstUsable(program, cached(program, `${from.tool}-*`), major);
  if (earlier) return earlier;

  say(`Fetching ${program.name} from ${from.name} into ${cacheFolder()} (once; nothing is installed system-wide)`);
  await mkdir(cacheFolder(), { recursive: true });
  const folder = await mkdtemp(join(cacheFolder(), `${program.executable}-${from.tool}-`));
  try {
    await from.fetch(program, major, folder);
    // Under root, Postgres runs as another user, who must be able to read these files.
    await runCommand("chmod", ["-R", "a+rX", folder]);
    const fetched = await firstUsable(program, unpacked(program, folder), major);
    if (!fetched) throw new Error(`its ${program.executable} does not run on this system`);
    await writeFile(join(folder, COMPLETE), "");
    return fetched;
  } catch (error) {
    await rm(folder, { recursive: true, force: true });
    throw error;
  }
}

export function cacheFolder(): string {
  const { SYNCFLOW_PROGRAM_CACHE, XDG_CACHE_HOME } = process.env;
  if (SYNCFLOW_PROGRAM_CACHE) return resolve(SYNCFLOW_PROGRAM_CACHE);
  // The user that Postgres runs as cannot read root's home.
  if (process.getuid?.() === 0) return "/var/cache/syncflow";
  const userCache = join(homedir(), process.platform === "darwin" ? "Library/Caches" : ".cache");
  return join(XDG_CACHE_HOME || userCache, "syncflow");
}

function installed(program: Program): Installation[] {
  return [...foldersOnPath(program.executable), ...program.folders.flatMap(expand)].map((bin) => ({ bin, env: {} }));
}

function cached(program: Program, pattern: string): Installation[] {
  return expand(join(cacheFolder(), `${program.executable}-${pattern}`))
    .filter((folder) => existsSync(join(folder, COMPLETE)))
    .flatMap((folder) => unpacked(program, folder));
}

function unpacked(program: Program, root: string): Installation[] {
  const libraries = LIBRARY_FOLDERS.flatMap((folder) => expand(join(root, folder)));
  const env: Record<string, string> = libraries.length > 0 ? { LD_LIBRARY_PATH: libraries.join(delimiter) } : {};
  return ["bin", ...program.folders].flatMap((folder) => expand(join(root, folder))).map((bin) => ({ bin, env }));
}

async function firstUsable(program: Program, candidates: Installation[], major?: number) {
  const executables = [program.executable, ...(program.companions ?? [])];
  const account = program.refusesRoot && process.getuid?.() === 0 ? { ...NOBODY, cwd: "/" } : {};
  for (const candidate of candidates) {
    const { bin, env } = candidate;
    if (!executables.every((name) => isExecutable(join(bin, name)))) continue;
    const args = [program.versionArgument ?? "--version"];
    const version = await runCommand(join(bin, program.executable), args, { env, ...account }).catch(() => null);
    if (version === null) continue;
    const foundMajor = Number(/\d+/.exec(version)?.[0]);
    if (foundMajor < (program.minimumMajor ?? 0)) continue;
    if (major === undefined || foundMajor === major) return candidate;
  }
  return undefined;
}

export function foldersOnPath(executable: string): string[] {
  const paths = (process.env.PATH ?? "").split(delimiter).filter(Boolean);
  const found = paths.map((folder) => join(folder, executable)).filter(isExecutable);
  // PATH may hold a link to `postgres` alone. Then `initdb` is in the folder of the link's target.
  return found.flatMap((path) => [dirname(resolve(path)), dirname(realpathSync(path))]);
}

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

/** The folders that match a path with one `*`, highest version first. */
function expand(pattern: string): string[] {
  const [, head, tail = "", rest = ""] = /^(.*)\*([^/]*)(.*)$/.exec(pattern) ?? [];
  if (head === undefined) return [pattern];
  const parent = dirname(`${head}*`);
  const start = basename(`${head}*`).slice(0, -1);
  try {
    return readdirSync(parent)
      .filter((name) => name.startsWith(start) && name.endsWith(tail))
      .toSorted((a, b) => b.localeCompare(a, "en", { numeric: true }))
      .map((name) => join(parent, name, rest));
  } catch {
    return [];
  }
}
