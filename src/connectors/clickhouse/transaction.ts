import type { Client } from "./client.ts";
import { draftName } from "./drafts.ts";
import { ignoreMissing } from "./errors.ts";
import { type Journal, lengthOf, STATE, type Statement } from "./journal.ts";
import { insertRows, type Layout, PENDING, randomId } from "./layout.ts";
import { literal } from "./quote.ts";

/** A little more than the largest batch, so that the usual transaction stays in memory. */
const MOST_BUFFERED_BYTES = 16 * 1024 * 1024;
/** More of a table's rows than this cost less in a draft, where they are written once, than in the journal. */
const MOST_JOURNALED_BYTES = 2 * 1024 * 1024;
const TABLES_AT_ONCE = 4;

/**
 * Gives ClickHouse a transaction. Rows wait in memory, or in a partition that no view shows. The commit is one write to
 * the journal, with the checkpoint and the statements that publish the rows. If they fail, the next run repeats them.
 */
export class Transaction {
  /** What the commit writes to the journal. */
  readonly entries = new Map<string, string>();
  /** The name of its partition. */
  pending = "";
  /** Both by storage table. */
  readonly #buffered = new Map<string, { readonly layout: Layout; readonly data: Buffer[] }>();
  readonly #spilled = new Set<string>();
  readonly #purged = new Set<string>();
  #bytes = 0;

  constructor(
    private readonly client: Client,
    private readonly journal: Journal,
  ) {
    this.#reset();
  }

  /** Takes over from any earlier run, and completes its last commit. */
  async recover(): Promise<void> {
    // A table that has gone meanwhile is found to lack its last version if it comes back.
    for (const { sql, data } of await this.journal.takeOver()) await this.client.run(sql, data).catch(ignoreMissing);
  }

  /** Null removes the entry. */
  set(key: string, value: unknown): void {
    this.entries.set(key, value === null ? "" : JSON.stringify(value));
  }

  async get<Value>(key: string): Promise<Value | undefined> {
    const unsaved = this.entries.get(key);
    if (unsaved === undefined) return this.journal.get<Value>(key);
    return unsaved === "" ? undefined : (JSON.parse(unsaved) as Value);
  }

  /** `data` holds lines from `formatRow`. */
  async add(layout: Layout, data: Buffer): Promise<void> {
    if (!this.#buffered.get(layout.storage)?.data.push(data))
      this.#buffered.set(layout.storage, { layout, data: [data] });
    this.#bytes += data.length;
    if (this.#bytes > MOST_BUFFERED_BYTES) await inTurns([...this.#buffered.keys()], (storage) => this.spill(storage));
  }

  /** Moves a table's rows from memory to the transaction's partition, where a query can see them. */
  async spill(storage: string): Promise<void> {
    const buffered = this.#buffered.get(storage);
    if (!buffered) return;
    this.#buffered.delete(storage);
    this.#bytes -= lengthOf(buffered.data);
    await this.insert(storage, insertRows(buffered.layout, this.pending), buffered.data);
  }

  /** Runs a statement that adds rows to the transaction's partition. */
  async insert(storage: string, sql: string, data?: readonly Buffer[]): Promise<void> {
    await this.spill(storage);
    this.#spilled.add(storage);
    await this.client.run(sql, data);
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
    const steps: Statement[][] = [];
    // One statement publishes all of a table's rows, so that a truncate comes together with the rows that followed it.
    for (const storage of this.#spilled) {
      await this.spill(storage);
      const rows = `select * from ${storage} where ${PENDING} = ${literal(this.pending)}`;
      const publish = `insert into ${storage} select * replace ('' as ${PENDING}) from (${rows})`;
      steps.push([publish, dropPartition(storage, this.pending)].map((sql) => ({ sql, data: [] })));
    }
    const purges = Array.from(this.#purged, (table) => ({ sql: `optimize table ${table} final`, data: [] }));
    try {
      await inTurns([...this.#buffered.values()], async ({ layout, data }) => {
        steps.push(await this.#stepsToPublish(layout, data));
      });
      await this.journal.write(this.entries, [...steps.flat(), ...purges]);
      this.#reset();
      await inTurns(steps, async (statements) => {
        for (const { sql, data } of statements) await this.client.run(sql, data);
      });
      for (const { sql } of purges) await this.client.run(sql);
    } catch (error) {
      // Any further write would replace the stored statements. The next run also drops the drafts.
      this.client.close();
      throw error;
    }
  }

  async rollback(): Promise<void> {
    const drops = Array.from(this.#spilled, (storage) => dropPartition(storage, this.pending));
    this.#reset();
    for (const drop of drops) await this.client.run(drop).catch(ignoreMissing);
  }

  /** Of the partitions that a table was found to have, drops those that this pipeline's earlier runs left. */
  async dropAbandoned(storage: string, partitions: readonly string[]): Promise<void> {
    const abandoned = partitions.filter((name) => name.startsWith(this.#prefix) && name !== this.pending);
    // They were listed before this check, so none of them is a later run's.
    if (abandoned.length > 0) await this.journal.fence();
    for (const name of abandoned) await this.client.run(dropPartition(storage, name));
  }

  async #stepsToPublish(layout: Layout, data: readonly Buffer[]): Promise<Statement[]> {
    if (lengthOf(data) <= MOST_JOURNALED_BYTES) return [{ sql: insertRows(layout, ""), data }];
    const draft = draftName(this.journal.pipeline.instance);
    await this.client.run(`create table ${draft} as ${layout.storage}`);
    await this.client.run(insertRows({ ...layout, storage: draft }, ""), data);
    // Attaching only links the draft's files. Without SYNC, the server would keep the draft's links for minutes.
    const statements = [
      `alter table ${layout.storage} attach partition '' from ${draft}`,
      `drop table if exists ${draft} sync`,
    ];
    return statements.map((sql) => ({ sql, data: [] }));
  }

  get #prefix(): string {
    return `${this.journal.pipeline.instance}-`;
  }

  #reset(): void {
    for (const each of [this.entries, this.#buffered, this.#spilled, this.#purged]) each.clear();
    this.#bytes = 0;
    this.pending = this.#prefix + randomId();
  }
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
