// For the destinations that keep the values of Postgres's user-defined types as text.

import { type Finding, finding } from "../../domain/errors.ts";
import { formatTableName } from "../../domain/table-name.ts";
import type { Target } from "../../domain/table.ts";
import { type DataType, parseType } from "../../values/type.ts";

export function renamedLabels(previous: Target, type: DataType): [from: string, to: string][] {
  if (type.kind !== "enum") return [];
  const before = previous.types.find(({ id }) => id === type.definition.id);
  return (before?.kind === "enum" ? before.labels : []).flatMap(({ id, label }): [string, string][] => {
    const renamed = type.definition.labels.find((own) => own.id === id)?.label ?? label;
    return renamed === label ? [] : [[label, renamed]];
  });
}

/** Whether the type, or one inside it, has a renamed label or other fields than before. */
export function textChanged(previous: Target, target: Target, type: DataType): boolean {
  if (type.kind === "array") return textChanged(previous, target, type.element);
  if (type.kind !== "composite") return renamedLabels(previous, type).length > 0;
  const { fields } = type.definition;
  const before = previous.types.find(({ id }) => id === type.definition.id);
  if (before?.kind === "composite" && before.fields.map(({ id }) => id).join() !== fields.map(({ id }) => id).join())
    return true;
  return fields.some((field) => textChanged(previous, target, parseType(field.type, target.types)));
}

export function typeChanged(target: Target, outdated: readonly string[]): Finding {
  const message = `a type within ${outdated.join(", ")} of ${formatTableName(target)} has changed, and the rows written before keep their old text.`;
  return finding("warning", "destination.type-changed", target, message, "Resync the table.");
}
