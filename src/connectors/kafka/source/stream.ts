import { isUtf8 } from "node:buffer";
import type { ChangeStream, LogSink } from "../../../domain/change-stream.ts";
import { FlowError } from "../../../domain/errors.ts";
import { joinPoint, type LogPoint, splitPoint } from "../../../domain/position.ts";
import { Wakeup } from "../../../lib/wakeup.ts";
import type { EventTables } from "../../common/formats/debezium/decode/event-tables.ts";
import type { ChangeEvent } from "../../common/formats/debezium/decode/event.ts";
import { Malformed, Misread, UnknownSchema } from "../../common/formats/debezium/decode/malformed.ts";
import type { PartitionMerger, NextChange } from "./merge.ts";
import { firstPoint, type KafkaOffset } from "./offset.ts";
import type { Subscription } from "./subscription.ts";
import type { KnownTables } from "./tombstones.ts";

const NO_TOPIC_WAIT_MS = 250;
/** How often an idle stream has its offset stored, which records that nothing was unread at that time. */
const IDLE_ADVANCE_MS = 60_000;
const MAX_DEAD_LETTER_BYTES = 64 * 1024;

/** Passes the topics' changes to capture, each as a transaction of its own. */
export class KafkaStream implements ChangeStream {
  readonly inTransaction = false;
  readonly urgent = false;
  /** The upper and lower 32 bits of the current log point. */
  private high: number;
  private low: number;
  private fetching = false;
  private woken = false;
  private idleAdvanceAt = 0;
  /** Notified when a fetch ends, or `wake` is called. */
  private readonly fetchEnded: Wakeup;
  private readonly readEnded: Wakeup;

  constructor(
    private readonly subscription: Subscription,
    private readonly tables: EventTables,
    private readonly known: KnownTables,
    private readonly start: KafkaOffset,
    epoch: number,
    signal: AbortSignal,
  ) {
    [this.high, this.low] = splitPoint(firstPoint(start, epoch));
    this.fetchEnded = new Wakeup(signal);
    this.readEnded = new Wakeup(signal);
  }

  get point(): LogPoint {
    return joinPoint(this.high, this.low);
  }

  async read(sink: LogSink): Promise<void> {
    if (!(await this.passFetched(sink))) {
      if (!this.fetching) void this.fetch();
      await this.fetchEnded.until(() => !this.fetching || this.woken);
      this.woken = false;
      await this.passFetched(sink);
    }
    this.readEnded.notify();
  }

  /** Resolves once all that the topics hold now has been passed on. */
  async mark(): Promise<LogPoint> {
    const { subscription } = this;
    const ends = await subscription.ends();
    await this.readEnded.until(() =>
      ends.every(({ partition, end }) => partition.nextOffset >= end || !subscription.follows(partition)),
    );
    return this.point;
  }

  wake(): void {
    this.woken = true;
    this.fetchEnded.notify();
  }

  offset(): string {
    const { start, high, low } = this;
    return JSON.stringify({ ...start, high, low, topics: this.subscription.offsets } satisfies KafkaOffset);
  }

  follow(): void {}

  /** The topics belong to others, so SyncFlow never drops their records. */
  acknowledge(): void {}

  async close(): Promise<void> {}

  private async fetch() {
    this.fetching = true;
    const offsetSum = () => this.subscription.mergers.reduce((sum, merger) => sum + merger.offsetSum, 0);
    try {
      const before = offsetSum();
      if (!(await this.subscription.fetch())) await this.fetchEnded.wait(NO_TOPIC_WAIT_MS);
      // Advance even over records that hold no change, so that their offsets are stored. Otherwise, once retention
      // had dropped those records, the pipeline would seem to have missed them.
      if (offsetSum() !== before || performance.now() >= this.idleAdvanceAt) {
        this.advance();
        this.idleAdvanceAt = performance.now() + IDLE_ADVANCE_MS;
      }
      this.fetching = false;
      this.fetchEnded.notify();
    } catch (error) {
      this.fetchEnded.fail(error);
    }
  }

  /** Resolves to whether anything was passed on. */
  private async passFetched(sink: LogSink): Promise<boolean> {
    let progressed = false;
    for (const merger of this.subscription.mergers) {
      const before = merger.offsetSum;
      while (!sink.full) {
        const change = merger.next();
        if (!change) break;
        const { event } = change.entry;
        if (event instanceof Malformed || this.tables.isOpen(event.table)) this.passChange(sink, merger, change);
        else await this.tables.open(sink, event);
      }
      if (merger.offsetSum === before) continue;
      progressed = true;
      this.advance();
    }
    return progressed || sink.full;
  }

  private passChange(sink: LogSink, merger: PartitionMerger, change: NextChange) {
    const { partition, entry, removal } = change;
    const { event } = entry;
    if (event instanceof Misread) this.refuseUnlessStray(change, event);
    sink.begin(this.high, this.low, event instanceof Malformed ? Date.now() * 1000 : event.committedAt);
    try {
      if (event instanceof Malformed) throw event;
      if (event.operation === "truncate") this.checkTruncateOrder(merger, change, event);
      else if (event.key === null) refuseIfSentAgain(merger, event);
      this.tables.pass(sink, event, removal?.event);
    } catch (error) {
      if (!(error instanceof Malformed)) throw error;
      reject(sink, change, error);
    }
    removal?.partition.take();
    partition.take();
    this.advance();
    sink.commit();
  }

  /** A dead letter of a record cannot be replayed, so a wrong setting must not turn whole topics into them. */
  private refuseUnlessStray(change: NextChange, cause: Misread) {
    // A registry that has lost its schemas fails every record from some point on, whatever was read before.
    if (cause instanceof UnknownSchema ? change.partition.holdsChange : !this.known.isEmpty) return;
    const fix = `${cause.fix} Then start the pipeline. If it is a stray record, do that once a change follows it.`;
    throw new FlowError(
      "source.record-format",
      `the record at ${placeOf(change)} cannot be read: ${cause.message}.`,
      fix,
    );
  }

  private checkTruncateOrder({ partitions }: PartitionMerger, { partition }: NextChange, event: ChangeEvent) {
    if (partitions.some((other) => other !== partition && other.hasPassedLaterThan(event))) {
      const fix = "Empty the table in the destination and have it published again. Then discard the dead letter.";
      const reason = "it is a truncate that arrived after later changes in other partitions, and would erase them";
      throw new Malformed(reason, fix);
    }
    if (event.own || partitions.length === 1) return;
    const message =
      "was truncated on a topic of several partitions, where Debezium promises no order between a truncate and the rows";
    const fix = "Give the topic of a table that is truncated one partition.";
    this.tables.warnerOf(event.table)("truncate-order", message, fix);
  }

  private advance() {
    this.low = (this.low + 1) >>> 0;
    if (this.low === 0) this.high++;
  }
}

function refuseIfSentAgain({ partitions }: PartitionMerger, event: ChangeEvent) {
  if (partitions.length === 1 || !partitions.some(({ debeziumRepeats }) => debeziumRepeats.wasOvertaken(event))) return;
  const reason = "it has no key and was sent again, on a topic of several partitions, so it may have arrived before";
  const fix =
    "Discard the dead letter if the destination has this change. Give the topic one partition, or the table a key.";
  throw new Malformed(reason, fix);
}

function placeOf({ partition: { topic, index }, entry: { record } }: NextChange): string {
  return `offset ${record.offset} of partition ${index} of the topic ${topic}`;
}

function reject(sink: LogSink, change: NextChange, cause: Malformed) {
  const { topic, index } = change.partition;
  const { record, event } = change.entry;
  sink.reject({
    table: event instanceof Malformed ? { schema: "kafka", name: topic } : event.table,
    problem: {
      code: "source.malformed-record",
      message: `the record at ${placeOf(change)} is not used: ${cause.message}.`,
      fix: cause.fix,
    },
    place: { topic, partition: String(index), offset: String(record.offset) },
    content: { key: printable(record.key), value: printable(record.value) },
  });
}

/** Text is shown as it is, and other bytes in hex. Both are shortened to a size that suits a dead letter. */
function printable(bytes: Buffer | null): string | null {
  if (!bytes) return null;
  const kept = bytes.subarray(0, MAX_DEAD_LETTER_BYTES);
  return isUtf8(bytes) && !bytes.includes(0) ? kept.toString() : `\\x${kept.toString("hex")}`;
}
