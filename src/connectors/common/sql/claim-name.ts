import type { TableName } from "../../../domain/table-name.ts";
import type { Target } from "../../../domain/table.ts";
import { shortDigest } from "../../../lib/digest.ts";

export type Claimed = TableName & Pick<Target, "tenant">;

/** The key of a row of `table_claims`. A tenant's rows have a name of their own, so only one pipeline can hold them. */
export function claimName({ schema, name, tenant }: Claimed): TableName {
  return { schema, name: tenant?.value ? tenantClaimPrefix(name) + shortDigest(tenant.value) : name };
}

/** A pattern for LIKE. */
export const ANY_TENANT_CLAIM = `merged ${"_".repeat(shortDigest("").length)} %`;

export function tenantClaimPrefix(table: string): string {
  return `merged ${shortDigest(table)} `;
}
