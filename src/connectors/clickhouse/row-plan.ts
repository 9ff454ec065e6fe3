import { rowMissing } from "../../domain/destination-errors.ts";
import { fieldsOf, NULL_FIELD } from "../../domain/row.ts";
import { placesIn, type RowWrite } from "../../domain/table-writer.ts";
import { valueUnfit } from "../../domain/unfit.ts";
import { columnType, formatRow, isPlainArray, type StoredRow, tombstoneOf } from "./layout.ts";
import { type OpenTable, printField, type Slot } from "./open-table.ts";
import type { Versions } from "./storage-tables.ts";
import { usualRows } from "./usual-rows.ts";

/** A truncate needs the server, since only it knows all the rows. */
export type Step = Buffer | { readonly version: number; readonly at: string };

/**
 * Turns the writes to one table into the rows to add to it, and changes nothing itself. An update needs the stored row,
 * and so does a delete that does not have the stored key. Those rows are passed to `found` first.
 */
export class RowPlan {
  readonly steps: Step[] = [];
  /** The column of each value that was replaced. */
  readonly replaced: Slot[] = [];
  /** The stored names of the array columns whose view must change before it can show these rows. */
  readonly widened = new Set<string>();
  /** The version of the last row. */
  written: number | undefined;
  /** The columns by which a change finds its row. */
  readonly lookup: readonly Slot[];
  /** They are the layout's key, so a row replaces an earlier one by itself. */
  readonly #byStoredKey: boolean;
  readonly #fills: readonly string[];
  /** The indexes in the layout of the columns that the view shows as plain arrays. */
  readonly #plainArrays: readonly number[];
  /** By their text in those columns, the rows that the writes look for, as the writes so far have left them. */
  readonly #wanted = new Map<string, { readonly fields: readonly string[]; rows: StoredRow[]; count: number }>();
  #lines = "";

  constructor(
    readonly table: OpenTable,
    readonly versions: Versions,
  ) {
    const { target, layout } = table;
    const { key, columns } = target;
    this.lookup = table.slotsAt(key.length > 0 ? key : [...columns.keys()]);
    this.#byStoredKey = key.length > 0 && this.lookup.map(({ stored }) => stored).join() === layout.key.join();
    this.#fills = layout.columns.map(({ fill }) => fill);
    this.#plainArrays = layout.columns.flatMap(({ plainArray }, at) => (plainArray ? at : []));
  }

  /** Notes the stored rows that the write needs. */
  expect(write: RowWrite): void {
    if (write.kind === "insert" || (write.kind !== "update" && this.#byStoredKey)) return;
    for (const row of fieldsOf(write.rows)) {
      const fields = this.#soughtBy(write, row);
      if (!fields) continue;
      const text = this.#textOf(fields);
      if (!this.#wanted.has(text)) this.#wanted.set(text, { fields, rows: [], count: 0 });
      this.#wanted.get(text)!.count++;
    }
  }

  /** Their values in `lookup`, and how many rows with equal values may be needed. */
  get wanted(): { readonly values: string[][]; readonly most: number } {
    const all = [...this.#wanted.values()];
    const values = all.map(({ fields }) => this.lookup.map(({ at }) => fields[at]!));
    return { values, most: all.reduce((most, { count }) => Math.max(most, count), 1) };
  }

  found(row: StoredRow): void {
    this.#entryOf(row.fields)?.rows.push(row);
  }

  /** Throws a `rejected` error for a row that cannot be written. */
  add(write: RowWrite): void {
    const places = placesIn(write);
    const { length: keyWidth } = write.target.key;
    // The rows of a set have different keys, so they can share a version, which then takes next to no space.
    const shared = this.#byStoredKey && write.kind !== "update" ? this.versions.draw() : undefined;
    const isPlain = shared !== undefined && write.kind !== "delete" && this.#wanted.size === 0;
    for (const row of fieldsOf(isPlain ? this.#addUsual(write, shared) : write.rows)) {
      if (write.kind === "insert" || write.kind === "upsert") {
        this.#put(this.#encode(row, places, 0, this.#fills), shared);
        continue;
      }
      const sought = this.#soughtBy(write, row);
      const old = sought && this.#entryOf(sought)?.rows.pop();
      if (write.kind === "delete") {
        if (old ?? (sought && this.#byStoredKey)) this.#remove(old ?? { fields: sought!, origin: 0 }, shared);
      } else if (old) {
        const fields = this.#encode(row, places, keyWidth, old.fields);
        if (!this.#byStoredKey || this.#textOf(fields) !== this.#textOf(old.fields)) this.#remove(old);
        this.#put(fields);
      } else if (!write.presenceUnknown) {
        throw rowMissing(write.target);
      }
    }
    if (this.#lines !== "") this.steps.push(Buffer.from(this.#lines));
    this.#lines = "";
  }

  /** In a soft-delete table, the rows are marked with the time `at`. */
  truncate(at: string): void {
    const mark = this.table.target.mode === "soft-delete" ? this.table.modeColumn("deletedAt") : null;
    const time = mark?.codec.nearest(at) ?? "";
    const marked = (row: StoredRow): StoredRow =>
      row.fields[mark!.at] === NULL_FIELD ? { ...row, fields: row.fields.with(mark!.at, time) } : row;
    for (const entry of this.#wanted.values()) entry.rows = mark ? entry.rows.map(marked) : [];
    this.steps.push({ version: this.versions.draw(), at: time });
  }

  /** Gives the rows that are left. They have other keys, so the order does not matter. */
  #addUsual({ rows }: RowWrite, version: number): Buffer[] {
    const send = usualRows(
      this.table,
      formatRow({ version, origin: version, deleted: false, fields: [] }).slice(0, -1),
    );
    const left: Buffer[] = [];
    for (const some of rows) {
      const sent = send?.(some);
      if (sent) this.steps.push(sent);
      else left.push(some);
    }
    if (left.length < rows.length) this.written = version;
    return left;
  }

  #put(fields: readonly string[], shared?: number): void {
    for (const at of this.#plainArrays)
      if (!isPlainArray(fields[at]!)) this.widened.add(this.table.layout.columns[at]!.stored);
    const entry = this.#entryOf(fields);
    const displaced = this.table.target.key.length > 0 ? entry?.rows.splice(0) : undefined;
    if (displaced && !this.#byStoredKey) for (const old of displaced) this.#remove(old);
    const version = shared ?? this.versions.draw();
    const row = { version, origin: version, deleted: false, fields };
    entry?.rows.push(row);
    this.#emit(row);
  }

  #remove(row: Pick<StoredRow, "fields" | "origin">, shared?: number): void {
    this.#emit(tombstoneOf(this.table.layout, row, shared ?? this.versions.draw()));
  }

  #emit(row: StoredRow): void {
    this.#lines += formatRow(row);
    this.written = row.version;
  }

  /** `base` with the row's fields from the index `from` on. */
  #encode(row: readonly string[], places: readonly number[], from: number, base: readonly string[]): string[] {
    const { table } = this;
    const fields = base.slice();
    for (let index = from; index < places.length; index++) {
      const slot = table.slots[places[index]!];
      if (!slot) continue;
      const field = table.encode(slot, row[index]!, this.#noteReplaced);
      if (field === undefined) throw valueUnfit(table.target, { name: slot.name, type: columnType(slot) });
      fields[slot.at] = field;
    }
    return fields;
  }

  readonly #noteReplaced = (slot: Slot): void => void this.replaced.push(slot);

  /** Stored fields with the values by which the write finds its row. Null if no stored row can have them. */
  #soughtBy({ kind, target }: RowWrite, row: readonly string[]): string[] | null {
    const fields = this.#fills.slice();
    const places = target.key.length > 0 ? target.key : [...row.keys()];
    for (const [index, place] of places.entries()) {
      const slot = this.table.slots[place];
      const field = slot && this.table.encode(slot, row[kind === "upsert" ? place : index]!);
      if (field === undefined) return null;
      if (slot) fields[slot.at] = field!;
    }
    return this.lookup.length > 0 ? fields : null;
  }

  #entryOf(fields: readonly string[]) {
    return this.#wanted.size > 0 ? this.#wanted.get(this.#textOf(fields)) : undefined;
  }

  #textOf(fields: readonly string[]): string {
    return this.lookup.map((slot) => printField(slot, fields[slot.at]!)).join("\t");
  }
}
