import type { ReferenceAction } from "../../../domain/cascade.ts";
import { sameTable, type TableName } from "../../../domain/table-name.ts";
import type { Column, Shape } from "../../../domain/table.ts";
import { type ColumnType, keepsValues, parseMysqlType, postgresType } from "./column-type.ts";

/** A column as MySQL defines it. Stored as JSON, within `CatalogState`. */
export interface Field {
  readonly id: number;
  readonly name: string;
  readonly type: string;
  readonly charset?: string;
  readonly collation?: string;
  readonly nullable: boolean;
  readonly generated?: true;
  /** For a generated column, the names that occur in its expression, if they are known. */
  readonly reads?: readonly string[];
  /** It is the AUTO_INCREMENT column. */
  readonly counts?: true;
  /** It is MariaDB's JSON type, which is LONGTEXT with a `json_valid` check. */
  readonly checkedJson?: true;
}

/** A foreign key with a CASCADE or SET NULL action. Other foreign keys change no rows, and are not kept. */
export interface ForeignKey {
  readonly child: TableName;
  readonly columns: readonly string[];
  readonly parent: TableName;
  readonly parentColumns: readonly string[];
  readonly onDelete: ReferenceAction;
  readonly onUpdate: ReferenceAction;
  /** Set if the parent is system-versioned. See `CreateTable.rowEnd`. */
  readonly parentRowEnd?: string;
}

/** A table as SHOW CREATE TABLE gave it, or as the DDL in the binlog has made it since. */
export interface Definition extends TableName {
  readonly fields: readonly Field[];
  /** The ids of the primary key's fields. Without one, the server uses the first unique key of NOT NULL columns. */
  readonly key: readonly number[];
  readonly charset: string;
  readonly collation: string | undefined;
  readonly engine: string;
}

const BEYOND_BASIC_PLANE = /^(?:utf8mb4|utf16|utf32|gb18030)/;
const LATIN_ACCENTS = /(?<=[a-z])\p{M}+/giu;

const types = new WeakMap<Field, ColumnType>();

export function typeOf(field: Field): ColumnType {
  let type = types.get(field);
  if (!type) types.set(field, (type = parseMysqlType(field.type)));
  return type;
}

export function sameName(a: string, b: string): boolean {
  return a.toLowerCase() === b.toLowerCase();
}

/** Whether the column can hold characters, such as emoji, that the catalog shows as question marks. */
export function mayMaskCharacters({ charset }: Field): boolean {
  return BEYOND_BASIC_PLANE.test(charset ?? "");
}

/** Whether the table's engine has snapshots and rolls back. */
export function isTransactional({ engine }: Definition): boolean {
  return engine === "innodb" || engine === "rocksdb";
}

export function keyPlaces({ fields, key }: Definition): number[] {
  return key.map((id) => fields.findIndex((field) => field.id === id));
}

/** By field id, the value that an added column has in the rows that already existed. */
export type Fills = ReadonlyMap<number, string>;

export function shapeOf(id: string, definition: Definition, fills?: Fills): Shape {
  const columns = definition.fields.map((field): Column => ({
    id: field.id,
    name: field.name,
    type: field.checkedJson ? "json" : postgresType(typeOf(field)),
    ...(fills?.has(field.id) && { fill: fills.get(field.id) }),
    ...(field.generated && { computedFrom: fieldsReadBy(field, definition) }),
    native: { engine: "mysql", type: nativeType(field), charset: field.charset, collation: field.collation },
  }));
  const key = keyPlaces(definition);
  return { id, schema: definition.schema, name: definition.name, columns, key, primaryKey: key, types: [] };
}

/** What a table's shape says of its own foreign keys among `ancestry`. */
export function cascadesOf(definition: Definition, ancestry: readonly ForeignKey[]): Pick<Shape, "cascades"> {
  const own = ancestry.filter(({ child }) => sameTable(child, definition));
  if (own.length === 0) return {};
  const refers = ({ name }: Field): boolean => own.some(({ columns }) => columns.some((each) => sameName(each, name)));
  const updates = own.some(({ onDelete, onUpdate }) => onDelete === "set null" || onUpdate !== null);
  return {
    cascades: {
      columns: definition.fields
        .filter(refers)
        .map(({ id }) => id)
        .toSorted((a, b) => a - b),
      updates,
    },
  };
}

/** The ids of the fields that a generated one reads. Where its expression is not known, that may be any other. */
function fieldsReadBy({ id, reads }: Field, { fields }: Definition): number[] {
  const isRead = ({ name }: Field): boolean => reads?.some((word) => sameName(word, name)) ?? true;
  return fields.filter((field) => field.id !== id && isRead(field)).map((field) => field.id);
}

/**
 * The type for a MySQL destination to declare. An ENUM or SET whose labels cannot be declared again becomes text. That
 * is so if two labels are equivalent, or if one may hold an emoji, which the catalog shows as a question mark.
 */
function nativeType(field: Field): string {
  const { family, labels } = typeOf(field);
  const masked = mayMaskCharacters(field) && labels.some((label) => label.includes("?"));
  return !masked && !hasEquivalentLabels(field) ? field.type : family === "enum" ? "varchar(255)" : "text";
}

/** A non-strict `sql_mode` allows labels that the collation treats as equal. An ALTER turns them into the first. */
function hasEquivalentLabels(field: Field): boolean {
  const { labels } = typeOf(field);
  const normalized = labels.map((label) => label.normalize("NFD").replace(LATIN_ACCENTS, "").toLowerCase());
  return field.collation?.endsWith("_ci") === true && new Set(normalized).size < labels.length;
}

/** Whether changing a column keeps its values. A key column must also keep its order, which a copy's cursor needs. */
export function fieldKeepsValues(from: Field, to: Field, inKey: boolean): boolean {
  if (inKey && (from.collation !== to.collation || (typeOf(from).labels.length > 0 && from.type !== to.type)))
    return false;
  if (hasEquivalentLabels(to) && (from.type !== to.type || from.collation !== to.collation)) return false;
  const widened = from.charset === "utf8mb3" && to.charset === "utf8mb4" && typeOf(to).name.endsWith("char");
  if (from.charset !== to.charset && !widened) return false;
  return from.checkedJson === to.checkedJson && keepsValues(typeOf(from), typeOf(to));
}
