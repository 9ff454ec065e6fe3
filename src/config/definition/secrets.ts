import { connectorFor, optionsOf, type PipelineEnd } from "../../connectors/registry.ts";
import { InputError, type InputIssue } from "../../domain/input-error.ts";
import type { Mapping, PipelineDefinition, Rule, Transform } from "../../domain/pipeline.ts";
import { formatTableName, parseTableName } from "../../domain/table-name.ts";
import { parseServerUrl, REDACTED, redactUrl, restoreUrl } from "../../lib/url.ts";

type Path = InputIssue["path"];

/**
 * `place` identifies a hash key by its table and column, or its rule's patterns, and its index among the hashes there.
 * Unlike `path`, it stays the same when the mappings or rules are reordered.
 */
type KeyChange = (key: string, place: string, path: Path) => string;

/** What to do with each kind of secret that a definition can hold. */
interface SecretChanges {
  /** `name` is `url`, or that of an option which is a URL. */
  readonly url: (url: string, end: PipelineEnd, name: string) => string;
  readonly option: (value: unknown, end: PipelineEnd, name: string) => unknown;
  /** For an option that is sent to the server. `entry` is the value's name, if the option is an object. */
  readonly sent: (value: unknown, end: PipelineEnd, name: string, entry?: string) => unknown;
  readonly hashKey: KeyChange;
}

export function redactDefinition(definition: PipelineDefinition): PipelineDefinition {
  return mapSecrets(definition, {
    url: redactUrl,
    option: () => REDACTED,
    sent: () => REDACTED,
    hashKey: () => REDACTED,
  });
}

/**
 * Replaces each `***` in `edited` with the stored secret. Throws an InputError if none is stored, as for a new
 * pipeline, or if a password would be sent to another server or user.
 */
export function keepSecrets(edited: PipelineDefinition, stored: PipelineDefinition | null): PipelineDefinition {
  const storedKeys = new Map<string, string>();
  const note: KeyChange = (key, place) => {
    storedKeys.set(place, key);
    return key;
  };
  if (stored)
    mapSecrets(stored, { url: (url) => url, option: (value) => value, sent: (value) => value, hashKey: note });
  return mapSecrets(edited, {
    url: (url, end, name) => keepUrlSecrets(url, end, stored, name),
    // Unlike a password, an option is kept when the URL changes. A webhook's secret signs requests and is never sent.
    option: (value, end, name) =>
      value === REDACTED
        ? (optionOf(stored?.[end], name) ?? refuse([end, name], "it is redacted, and none is stored"))
        : value,
    sent(value, end, name, entry) {
      if (value !== REDACTED) return value;
      const kept = stored && sameServer(edited[end].url, stored[end].url) ? optionOf(stored[end], name) : undefined;
      const path = entry === undefined ? [end, name] : [end, name, entry];
      return entryOf(kept, entry) ?? refuse(path, "it is redacted, and none is stored for this scheme, host and port");
    },
    hashKey: (key, place, path) =>
      key === REDACTED
        ? (storedKeys.get(place) ?? refuse(path, "the key is redacted, and none is stored for these columns"))
        : key,
  });
}

/** As `keepSecrets`, for the URL of one end, or its option of this name. */
export function keepUrlSecrets(
  url: string,
  end: PipelineEnd,
  stored?: PipelineDefinition | null,
  name = "url",
): string {
  return (
    restoreUrl(url, ofSameConnector(url, optionOf(stored?.[end], name) as string | undefined)) ??
    refuse([end, name], "a part of it is redacted, and none is stored for this host, port and user")
  );
}

/**
 * For a plan, which connects to any server that its caller names and leaves no trace in the history. Takes out of
 * `kept` the secret options that `keepSecrets` filled in for an end that `written` moves to another server.
 */
export function withoutMovedSecrets(
  kept: PipelineDefinition,
  written: PipelineDefinition,
  stored: PipelineDefinition | null,
): PipelineDefinition {
  const strip = <End extends PipelineEnd>(end: End): PipelineDefinition[End] => {
    if (!stored || sameServer(kept[end].url, stored[end].url)) return kept[end];
    const safe = { ...kept[end] };
    for (const [name, { secret }] of Object.entries(optionsOf(end)))
      if (secret && optionOf(written[end], name) === REDACTED) Reflect.deleteProperty(safe, name);
    return safe;
  };
  return { ...kept, source: strip("source"), destination: strip("destination") };
}

function sameServer(one: string, other: string): boolean {
  const serverOf = (url: string): string => JSON.stringify(parseServerUrl(url), ["scheme", "host", "port"]);
  return serverOf(one) === serverOf(other);
}

/** The entries are HTTP headers, whose names ignore case. */
function entryOf(option: unknown, entry: string | undefined): unknown {
  if (entry === undefined) return option;
  return Object.entries(option ?? {}).find(([name]) => name.toLowerCase() === entry.toLowerCase())?.[1];
}

/** Another connector has another default port, so the same host and user could mean another server. */
function ofSameConnector(url: string, stored: string | undefined): string | undefined {
  return stored !== undefined && connectorFor(stored) === connectorFor(url) ? stored : undefined;
}

function mapSecrets(definition: PipelineDefinition, change: SecretChanges): PipelineDefinition {
  const changeSent = (value: unknown, end: PipelineEnd, name: string): unknown =>
    typeof value === "object" && value !== null
      ? Object.fromEntries(Object.entries(value).map(([entry, each]) => [entry, change.sent(each, end, name, entry)]))
      : change.sent(value, end, name);
  const changeEnd = <End extends PipelineEnd>(end: End): PipelineDefinition[End] => {
    const options = Object.entries(optionsOf(end)).flatMap(([name, { secret }]) => {
      const value = optionOf(definition[end], name);
      if (secret === "url" && typeof value === "string") return [[name, change.url(value, end, name)] as const];
      if (secret === "sent" && value !== undefined) return [[name, changeSent(value, end, name)] as const];
      return secret && value !== undefined ? [[name, change.option(value, end, name)] as const] : [];
    });
    return { ...definition[end], ...Object.fromEntries(options), url: change.url(definition[end].url, end, "url") };
  };
  const { mappings, rules } = definition;
  return {
    ...definition,
    source: changeEnd("source"),
    destination: changeEnd("destination"),
    ...(mappings && {
      mappings: mappings.map((each, index) => mapHashKeys(each, ["mappings", index], change.hashKey)),
    }),
    ...(rules && { rules: mapRuleKeys(rules, change.hashKey) }),
  };
}

function optionOf(end: object | undefined, name: string): unknown {
  return end && Reflect.get(end, name);
}

function mapHashKeys(mapping: Mapping, path: Path, change: KeyChange): Mapping {
  if (mapping.columns === undefined) return mapping;
  const table = formatTableName(parseTableName(mapping.table)!);
  const columns = Object.entries(mapping.columns).map(([name, column]) => {
    const transforms =
      column.transforms && mapKeys(column.transforms, [table, name], [...path, "columns", name], change);
    return [name, transforms ? { ...column, transforms } : column] as const;
  });
  return { ...mapping, columns: Object.fromEntries(columns) };
}

function mapRuleKeys(rules: readonly Rule[], change: KeyChange): Rule[] {
  const patterns = rules.map(({ tables, columns }) => JSON.stringify([tables, columns]));
  return rules.map((rule, index) => {
    const repeats = patterns.slice(0, index).filter((each) => each === patterns[index]).length;
    const { transforms } = rule;
    return transforms
      ? { ...rule, transforms: mapKeys(transforms, [patterns[index], repeats], ["rules", index], change) }
      : rule;
  });
}

function mapKeys(
  transforms: readonly Transform[],
  owner: readonly unknown[],
  path: Path,
  change: KeyChange,
): Transform[] {
  let hashIndex = 0;
  return transforms.map((transform, index) => {
    if (transform.type !== "hash") return transform;
    const place = JSON.stringify([...owner, hashIndex++]);
    return { ...transform, key: change(transform.key, place, [...path, "transforms", index, "key"]) };
  });
}

function refuse(path: Path, message: string): never {
  throw new InputError("pipeline.secret-needed", [{ path, message, fix: `Write the secret in place of ${REDACTED}.` }]);
}
