import type { TableName } from "../../../../domain/table-name.ts";
import { qualified } from "../../quote.ts";
import type { Relation } from "../read/facts.ts";
import { type Entry, holdsRows, isIndex, isRemark, reachable } from "../read/structure.ts";
import type { Comparison } from "./comparison.ts";
import { type Difference, differencesOf } from "./differences.ts";
import { type Move, overflowsOf, planMoves, type Probe } from "./moves.ts";
import { creation, removal } from "./statements.ts";
import { type Alterations, ownersAdditions } from "./table-changes.ts";

export interface Step {
  readonly sql: string;
  /** What it makes, alters or drops. */
  readonly entry: Entry;
  /** The entry whose difference makes it necessary. */
  readonly cause: Entry;
  /** `creates`: `sql` is the entry's own statement. `essential`: without it, rows or the owner's objects would be lost. */
  readonly role?: "creates" | "essential" | "validates";
}

/** All that levels the destination, in this order. */
export interface Plan {
  readonly differences: readonly Difference[];
  /** Each commits by itself, since a new enum label cannot be used before that. */
  readonly labels: readonly Step[];
  /** One transaction: whatever drops or alters, and whatever the rows need. */
  readonly reshaping: readonly Step[];
  /** Indexes, constraints and what follows them. They only add, so each can commit by itself. */
  readonly building: readonly Step[];
}

/** These would act on rows that are moved, or hide them. */
const ACTS_ON_ROWS = new Set(["TRIGGER", "RULE", "ROW SECURITY", "CHECK CONSTRAINT"]);
const SEES_TYPES = new Set(["VIEW", "MATERIALIZED VIEW", "RULE", "TRIGGER", "POLICY", "FUNCTION", "PROCEDURE"]);
const BUILT = new Set(["INDEX", "CONSTRAINT", "INDEX ATTACH", "FK CONSTRAINT"]);

export function creating(entry: Entry, cause = entry): Step {
  return { sql: creation(entry), entry, cause, role: "creates" };
}

export async function planChanges(comparison: Comparison, probe: Probe): Promise<Plan> {
  const { destination } = comparison;
  const differences = differencesOf(comparison);
  const gone = new Removals(comparison);
  for (const difference of differences) {
    const { entry } = difference;
    if (difference.mend === "drop") gone.add(entry, entry);
    if (difference.mend === "replace") gone.add(difference.present, entry);
    if (difference.mend === "alter" && difference.alterations.retypes)
      gone.addUsers(difference.present, entry, ({ kind }) => SEES_TYPES.has(kind));
  }

  const isMade = (entry: Entry): boolean => gone.has(destination.get(entry.key) ?? null);
  const attached = comparison.wanted.flatMap((entry) => (entry.relation?.bound && isMade(entry) ? entry.relation : []));
  const overflows = overflowsOf(comparison);
  const tables = destination.entries.flatMap((entry) =>
    holdsRows(entry) && gone.has(entry) ? (entry.relation ?? []) : [],
  );
  const moves = await planMoves(comparison, [...tables, ...overflows], attached, probe);
  for (const { present } of moves) {
    const tree = new Set(destination.treeOf(present.relation!).map(({ oid }) => oid));
    gone.addUsers(present, present, ({ kind, host }) => ACTS_ON_ROWS.has(kind) && tree.has(host?.oid ?? 0));
    for (const entry of destination.entries) if (tree.has(entry.part?.references ?? 0)) gone.add(entry, present);
  }
  return { differences, ...new Ordering(comparison, differences, gone, moves, overflows).steps() };
}

/** The tables that may lack rows, so that no statement can level them. */
export function staleTables(comparison: Comparison, { differences }: Plan, keysAct: boolean): TableName[] {
  const { source, destination } = comparison;
  const stale = new Set<Relation>();
  const acted: Entry[] = [];
  for (const difference of differences) {
    const { entry, mend } = difference;
    const { relation } = entry;
    // Somebody has dropped the table or a column in the destination. Only a partition can be new.
    if (entry.kind === "TABLE" && relation) {
      const columns = mend === "replace" && difference.present.relation!.columns.map(({ name }) => name);
      const lacksColumn = columns && relation.columns.some(({ name }) => !columns.includes(name));
      const isDropped = mend === "create" && (relation.bound === null || comparison.wasCarried(entry));
      if (lacksColumn || isDropped) stale.add(source.rootOf(relation));
    }
    const present = mend === "drop" ? entry : mend === "replace" ? difference.present : undefined;
    if (keysAct && present?.part?.cascades) acted.push(present);
  }
  // A foreign key that the source no longer has may have gone on changing rows here, and set off others.
  const setOff = ({ host }: Entry): Entry[] =>
    destination.entries.filter(({ part }) => part?.cascades && part.references === host?.oid);
  for (const { host } of reachable(acted, setOff)) if (host?.relation) stale.add(destination.rootOf(host.relation));
  return Array.from(stale, ({ schema, name }) => ({ schema, name }));
}

/** The destination's entries that must be dropped, each with the difference that it is dropped for. */
class Removals {
  readonly causes = new Map<Entry, Entry>();

  constructor(private readonly comparison: Comparison) {}

  /** What the destination lacks counts as dropped. */
  has(entry: Entry | null): boolean {
    return entry === null || this.causes.has(entry);
  }

  add(entry: Entry, cause: Entry): void {
    if (this.has(entry) || this.#mustStay(entry)) return;
    this.causes.set(entry, cause);
    const comesBack = this.comparison.wantedAs(entry) !== undefined;
    // A table stops using what the source has dropped when it is altered.
    for (const user of entry.neededBy)
      if (comesBack || !(holdsRows(user) || user.kind === "DOMAIN")) this.add(user, cause);
    // An attached index can be dropped only with its table, or with the whole partitioned index.
    if (entry.parentIndex && !this.#losesTable(entry)) this.add(entry.parentIndex, cause);
  }

  addUsers(table: Entry, cause: Entry, chosen: (user: Entry) => boolean): void {
    const { destination } = this.comparison;
    for (const member of destination.treeOf(table.relation!))
      for (const user of destination.entryOf(member)?.neededBy ?? []) if (chosen(user)) this.add(user, cause);
  }

  #losesTable({ host }: Entry): boolean {
    return host !== undefined && (this.has(host) || !this.comparison.wantedAs(host));
  }

  /** A table of the owner's, or with a column or check of theirs. Whatever it needs then fails to be dropped, which is reported. */
  #mustStay(entry: Entry): boolean {
    if (!holdsRows(entry) || !entry.relation) return false;
    const wanted = this.comparison.wantedAs(entry)?.relation;
    return wanted
      ? ownersAdditions(this.comparison, wanted, entry.relation).length > 0
      : !this.comparison.mayDrop(entry);
  }
}

/** Puts the statements in an order in which each finds what it needs. */
class Ordering {
  readonly #differences: ReadonlyMap<string, Difference>;
  /** The source's entries that are to be made. */
  readonly #made: ReadonlySet<Entry>;

  constructor(
    private readonly comparison: Comparison,
    differences: readonly Difference[],
    private readonly gone: Removals,
    private readonly moves: readonly Move[],
    private readonly overflows: readonly Relation[],
  ) {
    this.#differences = new Map(differences.map((difference) => [difference.entry.key, difference]));
    const isMade = (entry: Entry): boolean => {
      const present = comparison.destination.get(entry.key);
      if (present) return gone.has(present);
      return this.#differences.has(entry.key) || (entry.host !== undefined && isMade(entry.host));
    };
    this.#made = new Set(comparison.wanted.filter(isMade));
  }

  steps(): Omit<Plan, "differences"> {
    const { wanted } = this.comparison;
    const attachments = this.#attachments();
    const attaching = new Set(attachments);
    const others = wanted.filter((entry) => !attaching.has(entry));
    const ownersObjects = this.#ownersObjects();
    // The owner's objects come back in the same transaction, so the keys that they need cannot wait.
    const needed = reachable(
      ownersObjects.map(({ entry }) => entry),
      ({ needs }) => needs,
    );
    const early = new Set(Array.from(needed, ({ key }) => key));
    const isBuilt = ({ kind, key }: Entry): boolean => BUILT.has(kind) && !early.has(key);
    const built = reachable(
      others.filter((entry) => isBuilt(entry) && this.#made.has(entry)),
      ({ neededBy }) => neededBy,
    );
    // What was dropped only for a moment, such as a table's row security, is back before anyone sees it missing.
    const isLate = (entry: Entry): boolean =>
      entry.afterRows && (isBuilt(entry) || built.has(entry) || !this.comparison.destination.get(entry.key));
    const isLabel = (entry: Entry): boolean => entry.kind === "TYPE" && !this.#made.has(entry);
    const mending = (chosen: (entry: Entry) => boolean): Step[] =>
      others.filter(chosen).flatMap((entry) => this.#mending(entry));
    const drops = this.#drops();
    return {
      labels: mending(isLabel),
      reshaping: [
        ...drops.afterRows,
        ...this.#moving("takeOut"),
        ...this.#overflowDrops(),
        ...drops.beforeRows.filter(({ entry }) => !holdsRows(entry) && entry.host),
        ...this.#altering("first"),
        ...drops.beforeRows.filter(({ entry }) => holdsRows(entry) || !entry.host),
        ...mending((entry) => !entry.afterRows && !isLabel(entry)),
        ...this.#altering("last"),
        ...attachments.flatMap((entry) => this.#mending(entry)),
        ...this.#moving("putBack"),
        ...mending((entry) => entry.afterRows && !isLate(entry)),
        ...drops.last,
        ...ownersObjects,
      ],
      building: [...mending(isLate), ...this.#altering("validations")],
    };
  }

  #mending(entry: Entry): Step[] {
    const present = this.comparison.destination.get(entry.key);
    if (this.#made.has(entry)) {
      const step = creating(entry, (present && this.gone.causes.get(present)) ?? entry);
      return [present && holdsRows(entry) ? { ...step, role: "essential" } : step];
    }
    const difference = this.#differences.get(entry.key);
    const statements =
      difference?.mend === "amend"
        ? difference.statements
        : difference?.mend === "alter"
          ? difference.alterations.inPlace
          : [];
    return statements.map((sql) => ({ sql, entry, cause: entry }));
  }

  #altering(when: Exclude<keyof Alterations, "retypes">): Step[] {
    const role = when === "validations" ? "validates" : undefined;
    return [...this.#differences.values()].flatMap((difference) => {
      const { entry } = difference;
      if (difference.mend !== "alter" || this.#made.has(entry)) return [];
      return difference.alterations[when].map((sql): Step => ({ sql, entry, cause: entry, role }));
    });
  }

  #moving(when: "takeOut" | "putBack"): Step[] {
    return this.moves.flatMap((move) =>
      move[when].map((sql): Step => ({ sql, entry: move.present, cause: move.present, role: "essential" })),
    );
  }

  #overflowDrops(): Step[] {
    const { destination } = this.comparison;
    return this.overflows.flatMap((overflow): Step[] => {
      const parent = destination.relation(overflow.parents[0]!)!;
      const entry = destination.entryOf(parent);
      if (!entry || !(this.comparison.wantedAs(entry) ?? this.gone.has(entry))) return [];
      const sql = `ALTER TABLE ${qualified(parent)} DETACH PARTITION ${qualified(overflow)}; DROP TABLE ${qualified(overflow)}`;
      return [{ sql, entry, cause: entry, role: "essential" }];
    });
  }

  /** `last`: what a table that stays still uses, until it is altered. */
  #drops(): Record<"afterRows" | "beforeRows" | "last", Step[]> {
    const { destination } = this.comparison;
    const isExtra = (entry: Entry): boolean => this.gone.has(entry) && !this.comparison.wantedAs(entry);
    const stays = destination.entries.filter((entry) => !this.gone.has(entry));
    const inUse = reachable(stays, ({ needs }) => needs.filter(isExtra));
    const steps = destination.entries.toReversed().flatMap((entry): Step[] => {
      const cause = this.gone.causes.get(entry);
      const goesWithHost = isRemark(entry) && this.gone.has(entry.host ?? null);
      const sql = cause && (!goesWithHost || !entry.host) ? removal(entry, destination) : "";
      const role = holdsRows(entry) && this.comparison.wantedAs(entry) ? "essential" : undefined;
      return cause && sql ? [{ sql, entry, cause, role }] : [];
    });
    const isLast = ({ entry }: Step): boolean =>
      inUse.has(entry) || entry.kind === "SCHEMA" || entry.kind === "EXTENSION";
    const early = steps.filter((step) => !isLast(step));
    return {
      afterRows: early.filter(({ entry }) => entry.afterRows),
      beforeRows: early.filter(({ entry }) => !entry.afterRows),
      last: steps.filter(isLast),
    };
  }

  /**
   * Attaching a partition to a table that has indexes would give it indexes under names of the server's choosing. So
   * its own come first, and the attachment adopts them.
   */
  #attachments(): Entry[] {
    const { source, wanted } = this.comparison;
    const tops = wanted.filter((entry) => {
      const parent = entry.kind === "TABLE ATTACH" && source.entryOf({ oid: entry.host?.relation?.parents[0] ?? 0 });
      return parent && this.#made.has(entry) && !this.#made.has(parent);
    });
    const [partitions, members] = [new Set(tops.map(({ host }) => host)), new Set<Entry | undefined>()];
    for (const { host } of tops)
      for (const member of source.treeOf(host!.relation!)) members.add(source.entryOf(member));
    const indexes = wanted.filter(
      (entry) =>
        entry.host &&
        members.has(entry.host) &&
        (isIndex(entry) || (entry.kind === "INDEX ATTACH" && !partitions.has(entry.host))),
    );
    return [...indexes, ...tops];
  }

  /** The views, grants and the like that the destination's owner has built on something that is made again. */
  #ownersObjects(): Step[] {
    const { comparison, gone } = this;
    const isOwners = (entry: Entry): boolean =>
      !comparison.wantedAs(entry) && this.#differences.get(entry.key)?.mend !== "drop" && !comparison.mayDrop(entry);
    return comparison.destination.entries.flatMap((entry): Step[] => {
      const cause = gone.causes.get(entry);
      const { host } = entry;
      if (!cause || !isOwners(entry) || (host && !comparison.wantedAs(host) && !isOwners(host))) return [];
      return [{ sql: creation(entry), entry, cause, role: isRemark(entry) ? undefined : "essential" }];
    });
  }
}
