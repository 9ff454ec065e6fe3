// ClickHouse has no locks and no compare-and-set, so the fence is made of inserts and reads. Each run has its own copy
// of the pipeline's entries. A new run first announces its epoch, and then copies its predecessor's entries. An old
// run first writes, and then looks for a later epoch. If it sees none, the new run's copy will have that write. If it
// sees one, it does nothing more, and only the copy decides whether the write counts.

import { fenced } from "../../domain/destination-errors.ts";
import { FlowError } from "../../domain/errors.ts";
import type { PipelineIdentity } from "../../domain/pipeline.ts";
import { OWN_TABLES_FORMAT } from "../common/sql/dialect.ts";
import type { Client } from "./client.ts";
import { ignoreMissing } from "./errors.ts";
import { DURABLE } from "./layout.ts";
import { identifier, listOf, literal } from "./quote.ts";

export const STATE = "syncflow_state";
/** Entries with such a key belong to no pipeline, and outlast the one that wrote them. */
export const LAYOUT = "layout:";
/** The entry with the pipeline's id. It is written last at a takeover, so it shows that a run's copy is whole. */
export const PIPELINE = "pipeline";
/** Entries with such a key may be large, so they are read only by `fetch`. To `get` and `read`, their value is null. */
export const BODY = "letter:";
/** The entry with the last commit's statements, until they are known to have run. */
const REDO = "redo";

/** By key. An empty value removes the entry. */
type Entries = ReadonlyMap<string, string>;

/** Running it twice, or late, changes nothing. */
export interface Statement {
  readonly sql: string;
  readonly data: readonly Buffer[];
}

/** One run's entries in the table `syncflow_state`. No one else writes them, so they are read once and kept in memory. */
export class Journal {
  /** What follows FROM, for this run's entries. More conditions can be added. */
  readonly #from: string;
  readonly #entries = new Map<string, string>();
  readonly #instance: string;
  readonly #obsolete = new Set<string>();
  /** How many writes this run has made. */
  #step = 0;
  /** Removes the earlier runs' entries while this run starts. The first write waits for it, and gets its failure. */
  #tidying = Promise.resolve();

  constructor(
    private readonly client: Client,
    readonly pipeline: PipelineIdentity,
    private readonly epoch: number,
  ) {
    this.#instance = literal(pipeline.instance);
    this.#from = `${STATE} final prewhere instance = ${this.#instance} and epoch = ${epoch} where value != ''`;
  }

  /** Resolves to the statements of the last commit, which may not have run. They must, before any other write. */
  async takeOver(): Promise<Statement[]> {
    const { client, epoch, pipeline } = this;
    const ours = `instance = ${this.#instance}`;
    if (await client.findsRows(`${STATE} where ${ours} and epoch >= ${epoch}`)) throw fenced();
    await client.run(`insert into ${STATE} select ${this.#instance}, ${epoch}, 'epoch', '', 0`);
    await client.run(`insert into ${STATE} select instance, ${epoch}, key, value, 0 from ${STATE} final
      prewhere ${ours} and epoch = (select max(epoch) from ${STATE} where ${ours} and key = '${PIPELINE}')
      where value != '' and key != '${PIPELINE}'`);
    await this.#insert([[PIPELINE, [Buffer.from(pipeline.id)]]]);
    const [entries, redo] = await Promise.all([
      client.rows<Record<"key" | "kept", string>>(
        `select key, if(startsWith(key, '${BODY}'), 'null', value) as kept from ${this.#from} and key != '${REDO}'`,
      ),
      client.run(`select value from ${this.#from} and key = '${REDO}' format RawBLOB`),
    ]);
    this.#tidying = removeEntries(client, pipeline, epoch);
    this.#tidying.catch(() => {});
    for (const { key, kept } of entries) this.#entries.set(key, kept);
    return parseRedo(redo);
  }

  /** `unsaved` has entries that count as if they were written. */
  get<Value>(key: string, unsaved?: Entries): Value | undefined {
    const value = unsaved?.get(key) ?? this.#entries.get(key);
    return value ? (JSON.parse(value) as Value) : undefined;
  }

  /** As `get`, for the entries whose keys have this prefix. They come by the rest of the key, numbers in their order. */
  read<Value>(prefix: string, unsaved?: Entries): Map<string, Value> {
    const keys = [...this.#entries.keys(), ...(unsaved?.keys() ?? [])].filter((key) => key.startsWith(prefix));
    const found = new Map<string, Value>();
    for (const key of keys.toSorted((a, b) => a.length - b.length || (a < b ? -1 : 1))) {
      const value = this.get<Value>(key, unsaved);
      if (value !== undefined) found.set(key.slice(prefix.length), value);
    }
    return found;
  }

  async fetch<Value>(keys: readonly string[]): Promise<Value[]> {
    const rows = await this.client.rows<{ value: string }>(
      `select value from ${this.#from} and key in ${listOf(keys)}`,
    );
    return rows.map(({ value }) => JSON.parse(value) as Value);
  }

  /** Stores all of it or nothing. Once it resolves, every later run will find it. */
  async write(entries: Entries, redo: readonly Statement[] = []): Promise<void> {
    const all = new Map([...Array.from(this.#obsolete, (key) => [key, ""] as const), ...entries]);
    this.#obsolete.clear();
    await this.#insert([
      ...Array.from(all, ([key, value]) => [key, [Buffer.from(value)]] as const),
      [REDO, formatRedo(redo)],
    ]);
    for (const [key, value] of all) {
      if (value === "") this.#entries.delete(key);
      else this.#entries.set(key, key.startsWith(BODY) ? "null" : value);
    }
  }

  /** Removes the entries with the next write. */
  forget(...keys: string[]): void {
    for (const key of keys) this.#obsolete.add(key);
  }

  /** Fails if a later run has taken over, or if the server has lost any of this run's writes. */
  async fence(): Promise<void> {
    const [row] = await this.client.rows<{ latest: [number, number] }>(`select ${this.#latest()} as latest`);
    const [epoch, step] = row!.latest;
    if (epoch > this.epoch) throw fenced();
    if (epoch === this.epoch && step === this.#step) return;
    throw new FlowError(
      "destination.lost",
      "the destination no longer has this run's last commit: it was restored, or the URL leads to several servers.",
      "Let the URL lead to one server. After a restore, resync the pipeline.",
    );
  }

  #latest(): string {
    return `(select tuple(max(epoch), argMax(step, (epoch, step))) from ${STATE} where instance = ${this.#instance})`;
  }

  // The condition keeps a new checkpoint out of a database that was restored a moment ago.
  async #insert(entries: readonly (readonly [key: string, value: readonly Buffer[]])[]): Promise<void> {
    const isShared = `startsWith(key, '${LAYOUT}')`;
    const rows = entries.flatMap(([key, value]) => [...withLength([Buffer.from(key)]), ...withLength(value)]);
    try {
      await this.#tidying;
      await this.client.run(
        `insert into ${STATE} select if(${isShared}, '', ${this.#instance}), if(${isShared}, 0, ${this.epoch}), key, value,
           if(${isShared}, value = '', ${this.#step + 1})
         from input('key String, value String') where ${this.#latest()} = (${this.epoch}, ${this.#step}) format RowBinary`,
        [Buffer.concat(rows)],
      );
      this.#step++;
      await this.fence();
    } catch (error) {
      // The write may have happened, and only a new run can find out.
      this.client.close();
      throw error;
    }
  }
}

export async function createOwnTables(client: Client): Promise<void> {
  const state = `${identifier(client.address.database)}.${STATE}`;
  // The view holds no row's values. As its definer's, it can be read without any right to the entries.
  await client.run(`create table if not exists ${STATE} (instance String, epoch UInt64, key String, value String, step UInt64)
    engine ReplacingMergeTree(step) partition by (instance, epoch) order by (instance, epoch, key)
    settings ${DURABLE}, old_parts_lifetime = 10, index_granularity_bytes = 1048576 comment '${OWN_TABLES_FORMAT}'`);
  await client.run(`create view if not exists syncflow_freshness sql security definer as
    select instance, anyIf(value, key = '${PIPELINE}') as pipeline_id,
      fromUnixTimestamp64Milli(toInt64OrNull(anyIf(value, key = 'current')), 'UTC') as current_as_of,
      countIf(startsWith(key, 'pending:') and value != '') as dead_letters
    from ${state} final prewhere (key in ('${PIPELINE}', 'current') or startsWith(key, 'pending:'))
      and (instance, epoch) in (select instance, max(epoch) from ${state} where key = '${PIPELINE}' group by instance)
    group by instance`);
}

/** Removes the entries of the pipeline's runs below `epoch`, the oldest first. */
export async function removeEntries(client: Client, pipeline: PipelineIdentity, epoch = Infinity): Promise<void> {
  const instance = literal(pipeline.instance);
  const runs = await client.rows<{ epoch: number }>(
    `select distinct epoch from ${STATE} where instance = ${instance} order by epoch`,
  );
  for (const run of runs)
    if (run.epoch < epoch) await client.run(`alter table ${STATE} drop partition (${instance}, ${run.epoch})`);
}

/** Reads entries of any pipeline. The function that it gives takes the instance, which is empty for a layout. */
export async function readEntries(client: Client, keys: readonly string[]) {
  const select = `select instance, key, argMax(value, (epoch, step)) as latest from ${STATE}
    where key in ${listOf(keys)} group by instance, key having latest != ''`;
  const rows =
    keys.length > 0
      ? await client.rows<Record<"instance" | "key" | "latest", string>>(select).catch(ignoreMissing)
      : [];
  const values = new Map(rows?.map(({ instance, key, latest }) => [`${instance} ${key}`, latest]));
  return (instance: string, key: string): string | undefined => values.get(`${instance} ${key}`);
}

/** A line of JSON with each statement and the length of its data, and then all the data. */
function formatRedo(statements: readonly Statement[]): Buffer[] {
  if (statements.length === 0) return [];
  const header = JSON.stringify(statements.map(({ sql, data }) => [sql, lengthOf(data)]));
  return [Buffer.from(`${header}\n`), ...statements.flatMap(({ data }) => data)];
}

function parseRedo(redo: Buffer): Statement[] {
  let at = redo.indexOf("\n") + 1;
  const header = at > 0 ? (JSON.parse(redo.toString("utf8", 0, at)) as [string, number][]) : [];
  return header.map(([sql, length]) => ({ sql, data: [redo.subarray(at, (at += length))] }));
}

/** A String in the format RowBinary, whose lengths have seven bits to a byte. */
function withLength(parts: readonly Buffer[]): Buffer[] {
  const bytes: number[] = [];
  let rest = lengthOf(parts);
  for (; rest > 127; rest >>>= 7) bytes.push((rest & 127) | 128);
  return [Buffer.from([...bytes, rest]), ...parts];
}

function lengthOf(parts: readonly Buffer[]): number {
  return parts.reduce((sum, { length }) => sum + length, 0);
}
