// Values of Postgres's user-defined types are text here. So when a label is renamed, or a composite gains or loses a
// field, the stored rows must change too.

import { decodeValue, encodeValue, NULL_FIELD } from "../../domain/row.ts";
import type { Target } from "../../domain/table.ts";
import { formatArray, parseArray } from "../../values/array.ts";
import { type DataType, parseType } from "../../values/type.ts";
import { renamedLabels, textChanged } from "../common/changed-types.ts";
import { liveRows } from "./layout.ts";
import type { OpenTable } from "./open-table.ts";
import { rewriteEach } from "./rewrite.ts";
import type { Versions } from "./storage-tables.ts";
import type { Transaction } from "./transaction.ts";

type Conversion = (text: string) => string;

const RECORD_FIELDS = /[(,]("(?:[^"]|"")*"|[^,)]*)/g;

export function changedPlaces(previous: Target, target: Target): number[] {
  const { columns, types } = target;
  return [...columns.keys()].filter((place) => textChanged(previous, target, parseType(columns[place]!.type, types)));
}

/** Adds to the transaction a new version of each row whose text has changed. */
export async function convertValues(
  transaction: Transaction,
  versions: Versions,
  previous: Target,
  table: OpenTable,
): Promise<void> {
  const { target, layout } = table;
  const conversions = changedPlaces(previous, target).flatMap((place) => {
    const [slot, type] = [table.slots[place], parseType(target.columns[place]!.type, target.types)];
    return slot ? { ...slot, convert: conversionOf(previous, target, type) } : [];
  });
  await rewriteEach(transaction, versions, liveRows(layout, transaction.pending), (stored) => {
    const fields = [...stored];
    for (const { at, codec, convert } of conversions) {
      const before = fields[at] === NULL_FIELD ? null : decodeValue(codec.print(fields[at]!))!;
      const after = before === null ? null : convert(before);
      if (after !== before) fields[at] = encodeValue(after);
    }
    return fields;
  });
}

function conversionOf(previous: Target, target: Target, type: DataType): Conversion {
  if (!textChanged(previous, target, type)) return (text) => text;
  if (type.kind === "array") {
    const convert = conversionOf(previous, target, type.element);
    return (text) => text.slice(0, text.indexOf("{")) + formatArray(parseArray(text, ","), ",", convert);
  }
  if (type.kind !== "composite") {
    const labels = new Map(renamedLabels(previous, type));
    return (text) => labels.get(text) ?? text;
  }
  const { definition } = type;
  const before = previous.types.find(({ id }) => id === definition.id);
  const oldIds = (before?.kind === "composite" ? before : definition).fields.map(({ id }) => id);
  const fields = definition.fields.map((field) => ({
    at: oldIds.indexOf(field.id),
    convert: conversionOf(previous, target, parseType(field.type, target.types)),
  }));
  return (text) => {
    const old = Array.from(text.matchAll(RECORD_FIELDS), ([, field]) => field!);
    // A row that was copied after the change has the new fields already.
    if (old.length !== oldIds.length) return text;
    return `(${fields.map(({ at, convert }) => (old[at] ? quoteField(convert(unquoteField(old[at]))) : "")).join()})`;
  };
}

function unquoteField(field: string): string {
  return field.startsWith('"') ? field.slice(1, -1).replace(/(["\\])\1/g, "$1") : field;
}

function quoteField(text: string): string {
  return /^$|[ \t-\r"\\(),]/.test(text) ? `"${text.replace(/["\\]/g, "$&$&")}"` : text;
}
