import type { Change } from "../../domain/change.ts";
import {
  ABSENT_FIELD,
  compactKeyOf,
  eachRow,
  fillAbsent,
  hasAbsent,
  joinFields,
  type Row,
  splitFields,
} from "../../domain/row.ts";
import type { RowWrite, Write } from "../../domain/table-writer.ts";
import type { Target } from "../../domain/table.ts";
import { PackedRows } from "./packed-rows.ts";

/** A row's last state. There is one for each key of a batch, so it avoids a Buffer, which takes three times the memory. */
class LastState {
  #memory: ArrayBufferLike | null = null;
  #start = 0;
  #length = 0;

  constructor(
    row: Row | null,
    public kind: "insert" | "upsert" | "update",
    public presenceUnknown: boolean,
  ) {
    this.row = row;
  }

  /** Null once it is deleted. */
  get row(): Row | null {
    return this.#memory && Buffer.from(this.#memory, this.#start, this.#length);
  }

  set row(row: Row | null) {
    this.#memory = row?.buffer ?? null;
    this.#start = row?.byteOffset ?? 0;
    this.#length = row?.length ?? 0;
  }
}

/** So few inserts cost less to parse than a write of their own would. */
const FEW_LEADING = 50;

type Key = ReturnType<typeof compactKeyOf>;

/** The changes to a table with a key, reduced to a few writes. */
export class KeyedFold {
  /** Inserts that come before any other change go straight through, unparsed. */
  #leading = new PackedRows();
  readonly #states = new Map<Key, LastState>();
  #splitsMoves = false;

  constructor(
    private readonly target: Target,
    private readonly upsertsOnly: boolean,
  ) {}

  add(change: Change<unknown>): void {
    const { operation, before, after, presenceUnknown } = change;
    const { key } = this.target;
    if (operation === "insert" || operation === "snapshot") {
      const isNew = !presenceUnknown && !this.upsertsOnly;
      if (isNew && this.#states.size === 0) return this.#leading.add(after!, change.count);
      if (change.count === 1) this.#put(compactKeyOf(after!, key), after, isNew);
      else for (const row of eachRow(after!)) this.#put(compactKeyOf(row, key), row, isNew);
      return;
    }
    if (this.#states.size === 0 && this.#leading.count <= FEW_LEADING) this.#parseLeading();
    if (!after) return this.#put(compactKeyOf(before!, key), null, false);
    const newKey = compactKeyOf(after, key);
    if (change.partial) return this.#patch(newKey, after, presenceUnknown);
    const oldKey = before && compactKeyOf(before, key);
    if (oldKey !== null && oldKey !== newKey) {
      this.#put(oldKey, null, false);
      this.#splitsMoves = true;
    }
    this.#put(newKey, after, false);
  }

  writeTo(writes: Write[]): void {
    for (const write of this.#writes()) writes.push(this.#splitsMoves ? { ...write, splitsMoves: true } : write);
  }

  #writes(): RowWrite[] {
    const { target } = this;
    const writes: RowWrite[] = [];
    const sets = { upsert: new PackedRows(), insert: new PackedRows() };
    const patches = new Map<string, Write & { kind: "update"; rows: Row[]; count: number }>();
    const deleted: Key[] = [];
    for (const [key, { row, kind, presenceUnknown }] of this.#states) {
      if (!row) deleted.push(key);
      else if (kind !== "update") sets[kind].add(row, 1);
      else {
        const patch = update(target, String(key), row, presenceUnknown, false);
        const group = `${presenceUnknown}:${patch.columns.join()}`;
        const others = patches.get(group);
        if (others) others.count = others.rows.push(patch.rows[0]!);
        else patches.set(group, patch);
      }
    }
    if (this.#leading.count > 0) writes.push({ kind: "insert", target, ...this.#leading.finish() });
    if (deleted.length > 0) writes.push(deleteKeys(target, deleted));
    writes.push(...patches.values());
    for (const kind of ["upsert", "insert"] as const)
      if (sets[kind].count > 0) writes.push({ kind, target, ...sets[kind].finish() });
    return writes;
  }

  #parseLeading(): void {
    if (this.#leading.count === 0) return;
    for (const run of this.#leading.finish().rows)
      for (const row of eachRow(run)) this.#put(compactKeyOf(row, this.target.key), row, true);
    this.#leading = new PackedRows();
  }

  #put(key: Key, row: Row | null, isNew: boolean): void {
    const state = this.#states.get(key);
    if (!state) {
      this.#states.set(key, new LastState(row, isNew ? "insert" : "upsert", false));
    } else {
      state.row = row;
      if (state.kind === "update") state.kind = "upsert";
    }
  }

  #patch(key: Key, row: Row, presenceUnknown: boolean): void {
    const state = this.#states.get(key);
    if (!state) {
      this.#states.set(key, new LastState(row, "update", presenceUnknown));
    } else if (state.row) {
      state.row = fillAbsent(row, state.row);
      state.presenceUnknown &&= presenceUnknown;
      if (state.kind === "update" && !hasAbsent(state.row)) state.kind = "upsert";
    }
    // Otherwise the row left a filter and entered it again. It stays deleted until capture has read it again.
  }
}

/** A table without a key can hold equal rows, so what counts is how many of each are added and removed. */
export class KeylessFold {
  readonly #leading = new PackedRows();
  readonly #balances = new Map<string, { readonly row: Row; gained: number }>();

  constructor(private readonly target: Target) {}

  add(change: Change<unknown>): void {
    const { before, after } = change;
    if (!before && this.#balances.size === 0) return this.#leading.add(after!, change.count);
    if (before) this.#count(before, -1);
    if (after) for (const row of eachRow(after)) this.#count(row, 1);
  }

  writeTo(writes: Write[]): void {
    const { target } = this;
    const removed: Row[] = [];
    const added: Row[] = [];
    for (const { row, gained } of this.#balances.values()) {
      for (let copies = Math.abs(gained); copies > 0; copies--) (gained < 0 ? removed : added).push(row);
    }
    if (this.#leading.count > 0) writes.push({ kind: "insert", target, ...this.#leading.finish() });
    if (removed.length > 0) writes.push({ kind: "delete", target, rows: removed, count: removed.length });
    if (added.length > 0) writes.push({ kind: "insert", target, rows: added, count: added.length });
  }

  #count(row: Row, gained: number): void {
    const text = row.toString("latin1");
    const balance = this.#balances.get(text);
    if (balance) balance.gained += gained;
    else this.#balances.set(text, { row, gained });
  }
}

export function deleteKeys(target: Target, keys: readonly Key[]): RowWrite {
  return { kind: "delete", target, rows: [Buffer.from(`${keys.join("\n")}\n`)], count: keys.length };
}

/** Sets the values that `row` has, in the row with this key. */
export function update(
  target: Target,
  key: string,
  row: Row,
  presenceUnknown: boolean,
  setsKey: boolean,
): Write & { kind: "update"; rows: Row[] } {
  const fields = splitFields(row);
  const present = [...fields.keys()].filter((column) => fields[column] !== ABSENT_FIELD);
  const columns = setsKey ? present : present.filter((column) => !target.key.includes(column));
  const rows = [joinFields([key, ...columns.map((column) => fields[column]!)])];
  return { kind: "update", target, columns, presenceUnknown, rows, count: 1 };
}
