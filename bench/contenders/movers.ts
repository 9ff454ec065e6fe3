// The contenders that take a database from nothing to an indexed copy.
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { delimiter, join } from "node:path";
import { warn } from "../../src/cli/terminal/print.ts";
import { runCommand } from "../../src/embedded/command.ts";
import { findPgDump, findProgram } from "../../src/embedded/find-program.ts";
import type { Installation, Program } from "../../src/embedded/programs.ts";
import type { Database } from "../database.ts";
import { endedChildren } from "../processes.ts";
import type { Rig } from "../rig.ts";
import type { Contender } from "./contender.ts";
import { native } from "./native.ts";
import { serve } from "./syncflow.ts";

export type Mover = Contender<Pick<Database, "url">>;

/** Moves the database at one URL to another. `folder` is empty, and is removed afterwards. */
type Move = (source: string, destination: string, folder: string) => Promise<void>;

export const syncflowFull: Mover = {
  name: "syncflow-full",
  launch: (rig, signal) => serve(rig, signal, {}, [], { structure: "full" }),
};

export const pgDump = byCommands("pg_dump", async (rig, signal) => {
  const client = await postgresClient(rig);
  return async (source, destination, folder) => {
    const options = ["--format=directory", "--compress=0", "--jobs=2", "--no-publications"];
    await run(client, "pg_dump", [...options, "--file", folder, source], signal);
    await run(client, "pg_restore", ["--jobs=2", "--dbname", destination, folder], signal);
  };
});

export const pgcopydb = byCommands("pgcopydb", async (rig, signal) => {
  const [client, { bin, env }] = [await postgresClient(rig), await findProgram(debianProgram("pgcopydb"), warn)];
  // It runs the pg_dump that it finds on PATH.
  const installation = { bin, env: { ...client.env, ...env, PATH: client.bin + delimiter + process.env.PATH } };
  return (source, destination, folder) =>
    run(installation, "pgcopydb", ["clone", "--source", source, "--target", destination, "--dir", folder], signal);
});

export const pgloader = byCommands("pgloader", async (_, signal) => {
  const installation = await findProgram(debianProgram("pgloader"), warn);
  return async (source, destination, folder) => {
    const file = join(folder, "move.load");
    const schema = new URL(source).pathname.slice(1);
    await writeFile(
      file,
      `load database from ${source} into ${destination} alter schema '${schema}' rename to 'public';`,
    );
    await run(installation, "pgloader", ["--root-dir", folder, file], signal);
  };
});

/** A subscription needs its tables, and so has their indexes while it copies. */
export const subscription: Contender = {
  name: "native-full",
  async launch(rig, signal) {
    const [client, instance] = [await postgresClient(rig), await native.launch(rig, signal)];
    return {
      ...instance,
      parts: () => ({ programs: [endedChildren()] }),
      async createReplication(source, destination) {
        const replication = await instance.createReplication(source, destination, []);
        const file = join(rig.folder, `${destination.name}.dump`);
        async function copy(): Promise<void> {
          const options = ["--format=custom", "--schema-only", "--no-publications"];
          await run(client, "pg_dump", [...options, "--file", file, source.url], signal);
          await run(client, "pg_restore", ["--single-transaction", "--dbname", destination.url, file], signal);
          await replication.copy();
        }
        return { ...replication, copy };
      },
    };
  },
};

function byCommands(name: string, prepare: (rig: Rig, signal: AbortSignal) => Promise<Move>): Mover {
  const nothing = async (): Promise<void> => {};
  return {
    name,
    async launch(rig, signal) {
      const move = await prepare(rig, signal);
      return {
        parts: () => ({ programs: [endedChildren()] }),
        stop: nothing,
        async createReplication(source, destination) {
          const folder = await mkdtemp(join(rig.folder, `${name}-`));
          return {
            copy: () => move(source.url, destination.url, folder),
            pause: nothing,
            resume: nothing,
            remove: () => rm(folder, { recursive: true, force: true }),
          };
        },
      };
    },
  };
}

async function postgresClient({ folder }: Rig): Promise<Installation> {
  return findPgDump(Number(await readFile(join(folder, "source", "data", "PG_VERSION"), "utf8")), warn);
}

function debianProgram(name: string): Program {
  return {
    name,
    executable: name,
    variable: `SYNCFLOW_${name.toUpperCase()}_BIN`,
    folders: ["/usr/bin"],
    debian: { meta: name, packages: [name] },
    brew: name,
  };
}

async function run({ bin, env }: Installation, program: string, args: string[], signal: AbortSignal): Promise<void> {
  await runCommand(join(bin, program), args, { env, signal });
}
