import { ABSENT_FIELD, joinFields, NULL_FIELD, splitFields } from "../../domain/row.ts";
import type { Reference } from "../../domain/cascade.ts";
import type { ChangeSink, RowImage } from "../../domain/source.ts";
import type { TableName } from "../../domain/table-name.ts";
import { type Field, type ForeignKey, sameName } from "./definition.ts";
import { isFollowed, type Tracked, type Tracker } from "./tracker.ts";

type Operation = "update" | "delete";

/** All that one foreign key's action can set off. */
interface Reach {
  /** The key itself first; none if its table is not followed. */
  readonly references: readonly Reference[];
  /** Tables that are not followed, through which the action goes on unseen. */
  readonly blind: readonly TableName[];
}

/** InnoDB carries out a foreign key's actions below the binlog, which has only the change to the parent. */
export class Cascades {
  readonly #reaches = new Map<string, Reach>();
  #version = -1;

  constructor(
    private readonly tracker: Tracker,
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

      const { references, blind } = this.#reach(key, operation);
      if (old.includes(ABSENT_FIELD)) this.tracker.doubt(key.child, sink);
      else if (references.length > 0) sink.cascade(references, joinFields(old), now && joinFields(now));
      for (const table of blind) this.tracker.doubt(table, sink);
    }
  }

  #reach(first: ForeignKey, operation: Operation): Reach {
    if (this.#version !== this.tracker.version) this.#reaches.clear();
    this.#version = this.tracker.version;
    const name = `${operation} ${this.tracker.keysTo(this.parent).indexOf(first)}`;
    let reach = this.#reaches.get(name);
    if (!reach) this.#reaches.set(name, (reach = this.#walk(first, operation)));
    return reach;
  }

  #walk(first: ForeignKey, operation: Operation): Reach {
    const references = new Map<ForeignKey, Reference>();
    const blind: TableName[] = [];
    const steps: [ForeignKey, Operation][] = [[first, operation]];
    for (const [key, cause] of steps) {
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
      references.set(key, referenceOf(key, child, this.tracker.named(key.parent)));
      for (const next of onward)
        if (!steps.some(([met, by]) => met === next && by === effect)) steps.push([next, effect]);
    }
    return { references: [...references.values()], blind };
  }
}

function actionOf(key: ForeignKey, operation: Operation): ForeignKey["onDelete"] {
  return operation === "delete" ? key.onDelete : key.onUpdate;
}

function referenceOf(key: ForeignKey, child: Tracked, parent: Tracked | undefined): Reference {
  const fieldsOf = ({ basis }: Tracked, names: readonly string[]): Field[] =>
    names.flatMap((name) => basis.definition.fields.filter((field) => sameName(field.name, name)));
  return {
    tableId: child.shape.id,
    columns: fieldsOf(child, key.columns).map(({ id, collation }) => ({
      id,
      // In Turkish, i and I are different letters.
      ignoresCase: collation !== undefined && collation.endsWith("_ci") && !/_(turkish|tr)_/.test(collation),
      ignoresPadding: collation !== undefined && !/_(nopad|0900)_/.test(collation),
    })),
    parent: parent
      ? { tableId: parent.shape.id, columns: fieldsOf(parent, key.parentColumns).map(({ id }) => id) }
      : null,
    onDelete: key.onDelete,
    onUpdate: key.onUpdate,
  };
}
