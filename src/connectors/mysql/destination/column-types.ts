import { TENANT_COLUMN_ID } from "../../../domain/merge.ts";
import type { Column, Target } from "../../../domain/table.ts";
import { type DataType, parseType } from "../../../values/type.ts";
import type { Connection } from "../connection.ts";
import type { Server } from "../server.ts";

/** What the choice of a column's type depends on. */
export interface Dialect {
  readonly flavor: Server["flavor"];
  /** For each collation's name, the most bytes that a character takes. */
  readonly collations: ReadonlyMap<string, number>;
}

/** These collations compare by code point, and do not ignore trailing spaces. */
export const EXACT_COLLATION = { mysql: "utf8mb4_0900_bin", mariadb: "utf8mb4_nopad_bin" };

const MAX_KEY_BYTES = 3072;
/** The most bytes that a type of fixed size takes in an index. */
const FIXED_BYTES = 36;
const MAX_VARCHAR = 1024;
const MAX_ENUM_LABEL = 63;
/** It leaves most of an index to the source's key. */
const TENANT_TYPE = "character varying(191)";
const ONLY_IN_MARIADB = /^(uuid|inet[46])/;

interface SqlType {
  readonly type: string;
  readonly collation?: string;
}

export async function readDialect(connection: Connection, { flavor }: Server): Promise<Dialect> {
  // MariaDB's newer collations serve several character sets, and only their full names say which.
  const rows = await connection.query(`select a.*, maxlen as width
    from information_schema.collation_character_set_applicability a
    join information_schema.character_sets using (character_set_name)`);
  const widths = rows.map((row) => [row.FULL_COLLATION_NAME ?? row.COLLATION_NAME!, Number(row.width)] as const);
  return { flavor, collations: new Map(widths) };
}

/**
 * The indexes of the columns of the destination's primary key. The key by which changes find their rows is preferred.
 */
export function tableKey({ key, primaryKey }: Target): readonly number[] {
  return key.length > 0 ? key : primaryKey;
}

/** For each column, what follows its name in CREATE TABLE. `compact` keeps text out of the row, for a wide table. */
export function definitions(target: Target, dialect: Dialect, compact = false): string[] {
  const key = tableKey(target);
  const types = usualTypes(target, dialect);
  const keyTypes = fitKey(
    key.map((index) => types[index]!),
    dialect,
  );
  return types.map((usual, index) => {
    const { type, collation } = keyTypes[key.indexOf(index)] ?? (compact ? outOfRow(usual) : usual);
    return `${type}${collation ? ` collate ${collation}` : ""} ${key.includes(index) ? "not null" : "null"}`;
  });
}

/** The key's columns that get a shorter type than their values may need, each with that type. */
export function shortenedKey(target: Target, dialect: Dialect): { name: string; type: string }[] {
  const key = tableKey(target);
  const types = usualTypes(target, dialect);
  const usual = key.map((index) => types[index]!);
  return fitKey(usual, dialect).flatMap(({ type }, place) =>
    type === usual[place]!.type ? [] : { name: target.columns[key[place]!]!.name, type },
  );
}

function usualTypes({ columns, types }: Target, dialect: Dialect): SqlType[] {
  return columns.map((column) => {
    const type = column.id === TENANT_COLUMN_ID ? TENANT_TYPE : column.type;
    return nativeType(column, dialect) ?? mappedType(parseType(type, types), dialect);
  });
}

function nativeType({ native }: Column, { flavor, collations }: Dialect): SqlType | null {
  if (!native || (flavor === "mysql" && ONLY_IN_MARIADB.test(native.type))) return null;
  const { type, collation } = native;
  if (!collation || !/char|text|^enum|^set/.test(type.replace(/\(.*/s, ""))) return { type };
  return { type, collation: collations.has(collation) ? collation : EXACT_COLLATION[flavor] };
}

/** The MySQL type for a column that does not come from MySQL. A value that has no such type is kept as its text. */
function mappedType(type: DataType, { flavor }: Dialect): SqlType {
  const text = (sql: string): SqlType => ({ type: sql, collation: EXACT_COLLATION[flavor] });
  switch (type.kind) {
    case "smallint":
    case "bigint":
    case "date":
      return { type: type.kind };
    case "integer":
      return { type: "int" };
    case "oid":
      return { type: "int unsigned" };
    case "boolean":
      return { type: "tinyint(1)" };
    case "real":
      return { type: "float" };
    case "double precision":
      return { type: "double" };
    case "numeric": {
      const { precision = 65, scale = 30 } = type;
      const [digits, fraction] = [Math.max(precision - Math.min(scale, 0), scale), Math.max(scale, 0)];
      return digits <= 65 && fraction <= 30 ? { type: `decimal(${digits},${fraction})` } : text("longtext");
    }
    case "timestamp":
    case "timestamptz":
      return { type: `datetime(${type.precision ?? 6})` };
    case "time":
      return { type: `time(${type.precision ?? 6})` };
    case "bit":
      return (type.length ?? Infinity) <= 64 ? { type: `bit(${type.length})` } : text("longtext");
    case "bytea":
      return { type: "longblob" };
    case "uuid":
      return { type: "char(36) character set ascii collate ascii_bin" };
    case "enum":
      return text(`varchar(${MAX_ENUM_LABEL})`);
    // A char(n) becomes a VARCHAR too, because MySQL's CHAR would drop the padding.
    case "char":
    case "varchar":
      return text((type.length ?? Infinity) <= MAX_VARCHAR ? `varchar(${type.length})` : "longtext");
    case "text":
    case "json":
    case "jsonb":
    case "xml":
    case "money":
    case "timetz":
    case "interval":
    case "varbit":
    case "inet":
    case "point":
    case "box":
    case "array":
    case "composite":
    case "range":
    case "multirange":
    case "extension":
    case "other":
      return text("longtext");
  }
}

function outOfRow(usual: SqlType): SqlType {
  return usual.type.startsWith("varchar") ? { ...usual, type: "mediumtext" } : usual;
}

/**
 * Shortens a key's types to fit an index. Short columns keep their length, and the others share the remaining bytes.
 */
function fitKey(types: readonly SqlType[], { collations }: Dialect): SqlType[] {
  const parts = types.map(({ type, collation }, index) => {
    const width = collations.get(collation ?? "") ?? 1;
    const length = /^(?:var)?(?:char|binary)\((\d+)\)/.exec(type)?.[1];
    const unbounded = /^\w*(text|blob)/.test(type);
    return { index, width, bytes: unbounded ? Infinity : length ? Number(length) * width : FIXED_BYTES };
  });
  const fitted = [...types];
  let left = MAX_KEY_BYTES;
  for (const [done, { index, width, bytes }] of parts.toSorted((a, b) => a.bytes - b.bytes || 0).entries()) {
    const share = Math.floor(left / (parts.length - done));
    const { collation } = types[index]!;
    if (bytes > share)
      fitted[index] = { type: `${collation ? "varchar" : "varbinary"}(${Math.floor(share / width)})`, collation };
    left -= Math.min(bytes, share);
  }
  return fitted;
}
