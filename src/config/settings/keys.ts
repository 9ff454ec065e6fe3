import { isIP } from "node:net";
import * as Schema from "effect/Schema";
import { SETTINGS_SECTIONS } from "../../connectors/registry.ts";
import { DurationText, durationUpTo, rule, serverUrl, SizeText, text, wholeNumber } from "../../lib/fields.ts";
import { SYNC_FIELDS } from "../definition/schema.ts";

const Host = Schema.String.check(
  rule(
    (host) => isIP(host) !== 0 || /^[\w.-]+$/.test(host),
    "a host name or an IP address",
    "Write it without scheme, port or brackets, as in 127.0.0.1.",
  ),
);

const Token = text(4096).check(
  rule((token) => /^[!-~]+$/.test(token), "ASCII without spaces", "Make one with: openssl rand -hex 32"),
);

const optional = Schema.optionalKey;

/** Every key under `syncflow.`, decoded from text. */
export const SettingKeys = Schema.Struct({
  "http.host": optional(Host),
  "http.port": optional(wholeNumber(0, 65_535)),
  "http.token": optional(Token),
  "http.monitor-token": optional(Token),
  "data-dir": optional(text(4096)),
  "database.url": optional(serverUrl(["postgres", "postgresql"])),
  ...connectorKeys(),
  "secret-key": optional(text(65_536)),
  "previous-secret-key": optional(text(65_536)),
  "node.id": optional(text(128)),
  "runtime.sync.queue-capacity": SYNC_FIELDS.queueCapacity,
  "runtime.sync.batch-size": SYNC_FIELDS.batchSize,
  "runtime.sync.max-attempts": SYNC_FIELDS.maxAttempts,
  "runtime.sync.max-dead-letters": SYNC_FIELDS.maxDeadLetters,
  "runtime.breaker.failure-threshold": optional(wholeNumber(1, 1_000_000)),
  "runtime.breaker.reset-timeout": optional(durationUpTo("24h", "Try 5s.")),
  "replay.max-age": optional(DurationText),
  "replay.max-bytes": optional(SizeText),
});

export type SettingValues = typeof SettingKeys.Type;
export type SettingKey = keyof SettingValues;

export const KEY_NAMES: readonly string[] = Object.keys(SettingKeys.fields);

/** The type names none of these keys: each connector reads its own. */
function connectorKeys(): Record<never, never> {
  const keys = SETTINGS_SECTIONS.flatMap((section) => Object.entries(section.keys));
  return Object.fromEntries(keys.map(([key, schema]) => [key, optional(schema)]));
}

export function variableOf(key: string): string {
  return `SYNCFLOW_${key.toUpperCase().replace(/[.-]/g, "_")}`;
}
