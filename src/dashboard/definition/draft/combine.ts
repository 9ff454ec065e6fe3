import type { Mapping, PipelineDefinition } from "../../../domain/pipeline.ts";
import { isFields, isSame, unlessEmpty, valueAt, withValue } from "./paths.ts";
import { canonical } from "./selection.ts";

/** The lists to which two editors can each add. An absent `tables` is no empty list, but means all. */
const MERGED_LISTS = new Set(["source.tables", "source.topics", "source.exclude", "rules"]);

/** Makes the changes from `base` to `mine` in `theirs`. Where both have changed one value, `mine` wins. */
export function combine(
  base: PipelineDefinition,
  mine: PipelineDefinition,
  theirs: PipelineDefinition,
): PipelineDefinition {
  const merged = mergeValue(byTable(base), byTable(mine), byTable(theirs), "") as ReturnType<typeof byTable>;
  const mappings = Object.entries(merged.mappings ?? {}).map(([table, mapping]) => ({ table, ...mapping }));
  return withValue(merged, ["mappings"], unlessEmpty(mappings)) as unknown as PipelineDefinition;
}

function byTable({ mappings = [], ...rest }: PipelineDefinition): {
  mappings?: Record<string, Omit<Mapping, "table">>;
} {
  return { ...rest, mappings: Object.fromEntries(mappings.map(({ table, ...each }) => [canonical(table), each])) };
}

function mergeValue(base: unknown, mine: unknown, theirs: unknown, path: string): unknown {
  if (isSame(mine, base)) return theirs;
  if (isSame(theirs, base) || isSame(theirs, mine)) return mine;
  if (MERGED_LISTS.has(path)) {
    if (path === "source.tables" && !(base && mine && theirs)) return mine;
    const merged = mergeList(...([base ?? [], mine ?? [], theirs ?? []] as [unknown[], unknown[], unknown[]]));
    return path === "source.tables" ? merged : unlessEmpty(merged);
  }
  // An object that only one editor has removed is merged by its fields only among the mappings, where each stands alone.
  const [own, other] = path.startsWith("mappings") ? [mine ?? {}, theirs ?? {}] : [mine, theirs];
  if (!isFields(own) || !isFields(other)) return mine;
  const fields = Object.keys({ ...other, ...own }).map((name) => {
    const [old, ownValue, otherValue] = [base, own, other].map((each) => valueAt(each, [name]));
    return [name, mergeValue(old, ownValue, otherValue, path ? `${path}.${name}` : name)] as const;
  });
  return unlessEmpty(Object.fromEntries(fields.filter(([, value]) => value !== undefined)));
}

/** What they added comes first, so that no rule of `mine` keeps one of theirs from applying. */
function mergeList(base: unknown[], mine: unknown[], theirs: unknown[]): unknown[] {
  const [inBase, inMine, inTheirs] = [memberOf(base), memberOf(mine), memberOf(theirs)];
  const kept = theirs.filter((item) => inMine(item) || !inBase(item));
  return [...kept, ...mine.filter((item) => !inBase(item) && !inTheirs(item))];
}

function memberOf(list: readonly unknown[]): (item: unknown) => boolean {
  const texts = new Set(list.map((item) => JSON.stringify(item)));
  return (item) => texts.has(JSON.stringify(item));
}
