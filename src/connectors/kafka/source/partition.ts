import { MOMENT_LENGTH, POSITION_LENGTH } from "../../../domain/position.ts";
import type { NeedsEveryChange } from "../../../domain/source.ts";
import type { ChangeEvent, EventReader } from "../../common/formats/debezium/decode/event.ts";
import { Malformed } from "../../common/formats/debezium/decode/malformed.ts";
import { headerOf, type KafkaRecord } from "../batch-reader.ts";
import type { Fetched } from "../fetch.ts";
import { DebeziumRepeats } from "./debezium-repeats.ts";
import type { PartitionOffset } from "./offset.ts";
import { TombstoneClock } from "./tombstone-clock.ts";
import { type KnownTables, Tombstones } from "./tombstones.ts";

/** A fetched record with the change that it holds. */
export interface Entry {
  readonly record: KafkaRecord;
  readonly event: ChangeEvent | Malformed;
  /** The round of fetches that brought it. */
  readonly round: number;
}

export interface Decoding {
  readonly reader: EventReader;
  /** Fetches what the reader needs for these keys and values. */
  readonly prepare: (parts: Iterable<Buffer | null>) => Promise<void> | undefined;
  readonly tables: KnownTables;
  /** Whether the pipeline wants this change. */
  readonly selects: (event: ChangeEvent) => boolean;
  readonly needsEveryChange: NeedsEveryChange;
}

/** Tracks how far one partition has been passed on to capture, and holds the changes that are fetched beyond that. */
export class Partition {
  fetchOffset: number;
  /** The last round whose fetch reached the partition's end. */
  caughtUpInRound = 0;
  publishedAt: number;
  readonly tombstoneClock: TombstoneClock;
  readonly debeziumRepeats: DebeziumRepeats;
  private readonly reached: Map<string, string>;
  private readonly tombstones: Tombstones;
  private entries: Entry[] = [];
  private taken = 0;

  constructor(
    readonly topic: string,
    readonly index: number,
    { next, reached, publishedAt, table, tables, unreadSince }: PartitionOffset,
    private readonly needsEveryChange: NeedsEveryChange,
  ) {
    this.debeziumRepeats = new DebeziumRepeats(tables);
    this.fetchOffset = next;
    this.reached = new Map(Object.entries(reached));
    this.publishedAt = publishedAt;
    this.tombstones = new Tombstones(topic, table);
    this.tombstoneClock = new TombstoneClock(unreadSince);
  }

  /** The first offset that has not been passed on. */
  get nextOffset(): number {
    return this.peek()?.record.offset ?? this.fetchOffset;
  }

  get offset(): PartitionOffset {
    const { nextOffset: next, publishedAt, tombstones } = this;
    const unreadSince = this.tombstoneClock.unreadSince(this.peek() !== undefined);
    return {
      next,
      reached: Object.fromEntries(this.reached),
      publishedAt,
      table: tombstones.table,
      tables: this.debeziumRepeats.stored,
      unreadSince,
    };
  }

  peek(ahead = 0): Entry | undefined {
    return this.entries[this.taken + ahead];
  }

  /** Whether a record that can be read is among those that are fetched. */
  get holdsChange(): boolean {
    return this.entries.findLastIndex(({ event }) => !(event instanceof Malformed)) >= this.taken;
  }

  /** True if no change is left, or only half of a key change, which is waiting for its other half. */
  get needsFetch(): boolean {
    const event = this.peek()?.event;
    return !event || (!this.peek(1) && !(event instanceof Malformed) && event.otherKey !== null);
  }

  receive(fetched: Fetched, round: number, askedAt: number, decoding: Decoding): void {
    const { records, nextOffset, endOffset } = fetched;
    this.tombstoneClock.note(fetched, askedAt, this.peek() !== undefined);
    this.entries = this.entries.slice(this.taken);
    this.taken = 0;
    for (const record of records) {
      const event = this.decode(record, decoding);
      if (event instanceof Malformed || (event && decoding.selects(event))) this.entries.push({ record, event, round });
    }
    this.fetchOffset = nextOffset;
    if (nextOffset >= endOffset) this.caughtUpInRound = round;
  }

  /** Drops the repeats at the front. `isOnly` says that the topic has no other partition. */
  skipRepeats(isOnly: boolean): void {
    for (let entry = this.peek(); entry; entry = this.peek()) {
      const { event } = entry;
      if (event instanceof Malformed) return;
      // A record without a key may have gone to another partition the first time, and been lost there.
      const staysHere = isOnly || event.key !== null;
      if (!this.isRepeat(event) && !(staysHere && this.debeziumRepeats.isRepeat(event))) return;
      this.take();
    }
  }

  /** Whether a SyncFlow pipeline published this change to the partition before, as it does after a crash. */
  isRepeat({ own, operation, key }: ChangeEvent): boolean {
    const reached = own && !own.replayed && this.reached.get(own.instance);
    if (!reached) return false;
    // After a crash, the rows of one copy or one cascade may be numbered differently, so their positions cannot tell
    // which are repeats. Rows with a key are passed on again, since writing them twice is harmless.
    const isCascaded = own.position.length > POSITION_LENGTH;
    const group = own.position.slice(0, operation === "snapshot" ? MOMENT_LENGTH : POSITION_LENGTH);
    if (key && (isCascaded || operation === "snapshot") && reached.startsWith(group)) return false;
    return sortKey(own.position, operation) <= reached;
  }

  /** Whether this partition has already passed on a later change than this one. */
  hasPassedLaterThan({ own, publishedAt, operation }: ChangeEvent): boolean {
    return own
      ? (this.reached.get(own.instance) ?? "") > sortKey(own.position, operation)
      : this.publishedAt > publishedAt;
  }

  take(): void {
    const { event } = this.entries[this.taken++]!;
    if (event instanceof Malformed) return;
    this.publishedAt = event.publishedAt;
    this.debeziumRepeats.note(event, this.needsEveryChange);
    if (event.own && !this.hasPassedLaterThan(event))
      this.reached.set(event.own.instance, sortKey(event.own.position, event.operation));
  }

  private decode(record: KafkaRecord, { reader, tables }: Decoding): ChangeEvent | Malformed | null {
    const { key, value, time } = record;
    const message = { topic: this.topic, key, value, time, header: (name: string) => headerOf(record, name) };
    try {
      if (value === null && key && !this.tombstones.repeatsDelete(key))
        return reader.readTombstone(message, (identifier) => this.tombstones.tableOf(identifier, tables));
      const event = reader.read(message);
      if (!event) return null;
      this.tombstones.note(event, key);
      tables.add(event.table);
      return event;
    } catch (error) {
      if (error instanceof Malformed) return error;
      throw error;
    }
  }
}

/** Orders one pipeline's changes as text. The two halves of a key change share a position, and the delete is first. */
export function sortKey(position: string, operation: ChangeEvent["operation"]): string {
  return position + (operation === "delete" ? " 0" : " 1");
}
