import type { Database } from "../database.ts";
import { fillShelf, numberedTables } from "./numbered-tables.ts";
import { insertParcels, PARCELS } from "./parcels.ts";
import { scaled, type Workload } from "./workload.ts";

const [PARCEL_ROWS, LARGE_ROWS, SMALL_ROWS] = [400_000, 400_000, 1000];
const [LARGE_TABLES, TABLES] = [4, 104];
const PARCEL_INDEXES = ["create unique index on parcels (tracking)", "create index on parcels (depot, scanned_at)"];

const shelves = numberedTables(TABLES, SMALL_ROWS);

/** The rows of each numbered table. */
export function shelfSizes(scale: number): number[] {
  return Array.from({ length: TABLES }, (_, index) => scaled(index < LARGE_TABLES ? LARGE_ROWS : SMALL_ROWS, scale));
}

/** Its contenders begin with an empty destination, and make the tables and indexes too. */
export const wholeDatabase: Workload = {
  name: "whole-database",
  tables: { parcels: PARCELS, ...shelves.tables },
  async prepare(source, _, scale) {
    const [parcels, sizes] = [scaled(PARCEL_ROWS, scale), shelfSizes(scale)];
    await source.run(
      insertParcels(1, parcels),
      sizes.map((rows, index) => fillShelf(`shelf_${index}`, rows)).join(";"),
      ...PARCEL_INDEXES,
      ...shelves.indexes,
      "vacuum (freeze, analyze)",
    );
    return sizes.reduce((sum, rows) => sum + rows, parcels);
  },
  async run({ replication, destination }) {
    await replication.copy();
    await requireIndexes(destination, 2 * TABLES + 1 + PARCEL_INDEXES.length);
  },
};

export async function requireIndexes(destination: Database, wanted: number): Promise<void> {
  const found = await destination.value(`select count(*)::int from pg_index join pg_class c on c.oid = indexrelid
    where indisvalid and relnamespace = 'public'::regnamespace`);
  if (found === wanted) return;
  throw new Error(
    `the copy has ${String(found)} indexes, and the source has ${wanted}. No figure counts without them.`,
  );
}
