import { execFile } from "node:child_process";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { homedir, tmpdir } from "node:os";
import { join } from "node:path";
import { rootCertificates } from "node:tls";
import { FlowError } from "../../../../domain/errors.ts";
import type { TableName } from "../../../../domain/table-name.ts";
import { parseServerUrl } from "../../../../lib/url.ts";
import type { ExternalProgram } from "../../../common/connector.ts";
import { readPem } from "../../../common/sql/tls.ts";
import type { ConnectionOptions } from "../../connection.ts";
import { postgresParameters } from "../../parameters.ts";
import { qualified } from "../../quote.ts";
import { type ArchiveEntry, readArchive } from "./archive.ts";

/** Below the default `deadlock_timeout`, so that in a deadlock with the application's DDL it is SyncFlow that gives way. */
export const LOCK_WAIT_MS = 700;

const ARGUMENTS = [
  "--schema-only",
  "--format=custom",
  "--compress=0",
  "--encoding=UTF8",
  "--no-password",
  "--no-subscriptions",
  "--exclude-schema=syncflow",
  `--lock-wait-timeout=${LOCK_WAIT_MS}`,
];

export interface DumpOptions {
  /** The tables that the user may not lock. */
  readonly without: readonly TableName[];
  /** The server's `standard_conforming_strings` is off, and pg_dump would write its strings to match. */
  readonly escapesStrings: boolean;
}

/** The oldest pg_dump that can read this server as its URL demands. Before 16, libpq ignores `require_auth`. */
export function leastDumpVersion({ url, side }: ConnectionOptions, serverMajor: number): number {
  return Math.max(serverMajor, postgresParameters(url, side).own["require_auth"] ? 16 : 0);
}

export async function dumpStructure(
  program: ExternalProgram,
  connection: ConnectionOptions,
  { without, escapesStrings }: DumpOptions,
): Promise<ArchiveEntry[]> {
  const folder = await mkdtemp(join(tmpdir(), "syncflow-dump-"));
  try {
    const env = { ...program.env, ...(await environmentFor(connection, folder, escapesStrings)) };
    const args = [...ARGUMENTS, ...without.map((table) => `--exclude-table=${qualified(table)}`)];
    const options = { env, signal: connection.signal, encoding: "buffer", maxBuffer: Infinity } as const;
    const archive = await new Promise<Buffer>((resolve, reject) =>
      execFile(join(program.bin, "pg_dump"), args, options, (error, stdout, stderr) =>
        error ? reject(failure(connection, stderr.toString() || error.message)) : resolve(stdout),
      ),
    );
    return readArchive(archive);
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

/**
 * Any user can read a process's arguments, so all of the URL goes into the environment, or into `folder`, which is
 * private. Nothing is inherited: the service's own password, key or ticket must not go to a server that a caller named.
 */
async function environmentFor(
  { url, side, name }: ConnectionOptions,
  folder: string,
  escapesStrings: boolean,
): Promise<Record<string, string | undefined>> {
  const { host, port = 5432, user, password, database } = parseServerUrl(url);
  const { mode, tls, own, channelBinding, connectTimeoutMs } = postgresParameters(url, side);
  const absent = join(folder, "absent");
  const file = async (fileName: string, content: string | Buffer | undefined): Promise<string> => {
    if (content === undefined) return absent;
    await writeFile(join(folder, fileName), content, { mode: 0o600 });
    return join(folder, fileName);
  };
  const pem = (path: string | undefined) => (mode === "disable" ? undefined : readPem(path || undefined, side));
  return {
    PATH: process.env.PATH,
    LD_LIBRARY_PATH: process.env.LD_LIBRARY_PATH,
    LC_ALL: "C",
    PGTZ: "UTC",
    PGHOST: host,
    PGPORT: String(port),
    PGUSER: user,
    PGDATABASE: database,
    PGPASSWORD: password,
    PGPASSFILE: absent,
    PGAPPNAME: name,
    PGOPTIONS: `${own["options"] ?? ""} ${escapesStrings ? "-c standard_conforming_strings=on" : ""}`.trim(),
    PGCONNECT_TIMEOUT: String(Math.ceil(connectTimeoutMs / 1000)),
    PGGSSENCMODE: "disable",
    PGCHANNELBINDING: channelBinding,
    PGREQUIREAUTH: own["require_auth"],
    PGSSLMODE: mode,
    PGSSLROOTCERT:
      tls.sslrootcert === "system"
        ? await file("root.crt", rootCertificates.join("\n"))
        : tls.sslrootcert || join(homedir(), ".postgresql", "root.crt"),
    PGSSLCERT: await file("client.crt", await pem(tls.sslcert)),
    // libpq refuses a key file that others can read, which Node does not.
    PGSSLKEY: await file("client.key", await pem(tls.sslkey)),
    // The key's password has no variable.
    ...(tls.sslpassword && {
      PGSERVICE: "syncflow",
      PGSERVICEFILE: await file("service.conf", `[syncflow]\nsslpassword=${tls.sslpassword.split(/[\r\n]/)[0]}\n`),
    }),
  };
}

/** pg_dump gives no SQLSTATE. Its own words are in English, since it runs in the C locale. */
function failure({ side, signal }: ConnectionOptions, output: string): unknown {
  if (signal?.aborted) return signal.reason;
  const said = output
    .trim()
    .split("\n")[0]!
    .replace(/^pg_dump: (error: )?/, "");
  // A lock was not had in time, or an object went away while it was read.
  if (
    /Query was: LOCK TABLE|cache lookup failed|could not open relation|does not exist|not found/i.test(output) &&
    !/connect/.test(said)
  )
    return structureInUse(side);
  const fix = "Check that pg_dump can connect from this host with the pipeline's URL, and read the schema.";
  return new FlowError(`${side}.server-error`, `pg_dump failed at the ${side}: ${said}`, fix);
}

export function structureInUse(side: ConnectionOptions["side"]): FlowError {
  const message = `the ${side}'s structure cannot be read while a transaction is altering it.`;
  return new FlowError(`${side}.contention`, message, "Let that transaction end.");
}
