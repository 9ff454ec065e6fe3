import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { delimiter, join } from "node:path";
import { createInterface } from "node:readline";
import { promisify } from "node:util";
import { javaSource, LEAN_JVM, mavenClassPath } from "./maven.ts";

const DEBEZIUM_VERSION = "3.7.1.Final";

const ARTIFACTS = [
  ...["embedded", "connector-postgres", "connector-mysql"].map(
    (name) => `io.debezium:debezium-${name}:${DEBEZIUM_VERSION}`,
  ),
  "org.slf4j:slf4j-api:2.0.17",
  "org.slf4j:slf4j-simple:2.0.17",
];

export const debeziumClassPath = () => mavenClassPath(ARTIFACTS);

/** Apicurio's Avro converter. It comes after Debezium's jars, whose Kafka and Jackson are newer. */
export const converterClassPath = () => mavenClassPath(["io.apicurio:apicurio-registry-utils-converter:2.6.13.Final"]);

export interface EngineOptions {
  /** The source's URL, in the form that a pipeline uses. */
  readonly url: string;
  /** Holds the compiled runner and the offsets. An engine started on the same folder resumes from them. */
  readonly folder: string;
  /** A Java file of this folder that runs in place of DebeziumRunner.java, and the other jars that it needs. */
  readonly runner?: { readonly name: string; readonly jars: string };
  /** The runner's arguments, which its file explains. */
  readonly output: readonly string[];
  /** These override the properties derived from `url`. */
  readonly properties?: Readonly<Record<string, string>>;
  readonly jvm?: readonly string[];
  readonly onLine: (line: string) => void;
}

export interface Engine {
  readonly pid: number;
  /** Throws an error with the engine's log if the engine has exited. */
  assertRunning(): void;
  /** The most recent warnings and errors. */
  log(): string;
  /** Writes a line to the runner's input. */
  send(line: string): void;
  /** Shuts the engine down cleanly, so that it stores its offsets. */
  stop(): Promise<void>;
  kill(): Promise<void>;
}

/** Debezium's embedded engine in its own JVM, which exits when this process does. */
export async function launchDebezium(options: EngineOptions): Promise<Engine> {
  const { url, folder, runner, output, properties, jvm, onLine } = options;
  const main = runner?.name ?? "DebeziumRunner";
  const jars = (await debeziumClassPath()) + (runner ? delimiter + runner.jars : "");
  const lean = LEAN_JVM.map((flag) => `-J${flag}`);
  await promisify(execFile)("javac", [...lean, "-proc:none", "-cp", jars, "-d", folder, javaSource(`${main}.java`)]);
  const flags = [...(jvm ?? [...LEAN_JVM, "-Xmx256m"]), "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"];
  const child = spawn("java", [...flags, "-cp", `${folder}${delimiter}${jars}`, main, ...output]);
  let log = "";
  let ended = false;
  const closed = once(child, "close").then(() => void (ended = true));
  child.stderr.on("data", (chunk: Buffer) => (log = (log + chunk.toString()).slice(-20_000)));
  createInterface({ input: child.stdout }).on("line", onLine);
  const lines = Object.entries({ ...defaults(new URL(url), folder), ...properties }).map(
    ([name, value]) => `${name}=${value.replaceAll("\\", "\\\\")}\n`,
  );
  child.stdin.on("error", () => {}).write(`${lines.join("")}\n`);
  return {
    pid: child.pid!,
    assertRunning() {
      if (ended) throw new Error(`Debezium ended:\n${log}`);
    },
    log: () => log,
    send: (line) => void child.stdin.write(`${line}\n`),
    stop: () => (child.stdin.end(), closed),
    kill: () => (child.kill("SIGKILL"), closed),
  };
}

function defaults(
  { protocol, hostname, port, username, password, pathname }: URL,
  folder: string,
): Record<string, string> {
  const database = decodeURIComponent(pathname.slice(1));
  const common = {
    name: "debezium",
    "topic.prefix": "debezium",
    "database.hostname": hostname,
    "database.port": port,
    "database.user": decodeURIComponent(username),
    "database.password": decodeURIComponent(password),
    "offset.storage.file.filename": join(folder, "offsets"),
    "offset.flush.interval.ms": "0",
    "errors.max.retries": "0",
    "poll.interval.ms": "50",
    "decimal.handling.mode": "string",
    "skipped.operations": "none",
    "converter.schemas.enable": "false",
  };
  if (protocol.startsWith("postgres")) {
    return {
      ...common,
      "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
      "database.dbname": database,
      "plugin.name": "pgoutput",
      "slot.name": `debezium_${database}`,
    };
  }
  return {
    ...common,
    "connector.class": "io.debezium.connector.mysql.MySqlConnector",
    "database.include.list": database,
    "database.server.id": "184054",
    "include.schema.changes": "false",
    "schema.history.internal": "io.debezium.storage.file.history.FileSchemaHistory",
    "schema.history.internal.file.filename": join(folder, "history"),
    "schema.history.internal.store.only.captured.databases.ddl": "true",
  };
}
