import { createCipheriv, createDecipheriv, createHash, randomBytes } from "node:crypto";
import type { TablePlan } from "../tables/planner.ts";

const PREFIX = "sealed1:";
const CIPHER = "aes-256-gcm";
const [NONCE_BYTES, TAG_BYTES] = [12, 16];

/**
 * A cursor may hold a row's key, and it is stored in the queue and the destination. Where a mapping hides the key,
 * the cursor is encrypted with the secrets of the mapping's hash transforms. Editing the mapping discards the cursor.
 */
export function sealCursor(plan: TablePlan, cursor: string): string {
  if (!plan.rows?.hidesKey) return cursor;
  const nonce = randomBytes(NONCE_BYTES);
  const cipher = createCipheriv(CIPHER, secretOf(plan), nonce);
  const text = Buffer.concat([cipher.update(cursor), cipher.final()]);
  return PREFIX + Buffer.concat([nonce, cipher.getAuthTag(), text]).toString("base64");
}

export function openCursor(plan: TablePlan, cursor: string | null): string | null {
  if (!cursor?.startsWith(PREFIX)) return cursor;
  const bytes = Buffer.from(cursor.slice(PREFIX.length), "base64");
  const decipher = createDecipheriv(CIPHER, secretOf(plan), bytes.subarray(0, NONCE_BYTES));
  decipher.setAuthTag(bytes.subarray(NONCE_BYTES, NONCE_BYTES + TAG_BYTES));
  return Buffer.concat([decipher.update(bytes.subarray(NONCE_BYTES + TAG_BYTES)), decipher.final()]).toString();
}

/** The keys that wait to be read again are stored too. Hidden ones become a single sealed entry. */
export function sealKeys(plan: TablePlan | null, keys: ReadonlySet<string>): string[] {
  return plan?.rows?.hidesKey && keys.size > 0 ? [sealCursor(plan, JSON.stringify([...keys]))] : [...keys];
}

export function openKeys(plan: TablePlan | null, stored: readonly string[]): Set<string> {
  const isSealed = plan?.rows?.hidesKey && stored[0]?.startsWith(PREFIX);
  return new Set(isSealed ? (JSON.parse(openCursor(plan, stored[0]!)!) as string[]) : stored);
}

/** A rule may meet a new column while the copy is under way, so of its secrets only those for the key count. */
function secretOf({ mapping, ruledBesideKey = [] }: TablePlan): Buffer {
  const secrets = Object.entries(mapping?.columns ?? {})
    .flatMap(([name, { transforms = [] }]) => (ruledBesideKey.includes(name) ? [] : transforms))
    .flatMap((transform) => (transform.type === "hash" ? [transform.key] : []));
  return createHash("sha256")
    .update(JSON.stringify(["cursor", ...secrets.toSorted()]))
    .digest();
}
