import type { ValueFilter } from "../../domain/cascade.ts";
import type { Finding } from "../../domain/errors.ts";
import type { OwnedTable } from "../../domain/ownership.ts";
import { type Row, splitFields } from "../../domain/row.ts";
import { type SetWriter, targetsOf, type Write, type WriteRules } from "../../domain/table-writer.ts";
import type { Target } from "../../domain/table.ts";
import { ChangedValueCounter, type UnfitPolicy } from "../../domain/unfit.ts";
import type { ClickHouseDefiner } from "./definer.ts";
import { isAmong, ORIGIN, removeRows, rewriteRows } from "./layout.ts";
import { OpenTable } from "./open-table.ts";
import { literal } from "./quote.ts";
import { RowPlan } from "./row-plan.ts";
import type { StorageTables, Versions } from "./storage-tables.ts";
import { inTurns, type Transaction } from "./transaction.ts";

/** The entries with the version at which a sweep began, and with the one below which rows are kept. */
const SWEEP = "sweep:";
export const KEPT = "kept:";

/** Writes the tables of a ClickHouse database. A sweep notes no keys: it goes by the rows' origins. */
export class ClickHouseWriter implements SetWriter {
  readonly #replaced = new ChangedValueCounter();

  constructor(
    private readonly transaction: Transaction,
    private readonly tables: StorageTables,
    readonly definer: ClickHouseDefiner,
    private readonly unfit: UnfitPolicy,
  ) {}

  // Every row is checked before the transaction gets the first, so a rejection leaves nothing behind.
  async write(writes: readonly Write[], tableOf: (target: Target) => OwnedTable): Promise<void> {
    const owned = targetsOf(writes).map(tableOf);
    const versionsOf = await this.tables.open(owned.map(({ current }) => current));
    const plans = new Map<string, RowPlan>();
    for (const table of owned) {
      const versions = versionsOf(table.current);
      plans.set(table.target.id, new RowPlan(new OpenTable(table, versions.layout, this.unfit), versions));
    }
    for (const write of writes) if (write.kind !== "truncate") plans.get(write.target.id)!.expect(write);
    await inTurns([...plans.values()], (plan) => this.#lookUp(plan));
    for (const write of writes) {
      if (write.kind === "truncate") for (const { id } of write.targets) plans.get(id)!.truncate(write.at);
      else plans.get(write.target.id)!.add(write);
    }
    for (const plan of plans.values()) await this.#carryOut(plan);
    // Tenants share their columns, whose stored names are unique in the database.
    const done = new Set<string>();
    for (const { target, current } of owned) {
      const { widened } = plans.get(target.id)!;
      if ([...widened].some((stored) => !done.has(stored))) await this.definer.widenArrays(current, widened);
      for (const stored of widened) done.add(stored);
    }
    await this.transaction.send();
  }

  async rulesFor(): Promise<WriteRules> {
    return { keepsOrder: false, movesInPlace: false };
  }

  async latestRow(table: OwnedTable, key: readonly number[], values: Row): Promise<Row | null> {
    const { open } = await this.#open(table);
    const slots = open.slotsAt(key);
    const fields = splitFields(values).flatMap((field, at) => (slots[at] && open.encode(slots[at], field)) ?? []);
    if (slots.length < key.length || fields.length < key.length) return null;
    let from = `${open.liveRows(this.transaction.pending)} and ${isAmong(slots, [fields])}`;
    if (table.target.mode === "append")
      from += ` and ${open.modeColumn("operation").stored} != 'delete' order by ${open.modeColumn("position").stored} desc`;
    return (await this.#read(open, `${from} limit 1`))[0] ?? null;
  }

  async findRows(
    table: OwnedTable,
    key: readonly number[],
    filters: readonly ValueFilter[],
    limit: number,
  ): Promise<Row[]> {
    const { open } = await this.#open(table);
    const conditions = [
      open.currentRows(key, this.transaction.pending),
      ...filters.map((each) => open.conditionFor(each)),
    ];
    return this.#read(open, `${conditions.join(" and ")} limit ${limit}`, open.sourceSlots);
  }

  async startCopy(table: OwnedTable): Promise<void> {
    if (!table.sweeping) return;
    const { versions } = await this.#open(table);
    this.transaction.set(SWEEP + table.target.id, versions.draw());
    versions.save();
  }

  async finishCopy(table: OwnedTable): Promise<void> {
    if (!table.sweeping) return;
    const { open, versions } = await this.#open(table);
    const kept = table.keptRows ? this.transaction.get<number>(KEPT + table.keptRows) : 0;
    const stale = `${ORIGIN} >= ${kept ?? 0} and ${ORIGIN} < ${this.#sweepStart(table)}`;
    await this.#removeWhere(open, stale, versions.draw(), "now64(6)");
    versions.save();
  }

  async listKeptRows(table: OwnedTable, id: string): Promise<boolean> {
    const [{ open }, start] = [await this.#open(table), this.#sweepStart(table)];
    const rows = await this.#read(open, `${open.liveRows(this.transaction.pending)} and ${ORIGIN} < ${start} limit 1`);
    this.transaction.set(KEPT + id, rows.length > 0 ? start : null);
    return rows.length > 0;
  }

  async hasKeptRows(id: string): Promise<boolean> {
    return this.transaction.get(KEPT + id) !== undefined;
  }

  async endSweep(tableId: string): Promise<void> {
    this.transaction.set(SWEEP + tableId, null);
  }

  warnings(): readonly Finding[] {
    return this.#replaced.warnings();
  }

  #sweepStart({ target }: OwnedTable): number {
    return this.transaction.get<number>(SWEEP + target.id) ?? 0;
  }

  async #open(table: OwnedTable): Promise<{ open: OpenTable; versions: Versions }> {
    const versions = (await this.tables.open([table.current]))(table.current);
    return { open: new OpenTable(table, versions.layout, this.unfit), versions };
  }

  async #read(open: OpenTable, from: string, slots = open.slots): Promise<Row[]> {
    const rows: Row[] = [];
    for await (const some of this.transaction.rows(open.layout, from))
      for (const { fields } of some) rows.push(Buffer.from(open.print(fields, slots)));
    return rows;
  }

  async #lookUp(plan: RowPlan): Promise<void> {
    const { values, most } = plan.wanted;
    if (values.length === 0) return;
    const { layout } = plan.table;
    const from = `${plan.table.liveRows(this.transaction.pending)} and ${isAmong(plan.lookup, values)}
      limit ${most} by ${plan.lookup.map(({ stored }) => stored).join()}`;
    for await (const rows of this.transaction.rows(layout, from)) for (const row of rows) plan.found(row);
  }

  async #carryOut({ table, versions, steps, written, replaced }: RowPlan): Promise<void> {
    for (const step of steps) {
      if (Buffer.isBuffer(step)) this.transaction.add(table.layout, step);
      else await this.#removeWhere(table, "true", step.version, literal(step.at));
    }
    versions.save(written);
    for (const { name } of replaced) this.#replaced.add(table.target, name, 1);
  }

  /** A soft-delete table has the rows marked with `time`, which is SQL. */
  async #removeWhere(open: OpenTable, condition: string, version: number, time: string): Promise<void> {
    const { layout, target } = open;
    const { pending } = this.transaction;
    const mark = target.mode === "soft-delete" && open.modeColumn("deletedAt").stored;
    const from = `${open.liveRows(pending)} and ${condition}`;
    this.transaction.purge(layout.storage);
    await this.transaction.insert(
      layout.storage,
      mark
        ? rewriteRows(layout, pending, version, `${from} and ${mark} is null`, { [mark]: time })
        : removeRows(layout, pending, version, from),
    );
  }
}
