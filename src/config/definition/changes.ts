import { isDeepStrictEqual } from "node:util";
import type { DefinitionChange } from "../../domain/edit-plan.ts";
import type { PipelineDefinition } from "../../domain/pipeline.ts";
import { redactDefinition } from "./secrets.ts";

const MOST_CHANGES = 200;
const LONGEST_VALUE = 300;

/** A part of a definition. The real one is compared, and only the redacted one is shown. */
interface Part {
  readonly real: unknown;
  readonly shown: unknown;
}

/** Lists what an edit changes. A changed secret shows as `***` on both sides. */
export function definitionChanges(before: PipelineDefinition, after: PipelineDefinition): DefinitionChange[] {
  const changes = compare("", partOf(before), partOf(after));
  const more = changes.splice(MOST_CHANGES).length;
  return more === 0 ? changes : [...changes, { path: "…", from: null, to: `${more} more` }];
}

/** Mappings are told apart by their tables, so that adding one does not seem to change all that follow it. */
function partOf(definition: PipelineDefinition): Part {
  const byTable = ({ mappings = [], rules = [], ...rest }: PipelineDefinition): object => ({
    ...rest,
    ...Object.fromEntries(mappings.map(({ table, ...mapping }) => [`mappings[${table}]`, mapping])),
    ...Object.fromEntries(rules.map((rule, index) => [`rules[${index}]`, rule])),
  });
  return { real: byTable(definition), shown: byTable(redactDefinition(definition)) };
}

function compare(path: string, from: Part, to: Part): DefinitionChange[] {
  if (isDeepStrictEqual(from.real, to.real)) return [];
  const inner = compareItems(path, from.shown, to.shown) ?? compareFields(path, from, to);
  return inner.length > 0 ? inner : [{ path, from: textOf(from.shown), to: textOf(to.shown) }];
}

function compareFields(path: string, from: Part, to: Part): DefinitionChange[] {
  const [old = {}, now = {}] = [from.shown, to.shown];
  if (!isRecord(old) || !isRecord(now)) return [];
  return [...new Set([...Object.keys(old), ...Object.keys(now)])].flatMap((name) =>
    compare(path ? `${path}.${name}` : name, fieldOf(from, name), fieldOf(to, name)),
  );
}

/** For two lists of names, gives the names that were removed and added. Null for anything else. */
function compareItems(path: string, from: unknown, to: unknown): DefinitionChange[] | null {
  if (!isNames(from) || !isNames(to)) return null;
  const [old, now] = [new Set(from), new Set(to)];
  return [
    ...from.filter((name) => !now.has(name)).map((name) => ({ path: `${path}[]`, from: textOf(name), to: null })),
    ...to.filter((name) => !old.has(name)).map((name) => ({ path: `${path}[]`, from: null, to: textOf(name) })),
  ];
}

function fieldOf({ real, shown }: Part, name: string): Part {
  const pick = (value: unknown): unknown => (isRecord(value) && Object.hasOwn(value, name) ? value[name] : undefined);
  return { real: pick(real), shown: pick(shown) };
}

function textOf(value: unknown): string | null {
  if (value === undefined) return null;
  const text = typeof value === "string" ? value : JSON.stringify(value);
  return text.length > LONGEST_VALUE ? `${text.slice(0, LONGEST_VALUE)}…` : text;
}

function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

function isNames(value: unknown): value is string[] {
  return Array.isArray(value) && value.every((item) => typeof item === "string");
}
