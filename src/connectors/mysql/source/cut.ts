import type { Cut, RowReader, TablesReader } from "../../../domain/cut.ts";
import type { FlowError } from "../../../domain/errors.ts";
import type { LogPoint } from "../../../domain/position.ts";
import type { SourceTable } from "../../../domain/source-table.ts";
import { formatTableName } from "../../../domain/table-name.ts";
import { readWithoutBlocking } from "../../common/sql/source.ts";
import type { Connection } from "../connection.ts";
import { ER, ignoreErrno } from "../errors.ts";
import { identifier, literal, qualified } from "../quote.ts";
import { catalogStateOf } from "./catalog-state.ts";
import { type Catalog, type CatalogTable, NO_SUCH_TABLE, withoutAutoIncrement } from "./catalog.ts";
import type { SourceContext } from "./context.ts";
import { type Field, keyPlaces } from "./definition.ts";
import { type Fetched, fetchRows } from "./fetch-rows.ts";
import { whereKeyAfter, whereKeyIs, sortExpression, sortLiteral } from "./key-sql.ts";
import { namingLock } from "./lock-waits.ts";
import { sourceRanges } from "./ranges.ts";
import { selected } from "./values/selected.ts";
import type { Writer } from "./values/text.ts";

const PART_BYTES = 8 * 1024 * 1024;
const FIRST_PART_ROWS = 1000;
const GUESSED_ROW_BYTES = 1024;
const MAX_PART_ROWS = 100_000;
const INNODB = /^\) (.* )?ENGINE=InnoDB\b/m;
const LOCKED_OR_CHANGED = [ER.lockWaitTimeout, ER.tableChanged, ...NO_SUCH_TABLE];

/** How far a copy has come. Tables are copied in key order, which is how InnoDB stores them. Stored as JSON. */
interface Cursor {
  /** The last key that was read, as SQL literals. */
  readonly after: readonly string[];
  /** How many rows to read next, chosen so that they come to about the size of a part. */
  readonly rows: number;
}

export interface CutParts {
  readonly context: SourceContext;
  /** It is inside the snapshot's transaction. Rolling back to the savepoint `unlocked` releases its table locks. */
  readonly connection: Connection;
  readonly point: LogPoint;
  readonly takenAt: number;
  readonly catalog: Catalog;
  assignIds(): readonly SourceTable[];
  watchCollations(table: SourceTable, writers: Writer[]): Writer[];
  /** Called after tables were read, while they are still locked. See `ReadPoints`. */
  recordRead(tableIds: readonly string[]): Promise<void>;
}

interface TableQuery {
  readonly key: readonly Field[];
  /** The expressions whose values make a `Cursor`. */
  readonly sortColumns: readonly string[];
  readonly fetch: (rest: string, more?: readonly string[], limit?: number) => Promise<Fetched>;
}

export function createCut(parts: CutParts): Cut {
  const catalog = new Map(parts.catalog.tables.map((table) => [formatTableName(table.definition), table]));
  let tables: readonly SourceTable[] | undefined;

  /**
   * Locks the table just for the length of `work`. Resolves to "changed" if it cannot be locked, or if its definition
   * has changed since the cut, which a snapshot does not protect against.
   */
  async function withLock<Result>(
    source: SourceTable,
    reader: RowReader,
    work: (query: TableQuery) => Promise<Result>,
  ): Promise<Result | "changed"> {
    const table = catalog.get(formatTableName(source.shape));
    if (!table) return "changed";
    const query = await queryFor(parts, source, table, reader);
    return holding([table], async () => {
      const [rows] = await lock(parts, [table], 1);
      const result = typeof rows === "number" ? await work(query) : "changed";
      await parts.recordRead([source.shape.id]);
      return result;
    });
  }

  /** Runs `work`, which locks these tables, and releases their locks after it. */
  function holding<Result>(locked: readonly CatalogTable[], work: () => Promise<Result>): Promise<Result> {
    const holder = {
      blocksOthers: () => hasWaiters(parts.context.control, locked),
      abort: (error: FlowError) => parts.connection.fail(error),
    };
    return readWithoutBlocking(locked[0]!.definition, holder, async () => {
      const result = await work();
      await parts.connection.query("rollback to unlocked");
      return result;
    });
  }

  /** The tables share the round trips that lock and release them, which leaves one for each. */
  async function copySmall(
    sources: readonly SourceTable[],
    reader: TablesReader<SourceTable>,
    maxBytes: number,
  ): Promise<void> {
    const known = sources.flatMap((source) => {
      const table = catalog.get(formatTableName(source.shape));
      return table && table.rows <= FIRST_PART_ROWS && INNODB.test(table.text) ? { source, table } : [];
    });
    if (known.length < 2) return;
    const locked = known.map(({ table }) => table);
    await holding(locked, async () => {
      const counts = await lock(parts, locked, FIRST_PART_ROWS + 1);
      // A snapshot covers these tables' rows, and from here on the locks cover their definitions.
      await parts.recordRead(known.map(({ source }) => source.shape.id));
      let bytesLeft = Math.min(PART_BYTES, maxBytes);
      for (const [place, { source, table }] of known.entries()) {
        const rows = counts[place] ?? Infinity;
        if (rows > FIRST_PART_ROWS || rows * GUESSED_ROW_BYTES > bytesLeft) continue;
        const one: RowReader = { maxRows: reader.maxRows, take: (taken) => reader.take(source, taken) };
        bytesLeft -= (await (await queryFor(parts, source, table, one)).fetch("")).bytes;
        await reader.ended(source);
      }
    });
  }

  return {
    point: parts.point,
    takenAt: parts.takenAt,
    get tables() {
      return (tables ??= parts.assignIds());
    },
    estimateRows: ({ shape }) => catalog.get(formatTableName(shape))?.rows ?? 0,
    copyNeed: async (known, now) => (catalogStateOf(known).revision === catalogStateOf(now).revision ? null : "whole"),
    copy: (table, cursor, reader, limits) =>
      withLock(table, reader, (query) => copyPart(query, cursor, Math.min(PART_BYTES, limits?.maxBytes ?? Infinity))),
    copySmall,
    reread: (table, keys, reader) =>
      withLock(table, reader, async ({ key, fetch }) => {
        await fetch(`where ${keys.map((text) => whereKeyIs(key, text)).join(" or ") || "false"}`);
        return "done" as const;
      }),
    ranges(table) {
      const definition = catalog.get(formatTableName(table.shape))?.definition;
      return sourceRanges(parts.connection, definition, (reader, read) => withLock(table, reader, read));
    },
    close: async () => parts.connection.close(),
  };
}

async function copyPart(
  { key, sortColumns, fetch }: TableQuery,
  cursor: string | null,
  partBytes: number,
): Promise<{ next: string | null }> {
  if (key.length === 0) return fetch("").then(() => ({ next: null }));
  const from = cursor === null ? null : (JSON.parse(cursor) as Cursor);
  const limit = from?.rows ?? Math.min(FIRST_PART_ROWS, Math.ceil(partBytes / GUESSED_ROW_BYTES));
  const where = from ? `where ${whereKeyAfter(key, from.after)}` : "";
  const order = key.map(({ name }) => `t.${identifier(name)}`).join();
  const { bytes, atLimit } = await fetch(`${where} order by ${order} limit ${limit}`, sortColumns, limit);
  if (!atLimit) return { next: null };
  const next: Cursor = {
    after: atLimit.map((value, place) => sortLiteral(key[place]!, value)),
    rows: Math.min(MAX_PART_ROWS, Math.ceil((partBytes * limit) / bytes)),
  };
  return { next: JSON.stringify(next) };
}

/** Locks the tables, and counts up to `mostRows` of each. A table that is locked or was altered has no count. */
async function lock(
  { connection, context }: CutParts,
  tables: readonly CatalogTable[],
  mostRows: number,
): Promise<(number | undefined)[]> {
  const names = tables.map(({ definition }) => qualified(definition));
  // With `character_set_results = null`, rows arrive in their columns' own character sets, as they do in the binlog.
  const statements = [
    ...names.map((name) => `select count(*) as found from (select 1 from ${name} limit ${mostRows}) first_rows`),
    "set character_set_results = utf8mb4",
    ...names.map((name) => `show create table ${name}`),
    "set character_set_results = null",
  ];
  const definitions = tables.map(({ definition }) => definition);
  const locking = namingLock(context.control, definitions, connection.script(statements.join("; ")));
  const results = await locking.catch(ignoreErrno(...LOCKED_OR_CHANGED));
  if (!results) return [];
  return tables.map(({ text }, place) => {
    const shown = results[tables.length + 1 + place]!.rows[0]!["Create Table"] ?? "";
    return withoutAutoIncrement(shown) === text ? Number(results[place]!.rows[0]!["found"]) : undefined;
  });
}

async function queryFor(
  parts: CutParts,
  source: SourceTable,
  { definition }: CatalogTable,
  reader: RowReader,
): Promise<TableQuery> {
  const { charsets, losses } = parts.context;
  const { fields } = definition;
  for (const { charset } of fields) if (charset) await charsets.load(charset);
  const columns = fields.map((field) => selected(field, charsets, losses.of(definition, field.name)));
  const unwatched = columns.map(({ write }) => write);
  const writers = parts.watchCollations(source, unwatched);
  return {
    key: keyPlaces(definition).map((place) => fields[place]!),
    sortColumns: keyPlaces(definition).map((place) => sortExpression(fields[place]!, columns[place]!)),
    fetch(rest, more = [], limit) {
      const list = [...columns.map(({ expression }) => expression), ...more].join();
      const sql = `select ${list} from ${qualified(definition)} t ${rest}`;
      return fetchRows(parts.connection, sql, writers, reader, limit);
    },
  };
}

function hasWaiters(control: Connection, tables: readonly CatalogTable[]): Promise<boolean> {
  const namesOne = tables.map(({ definition }) => `instr(info, ${literal(definition.name)})`).join(" or ");
  return control.hasRows(`select 1 from information_schema.processlist
    where state in ('Waiting for table metadata lock', 'Waiting for table flush') and (${namesOne})`);
}
