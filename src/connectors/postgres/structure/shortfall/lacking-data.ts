import { type Subject, UNLOGGED_TABLE } from "../../../../domain/shortfall.ts";
import { formatTableName } from "../../../../domain/table-name.ts";
import { chunksOf } from "../../../../lib/chunks.ts";
import { hasState } from "../../errors.ts";
import { DIGESTS, type Ends, type LargeObject, largeObjectsOf, OBJECTS_PER_QUERY } from "../data/large-objects.ts";
import { type Rows, sharedExtensionTables, sumOf, unloggedTables } from "../data/rows.ts";
import type { DumpedStructure } from "../source.ts";

const NO_SUCH_TABLE_OR_COLUMN = ["42P01", "3F000", "42703"];

/** Compares what `structure: full` would copy at a cutover, and changes nothing. */
export async function lackingData(ends: Ends, dumped: DumpedStructure): Promise<Subject[]> {
  const lacking: Subject[] = [];
  const oid = await firstLackingObject(ends, await largeObjectsOf(ends.source, dumped));
  if (oid !== undefined) lacking.push({ kind: "large objects,", name: `such as ${oid}` });
  for (const table of await sharedExtensionTables(ends)) {
    if (table.isSequence || !(await rowsDiffer(ends, table))) continue;
    lacking.push({ kind: `rows of ${table.extension}'s table`, name: formatTableName(table) });
  }
  for (const table of unloggedTables(dumped))
    if (await rowsDiffer(ends, table)) lacking.push({ kind: UNLOGGED_TABLE, name: formatTableName(table) });
  return lacking;
}

/** Contents take long to compare, so it stops at the first. */
async function firstLackingObject({ source, destination }: Ends, oids: readonly number[]): Promise<number | undefined> {
  for (const some of chunksOf(oids, OBJECTS_PER_QUERY)) {
    const [wanted, present] = await Promise.all(
      [source, destination].map((end) => end.query<LargeObject>(DIGESTS, [some])),
    );
    const digests = new Map(present!.map(({ oid, digest }) => [oid, digest]));
    const lacking = wanted!.find(({ oid, digest }) => digests.get(oid) !== digest);
    if (lacking) return lacking.oid;
  }
  return undefined;
}

async function rowsDiffer({ source, destination }: Ends, table: Rows): Promise<boolean> {
  const present = await sumOf(destination, table).catch((error: unknown) =>
    hasState(error, ...NO_SUCH_TABLE_OR_COLUMN) ? null : Promise.reject(error),
  );
  return present === null || present !== (await sumOf(source, table));
}
