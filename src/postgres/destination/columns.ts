import { isKind } from "../../domain/errors.ts";
import type { Column, Target } from "../../domain/table.ts";
import type { Connection } from "../connection.ts";
import { hasState } from "../errors.ts";
import { identifier, literal, qualified } from "../quote.ts";
import { columnOf, type Layout, readLayout, scopeOf } from "./layout.ts";

export function columnDefinition({ name, type, generated }: Column): string {
  return `${identifier(name)} ${type}${generated ? ` generated always as (${generated}) stored` : ""}`;
}

/** Brings a table's columns from `previous` to `target`, by their ids. What its owner did ahead of us is left. */
export class ColumnChanges {
  readonly #alter: string;

  constructor(
    private readonly connection: Connection,
    private readonly target: Target,
    private layout: Layout,
    /** A column that the source dropped is dropped here too. */
    private readonly dropsColumns: boolean,
  ) {
    this.#alter = `alter table ${qualified(target)}`;
  }

  async apply(previous: readonly Column[]): Promise<void> {
    const now = new Map(this.target.columns.map((column) => [column.id, column]));
    const kept = previous.filter(({ id }) => now.has(id)).map((old) => ({ old, column: now.get(old.id)! }));
    const renamed = kept.filter(({ old, column }) => old.name !== column.name && columnOf(this.layout, old.name));
    // A rename changes how an expression is spelled, and nothing else.
    const redefined = kept.filter(
      ({ old, column }) =>
        old.generated !== column.generated && (!old.generated || !column.generated || renamed.length === 0),
    );

    await this.#run([
      ...redefined.flatMap(({ old, column }) => this.#ungenerate(old, column)),
      ...previous
        .filter(({ id }) => !now.has(id))
        .toSorted(generatedFirst)
        .flatMap((old) => this.#drop(old)),
      // By way of spare names, since columns can trade theirs.
      ...renamed.map(({ old }) => this.#rename(old.name, `syncflow_${old.id}`)),
      ...renamed.map(({ column }) => this.#rename(`syncflow_${column.id}`, column.name)),
    ]);
    for (const { old, column } of kept)
      if (old.type !== column.type && columnOf(this.layout, column.name)) await this.#retype(column, old);
    const added = this.target.columns.filter(
      (column) =>
        !previous.some(({ id }) => id === column.id) ||
        redefined.some((pair) => pair.column === column && column.generated),
    );
    await this.add(added);
  }

  async add(columns: readonly Column[]): Promise<void> {
    await this.#run(
      columns
        .toSorted(generatedFirst)
        .toReversed()
        .flatMap((column) => this.#add(column)),
    );
  }

  #ungenerate(old: Column, column: Column): string[] {
    const present = columnOf(this.layout, old.name);
    if (!present || !this.layout.owned) return [];
    if (!column.generated)
      return present.generated ? [`${this.#alter} alter ${identifier(old.name)} drop expression`] : [];
    return [`${this.#alter} drop ${identifier(old.name)}`];
  }

  #drop({ id, name }: Column): string[] {
    const present = columnOf(this.layout, name);
    if (!present) return [];
    if (this.dropsColumns) return [`${this.#alter} drop ${identifier(name)}`];
    const wanted = this.target.columns.some((column) => column.name === name);
    return [
      ...(present.required ? [`${this.#alter} alter ${identifier(name)} drop not null`] : []),
      ...(wanted ? [this.#rename(name, formerName(name, id))] : []),
    ];
  }

  #rename(from: string, to: string): string {
    return `${this.#alter} rename ${identifier(from)} to ${identifier(to)}`;
  }

  #add(column: Column): string[] {
    const name = identifier(column.name);
    const present = columnOf(this.layout, column.name);
    const fill = literal(column.fill ?? null);
    if (present) {
      const fills = column.fill !== undefined && !present.generated && this.target.mode !== "append";
      return fills
        ? [
            `update ${scopeOf(this.target, this.layout)} set ${name} = ${fill} where ${name}::text is distinct from ${fill}`,
          ]
        : [];
    }
    if (column.fill === undefined || column.generated) return [`${this.#alter} add ${columnDefinition(column)}`];
    return [
      `${this.#alter} add ${columnDefinition(column)} default ${fill}`,
      `${this.#alter} alter ${name} drop default`,
    ];
  }

  // Where the source computed new values, the table is copied again, so the old ones only need to get out of the way.
  async #retype(column: Column, old: Column): Promise<void> {
    const name = identifier(column.name);
    const retype = `${this.#alter} alter ${name} type ${column.type}`;
    const plain = `${this.#alter} alter ${name} drop default`;
    const lastResorts =
      this.target.mode === "append" ||
      (this.target.mode === "soft-delete" && !this.target.key.includes(this.target.columns.indexOf(column)))
        ? [
            `${this.#rename(column.name, formerName(column.name, Date.now()))}; ${this.#alter} add ${columnDefinition(column)}`,
          ]
        : [
            `${plain}; ${retype} using null`,
            ...(this.target.mode === "mirror"
              ? [`delete from ${scopeOf(this.target, this.layout)}; ${plain}; ${retype} using null`]
              : []),
          ];
    const attempts = [
      retype,
      ...(old.generated ? [] : [`${plain}; ${retype} using ${name}::text::${column.type}`, ...lastResorts]),
    ];
    for (const [index, attempt] of attempts.entries()) {
      try {
        await this.#run(["savepoint retype", attempt, "release retype"]);
        return;
      } catch (error) {
        if (index === attempts.length - 1 || !(isKind(error, "rejected") || hasState(error, "42804", "42846")))
          throw error;
        await this.connection.script("rollback to retype; release retype");
      }
    }
  }

  async #run(statements: readonly string[]): Promise<void> {
    if (statements.length === 0) return;
    await this.connection.script(statements.join("; "));
    this.layout = (await readLayout(this.connection, this.target))!;
  }
}

function generatedFirst(a: Column, b: Column): number {
  return Number(b.generated !== undefined) - Number(a.generated !== undefined);
}

/** Within the 63 bytes that a name may have. */
export function formerName(name: string, distinction: number | string): string {
  const stem = Array.from(name);
  while (Buffer.byteLength(stem.join("")) > 38) stem.pop();
  return `${stem.join("")}_former_${String(distinction).slice(-16)}`;
}
