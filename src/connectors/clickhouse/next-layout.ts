import { freeFormerName } from "../../domain/former-name.ts";
import { NULL_FIELD } from "../../domain/row.ts";
import type { TableName } from "../../domain/table-name.ts";
import type { TableChange } from "../../domain/table-writer.ts";
import type { Column, Target } from "../../domain/table.ts";
import { parseType } from "../../values/type.ts";
import { widestType } from "../../values/widest-type.ts";
import { codecOf, storedType } from "./codecs.ts";
import { type Layout, randomId, type StoredColumn, uniqueName } from "./layout.ts";

/** The layout that a change leads to. A column whose values are carried over keeps its stored name. */
export interface NextLayout extends Pick<Layout, "columns" | "key"> {
  /** The new columns, by their stored names. */
  readonly added: ReadonlyMap<string, Column>;
  /** The key or a stored type differs, so the rows must move to a new storage table. */
  readonly rebuilds: boolean;
}

export function firstLayout(target: Target): Layout {
  const columns = target.columns.map((_, place) => newColumn(target, place));
  const key = target.key.map((place) => columns[place]!.stored);
  return { id: randomId(), storage: newStorageName(target), columns, key };
}

export function newStorageName({ name }: TableName): string {
  return uniqueName("syncflow_rows", name);
}

export function nextLayout(layout: Layout, change: TableChange): NextLayout {
  const { target, kept, dropped, displaced } = change;
  const unused = new Map(layout.columns.map((column) => [column.name, column]));
  const take = (name: string): StoredColumn | undefined => {
    const column = unused.get(name);
    unused.delete(name);
    return column;
  };
  const sources = new Map(kept.map(({ old, column }) => [column.id, take(old.name)]));
  for (const { name } of dropped) take(name);
  const aside = displaced.flatMap(({ name }) => take(name) ?? []);

  const added = new Map<string, Column>();
  const wanted = target.columns.map((column, place) => {
    const [fresh, old] = [newColumn(target, place), sources.get(column.id) ?? take(column.name)];
    if (old) {
      const allows = { nullable: fresh.nullable || old.nullable, plainArray: fresh.plainArray && old.plainArray };
      const type = target.tenant ? mergedType(old, fresh, change, column) : fresh.type;
      return { ...fresh, ...allows, type, stored: old.stored, fill: old.fill };
    }
    // A column that was lost here stays missing until a copy can fill it.
    if (sources.has(column.id)) return null;
    added.set(fresh.stored, column);
    return fresh;
  });
  const columns = [...wanted.flatMap((column) => column ?? []), ...Array.from(unused.values(), nullable)];
  for (const column of aside) {
    const name = freeFormerName(column.name, (other) => columns.some((each) => each.name === other));
    columns.push({ ...nullable(column), name });
  }

  const key = target.key.flatMap((place) => wanted[place]?.stored ?? []);
  const before = new Map(layout.columns.map((column) => [column.stored, column]));
  const isRetyped = (column: StoredColumn): boolean => {
    const old = before.get(column.stored) ?? column;
    return codecOf(old.type) !== codecOf(column.type) || old.nullable !== column.nullable;
  };
  return { columns, key, added, rebuilds: key.join() !== layout.key.join() || columns.some(isRetyped) };
}

/**
 * A merged table may be wider than its record tells: an earlier pipeline made it, or a crash came in between. Narrowing
 * it would harm the other tenants' values.
 */
function mergedType(old: StoredColumn, fresh: StoredColumn, change: TableChange, { id, type }: Column): string {
  const before = change.kept.find(({ column }) => column.id === id)?.old.type;
  if (before === type) return old.type;
  const widest = change.keepsValues ? widestType(old.type, fresh.type) : null;
  return widest === null ? fresh.type : storedType(parseType(widest));
}

/** Only a key is ever NOT NULL here, so that the source can drop that constraint from any other column at no cost. */
function newColumn({ columns, key, primaryKey, types }: Target, place: number): StoredColumn {
  const { name, type, notNull } = columns[place]!;
  const required = key.includes(place) && (notNull ?? primaryKey.includes(place));
  const column = { name, stored: uniqueName("c", name), type: storedType(parseType(type, types)) };
  return { ...column, nullable: !required, fill: NULL_FIELD, plainArray: column.type.endsWith("[]") || undefined };
}

function nullable(column: StoredColumn): StoredColumn {
  return { ...column, nullable: true };
}
