import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { type ConnectorSettings, SETTINGS_SECTIONS } from "../../connectors/registry.ts";
import { InputError, type InputIssue } from "../../domain/input-error.ts";
import { DEFAULT_SYNC_SETTINGS } from "../../domain/pipeline.ts";
import { parseDuration, parseSize } from "../../lib/units.ts";
import { decodeInput } from "../input/decode.ts";
import { type SettingKey, SettingKeys, type SettingValues, variableOf } from "./keys.ts";
import { isLoopback, type Settings } from "./settings.ts";
import { type Environment, writtenInEnvironment, writtenInFile } from "./written.ts";

export interface SettingsSources {
  /** A file that must exist. By default, `syncflow.yaml` in the working folder is read if it is there. */
  readonly file?: string;
  /** Variables take precedence over the file. */
  readonly env: Environment;
  /** A command's own defaults, for keys that neither the file nor a variable sets. */
  readonly defaults?: Partial<Record<SettingKey, string>>;
}

/** Throws an InputError that names each mistake's line or variable. */
export function loadSettings(sources: SettingsSources): Settings {
  const { file = ["syncflow.yaml", "syncflow.yml"].find(existsSync), env, defaults } = sources;
  const written = [...(file === undefined ? [] : writtenInFile(file)), ...writtenInEnvironment(env)];
  try {
    const texts = { ...defaults, ...Object.fromEntries(written.map(({ key, text }) => [key, text])) };
    const values = decodeInput(SettingKeys, texts, "settings.invalid");
    const issues = [...missingKeys(values), ...sharedToken(values)];
    if (issues.length > 0) throw new InputError("settings.invalid", issues);
    return withDefaults(values, env);
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    const origins = new Map<unknown, string>(written.map(({ key, origin }) => [key, origin]));
    const issues = error.issues.map((issue) => ({ ...issue, origin: origins.get(issue.path[0]) }));
    throw new InputError(error.code, issues);
  }
}

function missingKeys(values: SettingValues): InputIssue[] {
  const required = [
    isLoopback(values["http.host"] ?? "localhost") ? {} : { "http.token": "http.host is not a loopback address" },
    // A key that one node generated would shut the other nodes out.
    "previous-secret-key" in values ? { "secret-key": "previous-secret-key is set" } : {},
    ...SETTINGS_SECTIONS.map((section) => section.required?.(values) ?? {}),
  ];
  return required
    .flatMap((reasons) => Object.entries(reasons))
    .filter(([key]) => !(key in values))
    .map(([key, reason]) => ({
      path: [key],
      message: `is required when ${reason}`,
      fix: `Set ${variableOf(key)}, or syncflow.${key} in the settings file.`,
    }));
}

function sharedToken({ "http.token": token, "http.monitor-token": monitorToken }: SettingValues): InputIssue[] {
  if (token === undefined || token !== monitorToken) return [];
  return [
    {
      path: ["http.monitor-token"],
      message: "must differ from http.token",
      fix: "Make one with: openssl rand -hex 32",
    },
  ];
}

function withDefaults(values: SettingValues, env: Environment): Settings {
  return {
    http: {
      host: values["http.host"] ?? "127.0.0.1",
      port: values["http.port"] ?? 8080,
      token: values["http.token"],
      monitorToken: values["http.monitor-token"],
    },
    dataDir: resolve(values["data-dir"]?.replace(/^~(?=$|[/\\])/, homedir) ?? join(userDataFolder(env), "syncflow")),
    database: { url: values["database.url"] },
    secretKey: values["secret-key"],
    previousSecretKey: values["previous-secret-key"],
    node: { id: values["node.id"] },
    runtime: {
      sync: {
        queueCapacity: values["runtime.sync.queue-capacity"] ?? DEFAULT_SYNC_SETTINGS.queueCapacity,
        batchSize: values["runtime.sync.batch-size"] ?? DEFAULT_SYNC_SETTINGS.batchSize,
        maxAttempts: values["runtime.sync.max-attempts"] ?? DEFAULT_SYNC_SETTINGS.maxAttempts,
        maxDeadLetters: values["runtime.sync.max-dead-letters"] ?? DEFAULT_SYNC_SETTINGS.maxDeadLetters,
      },
      breaker: {
        failureThreshold: values["runtime.breaker.failure-threshold"] ?? 3,
        resetTimeoutMs: parseDuration(values["runtime.breaker.reset-timeout"] ?? "5s")!,
      },
    },
    replay: {
      maxAgeMs: parseDuration(values["replay.max-age"] ?? "24h")!,
      maxBytes: parseSize(values["replay.max-bytes"] ?? "1GB")!,
    },
    ...(Object.assign({}, ...SETTINGS_SECTIONS.map((section) => section.read(values))) as ConnectorSettings),
  };
}

function userDataFolder(env: Environment): string {
  if (env["XDG_DATA_HOME"]) return env["XDG_DATA_HOME"];
  if (process.platform === "darwin") return join(homedir(), "Library", "Application Support");
  return env["LOCALAPPDATA"] || join(homedir(), ".local", "share");
}
