import type { Target } from "../../../../domain/table.ts";
import { columnList, identifier, qualified } from "../../quote.ts";
import { isUnique, type Layout, scopeOf } from "../layout.ts";

export function namesOf({ columns }: Target, places: readonly number[]): string[] {
  return places.map((place) => columns[place]!.name);
}

export function keyChanged(previous: Target, target: Target): boolean {
  const ids = ({ columns, key, primaryKey }: Target): string =>
    JSON.stringify([key, primaryKey].map((places) => places.map((place) => columns[place]!.id)));
  return ids(previous) !== ids(target);
}

/** Drops the key that stood for the key of `previous`. A key that the table's owner chose stays. */
export function dropKey(previous: Target, layout: Layout, created: boolean): string[] {
  const mirrors = (columns: readonly string[]): boolean =>
    [previous.key, previous.primaryKey].some((places) => namesOf(previous, places).join("\0") === columns.join("\0"));
  const { primaryKey, indexes } = layout;
  const ours = indexes.filter(({ unique, columns }) => created && unique && mirrors(columns));
  const drops = ours.map(({ name }) => `drop index if exists ${name}`);
  if (!primaryKey || !mirrors(primaryKey.columns)) return drops;
  return [`alter table ${qualified(previous)} drop constraint ${identifier(primaryKey.name)}`, ...drops];
}

/** Stale rows may share a new key. One of them is enough, since the copy overwrites it. */
export function dropDuplicates(target: Target, layout: Layout): string[] {
  if (target.key.length === 0 || target.mode !== "mirror") return [];
  const key = columnList(namesOf(target, target.key));
  const table = scopeOf(target, layout);
  return [
    `delete from ${table} where (tableoid, ctid) in (select tableoid, ctid from (
       select tableoid, ctid, row_number() over (partition by ${key}) as nth from ${table} where (${key}) is not null) numbered where nth > 1)`,
  ];
}

/** The index by which changes find their rows. Unlike a primary key, it lets stale rows have NULL in it. */
export function indexKey(target: Target, layout: Pick<Layout, "indexes">): string[] {
  const key = namesOf(target, target.key);
  if (key.length === 0 || isUnique(layout, key)) return [];
  return [`create unique index on ${qualified(target)} (${columnList(key)})`];
}

export function addPrimaryKey(target: Target, layout: Pick<Layout, "kind" | "primaryKey" | "indexes">): string[] {
  // Changes may find their rows by another index than the primary key. Then a soft-deleted row must not keep a new row
  // from taking its primary key, so only a mirror gets the source's.
  const usesSourceKey = target.primaryKey.length > 0 && (target.mode === "mirror" || target.key.length === 0);
  const key = namesOf(target, usesSourceKey ? target.primaryKey : target.key);
  if (key.length === 0 || layout.primaryKey) return indexKey(target, layout);
  const add = `alter table ${qualified(target)} add primary key`;
  if (target.key.length === 0) return [`${add} (${columnList(key)}) deferrable`];

  const index = layout.indexes.find(({ unique, columns }) => unique && columns.join("\0") === key.join("\0"));
  // USING INDEX takes the index's name without its schema.
  const bare = /(?:"(?:[^"]|"")+"|[^."]+)$/.exec(index?.name ?? "")?.[0];
  const isKey = key.every((name) => namesOf(target, target.key).includes(name));
  return [
    bare && layout.kind === "r" ? `${add} using index ${bare}` : `${add} (${columnList(key)})`,
    ...(isKey ? [] : indexKey(target, layout)),
  ];
}
