import { ownedByOther } from "../../domain/destination-errors.ts";
import type { Destination, InspectedTable, Inspection } from "../../domain/destination.ts";
import { FlowError, type Problem } from "../../domain/errors.ts";
import { mergeEdited, wholeTable } from "../../domain/merge.ts";
import { formatTableName } from "../../domain/table-name.ts";
import type { Target, Tenant } from "../../domain/table.ts";
import { whyNotMergeable } from "./shared-tables.ts";
import { tenantSnapshot } from "./tenant-snapshot.ts";
import { withTenantColumn } from "./tenant-target.ts";
import { typesClash, unionOf } from "./union.ts";

/** Shows the check and verify each table as one tenant's rows. `tenantSession` does so for writing. */
export function mergedDestination(destination: Destination, merge: Tenant | undefined): Destination {
  if (!merge) return destination;
  const isOfSource = (name: string): boolean => name !== merge.column;
  return {
    ...destination,
    // Tenants may compute a column in different ways, so the table only stores it.
    capabilities: { ...destination.capabilities, unloggedColumns: "reread" },
    inspect: (targets, signal) => inspectTenants(destination, targets, signal),
    snapshot: (signal) => tenantSnapshot(destination, signal),
    async outline(table) {
      const outline = await destination.outline?.(table);
      if (!outline) return null;
      const columns = outline.columns.filter(({ name }) => isOfSource(name));
      return { columns, primaryKey: outline.primaryKey.filter(isOfSource) };
    },
  };
}

async function inspectTenants(
  destination: Destination,
  targets: readonly Target[],
  signal: AbortSignal,
): Promise<Inspection> {
  const stored = targets.map(withTenantColumn);
  const wholes = [...new Map(stored.map((target) => [formatTableName(target), wholeTable(target)])).values()];
  const inspection = await destination.inspect([...stored, ...wholes], signal);
  const tenants = inspection.tables.slice(0, targets.length);
  const byName = new Map(inspection.tables.slice(targets.length).map((each) => [formatTableName(each.target), each]));
  // Once it has run, a tenant that does not fit must not keep the others from starting. The run suspends it.
  const isFirstStart = !tenants.some(({ owner }) => owner?.isThisPipeline);
  const tables: InspectedTable[] = [];
  for (const [place, table] of tenants.entries()) {
    const whole = byName.get(formatTableName(table.target))!;
    const obstacle = table.obstacle ?? whole.obstacle ?? (await whyNotJoinable(table, whole, isFirstStart));
    const { description, owner } = table;
    const created = whole.owner?.ownership.created ?? false;
    // The run adds the columns that a merged table lacks, and another tenant's wider type is nothing to warn of.
    const isMerged = whole.owner?.ownership.target.tenant !== undefined;
    const columns = table.target.columns.map(({ name }) => ({ name, required: false }));
    tables.push({
      ...table,
      target: targets[place]!,
      obstacle,
      owner: owner && { ...owner, ownership: { ...owner.ownership, created } },
      description: description && { ...description, columns, keyIsIndexed: isMerged || description.keyIsIndexed },
      warnings: created ? [] : table.warnings,
    });
  }
  const findings = new Map(inspection.findings.map((found) => [JSON.stringify(found), found]));
  return { ...inspection, findings: [...findings.values()], tables };
}

async function whyNotJoinable(
  { target, description }: InspectedTable,
  { owner }: InspectedTable,
  isFirstStart: boolean,
): Promise<Problem | null> {
  const table = owner?.ownership.target;
  if (owner?.isThisPipeline && !table?.tenant) return mergeEdited();
  if (owner && !owner.retired && !table?.tenant) return ownedByOther(table!, owner);
  if (!description) return null;
  if (!table?.tenant) return whyNotMergeable(target, description);
  if (!isFirstStart && table.tenant.column === target.tenant!.column) return null;
  try {
    const [clash] = unionOf(table, target, description.namesIgnoreCase).clashes;
    return clash ? typesClash(target, clash.held, clash.wanted) : null;
  } catch (error) {
    if (error instanceof FlowError) return error;
    throw error;
  }
}
