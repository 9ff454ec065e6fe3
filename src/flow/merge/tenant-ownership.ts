import { ddlRefused, ownedByOther, tableMissing } from "../../domain/destination-errors.ts";
import type { SetSession } from "../../domain/destination.ts";
import { type Assignment, type Merging, tenantColumn } from "../../domain/merge.ts";
import type { Ownership, TableOwner } from "../../domain/ownership.ts";
import type { ExistingRows } from "../../domain/pipeline.ts";
import { formatTableName, sameTable } from "../../domain/table-name.ts";
import { type DdlOutcome, KEY_BUILT, type TableDescription } from "../../domain/table-writer.ts";
import type { Column, Target } from "../../domain/table.ts";
import { shortDigest } from "../../lib/digest.ts";
import { notEmpty } from "../tables/table-checks.ts";
import type { Ownerships } from "../tables/table-ownership.ts";
import { assignmentsFor, goneColumns, respelledAs } from "./assignments.ts";
import type { Generation, SharedTables } from "./shared-tables.ts";
import { samePlace, withTenantColumn } from "./tenant-target.ts";

export interface TenantOwnershipParts {
  /** The database's own, whose tables have the tenant's column. */
  readonly session: SetSession;
  readonly merging: Merging;
  readonly shared: SharedTables;
  readonly transactionalDdl: boolean;
}

/**
 * Stands in for `TableOwnership` where tables are merged: what a source table owns is its tenant's rows. They change
 * in the open transaction, and the keeper saves the record there after each step.
 */
export class TenantOwnership implements Ownerships {
  readonly #byId = new Map<string, Ownership>();
  /** The definitions of this batch that their tables were fitted to ahead of it. */
  readonly #fitted = new Map<Target, Generation>();

  constructor(private readonly parts: TenantOwnershipParts) {}

  of(tableId: string): Ownership | undefined {
    return this.#byId.get(tableId);
  }

  forgetRenames(): void {
    this.#fitted.clear();
  }

  replaceAll(ownerships: readonly Ownership[]): void {
    this.#fitted.clear();
    this.#byId.clear();
    for (const ownership of ownerships) this.#byId.set(ownership.target.id, ownership);
  }

  // The lock comes before any row, so that its holder never waits for a table that a waiting pipeline has locked.
  async prepare(target: Target, isWritten: boolean): Promise<void> {
    const { merging, shared, transactionalDdl } = this.parts;
    await merging.records.lock();
    if (transactionalDdl) return;
    await this.#reserve(target);
    this.#fitted.set(target, await shared.fit(target, isWritten ? this.#stillWritten(target) : []));
  }

  async take(target: Target, _number: number, existing: ExistingRows): Promise<DdlOutcome> {
    await this.parts.merging.records.lock();
    await this.#reserve(target);
    const generation = await this.#fit(target, []);
    const elsewhere = this.of(target.id);
    if (elsewhere && !samePlace(elsewhere.target, target)) await this.#leave(elsewhere, target, false);

    const owner = await this.#reserve(target);
    const earlier = owner?.isThisPipeline ? owner.ownership : null;
    if (earlier) {
      const holder = this.of(earlier.target.id);
      if (holder && samePlace(holder.target, target)) this.#byId.delete(earlier.target.id);
      await this.#reshape(earlier.target, target);
      return this.#own({ ...earlier, target, stale: true, generation });
    }
    // With nothing to assign, this only makes the writer look at the table anew.
    await this.#assign(target, []);
    const holdsRows = await this.parts.merging.rows.holdsRows(withTenantColumn(target));
    if (holdsRows && existing === "fail") throw notEmpty(target);
    if (holdsRows && existing === "replace") await this.#assign(target, await this.#foreignColumns(target));
    const keptRows =
      holdsRows && existing === "keep" ? shortDigest([target.id, target.name, target.tenant]) : undefined;
    const stale = existing === "replace";
    // No column goes with the table's definition, so the keeper must always clear those that an edit hides.
    return this.#own({ target, created: false, stale, keptRows, generation, leftovers: [], definitions: [] });
  }

  async follow(target: Target): Promise<DdlOutcome> {
    const own = this.of(target.id);
    if (!own) throw tableMissing(target);
    await this.parts.merging.records.lock();
    await this.#fit(target, this.#stillWritten(target));
    await this.#reshape(own.target, target);
    return this.#own({ ...own, target });
  }

  async restore(target: Target): Promise<DdlOutcome> {
    const own = this.of(target.id);
    if (!own) return this.take(target, 0, "replace");
    await this.parts.merging.records.lock();
    const generation = await this.parts.shared.fit(target, []);
    await this.#reshape(own.target, target);
    return this.#own({ ...own, target, generation });
  }

  /** By source table's id, the generation of each merged table that has lost values since the tenant's copy. */
  async outdated(): Promise<Map<string, string>> {
    const wholes = await this.parts.merging.records.laterGenerations();
    const current = new Map(wholes.map(({ target, generation }) => [formatTableName(target), generation]));
    const outdated = new Map<string, string>();
    for (const [id, { target, generation }] of current.size > 0 ? this.#byId : []) {
      const now = current.get(formatTableName(target));
      if (now !== undefined && now !== generation) outdated.set(id, now);
    }
    return outdated;
  }

  async leaveFor(target: Target): Promise<boolean> {
    const own = this.of(target.id);
    // Without a record, another source table has taken its rows' place, as in a swap.
    if (!own) return true;
    if (samePlace(own.target, target)) return false;
    await this.parts.merging.records.lock();
    await this.#leave(own, target, true);
    return true;
  }

  /** Whether the tenant's rows are still this pipeline's. Another may have taken them since it gave them up. */
  async holds(target: Target): Promise<boolean> {
    const { records } = this.parts.merging;
    await records.lock();
    const owner = await records.ownerOf(target);
    return owner?.isThisPipeline === true && owner.ownership.target.id === target.id;
  }

  /**
   * Under another value, the rows go along. A renamed table's rows are copied to its new place, and those at the old
   * one go, unless no copy could bring them back. A table that an edit moves leaves its rows, as any other does.
   */
  async #leave(own: Ownership, next: Target, isRenamed: boolean): Promise<void> {
    const { session, merging } = this.parts;
    const { target } = own;
    this.#byId.delete(target.id);
    if (!(await this.holds(target))) return;
    const stored = withTenantColumn(target);
    const exists = (await session.writer.definer.describe(stored)) !== null;
    const staysInTable = sameTable(target, next);
    if (exists && staysInTable && !own.keptRows && (await this.#isVacant(next))) {
      await this.#assign(target, [{ column: tenantColumn(next.tenant!), value: next.tenant!.value }]);
      await merging.records.remove(target);
      return merging.records.save({ ...own, target: { ...target, tenant: next.tenant } });
    }
    const removes = (isRenamed || staysInTable) && !own.keptRows && !target.keepsRows && target.mode !== "append";
    if (exists && removes) {
      const table = { target: stored, current: stored, sweeping: false, keyPending: false };
      await session.writer.write([{ kind: "truncate", targets: [stored], at: new Date().toISOString() }], () => table);
    }
    if (!removes || target.mode !== "mirror") return merging.records.save({ ...own, target: { ...target, id: "" } });
    await merging.records.remove(target);
  }

  async #isVacant(target: Target): Promise<boolean> {
    const { records, rows } = this.parts.merging;
    return !(await records.ownerOf(target)) && !(await rows.holdsRows(withTenantColumn(target)));
  }

  /** The ids of another source table's columns mean nothing for `target`, and its copy brings every value. */
  async #reshape(earlier: Target, target: Target): Promise<void> {
    const { namesIgnoreCase } = await this.#describe(target);
    const previous = namesIgnoreCase ? respelledAs(earlier, target) : earlier;
    const gone = goneColumns(previous, target);
    const emptied = target.mode === "append" ? [] : gone.map((column) => ({ column, value: null }));
    await this.#assign(target, previous.id === target.id ? assignmentsFor(previous, target) : emptied);
    this.parts.shared.giveUp(target, gone);
  }

  /** Empties the columns that only other sources have, in rows that someone else wrote under this value. */
  async #foreignColumns(target: Target): Promise<Assignment[]> {
    if (target.mode === "append") return [];
    const whole = await this.parts.session.ownership.ownerOf({ schema: target.schema, name: target.name });
    const { namesIgnoreCase } = await this.#describe(target);
    const table = whole!.ownership.target;
    const foreign = goneColumns(namesIgnoreCase ? respelledAs(table, target) : table, target);
    return foreign.map((column) => ({ column, value: null }));
  }

  #assign(tenant: Target, assignments: readonly Assignment[]): Promise<void> {
    const target = withTenantColumn(tenant);
    const table = { target, current: target, sweeping: false, keyPending: false };
    return this.parts.merging.rows.assign(table, assignments).catch(ddlRefused(target));
  }

  async #describe(target: Target): Promise<TableDescription> {
    const description = await this.parts.session.writer.definer.describe(withTenantColumn(target));
    if (!description) throw tableMissing(target);
    return description;
  }

  async #fit(target: Target, written: readonly Column[]): Promise<Generation> {
    const generation = this.#fitted.get(target);
    return this.#fitted.delete(target) ? generation : this.parts.shared.fit(target, written);
  }

  /** The columns that have the tenant's values, and that its new definition still needs. */
  #stillWritten(target: Target): Column[] {
    const previous = this.of(target.id)?.target;
    if (!previous || !samePlace(previous, target)) return [];
    return previous.columns.filter(({ id }) => target.columns.some((column) => column.id === id));
  }

  async #reserve(target: Target): Promise<TableOwner | undefined> {
    const owner = await this.parts.merging.records.ownerOf(target);
    if (owner && !owner.isThisPipeline && !owner.retired) throw ownedByOther(target, owner);
    return owner;
  }

  #own(ownership: Ownership): DdlOutcome {
    this.#byId.set(ownership.target.id, ownership);
    return KEY_BUILT;
  }
}
