import { Replica } from "../../examples/search-index/replica.ts";

/** A table's rows as a reader has them that follows docs/reference/plain-records.md. `records` are of one partition. */
export function rowsAfter(records, table: string, { dropsRepeats = false } = {}) {
  const replica = new Replica();
  const seen = new Set();
  for (const record of records) {
    if (record.table !== table || (dropsRepeats && seen.has(record.id))) continue;
    seen.add(record.id);
    if (record.key || !(record.before ?? record.after)) {
      replica.apply(record);
      continue;
    }
    // Without a key, a row is kept under its record's id, and found by its values.
    const old = [...replica.rows].find(([, row]) => JSON.stringify(row) === JSON.stringify(record.before));
    if (old) replica.apply({ ...record, key: JSON.parse(old[0]), after: null });
    if (record.after) replica.apply({ ...record, key: { record: record.id } });
  }
  return [...replica.rows.values()];
}

export const sorted = (rows: readonly object[]) => rows.map((row) => JSON.stringify(row)).toSorted();
