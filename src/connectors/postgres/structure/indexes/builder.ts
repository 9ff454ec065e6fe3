import { type Finding, finding } from "../../../../domain/errors.ts";
import type {
  LevelOptions,
  LevelOutcome,
  SourceStructure,
  StructureBuilder,
  StructureItem,
} from "../../../../domain/structure.ts";
import { formatTableName, type TableName } from "../../../../domain/table-name.ts";
import { shortDigest } from "../../../../lib/digest.ts";
import { Connection, type ConnectionOptions } from "../../connection.ts";
import { LiftedIndexes } from "../../destination/ddl/lifted-indexes.ts";
import { hasState } from "../../errors.ts";
import { identifier, literal, qualified } from "../../quote.ts";
import { liftIndexes, restoreIndexes } from "../build/prepared-indexes.ts";
import { refusalOf, Workers, type WorkersParts } from "../build/workers.ts";
import { bodyOf, type IndexedTables } from "./read.ts";

const PRESENT = `
  select place::int - 1 as place, c.oid, indisunique as "isUnique", c.relname as name, pg_get_indexdef(indexrelid) as sql, obj_description(c.oid, 'pg_class') as comment,
    pg_relation_size(t.oid)::float8 as bytes
  from unnest($1::name[], $2::name[]) with ordinality wanted (schema, name, place)
  join pg_namespace n on nspname = schema join pg_class t on t.relnamespace = n.oid and t.relname = wanted.name
  left join pg_index on indrelid = t.oid and indisvalid left join pg_class c on c.oid = indexrelid`;

const NAMES = `select nspname as schema, relname as name from pg_class join pg_namespace n on n.oid = relnamespace where nspname = any ($1)`;

interface PresentIndex {
  readonly place: number;
  /** Null, like the next three, for a table without any index. */
  readonly oid: number | null;
  readonly isUnique: boolean | null;
  readonly name: string | null;
  readonly sql: string | null;
  readonly comment: string | null;
  readonly bytes: number;
}

/** `bytes` is its table's size, or null if the destination lacks that table. */
type IndexItem = StructureItem & { readonly bytes: number | null };

/** An index that the table has counts, whoever made it. Only those that carry this pipeline's comment are ever dropped. */
export async function compareIndexes(
  options: ConnectionOptions,
  instance: string,
  { tables, indexes }: IndexedTables,
): Promise<IndexItem[]> {
  const schemas = tables.map(({ schema }) => schema);
  const [rows, names] = await Connection.use(plainly(options), (connection) =>
    Promise.all([readPresent(connection, tables), connection.query<TableName>(NAMES, [schemas])]),
  );
  const taken = new Set([...names, ...tables].map(formatTableName));
  const present = new Map<TableName, PresentIndex[]>(tables.map((table) => [table, []]));
  for (const row of rows) present.get(tables[row.place]!)!.push(row);
  const mark = `Made by SyncFlow ${instance} `;
  const [needed, planned] = [new Set<PresentIndex>(), new Set<string>()];

  const wanted = indexes.flatMap(({ table, name, body, sourceSql }): IndexItem[] => {
    const own = present.get(table)!;
    const item = { kind: "index", name: formatTableName({ ...table, name }), bytes: own[0]?.bytes ?? null };
    if (body === null) return [{ ...item, state: "not-carried", sql: `${sourceSql};` }];
    // The server may print it differently than it was given it, so the comment tells too.
    const comment = mark + shortDigest(body);
    const twin = own.find((each) => each.comment === comment || (each.sql !== null && bodyOf(each.sql) === body));
    const identity = shortDigest([formatTableName(table), body]);
    if (twin) needed.add(twin);
    if (twin ?? planned.has(identity)) return [];
    planned.add(identity);
    const index = { schema: table.schema, name: taken.has(item.name) ? `syncflow_${identity}` : name };
    taken.add(item.name);
    const sql = `CREATE INDEX ${identifier(index.name)} ON ${qualified(table)} USING ${body};\nCOMMENT ON INDEX ${qualified(index)} IS ${literal(comment)};`;
    return [{ ...item, state: "missing", sql }];
  });
  const extra = rows.flatMap((row): IndexItem[] => {
    if (needed.has(row) || !row.comment?.startsWith(mark)) return [];
    const index = { schema: schemas[row.place]!, name: row.name! };
    return [
      { kind: "index", name: formatTableName(index), state: "extra", sql: `DROP INDEX ${qualified(index)};`, bytes: 0 },
    ];
  });
  return [...extra, ...wanted];
}

export function withoutSizes(items: readonly IndexItem[]): StructureItem[] {
  return items.map(({ kind, name, state, sql }) => ({ kind, name, state, sql }));
}

/** Gives a Postgres copy its source's indexes. None is unique, so none can reject a row. */
export class IndexBuilder implements StructureBuilder {
  readonly disturbed = false;

  constructor(
    private readonly parts: WorkersParts,
    private readonly liftsIndexes: boolean,
  ) {}

  /** A unique index is the owner's rule, and must go on rejecting rows. One that the source has too can take them all. */
  async prepare(structure: SourceStructure): Promise<void> {
    if (!this.liftsIndexes) return;
    const { options, own } = this.parts;
    const { tables, indexes } = structure as IndexedTables;
    const wanted = new Set(indexes.map(({ table, body }) => `${formatTableName(table)} ${body}`));
    const present = await Connection.use(plainly(options), (connection) => readPresent(connection, tables));
    const twins = present.flatMap(({ oid, isUnique, place, sql }) =>
      sql !== null && !isUnique && wanted.has(`${formatTableName(tables[place]!)} ${bodyOf(sql)}`) ? oid! : [],
    );
    if (twins.length > 0)
      await Workers.use(this.parts, (workers) => liftIndexes(workers, own.pipeline.instance, twins));
  }

  async level(structure: SourceStructure, { entered }: LevelOptions): Promise<LevelOutcome> {
    const { options, own } = this.parts;
    const compare = () => compareIndexes(options, own.pipeline.instance, structure as IndexedTables);
    const warnings = await this.#restore(entered);
    const run = async (connection: Connection, { name, sql }: StructureItem): Promise<void> => {
      const error = await refusalOf(connection.script(sql));
      if (!error) return;
      const message = `the index ${name} cannot be made or dropped: ${error.message}`;
      const fix = "Give the destination what it lacks, such as an extension. The rows arrive without the index too.";
      warnings.push(finding("warning", "destination.structure-refused", null, message, fix));
    };
    let items = await compare();
    if (items.some(({ state }) => state !== "not-carried")) {
      await Workers.use(this.parts, async (workers) => {
        const extra = items.filter(({ state }) => state === "extra");
        // A drop waits for the table's readers, and later ones queue up behind it. The next levelling tries again.
        for (const item of extra)
          await run(workers.main, { ...item, sql: `set local lock_timeout = '2s'; ${item.sql}` }).catch(
            (error: unknown) => hasState(error, "55P03") || Promise.reject(error),
          );
        if (extra.length > 0) items = await compare();
        const missing = items.filter(({ state, bytes }) => state === "missing" && bytes !== null);
        if (missing.length > 0) entered("indexes");
        await workers.share(
          missing.toSorted((a, b) => b.bytes! - a.bytes!).map((item) => (connection) => run(connection, item)),
        );
      });
      items = await compare();
    }
    return { items: withoutSizes(items), warnings, stale: [] };
  }

  async fill(): Promise<void> {}

  async carryUnlogged(): Promise<never[]> {
    return [];
  }

  async #restore(entered: LevelOptions["entered"]): Promise<Finding[]> {
    const { instance } = this.parts.own.pipeline;
    const owed = await Connection.use(this.parts.options, (connection) =>
      new LiftedIndexes(connection, instance).list(),
    );
    if (owed.length === 0) return [];
    const unrestored = await Workers.use(this.parts, (workers) => restoreIndexes(workers, instance, entered));
    return unrestored.map(({ warning }) => warning);
  }
}

function plainly(options: ConnectionOptions): ConnectionOptions {
  return { ...options, setUp: "set search_path = pg_catalog" };
}

function readPresent(connection: Connection, tables: readonly TableName[]): Promise<PresentIndex[]> {
  return connection.query(PRESENT, [tables.map(({ schema }) => schema), tables.map(({ name }) => name)]);
}
