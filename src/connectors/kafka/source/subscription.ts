import { type Finding, finding } from "../../../domain/errors.ts";
import type { KafkaClient, Topic } from "../client.ts";
import { type Fetched, fetchRecords } from "../fetch.ts";
import { offsetRanges, topicSettings } from "../topics.ts";
import {
  chosenTopics,
  offsetsLostError,
  outOfRangeError,
  settingsDeniedError,
  tombstonesLostError,
  unmatchedPatternWarnings,
} from "./chosen-topics.ts";
import { PartitionMerger } from "./merge.ts";
import { startingAt, type KafkaOffset } from "./offset.ts";
import { Partition, type Decoding } from "./partition.ts";

const REFRESH_MS = 3000;
const IDLE_WAIT_MS = 500;
/** A round ends when every leader has replied. An idle one must not delay the records that others have returned. */
const SHORT_WAIT_MS = 50;
const ROUND_BYTES = 4 * 2 ** 20;
const [MIN_PARTITION_BYTES, MAX_PARTITION_BYTES] = [2 ** 16, 2 ** 20];

/** Fetches the chosen topics in rounds, and finds new topics and partitions. A round is one fetch from each leader. */
export class Subscription {
  patternWarnings: readonly Finding[] = [];
  /** This includes topics that are deleted or no longer chosen, so that their offsets are kept. */
  private readonly known = new Map<string, { readonly id: string; readonly merger: PartitionMerger }>();
  /** Each topic's `delete.retention.ms`, if it was needed since the last refresh. */
  private readonly tombstoneMs = new Map<string, number>();
  private topics: readonly Topic[] = [];
  private refreshedAt = -Infinity;
  private round = 0;
  private lastRoundHadRecords = false;

  constructor(
    private readonly client: KafkaClient,
    private readonly patterns: readonly string[],
    private readonly decoding: Decoding,
    private readonly warnings: Map<string, Finding>,
    stored: KafkaOffset["topics"],
  ) {
    for (const { name, id, partitions } of stored) {
      const merger = new PartitionMerger(
        partitions.map((each, index) => new Partition(name, index, each, decoding.needsEveryChange)),
      );
      this.known.set(name, { id, merger });
    }
  }

  get mergers(): PartitionMerger[] {
    return this.topics.map(({ name }) => this.mergerOf(name));
  }

  get offsets(): KafkaOffset["topics"] {
    return Array.from(this.known, ([name, { id, merger }]) => ({
      name,
      id,
      partitions: merger.partitions.map(({ offset }) => offset),
    }));
  }

  /** Returns every partition with its current end. Throws if one no longer has the next offset to fetch. */
  ends(): Promise<{ partition: Partition; end: number }[]> {
    return this.client.retrying(async () => {
      await this.refresh();
      // Note the offsets first. A fetch may move them past the ends while those are being listed.
      const offsetsBefore = new Map(
        this.mergers.flatMap(({ partitions }) => partitions.map((each) => [each, each.fetchOffset])),
      );
      const ranges = await Promise.all(this.topics.map((topic) => offsetRanges(this.client, topic)));
      return ranges.flatMap(({ name, starts, ends }) =>
        ends.map((end, index) => {
          const partition = this.mergerOf(name).partitions[index]!;
          if (partition.fetchOffset < starts[index]! || (offsetsBefore.get(partition) ?? 0) > end)
            throw outOfRangeError(name, index, partition.fetchOffset);
          return { partition, end };
        }),
      );
    });
  }

  follows(partition: Partition): boolean {
    return this.topics.some(({ name }) => name === partition.topic);
  }

  /** Fetches one round. Resolves to false if there is no partition to fetch. */
  fetch(): Promise<boolean> {
    return this.client.retrying(async (isRetry) => {
      if (isRetry || performance.now() > this.refreshedAt + REFRESH_MS) await this.refresh();
      const round = ++this.round;
      const all = this.topics.flatMap(({ name, leaders }) =>
        leaders.map((leader, index) => ({ leader, partition: this.mergerOf(name).partitions[index]! })),
      );
      const toFetch = all.filter(({ partition }) => partition.needsFetch);
      // A full reply leaves out the last partitions, so the order rotates from round to round.
      toFetch.push(...toFetch.splice(0, round % (toFetch.length || 1)));
      const leaders = [...new Set(toFetch.map(({ leader }) => leader))];
      const holdsChanges = all.some(({ partition }) => partition.peek());
      const share = Math.floor((4 * ROUND_BYTES) / all.length);
      const partitionBytes = Math.min(MAX_PARTITION_BYTES, Math.max(MIN_PARTITION_BYTES, share));
      const limits = { waitMs: this.waitMs(holdsChanges, leaders.length), maxBytes: ROUND_BYTES, partitionBytes };
      const fetchFromLeader = (leader: string | undefined) => {
        const led = toFetch.filter((each) => each.leader === leader).map(({ partition }) => partition);
        const positions = led.map(({ topic, index, fetchOffset: offset }) => ({ topic, partition: index, offset }));
        return fetchRecords(this.client, leader, positions, limits);
      };
      const askedAt = Date.now();
      const replies = (await Promise.all(leaders.map(fetchFromLeader))).flat();
      await this.checkNothingLost(replies);
      await this.decoding.prepare(keysAndValues(replies));
      for (const fetched of replies) this.partitionOf(fetched).receive(fetched, round, askedAt, this.decoding);
      this.lastRoundHadRecords = replies.some(({ records }) => records.length > 0);
      return toFetch.length > 0;
    });
  }

  private async checkNothingLost(replies: readonly Fetched[]) {
    const now = Date.now();
    for (const fetched of replies) {
      const { topic, index, fetchOffset, tombstoneClock } = this.partitionOf(fetched);
      if (fetched.outOfRange) throw outOfRangeError(topic, index, fetchOffset);
      const age = tombstoneClock.missingAge(fetched, now);
      if (age === null) continue;
      const limit = this.tombstoneMs.get(topic) ?? (await topicSettings(this.client, { name: topic })).tombstoneMs;
      if (limit === null) throw settingsDeniedError(topic);
      this.tombstoneMs.set(topic, limit);
      if (age >= limit) throw tombstonesLostError(topic, index, limit);
    }
  }

  private partitionOf({ topic, partition }: Fetched): Partition {
    return this.mergerOf(topic).partitions[partition]!;
  }

  private mergerOf(topic: string): PartitionMerger {
    return this.known.get(topic)!.merger;
  }

  /** Changes that are held wait for a later round to confirm their order, so that round must not be slow. */
  private waitMs(holdsChanges: boolean, leaderCount: number): number {
    if (holdsChanges && this.lastRoundHadRecords) return 0;
    return holdsChanges || leaderCount > 1 ? SHORT_WAIT_MS : IDLE_WAIT_MS;
  }

  private async refresh() {
    const { topics } = await chosenTopics(this.client, this.patterns);
    const hasNewPartitions = ({ name, leaders }: Topic) =>
      leaders.length > (this.known.get(name)?.merger.partitions.length ?? 0);
    for (const { name, id } of topics)
      if ((this.known.get(name)?.id ?? id) !== id)
        throw offsetsLostError(`the topic ${name} was deleted and made again`);
    const ranges = await Promise.all(topics.filter(hasNewPartitions).map((topic) => offsetRanges(this.client, topic)));
    for (const { name, id, starts } of ranges) {
      if (!this.known.has(name)) this.known.set(name, { id, merger: new PartitionMerger([]) });
      const { partitions } = this.mergerOf(name);
      for (let index = partitions.length; index < starts.length; index++) {
        partitions.push(new Partition(name, index, startingAt(starts[index]!), this.decoding.needsEveryChange));
        if (starts[index]! > 0) this.warnOfLateStart(name);
      }
    }
    this.topics = topics;
    this.tombstoneMs.clear();
    this.patternWarnings = unmatchedPatternWarnings(this.patterns, topics);
    this.refreshedAt = performance.now();
  }

  private warnOfLateStart(topic: string) {
    const message = `the topic ${topic} had dropped its oldest records before it was first read, so its tables may lack rows.`;
    const fix = "Have the tables published again at their origin, with a resync or a new snapshot.";
    this.warnings.set(`late ${topic}`, finding("warning", "source.topic-partial", null, message, fix));
  }
}

function* keysAndValues(replies: readonly Fetched[]): Iterable<Buffer | null> {
  for (const { records } of replies) for (const { key, value } of records) yield* [key, value];
}
