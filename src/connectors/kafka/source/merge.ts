import { sameTable } from "../../../domain/table-name.ts";
import { printJson } from "../../../values/json.ts";
import type { ChangeEvent } from "../../common/formats/debezium/decode/event.ts";
import { Malformed } from "../../common/formats/debezium/decode/malformed.ts";
import { sortKey, type Entry, type Partition } from "./partition.ts";

/** The change to pass on next. A key change is two records, a delete and an insert, which are taken together. */
export interface NextChange {
  readonly partition: Partition;
  readonly entry: Entry;
  /** For a key change, the delete under the old key. `entry` is then the insert under the new key. */
  readonly removal?: { readonly partition: Partition; readonly event: ChangeEvent };
}

/** How long one half of a key change waits for the other, which retention may have dropped. */
const OTHER_HALF_WAIT_MS = 3000;

/** Puts the records of one topic's partitions back into the order in which they were published. */
export class PartitionMerger {
  /** The half of a key change that is waiting for its other half. */
  private waiting: { readonly entry: Entry; readonly until: number } | undefined;

  constructor(readonly partitions: Partition[]) {}

  /** A measure of progress: it grows whenever any partition's offset does. */
  get offsetSum(): number {
    return this.partitions.reduce((sum, { nextOffset }) => sum + nextOffset, 0);
  }

  /** Returns undefined if more must be fetched first. */
  next(): NextChange | undefined {
    let first: Partition | undefined;
    for (const partition of this.partitions) {
      partition.skipRepeats(this.partitions.length === 1);
      const entry = partition.peek();
      if (entry && (!first || precedes(entry, first.peek()!))) first = partition;
    }
    const entry = first?.peek();
    if (!first || !entry) return undefined;
    // A partition with nothing fetched may still hold an earlier record. That is ruled out once it has been read to
    // its end in a round after the one that brought this record.
    if (this.partitions.some((other) => !other.peek() && other.caughtUpInRound <= entry.round)) return undefined;
    const { event } = entry;
    return event instanceof Malformed || !event.otherKey
      ? { partition: first, entry }
      : this.withOtherHalf(first, entry, event);
  }

  /** Looks for a key change's other half at the front of each partition. If it never comes, this half goes alone. */
  private withOtherHalf(partition: Partition, entry: Entry, event: ChangeEvent): NextChange | undefined {
    let mayStillArrive = false;
    for (const other of this.partitions) {
      const candidate = other.peek(other === partition ? 1 : 0);
      mayStillArrive ||= !candidate;
      if (!candidate || candidate.event instanceof Malformed || !areOneKeyChange(event, candidate.event)) continue;
      return event.operation === "delete"
        ? { partition: other, entry: candidate, removal: { partition, event } }
        : { partition, entry, removal: { partition: other, event: candidate.event } };
    }
    if (this.waiting?.entry !== entry) this.waiting = { entry, until: performance.now() + OTHER_HALF_WAIT_MS };
    return mayStillArrive && performance.now() < this.waiting.until ? undefined : { partition, entry };
  }
}

/** Malformed records go first. Records of one SyncFlow pipeline go by position, and others by time of publication. */
function precedes({ event: a }: Entry, { event: b }: Entry): boolean {
  if (a instanceof Malformed || b instanceof Malformed) return a instanceof Malformed;
  if (a.own && a.own.instance === b.own?.instance)
    return sortKey(a.own.position, a.operation) < sortKey(b.own.position, b.operation);
  // On a tie, half of a key change goes last. By then its other half has reached the front of its partition too.
  return a.publishedAt === b.publishedAt ? b.otherKey !== null && a.otherKey === null : a.publishedAt < b.publishedAt;
}

function areOneKeyChange(a: ChangeEvent, b: ChangeEvent): boolean {
  if ((a.operation === "delete") === (b.operation === "delete") || !sameTable(a.table, b.table)) return false;
  const refersTo = (one: ChangeEvent, other: ChangeEvent) => printJson(one.otherKey) === printJson(other.key);
  return a.own?.position === b.own?.position && refersTo(a, b) && refersTo(b, a);
}
