import { columnGone } from "../../../domain/destination-errors.ts";
import { FlowError } from "../../../domain/errors.ts";
import { decodeValue } from "../../../domain/row.ts";
import { formatTableName } from "../../../domain/table-name.ts";
import type { Column, Target } from "../../../domain/table.ts";
import type { UnfitPolicy } from "../../../domain/unfit.ts";
import { parseType } from "../../../values/type.ts";
import { identifier, literal, qualified } from "../quote.ts";
import { keepingTimes } from "./auto-update.ts";
import { type Codec, codecFor } from "./codecs.ts";
import { EXACT_COLLATION } from "./column-types.ts";
import { columnOf, type Layout, type LayoutColumn, PRIMARY, uniqueIndexOn } from "./layout.ts";
import { withRounding } from "./rounding.ts";

/** A target's column, and the table's column that holds it. */
export interface Field {
  /** In the target's rows. */
  readonly place: number;
  readonly id: number;
  readonly column: LayoutColumn;
  /** Quoted. */
  readonly name: string;
  readonly codec: Codec;
  /** An expression that equals only the very same value. It is `name` unless the collation is looser than that. */
  readonly exact: string;
}

const EXACT = new Set<string | null>([null, ...Object.values(EXACT_COLLATION)]);

/** Matches the columns of a target's rows with the table's. The table may be some definitions ahead of the rows. */
export class OpenTable {
  readonly name: string;
  /** By place. Null for a column that has since been dropped. */
  readonly fields: readonly (Field | null)[];
  /** The fields that an INSERT gives a value. */
  readonly written: readonly Field[];
  /** Columns that the table has gained since, with the value that older rows have in them. */
  readonly fills: readonly { readonly name: string; readonly value: string }[];
  /** Empty if the table no longer has all of the key's columns. */
  readonly key: readonly Field[];

  constructor(
    readonly target: Target,
    current: Target,
    readonly layout: Layout,
    unfit: UnfitPolicy,
  ) {
    const field = (of: Target, { id, type: text }: Column, place: number): Field | null => {
      const name = current.columns.find((column) => column.id === id)?.name;
      if (name === undefined) return null;
      const column = columnOf(layout, name);
      if (!column) throw columnGone(current, name);
      const quoted = identifier(column.name);
      const type = parseType(text, of.types);
      const plain = EXACT.has(column.collation) || (type.kind === "uuid" && column.kind === "char");
      const exact = plain ? quoted : `cast(convert(${quoted} using utf8mb4) as binary)`;
      const strict = codecFor(type, column);
      const codec = unfit === "replace" ? withRounding(strict, type, column) : strict;
      return { place, id, column, name: quoted, codec, exact };
    };
    this.name = qualified(current);
    this.fields = target.columns.map((column, place) => field(target, column, place));
    this.written = this.fields.filter((own): own is Field => own !== null && !own.column.generated);
    this.fills = current.columns.flatMap((column) => {
      if (column.fill === undefined || target.columns.some(({ id }) => id === column.id)) return [];
      const { name, codec } = field(current, column, -1)!;
      const stored = codec.store(column.fill);
      return stored === null ? [] : { name, value: codec.sql(stored) };
    });
    const key = this.at(target.key);
    this.key = key.length === target.key.length ? key : [];
  }

  at(places: readonly number[]): Field[] {
    return places.flatMap((place) => this.fields[place] ?? []);
  }

  /** The assignments that an UPDATE of these fields needs to leave the others as they are. */
  keeping(changed: readonly Field[]): string[] {
    const untouched = this.written.filter((field) => !changed.includes(field)).map(({ column }) => column);
    return keepingTimes(this.name, untouched);
  }

  /** The column with this id, which the target is sure to have. */
  own(id: number): Field {
    return this.fields.find((field) => field?.id === id)!;
  }

  /**
   * How far INSERT … ON DUPLICATE KEY UPDATE can be trusted. `exact`: it updates the row with the same key.
   * `may-collide`: it may also update another row, through a second unique index or a loose collation. `unusable`: the
   * key has no reliable unique index.
   */
  get upserts(): "exact" | "may-collide" | "unusable" {
    const columns = this.key.map(({ column }) => column);
    const index = uniqueIndexOn(this.layout, columns);
    const alone = this.layout.indexes.filter(({ unique }) => unique).length === 1;
    if (!index || (!alone && index.name !== PRIMARY) || columns.some(({ nullable }) => nullable)) return "unusable";
    return alone && this.key.every(({ name, exact }) => name === exact) ? "exact" : "may-collide";
  }

  /** The SQL of a value that is to be stored. Fails with a rejection if it does not fit. */
  value(field: Field, escaped: string): string {
    const sql = sqlOf(field, escaped);
    if (sql !== null && (field.column.nullable || sql !== "null")) return sql;
    const { name, type } = field.column;
    throw new FlowError(
      "destination.row-rejected",
      `the column ${name} of ${formatTableName(this.target)} is ${type}${sql ? " not null" : ""}, and cannot hold the value as it is.`,
      "Mend the row at the source, or change the destination's column and replay the dead letter.",
    );
  }
}

/** The condition for the target's rows, which in a merged table are its tenant's. */
export function ofTenant(target: Target, layout: Layout): string {
  if (!target.tenant) return "true";
  const column = columnOf(layout, target.tenant.column);
  if (!column) throw columnGone(target, target.tenant.column);
  const [name, value] = [identifier(column.name), literal(target.tenant.value)];
  const equal = `${name} = ${value}`;
  return EXACT.has(column.collation) ? equal : `${equal} and cast(convert(${name} using utf8mb4) as binary) = ${value}`;
}

/** Null if the column cannot hold the value. */
export function sqlOf({ codec }: Field, escaped: string): string | null {
  const value = decodeValue(escaped);
  if (typeof value !== "string") return "null";
  const stored = codec.store(value);
  return stored === null ? null : codec.sql(stored);
}

/** The SQL for `escaped`, which has a value for each field. Null if a column cannot hold its value, so no row has it. */
export function comparable(fields: readonly Field[], escaped: readonly string[]): string[] | null {
  const values = fields.map((field, index) => sqlOf(field, escaped[index]!));
  return values.includes(null) ? null : (values as string[]);
}

/** A condition for the rows that have these values. The plain comparison lets an index find them. */
export function equalTo(fields: readonly Field[], values: readonly string[]): string {
  const conditions = fields.map(({ name, exact }, index) => {
    const value = values[index]!;
    return name === exact || value === "null" ? `${name} <=> ${value}` : `${name} = ${value} and ${exact} = ${value}`;
  });
  return conditions.join(" and ") || "true";
}

/** As `equalTo` for any of many rows, each given as `tuple` gives it. None may hold a NULL. */
export function among(fields: readonly Field[], tuples: readonly string[]): string {
  const list = tuples.join();
  const within = (columns: readonly string[]): string => `${tuple(columns)} in (${list})`;
  const found = within(fields.map(({ name }) => name));
  return fields.every(({ name, exact }) => name === exact)
    ? found
    : `${found} and ${within(fields.map(({ exact }) => exact))}`;
}

export function tuple(values: readonly string[]): string {
  return values.length === 1 ? values[0]! : `(${values.join()})`;
}
