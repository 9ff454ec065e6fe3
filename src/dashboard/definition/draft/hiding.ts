import type { ColumnMapping, Mapping, PipelineDefinition, Transform } from "../../../domain/pipeline.ts";
import { matchesPattern, parseTableName, tableMatcher } from "../../../domain/table-name.ts";
import { REDACTED } from "../../../lib/url.ts";
import { charactersLeft, keysOf } from "../../../mapping/shown.ts";
import { unlessEmpty, valueAt, withValue } from "./paths.ts";
import { canonical } from "./selection.ts";

export const HIDINGS = ["copy", "mask", "hash", "drop"] as const;
export type Hiding = (typeof HIDINGS)[number];

/** What a mapping's column and a rule have in common. */
export type Treatment = Pick<ColumnMapping, "drop" | "transforms">;

/** What becomes of a column, and what decides that: its own entry, its mapping's `unlisted`, or the rule at an index. */
export interface Fate {
  readonly treatment: Treatment;
  readonly by: "entry" | "unlisted" | "nothing" | number;
}

export function mappingOf({ mappings }: PipelineDefinition, table: string): Mapping | undefined {
  return mappings?.find((mapping) => canonical(mapping.table) === table);
}

/** A mapping that is left with nothing to say is removed. */
export function withMapping(
  definition: PipelineDefinition,
  table: string,
  change: (mapping: Mapping) => Mapping,
): PipelineDefinition {
  const { mappings = [] } = definition;
  const old = mappingOf(definition, table);
  const edited = change(old ?? { table });
  const kept = Object.keys(edited).length > 1 ? [edited] : [];
  const all = old ? mappings.flatMap((each) => (each === old ? kept : each)) : [...mappings, ...kept];
  return withValue(definition, ["mappings"], unlessEmpty(all));
}

export function entryOf(mapping: Mapping | undefined, column: string): ColumnMapping | undefined {
  return valueAt(mapping?.columns, [column]) as ColumnMapping | undefined;
}

export function withEntry(mapping: Mapping, column: string, entry: ColumnMapping | undefined): Mapping {
  return withValue(mapping, ["columns"], unlessEmpty(withValue(mapping.columns ?? {}, [column], entry)));
}

/** Goes by the column's present name. The check also knows its earlier names. */
export function fateOf(
  { rules = [] }: PipelineDefinition,
  table: string,
  mapping: Mapping | undefined,
  column: string,
): Fate {
  const entry = entryOf(mapping, column);
  if (entry && (entry.transforms ?? entry.drop) !== undefined) return { treatment: entry, by: "entry" };
  if (!entry && mapping?.unlisted === "drop") return { treatment: { drop: true }, by: "unlisted" };
  if (!entry && mapping?.unlisted === "fail") return { treatment: {}, by: "unlisted" };
  const index = rules.findIndex(
    ({ tables, columns }) =>
      columns.some((pattern) => matchesPattern(column.toLowerCase(), pattern.toLowerCase())) &&
      (!tables || tableMatcher(tables)(parseTableName(table)!)),
  );
  return index < 0 ? { treatment: {}, by: "nothing" } : { treatment: rules[index]!, by: index };
}

/** The transform that hides the whole value, if there is one. */
export function hiderOf({ transforms = [] }: Treatment): Transform | undefined {
  return transforms.findLast(hidesValue);
}

/** Undefined for a way of hiding that has no control, such as a constant. */
export function hidingOf(treatment: Treatment): Hiding | undefined {
  if (treatment.drop) return "drop";
  const type = hiderOf(treatment)?.type ?? "copy";
  return HIDINGS.find((hiding) => hiding === type);
}

/** The transforms that the controls do not stand for, as in `lowercase` or `mask of keys`. */
export function otherTransforms(treatment: Treatment): string[] {
  const controlled = treatment.drop || hidingOf(treatment) === undefined ? undefined : hiderOf(treatment);
  const others = (treatment.transforms ?? []).filter((transform) => transform !== controlled);
  return others.map((transform) => (keysOf(transform) ? `${transform.type} of keys` : transform.type));
}

export function withHider<Owner extends Treatment>(owner: Owner, hider: Transform): Owner {
  const old = hiderOf(owner);
  return { ...owner, transforms: owner.transforms?.map((each) => (each === old ? hider : each)) };
}

/** Keeps the transforms that hide nothing. Going back to the `stored` way brings its settings and its key back. */
export function withHiding<Owner extends Treatment>(
  owner: Owner,
  hiding: Hiding,
  key: string,
  stored?: Treatment,
): Owner {
  const others = (owner.transforms ?? []).filter((transform) => !hidesValue(transform));
  const treated = (drop: boolean | undefined, transforms: readonly Transform[] | undefined): Owner =>
    withValue(withValue(owner, ["drop"], drop), ["transforms"], transforms);
  if (stored && hidingOf(stored) === hiding)
    return treated(stored.drop, stored.transforms ?? (stored.drop ? undefined : []));
  if (hiding === "drop") return treated(true, unlessEmpty(others));
  if (hiding === "copy") return treated(undefined, others);
  return treated(undefined, [...others, hiding === "mask" ? { type: "mask" } : { type: "hash", key }]);
}

/** Gives the column an entry of its own only where the rules and `unlisted` would not do the same. */
export function withColumnHiding(
  definition: PipelineDefinition,
  { table, column, hiding }: { table: string; column: string; hiding: Hiding },
  stored?: PipelineDefinition,
): PipelineDefinition {
  const storedEntry = stored && entryOf(mappingOf(stored, table), column);
  const hadOwn = (storedEntry?.transforms ?? storedEntry?.drop) !== undefined;
  return withMapping(definition, table, (mapping) => {
    const old = entryOf(mapping, column) ?? {};
    const entry = withHiding(old, hiding, hashKeyFor(definition), hadOwn ? storedEntry : undefined);
    const { drop: _drop, transforms: _transforms, ...rest } = entry;
    const isAsStored = hadOwn && hidingOf(storedEntry!) === hiding;
    const plainer = isAsStored || otherTransforms(entry).length > 0 ? [] : [unlessEmpty(rest), rest];
    const fits = (candidate: Mapping): boolean => {
      const { treatment, by } = fateOf(definition, table, candidate, column);
      return hidingOf(treatment) === hiding && !(by === "unlisted" && mapping.unlisted === "fail");
    };
    return plainer.map((each) => withEntry(mapping, column, each)).find(fits) ?? withEntry(mapping, column, entry);
  });
}

/** Columns can be joined only under the same key, so a new hash takes one that is already typed, or else a random one. */
export function hashKeyFor({ mappings = [], rules = [] }: PipelineDefinition): string {
  const treatments: Treatment[] = [...mappings.flatMap(({ columns = {} }) => Object.values(columns)), ...rules];
  const keys = treatments.flatMap(({ transforms = [] }) =>
    transforms.flatMap((each) => ("key" in each ? each.key : [])),
  );
  const random = crypto.getRandomValues(new Uint8Array(16));
  return (
    keys.find((key) => key && key !== REDACTED) ??
    Array.from(random, (byte) => byte.toString(16).padStart(2, "0")).join("")
  );
}

function hidesValue(transform: Transform): boolean {
  return !keysOf(transform) && charactersLeft(transform) < Infinity;
}
