import { createHash } from "node:crypto";
import { eachRow, pickFields } from "../../../../domain/row.ts";
import { placesIn, type RowWrite } from "../../../../domain/table-writer.ts";
import type { Target } from "../../../../domain/table.ts";
import { qualified } from "../../quote.ts";
import type { Statement } from "../../round-trip.ts";
import { fitsInArrays } from "../binary/column-arrays.ts";
import { namesOf } from "../ddl/keys.ts";
import { columnOf, isIndexed, type Layout } from "../layout.ts";
import { copyBinary, copyIn } from "./copy-in.ts";
import { arraysCompareExactly, arraySource, type ParameterSource, singleRowSource } from "./parameter-source.ts";
import { sliceSet } from "./set-slices.ts";
import {
  deleteWhere,
  isPlainInsert,
  type OpenTable,
  stagedLike,
  statementsFor,
  typeOf,
  writable,
} from "./statements.ts";

/** From this many rows on, a COPY inserts faster than a statement over arrays. */
const LEAST_FOR_COPY = 100;
/** From this many rows on, planning is a small part of the work, and a plan for the set's real size may be better. */
export const LEAST_FOR_OWN_PLAN = 1000;
/** The server works on one slice of a set while the next is encoded, and a slice this small stays in its CPU's cache. */
const [SLICE_ROWS, SLICE_BYTES] = [1000, 96 * 1024];
/** The next batches will have larger sets, so statements for single rows would be prepared and hardly used. */
const LEAST_IN_BACKLOG = 300;
const LEAST_FOR_SCAN = 5000;
const ROWS_SCANNED_PER_LOOKUP = 6;
/** Updates that leave out large values can each set other columns, so a table's forms of write need a bound. */
const MAX_FORMS = 64;

/** `kept` plans look rows up and are made once; `lookUp` plans do so too, but are made for each set. */
type Planning = "kept" | "lookUp" | "free";

function planningStatement(joinsAndScans: string, cacheMode: string): Statement {
  const methods = ["hashjoin", "mergejoin", "seqscan"].map(
    (name) => `set_config('enable_${name}', ${joinsAndScans}, true)`,
  );
  return { text: `select ${methods.join(", ")}, set_config('plan_cache_mode', ${cacheMode}, true)`, prepared: true };
}

// The planner knows little of a set, and would rather scan a large table than look a few rows up.
const PLANNING: Readonly<Record<Planning, Statement>> = {
  kept: planningStatement("'off'", "'force_generic_plan'"),
  lookUp: planningStatement("'off'", "null"),
  free: planningStatement("null", "null"),
};

interface Form {
  readonly source: ParameterSource;
  readonly statements: readonly Statement[];
}

const preparedForms = new WeakMap<Layout, { readonly target: Target; readonly forms: Map<string, Form> }>();

/** The statements of a batch, to go out in one round trip. It chooses how each set of rows gets to the server. */
export class BatchStatements {
  readonly list: Statement[] = [];
  #planning: Planning = "free";

  /** `rowCount` is that of all the batch's writes. */
  constructor(private readonly rowCount: number) {}

  /** Chooses how the statements that follow are planned. It lasts until the transaction ends. */
  plan(planning: Planning): void {
    if (planning !== this.#planning) this.list.push(PLANNING[(this.#planning = planning)]);
  }

  add(write: RowWrite, table: OpenTable): void {
    const { target, rows, count } = write;
    if (write.kind === "insert" && write.binary) return void this.list.push(copyBinary(target, write.binary));
    const { layout } = table;
    const places = placesIn(write);
    const fits = places.length > 0 && fitsInArrays(rows, count, places.length);
    if (isPlainInsert(write, table)) {
      // Unlike an INSERT, a COPY sets off no rule, and can take a row of which no column is written.
      const needsCopy = layout.rules || !writesAnyColumn(target, layout);
      if (count >= LEAST_FOR_COPY || !fits || needsCopy) this.#copy(write, layout);
      else this.#addPrepared(write, table);
      return;
    }
    const looksUp = target.key.length > 0 && isIndexed(layout, namesOf(target, target.key)) && !mayScan(layout, count);
    if (fits && looksUp && count < LEAST_FOR_OWN_PLAN) return this.#addPrepared(write, table);
    if (looksUp && maySlice(layout) && this.#addSlices(write, table)) return;
    this.plan(looksUp ? "lookUp" : "free");
    if (!fits || (target.key.length === 0 && !arraysCompareExactly(target, layout, places)))
      return this.#stage(write, table);
    const source = arraySource(target, layout, places, false);
    this.#addForm(write, { source, statements: statementsFor(write, table, source) });
  }

  // DELETE rather than TRUNCATE, which would block readers and show older snapshots an empty table.
  truncate(tables: readonly { target: Target; layout: Layout }[], at: string): void {
    const deletes = tables.map(({ target, layout }, index) => `t${index} as (${deleteWhere(target, layout, at)})`);
    this.plan("free");
    this.list.push({ text: `with ${deletes.join(", ")} select` });
  }

  #addPrepared(write: RowWrite, table: OpenTable): void {
    this.plan("kept");
    this.#addForm(write, preparedForm(write, table, write.count === 1 && this.rowCount < LEAST_IN_BACKLOG));
  }

  /** Returns false, having added nothing, if a row is too large for an array. */
  #addSlices(write: RowWrite, table: OpenTable): boolean {
    const columns = placesIn(write).length;
    const slices = sliceSet(write, SLICE_ROWS, SLICE_BYTES);
    if (!slices.every(({ rows, count }) => fitsInArrays(rows, count, columns))) return false;
    for (const slice of slices) this.#addPrepared({ ...write, ...slice }, table);
    return true;
  }

  #addForm(write: RowWrite, { source, statements }: Form): void {
    const values = () => source.values(write);
    for (const { text, prepared, errors } of statements) this.list.push({ text, prepared, errors, values });
  }

  #copy({ target, rows, count }: RowWrite, layout: Layout): void {
    const written = writable(target, layout, [...target.columns.keys()]);
    const whole = written.length === target.columns.length;
    const columns = namesOf(target, written).map((name) => ({ name, like: columnOf(layout, name) }));
    const picked = whole ? rows : rows.flatMap((run) => Array.from(eachRow(run), (row) => pickFields(row, written)));
    // A binary COPY takes two statements, which would fire a statement trigger twice.
    this.list.push(...copyIn(qualified(target), columns, { rows: picked, count }, !layout.statementTriggers));
  }

  /** Copies the rows into a temporary table with the same column types, and applies them from there. */
  #stage(write: RowWrite, table: OpenTable): void {
    const { target, count } = write;
    const { layout } = table;
    const places = placesIn(write);
    const columns = places.map((place, index) => `c${index} ${typeOf(target, layout, place)}`).join(", ");
    const stage = `pg_temp.syncflow_${createHash("md5").update(columns).digest("hex")}`;
    const copied = places.map((place, index) => ({ name: `c${index}`, like: stagedLike(target, layout, place) }));
    this.list.push(
      // Nothing can vacuum a temporary table, so one that lived on would hold back the database's freezing.
      { text: `create temp table if not exists ${stage} (${columns}) on commit drop` },
      ...copyIn(stage, copied, write),
      ...statementsFor(write, table, { from: stage, count: String(count), anySize: false }),
      { text: `truncate ${stage}` },
    );
  }
}

/** The prepared statements for this kind of write. Their text is built once for each layout. */
function preparedForm(write: RowWrite, table: OpenTable, isSingle: boolean): Form {
  const { target } = write;
  const { layout, notedIn, keptIn, keyPending } = table;
  let known = preparedForms.get(layout);
  if (known?.target !== target || known.forms.size > MAX_FORMS)
    preparedForms.set(layout, (known = { target, forms: new Map() }));
  const variant = write.kind === "update" ? `${write.presenceUnknown} ${write.columns.join()}` : write.kind;
  const key = `${variant} ${isSingle} ${notedIn} ${keptIn} ${keyPending}`;
  let form = known.forms.get(key);
  if (!form) {
    const places = placesIn(write);
    const source = isSingle ? singleRowSource(target, layout, places) : arraySource(target, layout, places, true);
    // A statement keeps the parameter types that it was prepared with, so another layout must have other statements.
    const prepare = (each: Statement): Statement => ({
      ...each,
      text: `${each.text} -- ${layout.stamp}`,
      prepared: true,
    });
    known.forms.set(key, (form = { source, statements: statementsFor(write, table, source).map(prepare) }));
  }
  return form;
}

/** A statement trigger would fire for each slice, and a foreign key to the table itself would be checked after each. */
function maySlice({ statementTriggers, references, referenced }: Layout): boolean {
  return !statementTriggers && !(references && referenced);
}

function writesAnyColumn({ columns }: Target, layout: Layout): boolean {
  return columns.some(({ name }) => !columnOf(layout, name)?.generated);
}

/** Whether so many rows are so much of the table that one scan of it may beat looking each of them up. */
function mayScan({ kind, estimatedRows }: Layout, count: number): boolean {
  return kind === "r" && count >= LEAST_FOR_SCAN && estimatedRows <= count * ROWS_SCANNED_PER_LOOKUP;
}
