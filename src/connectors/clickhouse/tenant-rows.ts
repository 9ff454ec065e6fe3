import { tableMissing } from "../../domain/destination-errors.ts";
import type { Assignment, TenantRows } from "../../domain/merge.ts";
import type { OwnedTable } from "../../domain/ownership.ts";
import { encodeValue, NULL_FIELD } from "../../domain/row.ts";
import type { Target } from "../../domain/table.ts";
import { valueUnfit } from "../../domain/unfit.ts";
import { trimFraction } from "../../values/decimal.ts";
import { codecOf } from "./codecs.ts";
import type { ClickHouseDefiner } from "./definer.ts";
import { columnType, isPlainArray, type Layout, liveRows, ofTenant } from "./layout.ts";
import type { JournalMergeRecords } from "./merge-records.ts";
import { rewriteEach } from "./rewrite.ts";
import type { Transaction } from "./transaction.ts";

/** Gives the stored column at the index `at` its field, from a row's fields before any was changed. */
interface Change {
  readonly at: number;
  fieldOf(before: readonly string[]): string;
}

/** Changes one tenant's rows by adding versions of them to the open transaction. */
export class ClickHouseTenantRows implements TenantRows {
  constructor(
    private readonly transaction: Transaction,
    private readonly records: JournalMergeRecords,
    private readonly definer: ClickHouseDefiner,
  ) {}

  async assign({ target }: OwnedTable, assignments: readonly Assignment[]): Promise<void> {
    if (assignments.length === 0) return;
    const versions = await this.records.open(target);
    if (!versions) throw tableMissing(target);
    const { layout } = versions;
    const changes = assignments.flatMap((each) => this.#changeFor(each, target, layout) ?? []);
    if (changes.length === 0) return;

    // A new column without a default is the usual case, and changes no row.
    const onlyEmpties = assignments.every((each) => "value" in each && each.value === null);
    const differs = onlyEmpties ? changes.map(({ at }) => `${layout.columns[at]!.stored} is not null`) : ["true"];
    const from = `${liveRows(layout, this.transaction.pending, target.tenant)} and (${differs.join(" or ")})`;
    const widened = new Set<string>();
    await rewriteEach(this.transaction, versions, from, (before) => {
      const fields = [...before];
      for (const change of changes) {
        const [field, { plainArray, stored }] = [change.fieldOf(before), layout.columns[change.at]!];
        if (plainArray && !isPlainArray(field)) widened.add(stored);
        fields[change.at] = field;
      }
      return fields;
    });
    if (widened.size > 0) await this.definer.widenArrays(target, widened);
  }

  async purge(target: Target): Promise<void> {
    const versions = await this.records.open(target);
    if (versions) this.transaction.purge(versions.layout.storage);
  }

  async remove(target: Target): Promise<void> {
    if (await this.records.open(target)) await this.definer.removeRows(target);
  }

  async holdsRows(target: Target): Promise<boolean> {
    const { client, pending } = this.transaction;
    const { layout } = (await this.records.open(target)) ?? {};
    if (!layout) throw tableMissing(target);
    // A tenant without a record has no row that waits in memory. Sending the others' would make a part for each tenant.
    if (await this.records.ownerOf(target)) await this.transaction.spill(layout.storage);
    return client.findsRows(liveRows(layout, pending, target.tenant));
  }

  async othersHaveValues(target: Target, column: string): Promise<boolean> {
    const { client, pending } = this.transaction;
    const { layout } = (await this.records.open(target)) ?? {};
    const stored = layout?.columns.find(({ name }) => name === column)?.stored;
    if (!layout || !stored) return false;
    await this.transaction.spill(layout.storage);
    const isOthers = `not ifNull(${ofTenant(layout, target.tenant!)}, false)`;
    return client.findsRows(`${liveRows(layout, pending)} and ${isOthers} and ${stored} is not null`);
  }

  #changeFor(assignment: Assignment, target: Target, { columns, key }: Layout): Change | null {
    const at = columns.findIndex(({ name }) => name === assignment.column.name);
    const column = columns[at];
    if (!column) return null;
    if ("value" in assignment) {
      // Rows would fall together in a new key column. A copy follows, which replaces a mirror's rows.
      if (key.includes(column.stored) && column.name !== target.tenant!.column) {
        if (target.mode === "mirror" && !target.keepsRows) return null;
        throw valueUnfit(target, { name: column.name, type: columnType(column) });
      }
      const field = this.definer.encodeForOldRows(target, column, encodeValue(assignment.value));
      return { at, fieldOf: () => field };
    }
    const from = columns.findIndex(({ name }) => name === assignment.from);
    if (from < 0) return null;
    const { type } = columns[from]!;
    const fieldOf = (before: readonly string[]): string => {
      const field = before[from]!;
      if (field === NULL_FIELD || type === column.type) return field;
      const printed = codecOf(type).print(field);
      // Another tenant may have made the old column so wide that an integer has a fraction of zeros there.
      return this.definer.encodeForOldRows(
        target,
        column,
        type.startsWith("numeric(") && !type.endsWith("[]") ? trimFraction(printed) : printed,
      );
    };
    return { at, fieldOf };
  }
}
