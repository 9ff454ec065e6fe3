import { FlowError } from "../../../../domain/errors.ts";
import { sameTable, type TableName } from "../../../../domain/table-name.ts";
import type { Connection } from "../../connection.ts";
import type { Comparison } from "../plan/comparison.ts";
import type { Step } from "../plan/plan.ts";
import { type Entry, isIndex } from "../read/structure.ts";
import { indexingLargeTable } from "./indexes.ts";
import { Workers, type WorkersParts } from "./workers.ts";

const WATCH_MS = 100;
const CANCEL_IF_IN_THE_WAY = `select pg_cancel_backend($1)
  where $2 or exists (select from pg_locks where not granted and $1 = any (pg_blocking_pids(pid)))`;

const OTHER_INDEXES = `select from pg_index join pg_class c on c.oid = indexrelid
  where indrelid in (select unnest($1::oid[])) and indexrelid not in (select unnest($2::oid[]))
    and relname not in (select unnest($3::name[]))`;

/** Anything else, such as a function of the user's, may read a table that is yet to be copied. */
const READS_NO_ROWS = new Set(["EXTENSION", "COLLATION"]);

/**
 * Builds the indexes of copied tables, one at a time, while other tables are still being copied. A build keeps writes
 * out of its table, so it gives up as soon as anyone waits for it. The levelling then does whatever is left.
 */
export class EarlyIndexes {
  /** Each resolves to whether the index was built. */
  readonly begun = new Map<Entry, Promise<boolean>>();
  #isStopped = false;
  #givesUp = false;

  constructor(
    private readonly parts: WorkersParts,
    /** The two ends before any of these builds. */
    readonly comparison: Comparison,
    private readonly steps: readonly Step[],
  ) {}

  async run(copied: AsyncIterable<TableName>): Promise<void> {
    const tables = copied[Symbol.asyncIterator]();
    let next = await tables.next();
    if (next.done || this.#isStopped) return;
    await Workers.use(this.parts, async (workers) => {
      const [builder] = await workers.openOthers(1);
      for (; builder && !next.done && !this.#isStopped; next = await tables.next())
        await this.#index(next.value, builder, workers.main);
    });
  }

  /** No build begins after this. */
  stop(): void {
    this.#isStopped = true;
  }

  /** After `stop`: ends the build that is under way. */
  async giveUp(): Promise<void> {
    this.#givesUp = true;
    await Promise.all(this.begun.values());
  }

  /** Whether one of the tables has got an index from someone else, as it does from the writer at its first change. */
  findsOtherIndexes(connection: Connection, tables = this.comparison.destination.relations): Promise<boolean> {
    const known = this.comparison.destination.entries.flatMap(({ part }) => part?.index ?? []);
    const dumped = tables.filter((table) => this.comparison.destination.entryOf(table)).map(({ oid }) => oid);
    const own = Array.from(this.begun.keys(), ({ part }) => part!.name);
    return connection.findsRows(OTHER_INDEXES, [dumped, known, own]);
  }

  async #index(table: TableName, builder: Connection, watcher: Connection): Promise<void> {
    const present = this.comparison.destination.relations.filter((relation) => sameTable(relation, table));
    if (await this.findsOtherIndexes(watcher, present)) return;
    for (const step of this.steps.filter(({ entry }) => mayComeEarly(entry, table))) {
      if (this.#isStopped) return;
      const built = this.#buildGivingWay(indexingLargeTable(step), builder, watcher);
      this.begun.set(step.entry, built);
      if (!(await built)) return;
    }
  }

  async #buildGivingWay({ sql }: Step, builder: Connection, watcher: Connection): Promise<boolean> {
    const watch = (): void => {
      if (watcher.idle || watcher.closed)
        watcher.query(CANCEL_IF_IN_THE_WAY, [builder.pid, this.#givesUp]).catch(builder.close);
    };
    const timer = setInterval(watch, WATCH_MS);
    try {
      await builder.script(sql);
      return true;
    } catch (error) {
      if (error instanceof FlowError) return false;
      throw error;
    } finally {
      clearInterval(timer);
    }
  }
}

/**
 * A partition's index may not, since one that the writer makes on its table would adopt it. Nor may a deferrable key's,
 * which would be checked at once until it becomes that key.
 */
function mayComeEarly(entry: Entry, table: TableName): boolean {
  const { host, part, needs } = entry;
  if (!isIndex(entry) || !part || host?.relation?.kind !== "r" || !sameTable(host.relation, table)) return false;
  if (host.relation.bound !== null || part.definition?.includes(" DEFERRABLE")) return false;
  return needs.every((needed) => needed === host || READS_NO_ROWS.has(needed.kind));
}
