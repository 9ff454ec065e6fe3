import { FlowError } from "../domain/errors.ts";
import { type Naming, spell } from "../domain/naming.ts";
import type { Mapping } from "../domain/pipeline.ts";
import { formatTableName, parseTableName } from "../domain/table-name.ts";
import { type Column, MODE_COLUMNS, type Shape, type UserType } from "../domain/table.ts";
import { mappingError } from "./errors.ts";

// Postgres quotes every name that a naming can change. The other matches are strings, collations, types and functions.
const QUOTED = /'(?:[^']|'')*'|(?:COLLATE |::)?"(?:[^"]|"")+"\(?/g;

/** The destination's name for a source's column. */
export function columnName(name: string, mapping: Mapping | undefined, naming: Naming): string {
  const columns = mapping?.columns ?? {};
  return (Object.hasOwn(columns, name) ? columns[name]!.to : undefined) ?? spell(name, naming);
}

/** The table's columns and types under the destination's names. */
export function withNewNames(
  shape: Shape,
  mapping: Mapping | undefined,
  naming: Naming,
): Pick<Shape, "columns" | "types"> {
  const nameOf = (name: string): string => columnName(name, mapping, naming);
  if (naming === "keep")
    return { columns: shape.columns.map((column) => ({ ...column, name: nameOf(column.name) })), types: shape.types };

  const typeOf = (text: string): string => typeName(text, shape.types, naming);
  const quoted = new Map(shape.columns.map(({ name }) => [quote(name), quote(nameOf(name))]));
  const columns = shape.columns.map((column) => ({
    ...column,
    name: nameOf(column.name),
    type: typeOf(column.type),
    ...(column.generated && { generated: column.generated.replace(QUOTED, (text) => quoted.get(text) ?? text) }),
  }));
  return { columns, types: shape.types.map((type) => renamedType(type, typeOf, naming)) };
}

/** Fails if two of the columns get one name, or one gets a name that the table's mode uses. */
export function checkColumnNames(
  shape: Shape,
  columns: readonly Column[],
  mapping: Mapping | undefined,
  naming: Naming,
): void {
  const mode = mapping?.mode ?? "mirror";
  const added = mode === "outbox" ? [] : MODE_COLUMNS[mode];
  const taken = new Map(added.map(({ name }) => [name, `a column that the mode ${mode} adds`]));
  for (const column of columns) {
    const name = columnName(column.name, mapping, naming);
    const takenBy = taken.get(name);
    if (takenBy !== undefined) {
      const cause = naming === "keep" ? "" : `, with destination.names: ${naming}`;
      const message = `gives the name "${name}" both to the column "${column.name}" and to ${takenBy}${cause}`;
      const fix = `In the table's mapping, give "${column.name}" another name with to, or drop it.`;
      throw mappingError(shape, "name-clash", message, fix);
    }
    taken.set(name, `the column "${column.name}"`);
  }
}

/** Fails if the naming gives one name to two types, to a type and a table, or to two fields of a type. */
export function checkTypeNames(types: readonly UserType[], tables: ReadonlyMap<string, string>, naming: Naming): void {
  const holders = new Map(tables);
  for (const type of types) {
    // A table's row type is renamed with its table.
    if (type.kind === "extension" || (type.kind === "composite" && type.table)) continue;
    const [source, target] = [spellQualified(type.name, "keep"), spellQualified(type.name, naming)];
    if ((holders.get(target) ?? source) !== source) throw sameName(holders.get(target)!, source, target, naming);
    holders.set(target, source);

    const fields = new Map<string, string>();
    for (const { name } of type.kind === "composite" ? type.fields : []) {
      const [field, spelled] = [`${source}.${name}`, spell(name, naming)];
      if (fields.has(spelled)) throw sameName(fields.get(spelled)!, field, spelled, naming);
      fields.set(spelled, field);
    }
  }
}

export function sameName(first: string, second: string, name: string, naming: Naming): FlowError {
  return new FlowError(
    "pipeline.target-shared",
    `with destination.names: ${naming}, ${first} and ${second} would both be named ${name}.`,
    "Rename one of them at the source, or choose another destination.names.",
  );
}

function renamedType(type: UserType, typeOf: (text: string) => string, naming: Naming): UserType {
  if (type.kind === "extension") return type;
  const names = { name: typeOf(type.name), schema: spell(type.schema, naming) };
  switch (type.kind) {
    case "enum":
      return { ...type, ...names };
    case "domain":
      return { ...type, ...names, base: typeOf(type.base) };
    case "range":
      return { ...type, ...names, subtype: typeOf(type.subtype), multirange: typeOf(type.multirange) };
    case "composite": {
      const fields = type.fields.map((each) => ({ ...each, name: spell(each.name, naming), type: typeOf(each.type) }));
      return { ...type, ...names, fields };
    }
  }
}

/** Built-in types and those of extensions keep their names. */
function typeName(text: string, types: readonly UserType[], naming: Naming): string {
  const name = text.replace(/(?:\[\])+$/, "");
  const type = types.find((each) => each.name === name || (each.kind === "range" && each.multirange === name));
  if (!type || type.kind === "extension") return text;
  const [kept, spelled] = [spellQualified(name, "keep"), spellQualified(name, naming)];
  return kept === spelled ? text : spelled + text.slice(name.length);
}

function spellQualified(text: string, naming: Naming): string {
  const name = parseTableName(text);
  return name ? formatTableName({ schema: spell(name.schema, naming), name: spell(name.name, naming) }) : text;
}

function quote(name: string): string {
  return `"${name.replaceAll('"', '""')}"`;
}
