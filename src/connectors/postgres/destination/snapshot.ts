import type { Rows } from "../../../domain/cut.ts";
import { isKind } from "../../../domain/errors.ts";
import { leadingColumns } from "../../../domain/key-range.ts";
import { eachRow } from "../../../domain/row.ts";
import type {
  ComparedTable,
  RetypedColumn,
  SnapshotReader,
  StoredRows,
  StoredSum,
} from "../../../domain/snapshot-reader.ts";
import { formatTableName } from "../../../domain/table-name.ts";
import type { Target } from "../../../domain/table.ts";
import { isInteger, isText, parseType, userTypeOf } from "../../../values/type.ts";
import { claimName } from "../../common/sql/claim-name.ts";
import type { OwnTables } from "../../common/sql/dialect.ts";
import { readKeptRowsId } from "../../common/sql/kept-rows.ts";
import { Connection, type ConnectionOptions } from "../connection.ts";
import { hasState } from "../errors.ts";
import { isCitextType, standsForCollation } from "../from-mysql/caseless.ts";
import { loadIndexes } from "../index-loading.ts";
import { canBound, RangeQueries, SUM_METHOD } from "../key-ranges.ts";
import { identifier, qualified } from "../quote.ts";
import { namesOf } from "./ddl/keys.ts";
import { ownershipStore, sqlClient } from "./dialect.ts";
import { unforcing } from "./enforcement/row-security.ts";
import { columnOf, type Layout, readLayout, readLayouts } from "./layout.ts";
import { currentRowsQuery } from "./reading.ts";
import { KeptRows } from "./rows/kept-rows.ts";
import { withoutRounding } from "./rows/narrow-columns.ts";
import { isAsInSnapshot, LOCKED_OR_ALTERED, sumTogether } from "./small-sums.ts";

/** The source's snapshot stays open while a read waits here. */
const LOCK_TIMEOUT = "set lock_timeout = '2s'";
/** As at the source, so that the catalog names types alike. */
const PLAIN_PATH = "set search_path = pg_catalog";

interface ComparedColumn {
  readonly name: string;
  /** The destination's type. Null where it computes a value that is not the source's, which is then not compared. */
  readonly type: string | null;
  /** The source's text comes back from the column as it went in. */
  readonly printsAlike: boolean;
}

export class PostgresSnapshot implements SnapshotReader {
  /** A second connection, since values are converted while the first one is busy with a scan. */
  #converter: Promise<Connection> | null = null;
  #stages = 0;

  static async take(options: ConnectionOptions, own: OwnTables): Promise<PostgresSnapshot> {
    const connection = await Connection.open({ ...options, setUp: `${options.setUp}; ${PLAIN_PATH}; ${LOCK_TIMEOUT}` });
    const [, found] = await connection.script(`begin isolation level repeatable read;
      select current_setting('server_encoding') = 'UTF8' as unicode; savepoint unlocked`);
    return new PostgresSnapshot(connection, options, own, (found!.rows[0] as { unicode: boolean }).unicode);
  }

  private constructor(
    private readonly connection: Connection,
    private readonly options: ConnectionOptions,
    private readonly own: OwnTables,
    /** The database's encoding can hold any text. */
    private readonly unicode: boolean,
  ) {}

  async open(table: ComparedTable): Promise<StoredRows | null> {
    const { target, key } = table;
    const layout = await readLayout(this.connection, target);
    if (!layout || !hasColumns(layout, target)) return null;
    const columns = comparedColumns(table, layout);
    const values = columns.map(({ name, type }) => (type ? identifier(name) : "null"));
    const rows = currentRowsQuery(target, layout, key, values) + (await this.#withoutKeptRows(target));
    const queries = new RangeQueries(this.connection, rows, namesOf(target, key));
    const convert = columns.every(({ printsAlike }) => printsAlike) ? null : await this.#conversion(columns);
    return {
      boundColumns: boundColumns(table, layout, this.unicode),
      sumMethod: columns.every(({ type }) => type) ? SUM_METHOD : null,
      retyped: retypedColumns(target, layout),
      scan: (range, reader) =>
        this.#withLock(target, layout, () => queries.scan(range, reader).then(() => "done" as const)),
      sum: (range) => this.#withLock(target, layout, () => queries.sum(range)),
      asStored: convert && !table.mayRound ? withoutRounding(target, layout, convert) : convert,
    };
  }

  async sumSmall(tables: readonly (ComparedTable & { readonly rows: number })[]): Promise<Map<string, StoredSum>> {
    if (tables.length === 0) return new Map();
    const targets = tables.map(({ target }) => target);
    const layouts = await readLayouts(this.connection, targets);
    const owners = await ownershipStore(this.own, this.connection).ownersOf(targets);
    const summed = tables.flatMap((table, place) => {
      const [{ target, key, rows }, layout] = [table, layouts[place]];
      // A history, or a table with rows of its own, may be far larger than its source.
      const holdsMore = target.mode === "append" || owners.get(formatTableName(claimName(target)))?.ownership.keptRows;
      if (!layout || !hasColumns(layout, target) || holdsMore || layout.hidesRows) return [];
      const columns = comparedColumns(table, layout);
      if (!columns.every(({ type }) => type)) return [];
      const values = columns.map(({ name }) => identifier(name));
      return { target, layout, query: `${currentRowsQuery(target, layout, key, values)} limit ${rows + 1}` };
    });
    const sums = await sumTogether(this.connection, summed);
    return new Map(
      summed.flatMap(({ target, layout }, place) => {
        const sum = sums[place];
        return sum
          ? [[target.id, { ...sum, method: SUM_METHOD, retyped: retypedColumns(target, layout) }] as const]
          : [];
      }),
    );
  }

  /** What to add to the query of a table's rows, which ends in a condition. */
  async #withoutKeptRows(target: Target): Promise<string> {
    const id = target.key.length > 0 && (await readKeptRowsId(this.own, sqlClient(this.connection), target));
    const kept = id && new KeptRows(this.own.pipeline.instance, id);
    if (!kept || !(await kept.exists(this.connection))) return "";
    return ` and ${kept.excludes(target, `${qualified(target)}.`)}`;
  }

  // The lock lasts only while rows are read.
  async #withLock<Result>(target: Target, layout: Layout, read: () => Promise<Result>): Promise<Result | "changed"> {
    let result: Result | "changed" = "changed";
    try {
      // The rollback below forces it again.
      if (layout.hidesRows && layout.owned) await this.connection.script(unforcing(qualified(target)));
      const lock = `lock ${qualified(target)} in access share mode; select ${isAsInSnapshot(target, layout)} as same`;
      const [, found] = await this.connection.script([lock, ...loadIndexes([target])].join("; "));
      if ((found!.rows[0] as { same: boolean }).same) result = await read();
    } catch (error) {
      if (!hasState(error, ...LOCKED_OR_ALTERED)) throw error;
    }
    await this.connection.script("rollback to unlocked");
    return result;
  }

  /** Rows go through a temporary table with the destination's types, the way that delivery writes them. */
  async #conversion(columns: readonly ComparedColumn[]): Promise<(rows: Rows) => Promise<Rows>> {
    const connection = await (this.#converter ??= Connection.open(this.options));
    const stage = `pg_temp.syncflow_compared_${++this.#stages}`;
    const types = columns.map(({ type, printsAlike }, place) => `c${place} ${printsAlike ? "text" : (type ?? "text")}`);
    const values = columns.map(({ type }, place) => (type ? `c${place}` : "null"));
    await connection.script(
      `drop table if exists pg_temp.syncflow_compared_${this.#stages - 1}; create temp table ${stage} (${types.join()})`,
    );
    const load = `reset search_path; truncate ${stage}; copy ${stage} from stdin; ${PLAIN_PATH}`;

    const convert = async (rows: readonly Buffer[], into: Buffer[]): Promise<void> => {
      try {
        await connection.script(load, [rows]);
      } catch (error) {
        if (!isKind(error, "rejected")) throw error;
        const singles = rows.flatMap((run) => [...eachRow(run)]);
        if (singles.length === 1) return void into.push(singles[0]!);
        await convert(singles.slice(0, singles.length >> 1), into);
        return convert(singles.slice(singles.length >> 1), into);
      }
      await connection.copyOut(`copy (select ${values.join()} from ${stage} order by ctid) to stdout`, {
        maxRows: Infinity,
        take: async ({ bytes }) => void into.push(Buffer.from(bytes)),
      });
    };
    return async ({ bytes, count }) => {
      const converted: Buffer[] = [];
      await convert([bytes], converted);
      return { bytes: Buffer.concat(converted), count };
    };
  }
}

function hasColumns(layout: Layout, { columns }: Target): boolean {
  return columns.every(({ name }) => columnOf(layout, name));
}

function comparedColumns({ target, key, transformed }: ComparedTable, layout: Layout): ComparedColumn[] {
  return target.columns.flatMap(({ id, name, type, generated }, place) => {
    if (id < 0) return [];
    const own = columnOf(layout, name)!;
    if (own.generated && !generated && !key.includes(place)) return { name, type: null, printsAlike: false };
    // A domain or composite type of the same name may be defined differently here.
    const kind = userTypeOf(parseType(type, target.types))?.kind;
    const sameType = own.type === type && kind !== "domain" && kind !== "composite";
    const takesAnyText = parseType(own.type).kind === "text" || isCitextType(own.type);
    return { name, type: own.type, printsAlike: takesAnyText || (sameType && !transformed) };
  });
}

/** The key's first columns by which an index finds a range. A row with NULL in one of them would be in no range. */
function boundColumns({ target, key }: ComparedTable, layout: Layout, unicode: boolean): number {
  const usable = key.map((place) => {
    const { name, type } = target.columns[place]!;
    const own = columnOf(layout, name)!;
    return own.notNull && canBound(own.type) && takesBound(own.type, type, unicode) ? name : null;
  });
  const counts = layout.indexes.map(({ columns }) => {
    const rest = columns[0] === target.tenant?.column ? columns.slice(1) : columns;
    return leadingColumns(usable.map((name, at) => name === rest[at]));
  });
  return Math.max(0, ...counts);
}

/** Whether a column of the type `own` can be compared with every value of the source's type. */
function takesBound(own: string, source: string, unicode: boolean): boolean {
  const [ours, theirs] = [parseType(own), parseType(source)];
  if (isText(ours)) return unicode && isText(theirs);
  return own === source || (ours.kind === "bigint" && isInteger(theirs));
}

function retypedColumns({ columns }: Target, layout: Layout): RetypedColumn[] {
  return columns
    .filter((column) => !standsForCollation(columnOf(layout, column.name)!.type, column))
    .map(({ name, type }) => ({ name, found: columnOf(layout, name)!.type, wanted: type }))
    .filter(({ found, wanted }) => found !== wanted);
}
