import { randomUUID } from "node:crypto";
import { ddlRefused, ownedByOther, tableImpossible, tableMissing } from "../../domain/destination-errors.ts";
import type { SetSession } from "../../domain/destination.ts";
import { FlowError, isKind } from "../../domain/errors.ts";
import { type Merging, wholeTable } from "../../domain/merge.ts";
import type { Ownership } from "../../domain/ownership.ts";
import { formatTableName } from "../../domain/table-name.ts";
import type { TableDescription } from "../../domain/table-writer.ts";
import type { Column, Target } from "../../domain/table.ts";
import { compareColumns, namesIn } from "../tables/compare-columns.ts";
import { whyNotAdoptable } from "../tables/table-checks.ts";
import { withTenantColumn } from "./tenant-target.ts";
import { firstUnion, typesClash, unionOf, withoutColumns } from "./union.ts";

export type Generation = Ownership["generation"];

/** The DDL of merged tables. Each step can be repeated, so none needs a journal. The records must be locked. */
export class SharedTables {
  /** By their tables' names, the columns that a tenant has given up in the open transaction. */
  readonly #givenUp = new Map<string, { readonly target: Target; readonly columns: Set<string> }>();

  constructor(
    private readonly session: SetSession,
    private readonly merging: Merging,
  ) {}

  /**
   * Makes, adopts or widens the table so that it takes the tenant's rows. It fails if the table lacks one of `written`:
   * those columns should have the tenant's values, which only a copy can bring back. Resolves to the table's generation.
   */
  async fit(tenant: Target, written: readonly Column[]): Promise<Generation> {
    const { definer } = this.session.writer;
    const target = withTenantColumn(tenant);
    const cause = await definer.whyImpossible(target);
    if (cause) throw tableImpossible(target, cause);
    const known = await this.#wholeOf(target);
    const description = await definer.describe(target);
    if (written.length > 0 && !(description && written.every(namesIn(description.columns, description))))
      throw tableMissing(target);
    if (!description) return this.#create(target, known);
    if (known) return this.#widen(known, target, description);

    const refusal = await whyNotMergeable(target, description);
    if (refusal) throw refusal;
    const adopted = record(wholeTable(firstUnion(target)), false);
    await this.merging.records.saveWhole(adopted, true);
    return this.#widen(adopted, target, description);
  }

  giveUp(target: Target, columns: readonly Column[]): void {
    if (columns.length === 0) return;
    const name = formatTableName(target);
    if (!this.#givenUp.has(name)) this.#givenUp.set(name, { target, columns: new Set() });
    for (const column of columns) this.#givenUp.get(name)!.columns.add(column.name);
  }

  /**
   * After a commit, so that no row which has such a column is ever written again. A column that something is in the
   * way of stays, with nothing but NULL in it.
   */
  async dropUnused(): Promise<void> {
    const { state, writer } = this.session;
    for (const [name, { target, columns }] of this.#givenUp) {
      this.#givenUp.delete(name);
      await state.begin();
      try {
        await writer.definer.withoutWaiting(() => this.#drop(withTenantColumn(target), columns));
        await state.commit(null);
      } catch (error) {
        if (!(error instanceof FlowError) || (isKind(error, "outage") && error.code !== "destination.table-in-use"))
          throw error;
        await state.rollback();
      }
    }
  }

  async #drop(target: Target, names: ReadonlySet<string>): Promise<void> {
    const { records, rows } = this.merging;
    await records.lock();
    const known = await this.#wholeOf(target);
    if (!known?.created || target.mode !== "mirror") return;
    const unused = new Set<string>();
    for (const name of names)
      if (!(await records.isWritten(target, name)) && !(await rows.othersHaveValues(known.target, name)))
        unused.add(name);
    const description = unused.size > 0 && (await this.session.writer.definer.describe(target));
    // A column that was dropped by hand must come back through `fit`, which has the tenants copied again.
    if (!description || !known.target.columns.every(namesIn(description.columns, description))) return;
    const isUnused = namesIn(
      Array.from(unused, (name) => ({ name })),
      description,
    );
    await this.#alter(known, withoutColumns(known.target, isUnused), description, true);
  }

  async #wholeOf(target: Target): Promise<Ownership | undefined> {
    const owner = await this.session.ownership.reserve(wholeTable(target));
    if (owner && !owner.ownership.target.tenant) throw ownedByOther(owner.ownership.target, owner);
    return owner?.ownership;
  }

  /** A table that was dropped gets the other tenants' columns back, unless this tenant no longer fits in with them. */
  async #create(target: Target, known: Ownership | undefined): Promise<Generation> {
    const { definer } = this.session.writer;
    const table = (known && unionIfAny(known.target, target)) ?? wholeTable(firstUnion(target));
    const generation = known && randomUUID();
    await this.merging.records.saveWhole(record(table, true, generation), !known);
    await definer.defineTypes?.(table, []);
    await definer.create(table, false);
    return generation;
  }

  async #widen(known: Ownership, target: Target, description: TableDescription): Promise<Generation> {
    const { records, rows } = this.merging;
    const present = namesIn(description.columns, description);
    const held = withoutColumns(known.target, (column) => column.id > 0 && !present(column));
    const { table, clashes } = unionOf(held, target, description.namesIgnoreCase);
    if (JSON.stringify(table) === JSON.stringify(known.target) && table.columns.every(present)) return known.generation;
    for (const { held: column, wanted } of clashes)
      if ((await records.isWritten(target, column.name, target)) || (await rows.othersHaveValues(target, column.name)))
        throw typesClash(target, column, wanted);

    // It is stored ahead of the DDL, after which nothing would show that values were lost.
    const losesValues = held.columns.length < known.target.columns.length || this.#respellsFloats(held, table);
    const whole = losesValues ? { ...known, generation: randomUUID() } : known;
    if (losesValues) await records.saveWhole({ ...whole, target: held }, false);

    // The columns that only this tenant uses change apart from the others, since their values may be given up.
    const waiting = new Map(clashes.map(({ held: column }) => [column.id, column]));
    const widened = { ...table, columns: table.columns.map((column) => waiting.get(column.id) ?? column) };
    await this.session.writer.definer.defineTypes?.(table, []);
    await this.#alter({ ...whole, target: held }, widened, description, true);
    if (clashes.length > 0) {
      const altered = await this.session.writer.definer.describe(target);
      await this.#alter({ ...whole, target: widened }, table, altered!, false);
    }
    return whole.generation;
  }

  /** A union keeps its columns' places. */
  #respellsFloats(held: Target, union: Target): boolean {
    const isWidened = ({ type }: Column, place: number): boolean =>
      type === "real" && union.columns[place]!.type === "double precision";
    // A copy cannot mend a history, so the engine refuses that change.
    return this.merging.widensFloatsInBinary === true && held.mode !== "append" && held.columns.some(isWidened);
  }

  async #alter(known: Ownership, table: Target, description: TableDescription, keepsValues: boolean): Promise<void> {
    const change = { ...compareColumns(known, table, description, { addsMissing: true }), keepsValues };
    // Only a fill leaves statements owed, and these columns have none.
    await this.session.writer.definer.alter(change, async () => {}).catch(ddlRefused(table));
    await this.merging.records.saveWhole(record(table, known.created, known.generation), false);
  }
}

/** Why a table that no pipeline writes cannot become a merged one. `target` has the tenant's column. */
export async function whyNotMergeable(target: Target, description: TableDescription): Promise<FlowError | null> {
  const column = target.columns[0]!;
  if (!description.isTable || namesIn(description.columns, description)(column))
    return whyNotAdoptable(target, description, "keep");
  return new FlowError(
    "destination.column-missing",
    `${formatTableName(target)} has no column ${column.name}, by which destination.merge tells the tenants apart.`,
    `${description.advice.addColumn(column)}; and put it at the front of the table's key. Or drop the table.`,
  );
}

function unionIfAny(table: Target, tenant: Target): Target | null {
  try {
    const { table: union } = unionOf(table, tenant, true);
    const names = new Set(union.columns.map(({ name }) => name));
    // Whether the engine tells names apart by their case is not known yet.
    return tenant.columns.every(({ name }) => names.has(name)) ? union : null;
  } catch (error) {
    if (error instanceof FlowError) return null;
    throw error;
  }
}

function record(target: Target, created: boolean, generation?: Generation): Ownership {
  return { target, created, generation, stale: false, leftovers: [], definitions: [] };
}
