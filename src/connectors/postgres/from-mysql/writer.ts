import { isKind } from "../../../domain/errors.ts";
import type { OwnedTable } from "../../../domain/ownership.ts";
import { sameTable, type TableName } from "../../../domain/table-name.ts";
import { type TableChange, targetsOf, type Write } from "../../../domain/table-writer.ts";
import type { Target } from "../../../domain/table.ts";
import { isRefusal } from "../destination/ddl/ddl-locks.ts";
import { keyChanged } from "../destination/ddl/keys.ts";
import { withChecksRun } from "../destination/enforcement/foreign-keys.ts";
import { columnOf, readLayout } from "../destination/layout.ts";
import { PostgresWriter, type WriterParts } from "../destination/writer.ts";
import { hasState, PostgresError } from "../errors.ts";
import { CarriedParts } from "./carried-parts.ts";
import { standsForCollation } from "./caseless.ts";
import type { PartKind } from "./part.ts";
import { keysOn, type Present, removals, useOf } from "./present.ts";

const NULL_VIOLATION = "23502";
/** From Postgres 18 on, RESTRICT has a state of its own. */
const KEY_VIOLATIONS = ["23503", "23001"];
const DUPLICATE = "23505";
const CHECK_VIOLATION = "23514";
const TOO_LARGE = "54000";
const OF_A_COLUMN: readonly PartKind[] = ["column type", "not null", "default", "counter", "column comment"];

/**
 * Writes tables that have been given a MySQL source's rules. Those follow the source a moment late, and MySQL can let in
 * rows that break them. The source's rows are valid by definition, so a carried rule that is in their way is dropped.
 * The next levelling brings back as much of it as the source still has and the rows allow.
 */
export class RuleLiftingWriter extends PostgresWriter {
  /** A table was altered or copied since the last levelling. */
  disturbed = false;
  readonly #records: CarriedParts;

  constructor(parts: WriterParts) {
    super(parts);
    this.#records = new CarriedParts(parts.connection, parts.instance);
  }

  protected override async writeRows(writes: readonly Write[], tableOf: (target: Target) => OwnedTable): Promise<void> {
    for (;;) {
      try {
        return await super.writeRows(writes, tableOf);
      } catch (error) {
        const isRejection = error instanceof PostgresError && isKind(error, "rejected");
        const tables = targetsOf(writes).map((target) => tableOf(target).current);
        if (!isRejection || !(await this.#lift(error, tables, isOneChange(writes)))) throw error;
      }
    }
  }

  protected override altering<Result>(ddl: () => Promise<Result>, locked?: TableName): Promise<Result> {
    this.disturbed = true;
    return super.altering(ddl, locked);
  }

  protected override async makeWay(table: Target, change?: TableChange): Promise<void> {
    const layout = await readLayout(this.connection, table);
    const records = [...(await this.#records.read()).values()].filter(({ relation }) => relation === layout?.oid);
    if (!layout || (records.length === 0 && !layout.referenced)) return;
    const { oid, primaryKey } = layout;
    const own = (await this.#records.present()).filter(
      ({ relation, kind, name }) => kind !== "not null" || relation !== oid || !primaryKey?.columns.includes(name),
    );
    if (!change) {
      const isInTheWay = ({ relation, uses }: Present): boolean => relation === oid || uses.includes(useOf(oid, "key"));
      await this.#drop(own.filter(isInTheWay), table);
      return;
    }

    const { kept, dropped, leftovers, displaced, previous } = change;
    const retyped = kept.filter(
      ({ old, column }) =>
        old.type !== column.type && !standsForCollation(columnOf(layout, old.name)?.type ?? "", column),
    );
    const altered = [...dropped, ...leftovers, ...displaced, ...retyped.map(({ old }) => old)];
    const changing = new Set(altered.map(({ name }) => useOf(oid, "column", name)));
    if (keyChanged(previous, table)) changing.add(useOf(oid, "key"));
    // The change of a column's type itself does away with citext.
    const inTheWay = own.filter(({ kind, uses }) => kind !== "column type" && uses.some((use) => changing.has(use)));
    await this.#drop(inTheWay, table);

    const names = new Map(kept.map(({ old, column }) => [old.name, column.name]));
    const renamed = records.filter(
      ({ kind, name }) => OF_A_COLUMN.includes(kind) && (names.get(name) ?? name) !== name,
    );
    await this.#records.forget(renamed);
    await this.#records.save(renamed.map((record) => ({ ...record, name: names.get(record.name)! })));
  }

  async #lift(rejection: PostgresError, tables: readonly Target[], isAlone: boolean): Promise<boolean> {
    // Folding reorders changes, which can break a unique index for a moment. Splitting the batch mends that.
    const mayBeTheRule = hasState(rejection, NULL_VIOLATION, CHECK_VIOLATION, ...KEY_VIOLATIONS);
    if (!mayBeTheRule && !(isAlone && hasState(rejection, DUPLICATE, TOO_LARGE))) return false;
    const { schema, table, column, constraint } = rejection.subject;
    const name = schema && table ? { schema, name: table } : tables[0]!;
    const layout = await readLayout(this.connection, name);
    const own = await this.#records.present();
    const isCause = (part: Present): boolean => {
      // The default may stand for the zero date, which is NULL from now on.
      if (hasState(rejection, NULL_VIOLATION))
        return (part.kind === "not null" || part.kind === "default") && part.name === column;
      // A value that is far too large for an index does not name it.
      if (constraint === undefined) return part.kind === "index" && hasState(rejection, TOO_LARGE);
      if (constraint !== layout!.primaryKey?.name) return part.name === constraint && !OF_A_COLUMN.includes(part.kind);
      return (
        hasState(rejection, DUPLICATE) && part.kind === "column type" && layout!.primaryKey.columns.includes(part.name)
      );
    };
    const causes = own.filter((part) => part.relation === layout?.oid && isCause(part));
    const target = tables.find((each) => sameTable(each, name));
    return this.#drop([...causes, ...causes.flatMap((part) => keysOn(part, own))], target);
  }

  /** It leaves the triggers switched off, since a write may follow. */
  async #drop(parts: readonly Present[], target: Target | undefined): Promise<boolean> {
    if (parts.length === 0) return false;
    this.disturbed = true;
    const isDone = await this.locks.attempt(withChecksRun(removals(parts, target)), isRefusal);
    this.forgetCatalog();
    return isDone;
  }
}

/** One change can be a delete, an update and an upsert, where it gives its row a new key. */
function isOneChange(writes: readonly Write[]): boolean {
  const added = writes.filter(({ kind }) => kind === "insert" || kind === "upsert");
  return (
    added.length <= 1 && writes.length <= 3 && writes.every((write) => write.kind !== "truncate" && write.count === 1)
  );
}
