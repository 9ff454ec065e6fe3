import type { SetSession } from "../../domain/destination.ts";
import { mergeEdited } from "../../domain/merge.ts";
import type { OwnershipStore } from "../../domain/ownership.ts";
import type { TableDefiner } from "../../domain/table-writer.ts";
import type { Target } from "../../domain/table.ts";
import { overriding } from "../../lib/overriding.ts";
import { namesIn } from "../tables/compare-columns.ts";
import { SharedTables } from "./shared-tables.ts";
import { TenantOwnership } from "./tenant-ownership.ts";
import { withTenantColumn } from "./tenant-target.ts";
import { tenantLanes, tenantWriter } from "./tenant-writer.ts";

/** A view of a database in which each table is one tenant's rows, and what owns those. */
export function tenantSession(
  session: SetSession,
  transactionalDdl: boolean,
  column: string,
): { readonly session: SetSession; readonly owner: TenantOwnership } {
  const { state, writer, lanes } = session;
  const merging = session.merging!;
  const { records, rows } = merging;
  const shared = new SharedTables(session, merging);
  const owner = new TenantOwnership({ session, merging, shared, transactionalDdl });

  const definer = overriding<TableDefiner>(writer.definer, {
    convertValues: undefined,
    async describe(target) {
      const description = await writer.definer.describe(withTenantColumn(target));
      if (!description) return null;
      // The flow's targets lack the tenant's column, so it would count as a required one that nothing supplies.
      const isTenants = namesIn([{ name: column }], description);
      return { ...description, columns: description.columns.filter((each) => !isTenants(each)) };
    },
    async clearColumns(tenant: Target, columns) {
      const target = withTenantColumn(tenant);
      if (!(await owner.holds(tenant)) || !(await writer.definer.describe(target))) return;
      const nulls = columns.map((each) => ({ column: each, value: null }));
      await rows.assign({ target, current: target, sweeping: false, keyPending: false }, nulls);
      await rows.purge?.(target);
    },
    async removeRows(tenant: Target) {
      if (await owner.holds(tenant)) await rows.remove(withTenantColumn(tenant));
    },
  });
  const ownership = overriding<OwnershipStore>(session.ownership, {
    async load() {
      const loaded = await records.load();
      if (loaded.ownerships.some(({ target }) => target.tenant?.column !== column)) throw mergeEdited();
      return loaded;
    },
    saveUse: async (use, owned) => owned && records.save(owned, use),
  });
  const commit: typeof state.commit = async (update) => {
    await state.commit(update);
    await shared.dropUnused();
  };
  const view = {
    writer: tenantWriter(writer, definer),
    state: overriding(state, { commit }),
    ownership,
    lanes: lanes && tenantLanes(lanes),
  };
  return { session: { ...session, ...view }, owner };
}
