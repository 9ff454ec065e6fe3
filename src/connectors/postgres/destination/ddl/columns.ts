import { isKind } from "../../../../domain/errors.ts";
import { freeFormerName, isFormer } from "../../../../domain/former-name.ts";
import type { TableChange } from "../../../../domain/table-writer.ts";
import type { Column, Target } from "../../../../domain/table.ts";
import { outlastsChange } from "../../../../values/own-type.ts";
import { elementOf, parseType, userTypeOf } from "../../../../values/type.ts";
import { widestType } from "../../../../values/widest-type.ts";
import type { Connection } from "../../connection.ts";
import { hasState } from "../../errors.ts";
import { standsForCollation } from "../../from-mysql/caseless.ts";
import { identifier, literal, qualified } from "../../quote.ts";
import { sameType } from "../description.ts";
import { tryUnderSavepoint } from "../dialect.ts";
import { columnOf, type Layout, readLayout, scopeOf } from "../layout.ts";

export function columnDefinition({ name, type, generated }: Column): string {
  return `${identifier(name)} ${type}${generated ? ` generated always as (${generated}) stored` : ""}`;
}

/** Carries out a change of a table's columns. What the table's owner has done ahead of us is left as it is. */
export class ColumnChanges {
  readonly #alter: string;
  private readonly target: Target;

  constructor(
    private readonly connection: Connection,
    private readonly change: TableChange,
    private layout: Layout,
  ) {
    this.target = change.target;
    this.#alter = `alter table ${qualified(change.target)}`;
  }

  async apply(): Promise<void> {
    const { kept, added, dropped, leftovers, displaced } = this.change;
    const renamed = kept.filter(({ old, column }) => old.name !== column.name && columnOf(this.layout, old.name));
    // A rename changes how a generated column's expression is spelled, and nothing else.
    const redefined = kept.filter(
      ({ old, column }) =>
        old.generated !== column.generated && (!old.generated || !column.generated || renamed.length === 0),
    );
    const swapsNames = renamed.some(({ column }) => columnOf(this.layout, column.name));
    const ancestors = renamed.length > 0 && !swapsNames ? await this.#ancestors() : new Map<string, string>();

    await this.#run([
      ...redefined.flatMap(({ old, column }) => this.#ungenerate(old, column)),
      ...dropped.toSorted(generatedFirst).map(({ name }) => `${this.#alter} drop ${identifier(name)}`),
      ...[...leftovers, ...displaced].flatMap(({ name }) => this.#allowNull(name)),
      ...displaced.map(({ name }) => this.#setAside(name)),
      // The columns take spare names first, since two of them can swap names.
      ...renamed.map(({ old }) => this.#rename(old.name, `syncflow_${old.id}`, ancestors.get(old.name))),
      ...renamed.map(({ old, column }) => this.#rename(`syncflow_${old.id}`, column.name, ancestors.get(old.name))),
    ]);

    for (const { old, column } of kept) {
      const present = columnOf(this.layout, column.name);
      // This may fail: a key or an identity of the table's owner may still need the constraint.
      if (present?.notNull && old.notNull && !column.notNull && this.layout.owned)
        await this.#attempt(`${this.#alter} alter ${identifier(column.name)} drop not null`, false);
      if (present && this.#needsRetyping(present.type, old, column))
        await (this.change.keepsValues ? this.#widen(column, present.type) : this.#retype(column, old));
    }

    // A generated column can only be added after the columns that it is computed from.
    const regenerated = redefined.flatMap(({ column }) => (column.generated ? column : []));
    const missing = this.target.columns.filter((column) => added.includes(column) || regenerated.includes(column));
    const generatedLast = missing.toSorted(generatedFirst).toReversed();
    await this.#run(generatedLast.flatMap((column) => this.#add(column)));
  }

  #needsRetyping(presentType: string, old: Column, column: Column): boolean {
    if (standsForCollation(presentType, column)) return false;
    if (wasSetAside(presentType) && !wasSetAside(column.type)) return true;
    if (old.type !== column.type) return this.change.created || !outlastsChange(presentType, old.type, column.type);
    // The source's column may have got another type of the same name, while ours went with the old one to a new name.
    const replaced = typeIdOf(old, this.change.previous) !== typeIdOf(column, this.target);
    return replaced && !sameType(presentType, column.type);
  }

  #ungenerate(old: Column, column: Column): string[] {
    const present = columnOf(this.layout, old.name);
    if (!present || !this.layout.owned) return [];
    if (!column.generated)
      return present.generated ? [`${this.#alter} alter ${identifier(old.name)} drop expression`] : [];
    return [`${this.#alter} drop ${identifier(old.name)}`];
  }

  #allowNull(name: string): string[] {
    return columnOf(this.layout, name)?.required ? [`${this.#alter} alter ${identifier(name)} drop not null`] : [];
  }

  #rename(from: string, to: string, alter = this.#alter): string {
    return `${alter} rename ${identifier(from)} to ${identifier(to)}`;
  }

  #setAside(name: string): string {
    return this.#rename(
      name,
      freeFormerName(name, (other) => columnOf(this.layout, other)),
    );
  }

  /** For each inherited column, the ALTER TABLE of the topmost table that has it. Only that one can change it. */
  async #ancestors(): Promise<Map<string, string>> {
    const inherited = await this.connection.query<{ name: string; owner: string }>(
      `with recursive ancestors (oid) as (select $1::oid union select inhparent from pg_inherits join ancestors on inhrelid = oid)
       select attname as name, oid::regclass::text as owner from ancestors join pg_attribute on attrelid = oid
       where oid <> $1 and attnum > 0 and attinhcount = 0 and not attisdropped`,
      [this.layout.oid],
    );
    return new Map(inherited.map(({ name, owner }) => [name, `alter table ${owner}`]));
  }

  #add(column: Column): string[] {
    const name = identifier(column.name);
    const present = columnOf(this.layout, column.name);
    const fill = literal(column.fill ?? null);
    if (present) {
      const fills = column.fill !== undefined && !present.generated && this.target.mode !== "append";
      const scope = scopeOf(this.target, this.layout);
      return fills ? [`update ${scope} set ${name} = ${fill} where ${name}::text is distinct from ${fill}`] : [];
    }
    const add = `${this.#alter} add ${columnDefinition(column)}`;
    if (column.fill === undefined || column.generated) return [add];
    return [`${add} default ${fill}`, `${this.#alter} alter ${name} drop default`];
  }

  // The table's owner may have chosen a type that is wider in another way.
  async #widen(column: Column, presentType: string): Promise<void> {
    const [name, type] = [identifier(column.name), widestType(presentType, column.type) ?? column.type];
    // A cast would give a `real` further digits, and cut a `char`'s padding off.
    const viaText = ["real", "char"].includes(parseType(presentType).kind);
    const using = viaText ? ` using (case when ${name} is not null then concat(${name}) end)::${type}` : "";
    await this.#run([`${this.#alter} alter ${name} type ${type}${using}`]);
  }

  // Tries a plain conversion, then one through text, and then gives up the old values. If the source computed new ones,
  // the table is copied again. The values of rows that a copy cannot restore are kept in a renamed column.
  async #retype(column: Column, old: Column): Promise<void> {
    const name = identifier(column.name);
    const retype = `${(await this.#ancestors()).get(column.name) ?? this.#alter} alter ${name} type ${column.type}`;
    const dropDefault = `${this.#alter} alter ${name} drop default`;
    const { mode, key, columns } = this.target;
    const attempts = [retype];
    if (!old.generated) {
      const withNulls = `${dropDefault}; ${retype} using null`;
      attempts.push(`${dropDefault}; ${retype} using ${name}::text::${column.type}`);
      if (mode === "mirror" && this.target.tenant) attempts.push(withNulls);
      else if (mode === "mirror")
        attempts.push(withNulls, `delete from ${scopeOf(this.target, this.layout)}; ${withNulls}`);
      else if (mode === "soft-delete" && key.includes(columns.indexOf(column))) attempts.push(withNulls);
      else attempts.push(`${this.#setAside(column.name)}; ${this.#alter} add ${columnDefinition(column)}`);
    }
    for (const [index, attempt] of attempts.entries())
      if (await this.#attempt(attempt, index === attempts.length - 1)) return;
  }

  async #attempt(statements: string, isLast: boolean): Promise<boolean> {
    const tolerates = (error: unknown): boolean => !isLast && (isKind(error, "rejected") || hasState(error, "42"));
    const succeeded = await tryUnderSavepoint(this.connection, statements, tolerates);
    if (succeeded) this.layout = (await readLayout(this.connection, this.target))!;
    return succeeded;
  }

  async #run(statements: readonly string[]): Promise<void> {
    if (statements.length === 0) return;
    await this.connection.runAll(statements);
    this.layout = (await readLayout(this.connection, this.target))!;
  }
}

function typeIdOf({ type }: Column, { types }: Target): string | undefined {
  return userTypeOf(parseType(type, types))?.id;
}

/** Whether a type, or its element, was renamed to make way for another one of its name. */
function wasSetAside(typeText: string): boolean {
  const type = elementOf(parseType(typeText));
  return type.kind === "other" && isFormer(type.name);
}

function generatedFirst(a: Column, b: Column): number {
  return Number(b.generated !== undefined) - Number(a.generated !== undefined);
}
