import type { Change } from "../../domain/change.ts";
import type { Write } from "../../domain/destination.ts";
import { formatMicroseconds } from "../../domain/position.ts";
import {
  ABSENT_FIELD,
  compactKeyOf,
  eachRow,
  fillAbsent,
  hasAbsent,
  joinFields,
  keyOf,
  type Row,
  splitFields,
} from "../../domain/row.ts";
import type { Target } from "../../domain/table.ts";

/** A table, and how freely its changes may be rearranged. */
export interface Route {
  readonly target: Target;
  readonly keepsOrder: boolean;
  readonly movesInPlace: boolean;
}

/**
 * Groups changes by table and operation and reduces them to each key's last state, so that writing the result
 * equals applying the changes in order. With `cautious`, no insert assumes that its key is free.
 */
export function fold(changes: readonly Change<Route>[], cautious: boolean): Write[] {
  const writes: Write[] = [];
  const tables = new Map<Route, TableFold>();
  const flush = (route: Route): void => {
    tables.get(route)?.writeTo(writes);
    tables.delete(route);
  };
  let ordered: Change<Route> | null = null;

  for (const change of changes) {
    const { table: route, operation, before, after } = change;
    const { target } = route;
    if (route.keepsOrder) {
      if (ordered && (ordered.table !== route || ordered.operation !== operation)) flush(ordered.table);
      ordered = change;
    }

    if (operation === "truncate") {
      flush(route);
      // One statement for tables truncated together, as their foreign keys need.
      const last = writes.at(-1);
      const targets =
        last?.kind === "truncate" && !last.targets.includes(target) ? [...last.targets, target] : [target];
      if (targets.length > 1) writes.pop();
      writes.push({ kind: "truncate", targets, at: formatMicroseconds(change.moment.committedAt) });
    } else if (before && after && (change.partial || route.movesInPlace || route.keepsOrder) && changesKey(change)) {
      flush(route);
      writes.push(...move(target, before, after, change));
    } else {
      let table = tables.get(route);
      if (!table)
        tables.set(route, (table = target.key.length > 0 ? new KeyedFold(target, cautious) : new KeylessFold(target)));
      table.add(change);
    }
  }
  for (const table of tables.values()) table.writeTo(writes);
  return writes;
}

function changesKey({ table: { target }, before, after }: Change<Route>): boolean {
  return (
    target.key.length > 0 && before !== null && after !== null && keyOf(before, target.key) !== keyOf(after, target.key)
  );
}

interface TableFold {
  add(change: Change<Route>): void;
  writeTo(writes: Write[]): void;
}

/** Inserts that come before any other change go straight through, unparsed. */
class LeadingInserts {
  readonly rows: Buffer[] = [];
  count = 0;

  add({ after, count }: Change<Route>): void {
    this.rows.push(after!);
    this.count += count;
  }
}

interface Outcome {
  /** A row's last state; null once it is deleted. */
  row: Row | null;
  kind: "insert" | "upsert" | "update";
  unsure: boolean;
}

type Key = ReturnType<typeof compactKeyOf>;

class KeyedFold implements TableFold {
  readonly #leading = new LeadingInserts();
  readonly #outcomes = new Map<Key, Outcome>();

  constructor(
    private readonly target: Target,
    private readonly cautious: boolean,
  ) {}

  add(change: Change<Route>): void {
    const { operation, before, after, unsure } = change;
    const { key } = this.target;
    if (operation === "insert" || operation === "snapshot") {
      const sure = !unsure && !this.cautious;
      if (sure && this.#outcomes.size === 0) this.#leading.add(change);
      else if (change.count === 1) this.#put(compactKeyOf(after!, key), after, sure);
      else for (const row of eachRow(after!)) this.#put(compactKeyOf(row, key), row, sure);
      return;
    }
    if (!after) return this.#put(compactKeyOf(before!, key), null, false);
    const newKey = compactKeyOf(after, key);
    if (change.partial) return this.#patch(newKey, after, unsure);
    const oldKey = before && compactKeyOf(before, key);
    if (oldKey !== null && oldKey !== newKey) this.#put(oldKey, null, false);
    this.#put(newKey, after, false);
  }

  writeTo(writes: Write[]): void {
    const { target } = this;
    const sets = { delete: [] as Row[], upsert: [] as Row[], insert: [] as Row[] };
    const patches = new Map<string, Write & { kind: "update"; rows: Row[]; count: number }>();
    const deleted: Key[] = [];
    for (const [key, { row, kind, unsure }] of this.#outcomes) {
      if (!row) deleted.push(key);
      else if (kind !== "update") sets[kind].push(row);
      else {
        const patch = update(target, String(key), row, unsure, false);
        const group = `${unsure}:${patch.columns.join()}`;
        const others = patches.get(group);
        if (others) others.count = others.rows.push(patch.rows[0]!);
        else patches.set(group, patch);
      }
    }
    const leading = this.#leading;
    if (leading.count > 0) writes.push({ kind: "insert", target, rows: leading.rows, count: leading.count });
    if (deleted.length > 0) {
      writes.push({ kind: "delete", target, rows: [Buffer.from(`${deleted.join("\n")}\n`)], count: deleted.length });
    }
    writes.push(...patches.values());
    for (const kind of ["upsert", "insert"] as const) {
      if (sets[kind].length > 0) writes.push({ kind, target, rows: sets[kind], count: sets[kind].length });
    }
  }

  #put(key: Key, row: Row | null, fresh: boolean): void {
    const outcome = this.#outcomes.get(key);
    if (!outcome) {
      this.#outcomes.set(key, { row, kind: fresh ? "insert" : "upsert", unsure: false });
    } else {
      outcome.row = row;
      if (outcome.kind === "update") outcome.kind = "upsert";
    }
  }

  #patch(key: Key, row: Row, unsure: boolean): void {
    const outcome = this.#outcomes.get(key);
    if (!outcome) {
      this.#outcomes.set(key, { row, kind: "update", unsure });
    } else if (outcome.row) {
      outcome.row = fillAbsent(row, outcome.row);
      outcome.unsure &&= unsure;
      if (outcome.kind === "update" && !hasAbsent(outcome.row)) outcome.kind = "upsert";
    }
    // Otherwise a filter took the row out and let it in again: it stays out until it has been read again.
  }
}

/** Equal rows are distinct here, so what counts is how many of each come and go. */
class KeylessFold implements TableFold {
  readonly #leading = new LeadingInserts();
  readonly #balances = new Map<string, { readonly row: Row; gained: number }>();

  constructor(private readonly target: Target) {}

  add(change: Change<Route>): void {
    const { before, after } = change;
    if (!before && this.#balances.size === 0) return this.#leading.add(change);
    if (before) this.#count(before, -1);
    if (after) for (const row of eachRow(after)) this.#count(row, 1);
  }

  writeTo(writes: Write[]): void {
    const { target } = this;
    const gone: Row[] = [];
    const come: Row[] = [];
    for (const { row, gained } of this.#balances.values()) {
      for (let copies = Math.abs(gained); copies > 0; copies--) (gained < 0 ? gone : come).push(row);
    }
    const leading = this.#leading;
    if (leading.count > 0) writes.push({ kind: "insert", target, rows: leading.rows, count: leading.count });
    if (gone.length > 0) writes.push({ kind: "delete", target, rows: gone, count: gone.length });
    if (come.length > 0) writes.push({ kind: "insert", target, rows: come, count: come.length });
  }

  #count(row: Row, gained: number): void {
    const text = row.toString("latin1");
    const balance = this.#balances.get(text);
    if (balance) balance.gained += gained;
    else this.#balances.set(text, { row, gained });
  }
}

/** A key change as an update in place, which keeps the values that the change lacks. */
function move(target: Target, before: Row, after: Row, { partial, unsure }: Change<Route>): Write[] {
  const writes: Write[] = [];
  // A copy that is under way may have brought a stale row with the new key.
  if (unsure) writes.push({ kind: "delete", target, rows: [Buffer.from(`${keyOf(after, target.key)}\n`)], count: 1 });
  writes.push(update(target, keyOf(before, target.key), after, unsure || !partial, true));
  if (!partial) writes.push({ kind: "upsert", target, rows: [after], count: 1 });
  return writes;
}

function update(
  target: Target,
  key: string,
  row: Row,
  unsure: boolean,
  setsKey: boolean,
): Write & { kind: "update"; rows: Row[] } {
  const fields = splitFields(row);
  const present = [...fields.keys()].filter((column) => fields[column] !== ABSENT_FIELD);
  const others = present.filter((column) => !target.key.includes(column));
  const columns = setsKey ? present : others;
  return {
    kind: "update",
    target,
    columns,
    unsure,
    rows: [joinFields([key, ...columns.map((column) => fields[column]!)])],
    count: 1,
  };
}
