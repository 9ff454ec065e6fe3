// A text column whose MySQL collation ignores case becomes citext. A nondeterministic ICU collation would also ignore
// accents, but LIKE fails on one before Postgres 18, and not every server has ICU. citext keeps each value as it is
// written, and is a trusted extension, so a database's owner may create it.

import type { Column } from "../../../domain/table.ts";
import { parseType } from "../../../values/type.ts";

/** In Turkish, I and i are different letters, which `lower` would take for one. */
export function collationIgnoresCase(collation: string | undefined): boolean {
  return collation !== undefined && collation.endsWith("_ci") && !/_(?:turkish|tr)_/.test(collation);
}

export function ignoresCase({ type, native }: Column): boolean {
  return type !== "json" && /^\w*(?:char|text)/.test(native?.type ?? "") && collationIgnoresCase(native?.collation);
}

/** `type` is from the destination's catalog. */
export function isCitextType(type: string): boolean {
  const parsed = parseType(type);
  return parsed.kind === "other" && parsed.name === "citext";
}

/** Whether the destination's type is citext, and stands for the column's own type and collation. */
export function standsForCollation(type: string, column: Column): boolean {
  return ignoresCase(column) && isCitextType(type);
}
