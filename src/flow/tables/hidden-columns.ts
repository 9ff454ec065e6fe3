import type { HiddenColumn } from "../../domain/hidden-column.ts";
import type { Mapping, Transform } from "../../domain/pipeline.ts";
import type { Shape } from "../../domain/table.ts";
import { ALL_BUT_KEYS, charactersLeft, keysOf, shownAfter } from "../../mapping/shown.ts";

/** The columns of `source` that are not sent, or not as they are. `sent` is its shape after the mapping. */
export function hiddenColumns(source: Shape, sent: Shape, mapping: Mapping | undefined): HiddenColumn[] {
  const listed = new Map(Object.entries(mapping?.columns ?? {}));
  const sentIds = new Set(sent.columns.map(({ id }) => id));
  // A concat takes in other columns after their transforms, so what hides one of them hides a part of this one.
  const transformsOf = (name: string): Transform[] =>
    (listed.get(name)?.transforms ?? []).flatMap((transform) =>
      transform.type === "concat"
        ? transform.columns.filter((other) => other !== name).flatMap(transformsOf)
        : transform,
    );
  return source.columns.flatMap(({ id, name }) => {
    if (!sentIds.has(id)) return { id, name, shows: null };
    const transforms = transformsOf(name);
    const shows = shownAfter(transforms);
    if (shows !== ALL_BUT_KEYS) return shows < Infinity ? { id, name, shows } : [];
    const keys = transforms.flatMap(
      (transform) => keysOf(transform)?.map((key) => [key.toLowerCase(), charactersLeft(transform)] as const) ?? [],
    );
    return { id, name, shows, keys };
  });
}

/** The ids of the columns of which `now` shows less than `before` did. */
export function newlyHidden(before: readonly HiddenColumn[], now: readonly HiddenColumn[]): number[] {
  const earlier = new Map(before.map((column) => [column.id, column]));
  return now.filter((column) => showsLess(column, earlier.get(column.id))).map(({ id }) => id);
}

function showsLess({ shows, keys }: HiddenColumn, before: HiddenColumn | undefined): boolean {
  if (!before) return true;
  if (!keys || !before.keys) return (shows ?? -1) < (before.shows ?? -1);
  return keys.some(([key, left]) => !before.keys!.some(([old, leftBefore]) => old === key && leftBefore <= left));
}

/**
 * The left-out columns that the source dropped as its table went from `known` to `current`, or earlier. One that went
 * just as another came does not count: its values may have been moved there.
 */
export function goneColumns(hidden: readonly HiddenColumn[], known: Shape, current: Shape): HiddenColumn[] {
  const has = ({ columns }: Shape, id: number): boolean => columns.some((column) => column.id === id);
  const gainsColumn = current.columns.some(({ id }) => !has(known, id));
  return hidden.filter(({ id, shows }) => shows === null && !has(current, id) && !(gainsColumn && has(known, id)));
}

/** Takes out of a mapping the entries for `gone` columns, unless `source` has others of those names by now. */
export function withoutGoneColumns(
  mapping: Mapping | undefined,
  source: Shape,
  gone: readonly HiddenColumn[],
): { readonly mapping: Mapping | undefined; readonly omitted: readonly HiddenColumn[] } {
  const columns = mapping?.columns ?? {};
  const omitted = gone.filter(
    ({ name }) => Object.hasOwn(columns, name) && !source.columns.some((column) => column.name === name),
  );
  if (!mapping || omitted.length === 0) return { mapping, omitted };
  const rest = Object.entries(columns).filter(([name]) => !omitted.some((column) => column.name === name));
  return { mapping: { ...mapping, columns: Object.fromEntries(rest) }, omitted };
}
