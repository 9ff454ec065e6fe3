import { ABSENT_FIELD, joinFields, NULL_FIELD, splitFields } from "../../domain/row.ts";
import type { Reference } from "../../domain/cascade.ts";
import type { ChangeSink, RowImage } from "../../domain/source.ts";
import { formatTableName, type TableName } from "../../domain/table-name.ts";
import { type ForeignKey, sameName } from "./definition.ts";
import { type Doubt, Link } from "./link.ts";
import { isFollowed, type Tracker } from "./tracker.ts";
import type { Losses } from "./values/losses.ts";

type Operation = "update" | "delete";

/** All that one foreign key's action can set off. */
interface Reach {
  /** The key's own; null if its table is not followed, and then there are no references. */
  readonly link: Link | null;
  /** The key itself first. */
  readonly references: readonly Reference[];
  /** The same, for values that the link cannot vouch for. */
  readonly doubted: readonly Reference[];
  /** Tables that are not followed, through which the action goes on unseen. */
  readonly blind: readonly TableName[];
}

/** InnoDB carries out a foreign key's actions below the binlog, which has only the change to the parent. */
export class Cascades {
  readonly #reaches = new Map<string, Reach>();
  #version = -1;

  constructor(
    private readonly tracker: Tracker,
    private readonly losses: Losses,
    private readonly parent: TableName,
    /** The names of the columns of its rows. */
    private readonly columns: readonly string[],
  ) {}

  /** Tells the sink what a change to one of the parent's rows did elsewhere. */
  report(operation: Operation, { bytes, beforeEnd, afterEnd }: RowImage, sink: ChangeSink): void {
    const keys = this.tracker.keysTo(this.parent).filter((key) => actionOf(key, operation));
    if (keys.length === 0) return;
    const before = splitFields(bytes.subarray(0, beforeEnd));
    const after = operation === "update" ? splitFields(bytes.subarray(beforeEnd, afterEnd)) : null;
    for (const key of keys) {
      const places = key.parentColumns.map((column) => this.columns.findIndex((name) => sameName(name, column)));
      const old = places.map((place) => before[place] ?? ABSENT_FIELD);
      const now =
        after && places.map((place, index) => (after[place] === ABSENT_FIELD ? old[index]! : (after[place] ?? "")));
      if (old.includes(NULL_FIELD) || now?.every((value, index) => value === old[index])) continue;

      const { link, references, doubted, blind } = this.#reach(key, operation);
      if (old.includes(ABSENT_FIELD)) {
        this.tracker.doubt(key.child, sink);
      } else if (link) {
        const doubt = link.doubtOf(old, now);
        if (doubt) this.#warn(key, doubt);
        sink.cascade(doubt ? doubted : references, joinFields(old), now && joinFields(now));
      }
      for (const table of blind) this.tracker.doubt(table, sink);
    }
  }

  #reach(first: ForeignKey, operation: Operation): Reach {
    const version = this.tracker.version + this.tracker.accents.count;
    if (this.#version !== version) this.#reaches.clear();
    this.#version = version;
    const name = `${operation} ${this.tracker.keysTo(this.parent).indexOf(first)}`;
    let reach = this.#reaches.get(name);
    if (!reach) this.#reaches.set(name, (reach = this.#walk(first, operation)));
    return reach;
  }

  #walk(first: ForeignKey, operation: Operation): Reach {
    const references = new Map<ForeignKey, Reference>();
    const blind: TableName[] = [];
    let own: Link | null = null;
    const steps: [ForeignKey, Operation][] = [[first, operation]];
    for (const [depth, [key, cause]] of steps.entries()) {
      const effect = cause === "delete" && key.onDelete === "cascade" ? "delete" : "update";
      const onward = this.tracker
        .keysTo(key.child)
        .filter((next) => actionOf(next, effect))
        .filter(
          ({ parentColumns }) =>
            effect === "delete" || parentColumns.some((a) => key.columns.some((b) => sameName(a, b))),
        );
      const child = this.tracker.named(key.child);
      if (!child || !isFollowed(child)) {
        if (onward.length > 0) blind.push(key.child);
        continue;
      }
      const link = new Link(key, child, this.tracker.named(key.parent), this.tracker.accents);
      own ??= link;
      const doubt = link.doubt(effect === "update", depth > 0);
      if (doubt) this.#warn(key, doubt);
      if (doubt || !references.has(key)) references.set(key, { ...link.reference, ...(doubt && { inexact: true }) });
      // The first step may come again, as in a tree, and then with values that only the destination sees.
      for (const next of onward)
        if (!steps.slice(1).some(([met, by]) => met === next && by === effect)) steps.push([next, effect]);
    }
    const all = [...references.values()];
    const doubted = all.map((reference, index): Reference => (index > 0 ? reference : { ...reference, inexact: true }));
    return { link: own, references: all, doubted, blind };
  }

  #warn({ child, columns }: ForeignKey, { cause, fix }: Doubt): void {
    const name = formatTableName(child);
    const message = `${name} is copied again after a cascade through ${columns.join(", ")}: ${cause}.`;
    this.losses.warn(name, "cascade-inexact", message, fix);
  }
}

function actionOf(key: ForeignKey, operation: Operation): ForeignKey["onDelete"] {
  return operation === "delete" ? key.onDelete : key.onUpdate;
}
