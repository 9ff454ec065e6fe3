// Verify compares a table in ranges of its key, so that no snapshot has to last for the whole table.

/**
 * The rows whose keys are above `after` and not above `through`, in the database's own order. A bound has the values of
 * the key's first columns, in the form that `keyOf` returns, and no NULL. A null bound leaves that end open.
 */
export interface KeyRange {
  readonly after: string | null;
  readonly through: string | null;
}

export interface RowSum {
  readonly rows: number;
  /** It does not depend on the rows' order. */
  readonly hash: string;
  /** About how much the database has read for it. */
  readonly bytes: number;
}

/** The sum of a whole table. Two can be compared if they have the same `method`. */
export interface WholeSum extends RowSum {
  readonly method: string;
}

export const ALL_KEYS: KeyRange = { after: null, through: null };

/** How many of a key's first columns a bound can have, given which of its columns are usable. */
export function leadingColumns(usable: readonly boolean[]): number {
  return [...usable, false].indexOf(false);
}
