import type { Reference } from "../../../domain/cascade.ts";
import type { ChangeSink, RowImage } from "../../../domain/change-stream.ts";
import { ABSENT_FIELD, joinFields, NULL_FIELD, splitFields, UNFIT_MARK } from "../../../domain/row.ts";
import { formatTableName, type TableName } from "../../../domain/table-name.ts";
import { type ForeignKey, sameName } from "./definition.ts";
import { type InexactCause, FollowedForeignKey } from "./followed-foreign-key.ts";
import { isFollowed, type TableTracker } from "./table-tracker.ts";
import type { Losses } from "./values/losses.ts";

type Operation = "update" | "delete";

/** The end of a current row in a system-versioned table: the last TIMESTAMP, which MariaDB 11.5 moved. */
const NOT_ENDED = ["2038-01-19 03:14:07.999999+00", "2106-02-07 06:28:15.999999+00", ABSENT_FIELD];

/** One foreign key's action, with all the further actions that it can trigger. */
interface ActionChain {
  /** The chain's first key. Null if its child table is not followed. */
  readonly followed: FollowedForeignKey | null;
  /** What the sink is given: that key first, then those that it can trigger. */
  readonly references: readonly Reference[];
  /** The same list with its first key marked inexact, for a change whose values the destination cannot compare. */
  readonly inexactReferences: readonly Reference[];
  /** The ids of the tables that it reaches while they wait for a new copy, so that their keys are not known. */
  readonly missed: readonly string[];
}

interface Step {
  readonly key: ForeignKey;
  readonly cause: Operation;
  /** The chain reached this key through a table that is not followed. */
  readonly viaUnfollowed: boolean;
}

/**
 * Reports the cascades from changes to one parent table. InnoDB performs ON DELETE and ON UPDATE actions internally, so
 * the binlog has the change to the parent's row, and none of the changes to its children.
 */
export class Cascades {
  readonly #chains = new Map<string, ActionChain>();
  #version = -1;

  constructor(
    private readonly tracker: TableTracker,
    private readonly losses: Losses,
    private readonly parent: TableName,
    /** The names of the parent's columns, in the order of its rows. */
    private readonly columns: readonly string[],
  ) {}

  /** Tells the sink which foreign key actions a change to one parent row has triggered. */
  report(logged: Operation, { bytes, beforeEnd, afterEnd }: RowImage, sink: ChangeSink): void {
    const allKeys = this.tracker.keysTo(this.parent);
    const rowEnd = allKeys[0]?.parentRowEnd;
    if (rowEnd === undefined && !allKeys.some((key) => actionOf(key, logged))) return;
    const before = splitFields(bytes.subarray(0, beforeEnd));
    const updated = logged === "update" ? splitFields(bytes.subarray(beforeEnd, afterEnd)) : null;
    // A system-versioned table logs a delete as an update of the row's end, and changes to its history as any others.
    const endsAt = rowEnd === undefined ? -1 : this.columns.findIndex((name) => sameName(name, rowEnd));
    const isHistory = (row: readonly string[]): boolean => endsAt >= 0 && !NOT_ENDED.includes(row[endsAt]!);
    if (isHistory(before)) return;
    const after = updated && isHistory(updated) ? null : updated;
    const operation = after ? "update" : "delete";
    const keys = allKeys.filter((key) => actionOf(key, operation));
    for (const key of keys) {
      const places = key.parentColumns.map((column) => this.columns.findIndex((name) => sameName(name, column)));
      const old = places.map((place) => before[place] ?? ABSENT_FIELD);
      const now =
        after && places.map((place, index) => (after[place] === ABSENT_FIELD ? old[index]! : (after[place] ?? "")));
      if (old.includes(NULL_FIELD) || now?.every((value, index) => value === old[index])) continue;

      const { followed, references, inexactReferences, missed } = this.#chainOf(key, operation);
      for (const id of missed) sink.gap(id);
      if (old.some((value) => value === ABSENT_FIELD || value.startsWith(UNFIT_MARK))) {
        this.tracker.invalidateWithChildren([key.child], sink);
      } else if (references.length > 0) {
        const inexactCause = followed?.whyInexactFor(old, now);
        if (inexactCause) this.#warn(key, inexactCause);
        sink.cascade(inexactCause ? inexactReferences : references, joinFields(old), now && joinFields(now));
      }
    }
  }

  #chainOf(first: ForeignKey, operation: Operation): ActionChain {
    const version = this.tracker.version + this.tracker.nonPlainColumns.count;
    if (this.#version !== version) this.#chains.clear();
    this.#version = version;
    const name = `${operation} ${this.tracker.keysTo(this.parent).indexOf(first)}`;
    let chain = this.#chains.get(name);
    if (!chain) this.#chains.set(name, (chain = this.#walk(first, operation)));
    return chain;
  }

  #walk(first: ForeignKey, operation: Operation): ActionChain {
    const { tracker } = this;
    const references = new Map<ForeignKey, Reference>();
    const unreachable: Reference[] = [];
    const missed: string[] = [];
    let firstFollowed: FollowedForeignKey | null = null;
    const steps: Step[] = [{ key: first, cause: operation, viaUnfollowed: false }];
    for (const [depth, { key, cause, viaUnfollowed }] of steps.entries()) {
      const effect = cause === "delete" && key.onDelete === "cascade" ? "delete" : "update";
      const child = tracker.named(key.child);
      const followed =
        child && isFollowed(child)
          ? new FollowedForeignKey(key, child, tracker.named(key.parent), tracker.nonPlainColumns)
          : null;
      if (child && !followed) missed.push(child.shape.id);
      if (followed && viaUnfollowed) {
        unreachable.push({ ...followed.reference, unreachable: true });
      } else if (followed) {
        firstFollowed ??= followed;
        const inexactCause = followed.whyInexact(effect === "update", depth > 0);
        if (inexactCause) this.#warn(key, inexactCause);
        if (inexactCause || !references.has(key))
          references.set(key, { ...followed.reference, ...(inexactCause && { inexact: true }) });
      }
      for (const next of this.#triggeredBy(key, effect)) {
        const step = { key: next, cause: effect, viaUnfollowed: viaUnfollowed || !followed } as const;
        // The first key counts again if it recurs, as in a self-referencing table: its values are then not logged.
        if (!steps.slice(1).some((visited) => sameStep(visited, step))) steps.push(step);
      }
    }
    const all = [...references.values(), ...unreachable];
    const inexactReferences = all[0] ? all.with(0, { ...all[0], inexact: true }) : [];
    return { followed: firstFollowed, references: all, inexactReferences, missed };
  }

  /** The keys that are triggered when `key` deletes or updates rows of its child table. */
  #triggeredBy(key: ForeignKey, effect: Operation): ForeignKey[] {
    const changed = (name: string): boolean => effect === "delete" || key.columns.some((each) => sameName(each, name));
    return this.tracker.keysTo(key.child).filter((next) => actionOf(next, effect) && next.parentColumns.some(changed));
  }

  #warn({ child, columns }: ForeignKey, { cause, fix }: InexactCause): void {
    const name = formatTableName(child);
    const message = `${name} is copied again after a cascade through ${columns.join(", ")}: ${cause}.`;
    this.losses.warn(name, "cascade-inexact", message, fix);
  }
}

function sameStep(a: Step, b: Step): boolean {
  return a.key === b.key && a.cause === b.cause && a.viaUnfollowed === b.viaUnfollowed;
}

function actionOf(key: ForeignKey, operation: Operation): ForeignKey["onDelete"] {
  return operation === "delete" ? key.onDelete : key.onUpdate;
}
