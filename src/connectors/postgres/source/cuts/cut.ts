import type { CopyNeed, Cut, PartLimits, RowReader, SourceRanges, TablesReader } from "../../../../domain/cut.ts";
import type { FlowError } from "../../../../domain/errors.ts";
import type { WholeSum } from "../../../../domain/key-range.ts";
import type { LogPoint } from "../../../../domain/position.ts";
import { decodeValue } from "../../../../domain/row.ts";
import type { SourceTable } from "../../../../domain/source-table.ts";
import type { Column, Shape } from "../../../../domain/table.ts";
import type { Connection } from "../../connection.ts";
import { columnList, identifier, literal, qualified } from "../../quote.ts";
import { catalogStateOf } from "../catalog/catalog-state.ts";
import { continuityOf, fillsDisagree } from "../catalog/relation-proof.ts";
import { FIRST_USER_OID, type Relation } from "../catalog/relations.ts";
import { rowsMayDiffer } from "../catalog/schema-change.ts";
import type { KnownTables, TableTree } from "../catalog/tables.ts";
import { withoutLostPartitions } from "../publishing/partitions.ts";
import { loggedEveryInsert } from "./insert-proof.ts";
import { copyStatement, PageReader, sendsBinary } from "./page-reader.ts";
import type { Snapshot } from "./pending-cut.ts";
import { sourceRanges } from "./ranges.ts";
import { MOST_LEAVES, SmallTables } from "./small-tables.ts";
import { TableLocks } from "./table-locks.ts";

const PART_BYTES = 16 * 1024 * 1024;
const NO_LIMITS: PartLimits = { maxBytes: Infinity, anyOrder: false };
/** VACUUM FULL keeps the rows in order, so an old one is among the first if there is any. */
const ROWS_SEARCHED_FOR_OLD = 100_000;
const ROWS_RECOMPUTED = 1000;

/**
 * How far a copy has come. Tables are copied by ranges of pages, which reads them sequentially whatever their key. No
 * row is missed: a row stays on its page until it is updated, and then the stream delivers it. Stored as JSON.
 */
interface Cursor {
  /** The OIDs of the relations that are left to copy. `page` is the next page of the first. */
  readonly leaves: readonly number[];
  readonly page: number;
}

export class PostgresCut implements Cut {
  readonly point: LogPoint;
  readonly takenAt: number;
  postponed: readonly Shape[] | undefined;
  readonly withoutLostParts = withoutLostPartitions;
  readonly loggedEveryInsert = loggedEveryInsert;
  readonly #leaves: Map<string, readonly Relation[]>;
  readonly #estimates = new Map<number, number>();
  readonly #locks: TableLocks;
  readonly #pages: PageReader;
  readonly #small: SmallTables;

  constructor(
    private readonly connection: Connection,
    private readonly control: Connection,
    snapshot: Snapshot,
    trees: readonly TableTree[],
    public tables: readonly SourceTable[],
  ) {
    this.point = snapshot.point;
    this.takenAt = snapshot.takenAt;
    this.#leaves = new Map(trees.map(({ table, leaves }) => [String(table.oid), leaves]));
    this.#locks = new TableLocks(connection, control, (error) => this.#abort(error));
    this.#pages = new PageReader(connection, control, snapshot.shared);
    this.#small = new SmallTables(connection, this.#locks);
  }

  /** Uses statistics alone, because asking for a relation's size would wait for its lock. */
  async loadEstimates(): Promise<this> {
    const estimates = await this.connection.query<{ oid: number; rows: number }>(`
      select oid, greatest(reltuples, pg_stat_get_live_tuples(oid))::float8 as rows
      from pg_class where oid >= ${FIRST_USER_OID} and relkind = 'r'`);
    for (const { oid, rows } of estimates) this.#estimates.set(oid, rows);
    return this;
  }

  /**
   * Makes plain each newly met generated column whose values are not those of its expression. That is so if it was
   * given another type earlier, of which the catalog has no trace. The rows from before come first in the table.
   */
  async checkGeneratedColumns(known: KnownTables): Promise<void> {
    const tables: SourceTable[] = [];
    for (const table of this.tables) {
      const { shape } = table;
      const earlier = known(shape.id);
      const met = new Set(earlier?.shape.columns.map(({ id }) => id));
      for (const id of (earlier && catalogStateOf(earlier).unchecked) ?? []) met.delete(id);
      const unchecked: number[] = [];
      const columns: Column[] = [];
      for (const column of shape.columns) {
        const { generated, ...plain } = column;
        const differs = generated && !met.has(column.id) && (await this.#holdsOtherValues(shape.id, column));
        if (differs === "changed") unchecked.push(column.id);
        columns.push(differs === true ? plain : column);
      }
      // Such a state differs from the catalog's, so the next poll asks for another cut.
      const basis = unchecked.length > 0 ? JSON.stringify({ ...catalogStateOf(table), unchecked }) : table.basis;
      tables.push({ ...table, basis, shape: { ...shape, columns } });
    }
    this.tables = tables;
  }

  estimateRows(table: SourceTable): number {
    return Math.round(catalogStateOf(table).leaves.reduce((sum, { oid }) => sum + (this.#estimates.get(oid) ?? 0), 0));
  }

  async copyNeed(known: SourceTable, current: SourceTable, cursor: string | null): Promise<CopyNeed> {
    const all = this.#leaves.get(current.shape.id)!;
    const left: Cursor = cursor === null ? { leaves: [], page: 0 } : (JSON.parse(cursor) as Cursor);
    const continuity = continuityOf(known, current, left.page > 0 ? left.leaves[0]! : null);
    const verdicts = new Set(continuity.values());
    if (verdicts.has("unpublished")) return "gap";
    if (verdicts.has("differs") || rowsMayDiffer(known, current) || fillsDisagree(known, current, all)) return "whole";
    for (const leaf of all.filter(({ oid }) => continuity.get(oid) === "new-file"))
      if (!(await this.#holdsRowFromBefore(leaf, catalogStateOf(known).horizon!))) return "whole";
    // A partition that was attached with rows in it must be copied, because those rows are not in the stream.
    const before = new Set(catalogStateOf(known).leaves.map(({ oid }) => oid));
    const leaves: number[] = [];
    for (const leaf of all.filter(({ oid }) => !before.has(oid))) {
      if ((await this.#locks.withAll([leaf], async (sizes) => sizes.get(leaf.oid)!.pages)) !== 0) leaves.push(leaf.oid);
    }
    if (leaves.length === 0) return null;
    if (current.shape.key.length === 0) return "whole";
    return { cursor: JSON.stringify({ leaves: [...left.leaves, ...leaves], page: left.page } satisfies Cursor) };
  }

  async copy(
    { shape }: SourceTable,
    cursor: string | null,
    reader: RowReader,
    { maxBytes, anyOrder } = NO_LIMITS,
  ): ReturnType<Cut["copy"]> {
    const all = this.#leaves.get(shape.id)!;
    if (shape.key.length === 0)
      return this.#locks.withAll(all, () => this.#read(shape, all, "true", reader).then(() => ({ next: null })));
    const { leaves, page } = leftToCopy(cursor, all);
    const leaf = all.find(({ oid }) => oid === leaves[0]);
    if (!leaf) return { next: null };
    const partBytes = Math.min(PART_BYTES, maxBytes);
    const copied = page === 0 ? await this.#copySmallPartitions(shape, leaves, partBytes, reader) : new Set();
    if (copied.size > 0) return toPart({ leaves: leaves.filter((oid) => !copied.has(oid)), page: 0 });
    return this.#locks.withAll([leaf], async (sizes) => {
      const { pages, bytes } = sizes.get(leaf.oid)!;
      const end = Math.min(pages, page + Math.ceil((partBytes * (pages + 1)) / (bytes + 1)));
      await this.#pages.read(shape, leaf, [page, end], reader, anyOrder);
      return toPart(end < pages ? { leaves, page: end } : { leaves: leaves.slice(1), page: 0 });
    });
  }

  async copySmall(tables: readonly SourceTable[], reader: TablesReader<SourceTable>, maxBytes: number): Promise<void> {
    const withLeaves = tables.map((table) => ({
      table,
      shape: table.shape,
      leaves: this.#leaves.get(table.shape.id)!,
    }));
    await this.#small.copy(withLeaves, Math.min(PART_BYTES, maxBytes), {
      maxRows: reader.maxRows,
      takesBinary: ({ table }) => reader.takesBinary?.(table) === true,
      take: ({ table }, rows) => reader.take(table, rows),
      ended: ({ table }) => reader.ended(table),
    });
  }

  sumSmall(tables: readonly SourceTable[], maxBytes: number): Promise<Map<string, WholeSum>> {
    const withLeaves = tables.map(({ shape }) => ({ shape, leaves: this.#leaves.get(shape.id)! }));
    return this.#small.sum(withLeaves, Math.min(PART_BYTES, maxBytes));
  }

  async reread(table: SourceTable, keys: readonly string[], reader: RowReader): Promise<"done" | "changed"> {
    const { id, columns, types } = table.shape;
    const key = table.shape.key.map((place) => columns[place]!);
    const typed = (field: string, index: number): string =>
      `${literal(decodeValue(field) ?? null)}::${key[index]!.type}`;
    const rows = keys.map((text) => `(${text.split("\t").map(typed).join()})`);
    const where = `(${columnList(key.map(({ name }) => name))}) in (values ${rows.join()})`;
    // A key of an extension's type needs the equality operator from the extension's schema.
    const schemas = types.filter(({ kind }) => kind === "extension").map(({ schema }) => identifier(schema));
    const leaves = this.#leaves.get(id)!;
    return this.#locks.withAll(leaves, async () => {
      await this.connection.script(`set local search_path = ${["pg_catalog", ...schemas].join()}`);
      await this.#read(table.shape, leaves, where, reader);
      return "done" as const;
    });
  }

  ranges({ shape }: SourceTable): SourceRanges {
    const leaves = this.#leaves.get(shape.id)!;
    return sourceRanges(this.connection, shape, leaves, (read) => this.#locks.withAll(leaves, read));
  }

  async close(): Promise<void> {
    this.connection.close();
    this.#pages.close();
  }

  async #holdsOtherValues(tableId: string, { name, type, generated }: Column): Promise<boolean | "changed"> {
    // No conversion to this type loses anything, and computing it is slow.
    if (type === "tsvector") return false;
    for (const leaf of this.#leaves.get(tableId)!) {
      const query = `
        select from (select * from only ${qualified(leaf)} limit ${ROWS_RECOMPUTED}) rows
        where ${identifier(name)}::text is distinct from cast(${generated} as ${type})::text limit 1`;
      const found = await this.#locks.withAll([leaf], () => this.connection.findsRows(query));
      if (found) return found;
    }
    return false;
  }

  async #holdsRowFromBefore(leaf: Relation, horizon: string): Promise<boolean> {
    // A row has only the low 32 bits of its transaction's id. It is old if those match no id from the horizon on.
    const query = `
      select from (select xmin::text::bigint as id from only ${qualified(leaf)} limit ${ROWS_SEARCHED_FOR_OLD}) rows
      where (id - ${horizon}) & 4294967295 > (select pg_snapshot_xmax(pg_current_snapshot())::text::bigint - ${horizon}) limit 1`;
    return (await this.#locks.withAll([leaf], () => this.connection.findsRows(query))) === true;
  }

  /** Each part stores the table's whole state, which lists every partition. So small ones make one part together. */
  async #copySmallPartitions(
    shape: Shape,
    oids: readonly number[],
    maxBytes: number,
    reader: RowReader,
  ): Promise<ReadonlySet<number>> {
    if (oids.length < 2) return new Set();
    const next = new Set(oids.slice(0, MOST_LEAVES));
    const partitions = this.#leaves
      .get(shape.id)!
      .flatMap((leaf) => (next.has(leaf.oid) ? { shape, leaves: [leaf] } : []));
    const copied = await this.#small.copy(partitions, maxBytes, {
      maxRows: reader.maxRows,
      takesBinary: () => reader.takesBinary === true,
      take: (_, rows) => reader.take(rows),
      async ended() {},
    });
    return new Set(copied.map(({ leaves }) => leaves[0]!.oid));
  }

  async #read(shape: Shape, leaves: readonly Relation[], where: string, reader: RowReader): Promise<void> {
    const binary = sendsBinary(this.connection, reader.takesBinary);
    for (const leaf of leaves) await this.connection.copyOut(copyStatement(shape, leaf, where, binary), reader);
  }

  async #abort(error: FlowError): Promise<void> {
    this.connection.fail(error);
    this.#pages.close(error);
    await this.control.query("select pg_terminate_backend($1)", [this.connection.pid]);
  }
}

/** A partition may have been dropped or detached since the cursor was made. */
function leftToCopy(cursor: string | null, all: readonly Relation[]): Cursor {
  const present = new Set(all.map(({ oid }) => oid));
  if (cursor === null) return { leaves: [...present], page: 0 };
  const { leaves, page } = JSON.parse(cursor) as Cursor;
  return { leaves: leaves.filter((oid) => present.has(oid)), page: present.has(leaves[0]!) ? page : 0 };
}

function toPart(next: Cursor): { next: string | null } {
  return { next: next.leaves.length > 0 ? JSON.stringify(next) : null };
}
