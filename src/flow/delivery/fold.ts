import { type Change, changesKey } from "../../domain/change.ts";
import { keyOf, type Row } from "../../domain/row.ts";
import type { BinaryRows, Write } from "../../domain/table-writer.ts";
import type { Target } from "../../domain/table.ts";
import { formatMicroseconds } from "../../values/time/rfc3339.ts";
import { deleteKeys, KeyedFold, KeylessFold, update } from "./table-fold.ts";
import type { Route } from "./write-path.ts";

/**
 * Groups changes by table and operation and reduces them to each key's last state, so that writing the result
 * equals applying the changes in order. It keeps only the changes' rows.
 */
export class Fold {
  readonly #writes: Write[] = [];
  readonly #tables = new Map<Route, KeyedFold | KeylessFold>();
  #lastOrdered: Change<Route> | null = null;

  /** With `upsertsOnly`, no insert assumes that its key is free. That is slower, and is used after a rejection. */
  constructor(private readonly upsertsOnly: boolean) {}

  add(changes: readonly Change<Route>[]): this {
    for (const change of changes) this.#add(change);
    return this;
  }

  finish(): Write[] {
    for (const route of this.#tables.keys()) this.#flush(route);
    return this.#writes;
  }

  #add(change: Change<Route>): void {
    const { table: route, operation, before, after } = change;
    const { target } = route;
    if (route.keepsOrder) {
      const ordered = this.#lastOrdered;
      if (ordered && (ordered.table !== route || ordered.operation !== operation)) this.#flush(ordered.table);
      this.#lastOrdered = change;
    }

    if (operation === "truncate") {
      this.#flush(route);
      this.#truncate(target, formatMicroseconds(change.moment.committedAt));
    } else if (change.binary) {
      this.#flush(route);
      this.#insertBinary(target, { bytes: change.binary, count: change.count });
    } else if (before && after && needsMove(change)) {
      this.#flush(route);
      this.#writes.push(...move(target, before, after, change));
    } else {
      let table = this.#tables.get(route);
      if (!table) {
        table = target.key.length > 0 ? new KeyedFold(target, this.upsertsOnly) : new KeylessFold(target);
        this.#tables.set(route, table);
      }
      table.add(change);
    }
  }

  #insertBinary(target: Target, run: BinaryRows): void {
    const last = this.#writes.at(-1);
    const joined = last?.kind === "insert" && last.binary && last.target === target ? last : null;
    if (joined) this.#writes.pop();
    const [binary, count] = [[...(joined?.binary ?? []), run], (joined?.count ?? 0) + run.count];
    this.#writes.push({ kind: "insert", target, rows: [], binary, count });
  }

  // One statement for tables truncated together, as their foreign keys need.
  #truncate(target: Target, at: string): void {
    const last = this.#writes.at(-1);
    const targets = last?.kind === "truncate" && !last.targets.includes(target) ? [...last.targets, target] : [target];
    if (targets.length > 1) this.#writes.pop();
    this.#writes.push({ kind: "truncate", targets, at });
  }

  #flush(route: Route): void {
    this.#tables.get(route)?.writeTo(this.#writes);
    this.#tables.delete(route);
  }
}

/** Whether the change gives its row a new key, and must not be written as a delete and an insert. */
function needsMove(change: Change<Route>): boolean {
  const { target, movesInPlace, keepsOrder } = change.table;
  return (change.partial || movesInPlace || keepsOrder) && target.key.length > 0 && changesKey(change, target.key);
}

/** A key change as an update in place, which keeps the values that the change lacks. */
function move(target: Target, before: Row, after: Row, { partial, presenceUnknown }: Change<Route>): Write[] {
  const writes: Write[] = [];
  // A copy that is under way may have brought a stale row with the new key.
  if (presenceUnknown) writes.push(deleteKeys(target, [keyOf(after, target.key)]));
  writes.push(update(target, keyOf(before, target.key), after, presenceUnknown || !partial, true));
  if (!partial) writes.push({ kind: "upsert", target, rows: [after], count: 1 });
  return writes;
}
