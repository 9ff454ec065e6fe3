import { setTimeout as sleep } from "node:timers/promises";
import type { Client } from "./client.ts";
import { draftName, dropDrafts } from "./drafts.ts";
import { Cancelled, ignoreMissing } from "./errors.ts";
import { type Journal, STATE, type Statement } from "./journal.ts";
import { insertRows, type Layout, PENDING, randomId, readRows, type StoredRow } from "./layout.ts";
import { literal } from "./quote.ts";

/** A little more than the largest batch. */
const MOST_BUFFERED_BYTES = 16 * 1024 * 1024;
/** More of a table's rows than this cost less in a draft, where they are written once, than in the journal. */
const MOST_JOURNALED_BYTES = 2 * 1024 * 1024;
const TABLES_AT_ONCE = 4;
/** After each of these pauses, a statement that the server has cancelled is sent again. */
const REPEAT_AFTER_MS = [20, 100, 500, 2000];

interface Buffered {
  readonly layout: Layout;
  readonly data: Buffer[];
  bytes: number;
}

/**
 * Gives ClickHouse a transaction. A table's rows wait in memory while they are few, in a draft once they are many, and in
 * a partition that no view shows once a query must see them. The commit is one write to the journal, with the checkpoint
 * and the statements that publish the rows. If they fail, the next run repeats them.
 */
export class Transaction {
  /** The name of its partition. */
  pending = "";
  /** What the commit writes to the journal. */
  readonly #entries = new Map<string, string>();
  /** All by storage table. None has both a draft and spilled rows. */
  readonly #buffered = new Map<string, Buffered>();
  readonly #drafts = new Map<string, string>();
  readonly #spilled = new Set<string>();
  readonly #purged = new Set<string>();
  /** The inserts that run while the next batch is prepared. */
  #sending = Promise.resolve();
  #hasRead = false;

  constructor(
    readonly client: Client,
    readonly journal: Journal,
  ) {
    this.#reset();
  }

  /** A batch that looks rows up would have the drafts written once more. */
  get takesMore(): boolean {
    return this.#drafts.size > 0 && !this.#hasRead;
  }

  /** Takes over from any earlier run, and completes its last commit. */
  async recover(): Promise<void> {
    // A table that has gone meanwhile is found to lack its last version if it comes back.
    for (const step of await this.journal.takeOver()) await this.#carryOut(step).catch(ignoreMissing);
    // Only now, since that commit may have needed some of them.
    await dropDrafts(this.client, this.journal.pipeline.instance, () => this.journal.fence());
  }

  /** Null removes the entry. */
  set(key: string, value: unknown): void {
    this.#entries.set(key, value === null ? "" : JSON.stringify(value));
  }

  get<Value>(key: string): Value | undefined {
    return this.journal.get<Value>(key, this.#entries);
  }

  read<Value>(prefix: string): Map<string, Value> {
    return this.journal.read<Value>(prefix, this.#entries);
  }

  /** Stores the new entries with this prefix now, whatever becomes of the transaction. */
  async writeEarly(prefix: string): Promise<void> {
    const early = new Map([...this.#entries].filter(([key, value]) => value !== "" && key.startsWith(prefix)));
    await this.journal.write(early);
    for (const key of early.keys()) this.#entries.delete(key);
  }

  /** `data` holds lines from `formatRow`. Call `send` afterwards. */
  add(layout: Layout, data: Buffer): void {
    const buffered = this.#buffered.get(layout.storage) ?? { layout, data: [], bytes: 0 };
    buffered.data.push(data);
    buffered.bytes += data.length;
    this.#buffered.set(layout.storage, buffered);
  }

  /** Begins to send the rows that are too many for the memory. It waits only for those that were sent before. */
  send(): Promise<void> {
    let total = 0;
    for (const { bytes } of this.#buffered.values()) total += bytes;
    return this.#send(({ bytes }) => total > MOST_BUFFERED_BYTES || bytes > MOST_JOURNALED_BYTES);
  }

  /** Moves a table's rows to the transaction's partition, where a query can see them. */
  async spill(storage: string): Promise<void> {
    await this.#sending;
    const [draft, buffered] = [this.#drafts.get(storage), this.#buffered.get(storage)];
    if (draft ?? buffered) this.#spilled.add(storage);
    this.#drafts.delete(storage);
    this.#buffered.delete(storage);
    if (draft) await this.client.run(copyRows(draft, storage, this.pending));
    if (draft) await this.client.run(dropDraft(draft));
    if (buffered) await this.#insert(buffered);
  }

  /** As `readRows`, for a query that must see the transaction's own rows. */
  async *rows(layout: Layout, from: string): AsyncGenerator<StoredRow[]> {
    this.#hasRead = true;
    await this.spill(layout.storage);
    yield* readRows(this.client, layout, from);
  }

  /** Runs a statement that adds rows to the transaction's partition. */
  async insert(storage: string, sql: string): Promise<void> {
    await this.spill(storage);
    this.#spilled.add(storage);
    await this.client.run(sql);
  }

  /**
   * Has the commit remove the replaced rows of a storage table, and the journal's old entries, without waiting for
   * the server's own merges. They may hold values that an edit has hidden since.
   */
  purge(storage?: string): void {
    this.#purged.add(STATE).add(storage ?? STATE);
  }

  /** For a storage table that another has replaced, with the transaction's partition. */
  moved(from: string, to: string): void {
    if (this.#spilled.delete(from)) this.#spilled.add(to);
    if (this.#purged.delete(from)) this.purge(to);
  }

  async commit(): Promise<void> {
    try {
      // Until then, a table that waits for its turn has no draft yet.
      await this.#sending;
      // One statement publishes all of a table's rows, so that a truncate comes together with the rows that followed it.
      await this.#send(({ layout: { storage } }) => this.#drafts.has(storage) || this.#spilled.has(storage));
      await this.#sending;
      const steps = this.#stepsToPublish();
      const purges = Array.from(this.#purged, (table) => statement(`optimize table ${table} final`));
      await this.journal.write(this.#entries, [...steps.flat(), ...purges]);
      this.#reset();
      await inTurns(steps, async (statements) => {
        for (const step of statements) await this.#carryOut(step);
      });
      for (const purge of purges) await this.#carryOut(purge);
    } catch (error) {
      // Any further write would replace the stored statements. The next run also drops the drafts.
      this.client.close();
      throw error;
    }
  }

  async rollback(): Promise<void> {
    await this.#sending.catch(() => {});
    const drops = [
      ...Array.from(this.#spilled, (storage) => dropPartition(storage, this.pending)),
      ...Array.from(this.#drafts.values(), dropDraft),
    ];
    this.#reset();
    for (const drop of drops) await this.client.run(drop).catch(ignoreMissing);
  }

  /** Of the partitions that a table was found to have, drops those that this pipeline's earlier runs left. */
  async dropAbandoned(storage: string, partitions: readonly { name: string }[]): Promise<void> {
    const abandoned = partitions.filter(({ name }) => name.startsWith(this.#prefix) && name !== this.pending);
    // They were listed before this check, so none of them is a later run's.
    if (abandoned.length > 0) await this.journal.fence();
    for (const { name } of abandoned) await this.client.run(dropPartition(storage, name));
  }

  /** Any pipeline that starts drops partitions of the journal, and so cancels a purge of it. */
  async #carryOut({ sql, data }: Statement): Promise<unknown> {
    for (const pauseMs of REPEAT_AFTER_MS) {
      try {
        return await this.client.run(sql, data);
      } catch (error) {
        if (!(error instanceof Cancelled)) throw error;
        await sleep(pauseMs);
      }
    }
    return this.client.run(sql, data);
  }

  async #send(isDue: (buffered: Buffered) => boolean): Promise<void> {
    const due = [...this.#buffered.values()].filter(isDue);
    if (due.length === 0) return;
    await this.#sending;
    for (const { layout } of due) this.#buffered.delete(layout.storage);
    this.#sending = inTurns(due, (buffered) => this.#insert(buffered));
    // Whatever waits for it next gets the failure, and that is the commit at the latest.
    this.#sending.catch(() => {});
  }

  async #insert({ layout, data }: Buffered): Promise<void> {
    const { storage } = layout;
    if (!this.#spilled.has(storage) && !this.#drafts.has(storage)) {
      this.#drafts.set(storage, draftName(this.journal.pipeline.instance));
      await this.client.run(`create table ${this.#drafts.get(storage)} as ${storage}`);
    }
    const draft = this.#drafts.get(storage);
    await this.client.run(
      draft ? insertRows({ ...layout, storage: draft }, "") : insertRows(layout, this.pending),
      data,
    );
  }

  /** For each table, the statements that show its rows to readers. Attaching a draft only links its files. */
  #stepsToPublish(): Statement[][] {
    const { pending } = this;
    const spilled = Array.from(this.#spilled, (storage) => [
      copyRows(`(select * from ${storage} where ${PENDING} = ${literal(pending)})`, storage, ""),
      dropPartition(storage, pending),
    ]);
    const drafted = Array.from(this.#drafts, ([storage, draft]) => [
      `alter table ${storage} attach partition '' from ${draft}`,
      dropDraft(draft),
    ]);
    const buffered = Array.from(this.#buffered.values(), ({ layout, data }) => [{ sql: insertRows(layout, ""), data }]);
    return [...[...spilled, ...drafted].map((steps) => steps.map(statement)), ...buffered];
  }

  get #prefix(): string {
    return `${this.journal.pipeline.instance}-`;
  }

  #reset(): void {
    for (const each of [this.#entries, this.#buffered, this.#drafts, this.#spilled, this.#purged]) each.clear();
    this.#sending = Promise.resolve();
    this.#hasRead = false;
    this.pending = this.#prefix + randomId();
  }
}

function statement(sql: string): Statement {
  return { sql, data: [] };
}

function copyRows(from: string, storage: string, pending: string): string {
  return `insert into ${storage} select * replace (${literal(pending)} as ${PENDING}) from ${from}`;
}

/** Without SYNC, the server would keep the draft's files for minutes. */
function dropDraft(draft: string): string {
  return `drop table if exists ${draft} sync`;
}

function dropPartition(storage: string, pending: string): string {
  return `alter table ${storage} drop partition ${literal(pending)}`;
}

/** Works on a few items at a time, since most of an insert is a wait for the disk. */
export async function inTurns<Item>(items: readonly Item[], work: (item: Item) => Promise<void>): Promise<void> {
  const waiting = items.values();
  const worker = async (): Promise<void> => {
    for (const item of waiting) await work(item);
  };
  const workers = Array.from({ length: TABLES_AT_ONCE }, worker);
  // None may still be at work when a failure is passed on.
  await Promise.allSettled(workers);
  await Promise.all(workers);
}
