import { FlowError } from "../../../../domain/errors.ts";
import type { UncarriedData } from "../../../../domain/structure.ts";
import { chunksOf } from "../../../../lib/chunks.ts";
import type { Connection } from "../../connection.ts";
import { identifier, literal, qualified } from "../../quote.ts";
import type { Ledger } from "../ledger.ts";
import type { DumpedStructure } from "../source.ts";

export interface Ends {
  readonly source: Connection;
  readonly destination: Connection;
}

const PART_BYTES = 4 * 1024 * 1024;
export const OBJECTS_PER_QUERY = 500;
const FOR_READING = 0x40000;

const ALL = "select oid from pg_largeobject_metadata";

// An ordinary role cannot read pg_largeobject, so nothing cheaper than the contents tells whether an object has changed.
export const DIGESTS = `
  select oid, size::float8, obj_description(oid, 'pg_largeobject') as comment,
    (select encode(sha256(string_agg(sha256(lo_get(oid, start, ${PART_BYTES})), '' order by start)), 'hex')
     from generate_series(0, size, ${PART_BYTES}) start) as digest
  from (select oid, lo_lseek64(lo_open(oid, ${FOR_READING}), 0, 2) as size from pg_largeobject_metadata where oid = any ($1) offset 0) sized`;

export interface LargeObject {
  readonly oid: number;
  readonly size: number;
  readonly comment: string | null;
  readonly digest: string;
}

/** If tables are left out, only the objects that a carried table points to. The others may be those tables' data. */
export async function largeObjectsOf(source: Connection, { structure, leftOut }: DumpedStructure): Promise<number[]> {
  const all = await source.column<number>(ALL);
  if (all.length === 0 || (leftOut.size === 0 && structure.relations.every(({ readable }) => readable))) return all;
  const domains = await source.column("select oid::regtype::text from pg_type where typbasetype = 'oid'::regtype");
  const types = new Set(["oid", ...domains]);
  const pointers = structure.entries.flatMap((entry) =>
    entry.relation?.kind === "r" && !leftOut.has(entry)
      ? entry.relation.columns.flatMap(({ name, type }) => {
          const value = types.has(type) ? identifier(name) : type === "oid[]" && `unnest(${identifier(name)})`;
          return value ? `select ${value}::oid from only ${qualified(entry.relation!)}` : [];
        })
      : [],
  );
  return pointers.length > 0 ? source.column<number>(`${ALL} where oid in (${pointers.join(" union all ")})`) : [];
}

/**
 * Gives the destination these large objects under their OIDs, and removes those that it was given earlier and no longer
 * needs. Unless `replaces`, one that somebody else made there stays as it is, and the result says so.
 */
export async function carryLargeObjects(
  ends: Ends,
  oids: readonly number[],
  ledger: Ledger,
  replaces: boolean,
): Promise<UncarriedData[]> {
  const { source, destination } = ends;
  const ours = await ledger.notes("object");
  const conflicts: UncarriedData[] = [];
  for (const some of chunksOf(oids, OBJECTS_PER_QUERY)) {
    const [wanted, present] = await Promise.all(
      [source, destination].map((end) => end.query<LargeObject>(DIGESTS, [some])),
    );
    const byOid = new Map(present!.map((object) => [object.oid, object]));
    const isSame = ({ oid, digest, comment }: LargeObject): boolean =>
      byOid.get(oid)?.digest === digest && byOid.get(oid)!.comment === comment;
    const isFree = (object: LargeObject): boolean =>
      replaces || !byOid.has(object.oid) || ours.has(String(object.oid)) || isSame(object);
    for (const object of wanted!)
      if (!isFree(object)) conflicts.push({ kind: "large object", name: String(object.oid), error: oidTaken(object) });
    const free = wanted!.filter(isFree);
    await ledger.add(
      "object",
      free.flatMap(({ oid }) => (ours.has(String(oid)) ? [] : String(oid))),
    );
    for (const group of groupsOf(free.filter((object) => !isSame(object)))) await copy(ends, group);
  }
  const kept = new Set(oids.map(String));
  const dropped = [...ours].filter((oid) => !kept.has(oid));
  for (const some of chunksOf(dropped, OBJECTS_PER_QUERY))
    await destination.query("select lo_unlink(oid) from pg_largeobject_metadata where oid = any ($1)", [some]);
  if (dropped.length > 0) await ledger.keepOnly("object", [...kept]);
  return conflicts;
}

/** Small objects go together, up to a part's size. */
function groupsOf(objects: readonly LargeObject[]): LargeObject[][] {
  const groups: LargeObject[][] = [];
  let bytes = Infinity;
  for (const object of objects) {
    if (bytes + object.size > PART_BYTES) [bytes, groups[groups.length]] = [0, []];
    groups.at(-1)!.push(object);
    bytes += object.size;
  }
  return groups;
}

/** An object that a crash leaves half written has another digest, so it is copied again. */
async function copy({ source, destination }: Ends, objects: readonly LargeObject[]): Promise<void> {
  const oids = objects.map(({ oid }) => oid);
  await destination.query("select lo_unlink(oid) from pg_largeobject_metadata where oid = any ($1)", [oids]);
  await destination.query("select lo_create(oid) from unnest($1::oid[]) oid", [oids]);
  for (let start = 0; objects.some(({ size }) => size > start); start += PART_BYTES) {
    const parts = await source.query<{ oid: number; bytes: Buffer }>(
      `select oid, lo_get(oid, $2, ${PART_BYTES}) as bytes from pg_largeobject_metadata where oid = any ($1)`,
      [oids, start],
    );
    const values = [parts.map(({ oid }) => oid), parts.map(({ bytes }) => bytes), start];
    await destination.query(
      "select lo_put(oid, $3, bytes) from unnest($1::oid[], $2::bytea[]) part (oid, bytes)",
      values,
    );
  }
  await destination.runAll(
    objects.flatMap(({ oid, comment }) =>
      comment === null ? [] : `comment on large object ${oid} is ${literal(comment)}`,
    ),
  );
}

function oidTaken({ oid }: LargeObject): FlowError {
  return new FlowError(
    "pipeline.structure-differs",
    `the destination has another large object with the OID ${oid}, which the source's rows point to.`,
    `If it is not needed, run there: SELECT lo_unlink(${oid}); Then cut over.`,
  );
}
