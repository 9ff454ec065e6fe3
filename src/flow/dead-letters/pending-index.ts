import { type PendingDeadLetter, shortKey } from "../../domain/dead-letter.ts";
import { eachRow, keyOf } from "../../domain/row.ts";
import type { RoutedChange } from "../delivery/write-path.ts";

/** The pending dead letters, found by the rows that they are about. */
export class PendingIndex {
  readonly #byId = new Map<number, PendingDeadLetter>();
  /** By table id, then by key and by former key. */
  readonly #byKey = new Map<string, Map<string, PendingDeadLetter[]>>();

  get size(): number {
    return this.#byId.size;
  }

  all(): PendingDeadLetter[] {
    return [...this.#byId.values()];
  }

  has(id: number): boolean {
    return this.#byId.has(id);
  }

  /** Those of a table that a later change could supersede. */
  ofTable(tableId: string): PendingDeadLetter[] {
    return this.#byKey.has(tableId) ? this.all().filter((each) => each.tableId === tableId && each.key !== null) : [];
  }

  /** Those whose row has this key, or had it before the rejected change. */
  withKey(tableId: string, key: string): readonly PendingDeadLetter[] {
    return this.#byKey.get(tableId)?.get(shortKey(key)) ?? [];
  }

  /** Whether the change is to a row that has a pending dead letter, or truncates a table that has one. */
  concerns({ table: { target }, operation, before, after, binary }: RoutedChange): boolean {
    const keys = this.#byKey.size > 0 ? this.#byKey.get(target.id) : undefined;
    if (!keys) return false;
    // Rows in binary form do not show their keys.
    if (binary || operation === "truncate" || (before && keys.has(shortKey(keyOf(before, target.key))))) return true;
    if (!after || target.key.length === 0) return false;
    for (const row of eachRow(after)) if (keys.has(shortKey(keyOf(row, target.key)))) return true;
    return false;
  }

  add(pending: PendingDeadLetter): void {
    this.#byId.set(pending.id, pending);
    for (const key of [pending.key, pending.formerKey]) {
      if (key === null) continue;
      const keys = this.#byKey.get(pending.tableId) ?? new Map<string, PendingDeadLetter[]>();
      this.#byKey.set(pending.tableId, keys.set(key, [...(keys.get(key) ?? []), pending]));
    }
  }

  remove(id: number): void {
    const pending = this.#byId.get(id);
    this.#byId.delete(id);
    const keys = pending && this.#byKey.get(pending.tableId);
    if (!keys) return;
    for (const key of [pending.key, pending.formerKey]) {
      if (key === null) continue;
      const others = keys.get(key)?.filter((other) => other !== pending) ?? [];
      if (others.length > 0) keys.set(key, others);
      else keys.delete(key);
    }
    if (keys.size === 0) this.#byKey.delete(pending.tableId);
  }
}
