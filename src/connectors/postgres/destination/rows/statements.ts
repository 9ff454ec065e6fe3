import { rowMissing } from "../../../../domain/destination-errors.ts";
import { eachRow, NULL_FIELD, splitFields } from "../../../../domain/row.ts";
import type { RowWrite } from "../../../../domain/table-writer.ts";
import { DELETED_AT, type Target } from "../../../../domain/table.ts";
import { isInteger, parseType } from "../../../../values/type.ts";
import { isCitextType } from "../../from-mysql/caseless.ts";
import { columnList, identifier, literal, qualified } from "../../quote.ts";
import type { Statement } from "../../round-trip.ts";
import { namesOf } from "../ddl/keys.ts";
import { columnOf, isUnique, type Layout, type LayoutColumn, ofTenant, scopeOf } from "../layout.ts";
import { notedKey } from "./sweep.ts";

const PLAINLY_EQUAL = new Set(["boolean", "uuid", "date", "text", "varchar", "timestamp", "timestamptz"]);
/** The time to plan a join grows much faster than the number of its columns. */
const MAX_NARROWING_COLUMNS = 16;

export interface OpenTable {
  readonly layout: Layout;
  /** Where to note the keys written, during a sweep. */
  readonly notedIn: string | null;
  /** The list of kept rows, which the keys written must leave. */
  readonly keptIn: string | null;
  readonly keyPending: boolean;
}

/** Where a statement finds a write's rows, as the columns `c0`, `c1` and so on. Both texts are SQL. */
export interface RowSource {
  readonly from: string;
  readonly count: string;
  /** The plan is kept, so it must stay good however much the table grows. */
  readonly anySize: boolean;
}

/** Deletes the rows `t` for which the condition holds; in a soft-delete table, marks them. */
export function deleteWhere(target: Target, layout: Layout, at: string, condition = "true"): string {
  const table = `${scopeOf(target, layout)} t`;
  const where = `${ofTenant(target)} and ${condition}`;
  if (target.mode === "mirror") return `delete from ${table} where ${where}`;
  return `update ${table} set ${DELETED_AT} = ${literal(at)} where ${DELETED_AT} is null and ${where}`;
}

/** Whether a write only adds rows, and so needs no index. */
export function isPlainInsert(
  { kind, target }: Pick<RowWrite, "kind" | "target">,
  { layout, notedIn, keptIn, keyPending }: OpenTable,
): boolean {
  return (
    kind === "insert" &&
    (target.key.length === 0 || (!notedIn && !keptIn && (keyPending || isUnique(layout, namesOf(target, target.key)))))
  );
}

/** The statements that apply one set of rows. */
export function statementsFor(write: RowWrite, table: OpenTable, source: RowSource): Statement[] {
  const sql = new SetSql(write.target, table.layout, source);
  if (isPlainInsert(write, table)) return [{ text: sql.insert() }];
  if (write.kind === "update") return sql.update(write);
  if (write.kind !== "delete") return sql.upsert(table).map((text) => ({ text }));
  return [{ text: write.target.key.length > 0 ? sql.delete() : sql.deleteEqual(write.rows) }];
}

/** In its statements, `t` is the table and `s` is the set. */
class SetSql {
  readonly #table: string;
  readonly #set: string;
  readonly #written: readonly number[];

  constructor(
    private readonly target: Target,
    private readonly layout: Layout,
    private readonly source: RowSource,
  ) {
    this.#table = `${scopeOf(target, layout)} t`;
    this.#set = `${source.from} s`;
    this.#written = writable(target, layout, [...target.columns.keys()]);
  }

  insert(): string {
    const columns = columnList(namesOf(this.target, this.#written));
    return `insert into ${qualified(this.target)} (${columns}) overriding system value select ${staged(this.#written)} from ${this.#set}`;
  }

  upsert({ notedIn, keptIn }: OpenTable): string[] {
    const { target, layout } = this;
    // Keys can be equal and still differ, as 1.0 and 1.00 do.
    const changed = this.#written.filter(
      (place) => !target.key.includes(place) || !isPlainlyEqual(target, layout, place),
    );
    const { replace, update } = this.#assign(target.key, changed, (place) => place);
    // If the update found every row, the insert is skipped.
    const shortcut = update && isUnique(layout, namesOf(target, target.key));
    const missing = `not ${this.#exists(target.key)}`;
    const noted = notedKey(target.key.map((place) => `s.c${place}`));
    return [
      replace,
      shortcut ? null : update,
      shortcut
        ? `with updated as (${update} returning 1) ${this.insert()} where (select count(*) from updated) < ${this.source.count} and ${missing}`
        : `${this.insert()} where ${missing}`,
      notedIn && `insert into ${notedIn} select ${noted} from ${this.#set}`,
      keptIn && `delete from ${keptIn} kept using ${this.#set} where kept.key = ${noted}`,
    ].filter((text) => text !== null);
  }

  update({ columns, presenceUnknown }: RowWrite & { kind: "update" }): Statement[] {
    const { target, layout } = this;
    const keyAt = [...target.key.keys()];
    const stagedAt = new Map(columns.map((place, index) => [place, keyAt.length + index]));
    const { replace, update } = this.#assign(keyAt, writable(target, layout, columns), (place) => stagedAt.get(place)!);
    const requireAll = {
      text: `select 1 / (count(*) = ${this.source.count})::int from ${this.#set} where ${this.#exists(keyAt)}`,
      errors: { "22012": () => rowMissing(target) },
    };
    return [...(presenceUnknown ? [] : [requireAll]), ...[replace, update].flatMap((text) => (text ? { text } : []))];
  }

  delete(): string {
    return `delete from ${this.#table} using ${this.#set} where ${this.#joined([...this.target.key.keys()])}`;
  }

  // Rows are compared by their text, since `=` is loose for some types (1.0 and 1.00) and missing for others (json).
  deleteEqual(rows: readonly Buffer[]): string {
    const { target, layout } = this;
    const own = (places: readonly number[]): string =>
      namesOf(target, places)
        .map((name) => `t.${identifier(name)}`)
        .join(", ");
    const narrowing = this.#narrowingColumns(rows);
    const narrow =
      narrowing.length > 0 ? `where (${own(narrowing)}) in (select ${staged(narrowing)} from ${this.#set})` : "";
    return `with victims as materialized (
        select relation, place from (
          select t.tableoid as relation, t.ctid as place, wanted, row_number() over (partition by line) as nth
          from (select t.tableoid, t.ctid, row(${own(this.#written)})::text collate "C" as line from ${this.#table} ${narrow}) t
          join (select row(${staged(this.#written)})::text collate "C" as line, count(*) as wanted from ${this.#set} group by 1) w using (line)
        ) numbered where nth <= wanted)
      delete from ${scopeOf(target, layout)} where ctid = any (array(select place from victims)) and (tableoid, ctid) in (select * from victims)`;
  }

  /** Some columns by which `=` can rule out most rows before their text is built. Those with an index come first. */
  #narrowingColumns(rows: readonly Buffer[]): number[] {
    const { target, layout } = this;
    const fields = rows.flatMap((run) => Array.from(eachRow(run), splitFields));
    const indexed = new Set(layout.indexes.flatMap(({ columns }) => columns));
    const rank = (place: number): number => (indexed.has(target.columns[place]!.name) ? 0 : 1);
    return this.#written
      .filter((place) => isPlainlyEqual(target, layout, place) && fields.every((row) => row[place] !== NULL_FIELD))
      .toSorted((a, b) => rank(a) - rank(b))
      .slice(0, MAX_NARROWING_COLUMNS);
  }

  /** The statements that give each column its value from the set. Either is null if it has nothing to do. */
  #assign(
    keyAt: readonly number[],
    places: readonly number[],
    stagedAt: (place: number) => number,
  ): { replace: string | null; update: string | null } {
    const { target, layout } = this;
    const match = this.#joined(keyAt);
    const named = places.map((place) => ({ name: target.columns[place]!.name, value: `s.c${stagedAt(place)}` }));
    const fixed = named.filter(({ name }) => columnOf(layout, name)?.alwaysIdentity);
    const others = named
      .filter((pair) => !fixed.includes(pair))
      .map(({ name, value }) => `${identifier(name)} = ${value}`);
    const update =
      others.length > 0 ? `update ${this.#table} set ${others.join(", ")} from ${this.#set} where ${match}` : null;
    if (fixed.length === 0) return { replace: null, update };

    // No UPDATE may set an identity that is GENERATED ALWAYS, so a row whose identity differs is deleted and inserted.
    const stored = layout.columns.filter(({ generated }) => !generated).map(({ name }) => name);
    const values = stored.map((name) => named.find((pair) => pair.name === name)?.value ?? `t.${identifier(name)}`);
    const differs = fixed.map(({ name, value }) => `t.${identifier(name)} <> ${value}`).join(" or ");
    const replace = `with gone as (delete from ${this.#table} using ${this.#set} where ${match} and (${differs}) returning ${values.join(", ")})
      insert into ${qualified(target)} (${columnList(stored)}) overriding system value select * from gone`;
    return { replace, update };
  }

  // For a tiny table the planner may choose to walk its whole index, and a kept plan would go on doing so as the table
  // grows. With `= any`, and with `offset 0` below, the only way to use the index is to look each key up.
  #joined(keyAt: readonly number[]): string {
    return this.#matching(keyAt, (name, value) =>
      this.source.anySize && !columnOf(this.layout, name)?.isArray ? `any (array[${value}])` : value,
    );
  }

  #exists(keyAt: readonly number[]): string {
    const match = this.#matching(keyAt, (_, value) => value);
    return `exists (select from ${this.#table} where ${match}${this.source.anySize ? " offset 0" : ""})`;
  }

  /** `keyAt` gives the set's column for each column of the key. */
  #matching(keyAt: readonly number[], operand: (name: string, value: string) => string): string {
    const { target, layout } = this;
    const conditions = target.key.flatMap((place, index) => {
      const { name, type } = target.columns[place]!;
      const [own, value] = [`t.${identifier(name)}`, `s.c${keyAt[index]}`];
      // citext would take another of the source's rows for this one.
      const isLooser = isCitextType(typeOf(target, layout, place)) && !isCitextType(type);
      return [`${own} = ${operand(name, value)}`, ...(isLooser ? [`${own}::text = ${value}::text`] : [])];
    });
    return conditions.join(" and ");
  }
}

export function writable(target: Target, layout: Layout, places: readonly number[]): number[] {
  return places.filter((place) => !columnOf(layout, target.columns[place]!.name)?.generated);
}

/** The column whose type the set's column has. Without one it is text. */
export function stagedLike({ columns }: Target, layout: Layout, place: number): LayoutColumn | undefined {
  const column = columnOf(layout, columns[place]!.name);
  // A streamed row has NULL for an unlogged generated column, which the column's domain may forbid.
  return column?.generated && columns[place]!.unlogged ? undefined : column;
}

export function typeOf(target: Target, layout: Layout, place: number): string {
  return stagedLike(target, layout, place)?.type ?? "text";
}

/** Whether `=` holds only for identical values of the column's type, and they can be hashed. */
function isPlainlyEqual(target: Target, layout: Layout, place: number): boolean {
  const type = parseType(typeOf(target, layout, place));
  return PLAINLY_EQUAL.has(type.kind) || isInteger(type);
}

function staged(places: readonly number[]): string {
  return places.map((place) => `s.c${place}`).join(", ");
}
