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
  where exists (select from pg_locks where not granted and $1 = any (pg_blocking_pids(pid)))`;

/**
 * Builds the indexes of copied tables, one at a time, while other tables are still being copied. A build keeps writes
 * out of its table, so it gives up as soon as anyone waits for it. The levelling then does whatever is left.
 */
export class EarlyIndexes {
  /** Each resolves to whether the index was built. */
  readonly begun = new Map<Entry, Promise<boolean>>();
  #isStopped = false;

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

  async #index(table: TableName, builder: Connection, watcher: Connection): Promise<void> {
    for (const step of this.steps.filter(({ entry }) => isIndexOf(table, entry))) {
      if (this.#isStopped) return;
      const built = buildGivingWay(indexingLargeTable(step), builder, watcher);
      this.begun.set(step.entry, built);
      if (!(await built)) return;
    }
  }
}

/**
 * A partition's index is left out, since one that the writer makes on its table would adopt it. So is a deferrable key's,
 * which would be checked at once until it becomes that key.
 */
function isIndexOf(table: TableName, entry: Entry): boolean {
  const relation = entry.host?.relation;
  if (entry.part?.definition?.includes(" DEFERRABLE")) return false;
  return isIndex(entry) && relation?.kind === "r" && relation.bound === null && sameTable(relation, table);
}

async function buildGivingWay({ sql }: Step, builder: Connection, watcher: Connection): Promise<boolean> {
  const watch = (): void => {
    if (watcher.idle || watcher.closed) watcher.query(CANCEL_IF_IN_THE_WAY, [builder.pid]).catch(builder.close);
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
