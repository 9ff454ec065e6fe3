import type { RowImage } from "../../../../domain/change-stream.ts";
import { decodeValue, splitFields } from "../../../../domain/row.ts";
import type { SourceTable } from "../../../../domain/source-table.ts";
import type { UserType } from "../../../../domain/table.ts";
import { type ArrayItem, parseArray } from "../../../../values/array.ts";
import { parseType } from "../../../../values/type.ts";
import type { Connection } from "../../connection.ts";
import { type CatalogState, catalogStateOf } from "../catalog/catalog-state.ts";
import { TypeCatalog } from "../catalog/types.ts";

type Check = (text: string) => boolean;
type Enum = Extract<UserType, { kind: "enum" }>;

const RECORD_FIELDS = /(?<=^|,)(?:"(?:[^"\\]|\\.|"")*"|[^,]*)/gs;

/**
 * Returns a test of whether all enum values in a change, which the transaction `xid` made, mean what the table's shape
 * says. Returns null if no label was added since the last cut.
 *
 * A new label may have been renamed since. For example, `draft` is added, used in a row, and renamed to `open`. The WAL
 * then says `draft`, while the destination has been given only `open`. Two new labels may even have swapped names.
 */
export function enumLabelCheck(table: SourceTable): ((image: RowImage, xid: number) => boolean) | null {
  const { columns, types } = table.shape;
  const { labels: seen, newLabels = {} } = catalogStateOf(table);
  let writer = 0;
  const labelCheck = ({ labels }: Enum): Check => {
    const names = new Set(labels.map(({ label }) => label));
    const fresh = labels.filter(({ id }) => id in newLabels);
    // A name cannot have meant another label if only one is new, or if it was given before the change was made.
    const namedBy = new Map(fresh.length > 1 ? fresh.map(({ id, label }) => [label, newLabels[id]]) : []);
    return (text) => {
      const xid = namedBy.get(text);
      return xid === undefined ? names.has(text) : xid !== null && ((writer - xid) | 0) > 0;
    };
  };
  const checkOf = (typeText: string): Check | undefined => {
    const type = parseType(typeText, types);
    if (type.kind === "array") return arrayCheck(checkOf(type.element.text));
    if (type.kind === "range") return recordCheck([type.definition.subtype, type.definition.subtype].map(checkOf));
    if (type.kind === "composite") return recordCheck(type.definition.fields.map((field) => checkOf(field.type)));
    if (type.kind !== "enum" || type.definition.labels.every(({ id }) => id in seen)) return undefined;
    return labelCheck(type.definition);
  };
  const byColumn = columns.map(({ type }) => checkOf(type));
  if (!byColumn.some(Boolean)) return null;
  const fits = (row: Buffer): boolean => row.length === 0 || allPass(splitFields(row).map(decodeValue), byColumn);
  return ({ bytes, beforeEnd, afterEnd }, xid) => {
    writer = xid;
    return fits(bytes.subarray(0, beforeEnd)) && fits(bytes.subarray(beforeEnd, afterEnd));
  };
}

/** Adds to `table`'s state what `current` tells of the labels that its shape has gained since the last cut. */
export function withNewLabelsNoted(table: SourceTable, current: SourceTable): SourceTable {
  const [state, now] = [catalogStateOf(table), catalogStateOf(current)];
  const ids = table.shape.types.flatMap((type) => (type.kind === "enum" ? type.labels.map(({ id }) => id) : []));
  const gained = ids.filter((id) => !(id in state.labels) && id in now.labels);
  if (gained.length === 0) return table;
  const [labels, newLabels] = [{ ...state.labels }, { ...state.newLabels }];
  for (const id of gained) {
    const wroteFirst = now.laterLabels?.[id];
    // A label that is still as its type was created has had no other name.
    if (wroteFirst === undefined) labels[id] = now.labels[id]!;
    else newLabels[id] = wroteFirst ? Number(now.labels[id]) : null;
  }
  return { ...table, basis: JSON.stringify({ ...state, labels, newLabels } satisfies CatalogState) };
}

/** `table` with the labels that its enums have now. It needs only the enums to exist. */
export async function readLabels(connection: Connection, table: SourceTable): Promise<SourceTable> {
  const oids = table.shape.types.flatMap(({ id, kind }) => (kind === "enum" ? Number(id) : []));
  const catalog = await TypeCatalog.read(connection, oids);
  const types = catalog.usedBy(oids);
  const basis = JSON.stringify({ ...catalogStateOf(table), ...catalog.labelsOf(types) } satisfies CatalogState);
  return withLabelsOf({ ...table, basis }, { shape: { ...table.shape, types } });
}

export function withLabelsOf(known: SourceTable, current: Pick<SourceTable, "shape">): SourceTable {
  const types = known.shape.types.map((type) => {
    const now = current.shape.types.find((other) => other.id === type.id);
    return type.kind === "enum" && now?.kind === "enum" ? { ...type, labels: now.labels } : type;
  });
  return { ...known, shape: { ...known.shape, types } };
}

export function withNoLabelSeen(table: SourceTable): SourceTable {
  return { ...table, basis: JSON.stringify({ ...catalogStateOf(table), labels: {} }) };
}

function arrayCheck(check: Check | undefined): Check | undefined {
  if (!check) return undefined;
  const passes = (item: ArrayItem<string>): boolean =>
    Array.isArray(item) ? item.every(passes) : item === null || check(item);
  return (text) => passes(parseArray(text, ","));
}

/** A range prints its two bounds as a composite prints its fields. */
function recordCheck(checks: readonly (Check | undefined)[]): Check | undefined {
  if (!checks.some(Boolean)) return undefined;
  return (text) => {
    const fields = text === "empty" ? [] : (text.slice(1, -1).match(RECORD_FIELDS) ?? []);
    return allPass(fields.map(unquote), checks);
  };
}

function allPass(values: readonly (string | null | undefined)[], checks: readonly (Check | undefined)[]): boolean {
  return values.every((value, place) => typeof value !== "string" || (checks[place]?.(value) ?? true));
}

function unquote(text: string): string | null {
  if (text === "") return null;
  return text.startsWith('"') ? text.slice(1, -1).replace(/["\\](.)/gs, "$1") : text;
}
