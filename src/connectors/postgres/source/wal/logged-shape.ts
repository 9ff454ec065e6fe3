// Where a Relation message fits no reading of the catalog (relation-match.ts), its rows can still be decoded by the
// names and types in the message itself. The columns' ids are then a guess, so the table must also be copied again.

import type { SourceTable } from "../../../../domain/source-table.ts";
import type { Column, UserType } from "../../../../domain/table.ts";
import type { Connection } from "../../connection.ts";
import { catalogStateOf } from "../catalog/catalog-state.ts";
import { columnDifference } from "../catalog/schema-change.ts";
import { TypeCatalog } from "../catalog/types.ts";
import { withLabelsOf } from "./enum-labels.ts";
import type { RelationMessage } from "./pgoutput.ts";
import { hasType, inLeafOrder, type RelationMatch } from "./relation-match.ts";

/** Ids above this are free for columns that the catalog no longer has. */
const MAX_COLUMN_NUMBER = 1600;

type SentColumn = RelationMessage["columns"][number];

/** What the catalog can still say about the types in a message. */
export interface SentTypes {
  /** For each of the message's columns. It is `text` where the type has been dropped. */
  readonly names: readonly string[];
  readonly catalog: TypeCatalog;
}

export async function readSentTypes(connection: Connection, { columns }: RelationMessage): Promise<SentTypes> {
  const oids = columns.map(({ typeOid }) => typeOid);
  const rows = await connection.query<{ name: string }>(
    `select coalesce((select format_type(oid, modifier) from pg_type where oid = type_oid), 'text') as name
     from unnest($1::oid[], $2::int[]) with ordinality as sent (type_oid, modifier, place) order by place`,
    [oids, columns.map(({ modifier }) => modifier)],
  );
  return { names: rows.map(({ name }) => name), catalog: await TypeCatalog.read(connection, oids) };
}

/**
 * Gives the table the message's columns. With `mapped`, a mapping goes by the columns' names. A column that was away for
 * a while then stays, as NULL, so that the mapping still fits. One that may be a hidden column under a temporary name is
 * left out, and `complete` is false. With `followsForeignKeys`, so is a new column that has gone again, since nothing
 * tells any more what it referenced.
 */
export function matchAsLogged(
  logged: RelationMessage,
  { known, current }: { readonly known: SourceTable; readonly current: SourceTable },
  sentTypes: SentTypes,
  { mapped, followsForeignKeys }: { readonly mapped: boolean; readonly followsForeignKeys: boolean },
): RelationMatch & { readonly complete: boolean } {
  const [before, now] = [catalogStateOf(known), catalogStateOf(current)];
  const message = mapped ? withKnownKeyNames(logged, known, current) : logged;
  const guesses = guessIds(message, known, current);
  const loggedBefore = known.shape.columns.filter(({ unlogged }) => !unlogged).length;
  // A migration often fills a new column, drops the old one, and gives the new one its name.
  const { added } = columnDifference(known.shape, current.shape);
  const mayBeRenamed = added.some(({ id }) => !guesses.includes(id));
  // `current` is `known` itself if the table was dropped.
  const mayBeGone = current === known || now.width - before.width > added.length;
  const hidesNew = (mayBeRenamed && (mapped || followsForeignKeys)) || (mayBeGone && followsForeignKeys);
  const isKey = ({ inIdentity }: SentColumn): boolean => inIdentity && !message.fullIdentity;
  let lastId = Math.max(MAX_COLUMN_NUMBER, ...known.shape.columns.map(({ id }) => id));
  const ids = guesses.map((id) => id ?? ++lastId);
  const columns: Column[] = [];
  const columnTypes: Record<number, readonly [number, number]> = {};
  // The catalog has only a renamed type's new name, so the columns that had the type before must take that name too.
  const presentTypes = sentTypes.catalog.usedBy(message.columns.map(({ typeOid }) => typeOid));
  const renamed = presentTypes.filter(({ id, name }) =>
    known.shape.types.some((old) => old.id === id && old.name !== name),
  );
  const typeOf = (column: Column, present: string | undefined): string =>
    renamed.some(({ name }) => present?.startsWith(name)) ? present! : column.type;
  const newTypeOids: number[] = [];

  for (const [index, sent] of message.columns.entries()) {
    const mayBeHidden = (mapped && index < loggedBefore) || (hidesNew && !isKey(sent));
    if (mayBeHidden && guesses[index] === undefined) continue;
    const id = ids[index]!;
    const same = hasType(sent, before.columns[id]) ? columnOf(known, id) : undefined;
    const fill = (same ?? (hasType(sent, now.columns[id]) ? columnOf(current, id) : undefined))?.fill;
    const isGenerated = [known, current].some((table) => columnOf(table, id)?.computedFrom);
    columns.push({
      id,
      name: sent.name,
      type: same ? typeOf(same, sentTypes.names[index]) : sentTypes.names[index]!,
      ...(fill !== undefined && { fill }),
      // The ids are guesses, so a generated column counts as computed from every other, hidden ones included.
      ...(isGenerated && { computedFrom: ids.filter((other) => other !== id) }),
    });
    columnTypes[id] = [sent.typeOid, sent.modifier];
    if (!same) newTypeOids.push(sent.typeOid);
  }
  const complete = columns.length === message.columns.length;

  for (const { notNull: _, ...column } of known.shape.columns) {
    const isSent = columns.some(({ id, name }) => id === column.id || name === column.name);
    const remains = current.shape.columns.some(({ name }) => name === column.name);
    if (isSent || !remains || !(mapped || column.unlogged)) continue;
    columns.push({ ...column, type: typeOf(column, columnOf(current, column.id)?.type) });
    columnTypes[column.id] = before.columns[column.id]!;
  }
  columns.sort((a, b) => a.id - b.id);

  const identity = ids.filter((_, index) => isKey(message.columns[index]!));
  const idsAt = (places: readonly number[]): number[] => places.map((place) => known.shape.columns[place]!.id);
  const placesOf = (wanted: readonly number[]): number[] => {
    const places = wanted.map((id) => columns.findIndex((column) => column.id === id && ids.includes(id)));
    return places.includes(-1) ? [] : places;
  };
  const knownKey = idsAt(known.shape.key);
  // A delete carries only the replica identity, so that becomes the key unless it covers the known one.
  const keyHolds = identity.length === 0 || (knownKey.length > 0 && knownKey.every((id) => identity.includes(id)));
  const shape = {
    ...known.shape,
    columns,
    key: placesOf(keyHolds ? knownKey : identity),
    primaryKey: placesOf(idsAt(known.shape.primaryKey)),
    types: withTypes(
      known.shape.types,
      sentTypes.catalog.usedBy([...newTypeOids, ...renamed.map(({ id }) => Number(id))]),
    ),
  };
  const table = withLabelsOf({ ...known, shape, basis: JSON.stringify({ ...before, columns: columnTypes }) }, known);
  return { table, ids, complete };
}

/** A key column under a temporary name gets its known name back, so that it is neither left out nor sent unhashed. */
function withKnownKeyNames(message: RelationMessage, known: SourceTable, current: SourceTable): RelationMessage {
  if (message.fullIdentity) return message;
  const guesses = guessIds(message, known, current);
  const { columns, key } = known.shape;
  const missing = columns.filter(({ id }, place) => key.includes(place) && !guesses.includes(id));
  const rename = (sent: SentColumn, index: number): SentColumn =>
    sent.inIdentity && guesses[index] === undefined ? { ...sent, name: missing.shift()?.name ?? sent.name } : sent;
  return { ...message, columns: message.columns.map(rename) };
}

/**
 * Columns keep their order, so each is the next one that had its name, before or now, and preferably its type too.
 * Undefined where there is none.
 */
function guessIds(message: RelationMessage, known: SourceTable, current: SourceTable): (number | undefined)[] {
  const { added } = columnDifference(known.shape, current.shape);
  const versions = [known, current].map((table) => ({ table, types: catalogStateOf(table).columns }));
  let rest = [...inLeafOrder(known, message), ...added].map(({ id }) => id);
  return message.columns.map((sent) => {
    const named = (id: number) => versions.filter(({ table }) => columnOf(table, id)?.name === sent.name);
    const id =
      rest.find((each) => named(each).some(({ types }) => hasType(sent, types[each]))) ??
      rest.find((each) => named(each).length > 0);
    if (id !== undefined) rest = rest.slice(rest.indexOf(id) + 1);
    return id;
  });
}

function columnOf({ shape }: SourceTable, id: number): Column | undefined {
  return shape.columns.find((column) => column.id === id);
}

function withTypes(known: readonly UserType[], added: readonly UserType[]): UserType[] {
  const gained = added.filter(({ id, name }) => !known.some((type) => type.id === id && type.name === name));
  return [...known.filter(({ id, name }) => !gained.some((type) => type.id === id || type.name === name)), ...gained];
}
