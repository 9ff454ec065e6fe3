import type { Column, UserType } from "../../../../domain/table.ts";
import { identifier, literal } from "../../quote.ts";
import { typeMissing } from "../description.ts";

type Enum = UserType & { kind: "enum" };

// Without a domain's constraints: the source enforces them, and may hold rows from before they were added.
export function creation(type: UserType): string {
  switch (type.kind) {
    case "enum":
      return `create type ${type.name} as enum (${type.labels.map(({ label }) => literal(label)).join(", ")})`;
    case "domain":
      return `create domain ${type.name} as ${type.base}`;
    case "composite":
      return `create type ${type.name} as (${type.fields.map((field) => `${identifier(field.name)} ${field.type}`).join(", ")})`;
    case "range": {
      const collation = type.collation ? `, collation = ${type.collation}` : "";
      return `create type ${type.name} as range (subtype = ${type.subtype}, multirange_type_name = ${type.multirange}${collation})`;
    }
    case "extension":
      throw typeMissing(type);
  }
}

/** Gives the enum `name`, which has the labels `present`, those of `type`. Labels that traded names stay as they are. */
export function labelChanges(name: string, present: readonly string[], before: Enum | null, type: Enum): string[] {
  const labels = new Set(present);
  const formerly = new Map(before?.labels.map(({ id, label }) => [id, label]));
  const statements: string[] = [];
  // One rename can free the name that another needs.
  for (let made = -1; made < statements.length;) {
    made = statements.length;
    for (const { id, label } of type.labels) {
      const old = formerly.get(id);
      if (old === undefined || labels.has(label) || !labels.delete(old)) continue;
      statements.push(`alter type ${name} rename value ${literal(old)} to ${literal(label)}`);
      labels.add(label);
      formerly.delete(id);
    }
  }
  for (const [place, { label }] of type.labels.entries()) {
    if (labels.has(label)) continue;
    const next = type.labels.slice(place).find((other) => labels.has(other.label));
    statements.push(
      `alter type ${name} add value if not exists ${literal(label)}${next ? ` before ${literal(next.label)}` : ""}`,
    );
  }
  return statements;
}

/** Brings a composite from the fields `before` to `fields`, by their ids. */
export function fieldChanges(name: string, before: readonly Column[], fields: readonly Column[]): string[] {
  const alter = `alter type ${name}`;
  const lacks = (others: readonly Column[]) => (field: Column) => !others.some(({ id }) => id === field.id);
  const renamed = before.flatMap((old) => {
    const field = fields.find(({ id }) => id === old.id);
    return field && field.name !== old.name ? [{ from: old.name, spare: `syncflow_${old.id}`, to: field.name }] : [];
  });
  return [
    ...before.filter(lacks(fields)).map((old) => `${alter} drop attribute ${identifier(old.name)}`),
    ...renamed.map(({ from, spare }) => `${alter} rename attribute ${identifier(from)} to ${spare}`),
    ...renamed.map(({ spare, to }) => `${alter} rename attribute ${spare} to ${identifier(to)}`),
    ...fields.filter(lacks(before)).map((field) => `${alter} add attribute ${identifier(field.name)} ${field.type}`),
  ];
}
