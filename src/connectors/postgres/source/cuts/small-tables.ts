import type { TablesReader } from "../../../../domain/cut.ts";
import type { WholeSum } from "../../../../domain/key-range.ts";
import type { Shape } from "../../../../domain/table.ts";
import type { Connection } from "../../connection.ts";
import { SUM_METHOD, sumQuery, WHOLE_READ_SETTINGS } from "../../key-ranges.ts";
import type { Relation } from "../catalog/relations.ts";
import { copyStatement, sendsBinary } from "./page-reader.ts";
import { rowsQuery } from "./ranges.ts";
import { type Sizes, type TableLocks, UNLOCK } from "./table-locks.ts";

/** The most relations that are locked together. */
export const MOST_LEAVES = 200;

/** A table, or some of its partitions. */
export interface Leaves {
  readonly shape: Shape;
  readonly leaves: readonly Relation[];
}

/** Reads many small tables whole, in the round trips that one would take. Those that do not fit are passed over. */
export class SmallTables {
  constructor(
    private readonly connection: Connection,
    private readonly locks: TableLocks,
  ) {}

  /** Resolves to those that were copied. */
  async copy<Table extends Leaves>(
    tables: readonly Table[],
    maxBytes: number,
    reader: TablesReader<Table>,
  ): Promise<readonly Table[]> {
    return this.#withFitting(tables, maxBytes, async (chosen) => {
      const copies = chosen.flatMap((table) => table.leaves.map((leaf) => ({ table, leaf })));
      const statements = copies.map(({ table, leaf }) =>
        copyStatement(table.shape, leaf, "true", sendsBinary(this.connection, reader.takesBinary?.(table))),
      );
      let current = 0;
      // The server releases the locks as soon as it has sent the last row, even if delivery is slow to take it.
      await this.connection.copyOut([...statements, UNLOCK].join("; "), {
        maxRows: reader.maxRows,
        take: (rows) => reader.take(copies[current]!.table, rows),
        async copyEnded() {
          const { table } = copies[current++]!;
          if (copies[current]?.table !== table) await reader.ended(table);
        },
      });
      return chosen;
    });
  }

  /** By table id. */
  async sum(tables: readonly Leaves[], maxBytes: number): Promise<Map<string, WholeSum>> {
    const sums = await this.#withFitting(tables, maxBytes, async (chosen) => {
      const queries = chosen.map(({ shape, leaves }) => sumQuery(`(${rowsQuery(shape, leaves)}) live`));
      const results = (await this.connection.script([WHOLE_READ_SETTINGS, ...queries].join("; "))).slice(
        -chosen.length,
      );
      return chosen.map(({ shape }, at) => [shape.id, { ...results[at]!.rows[0], method: SUM_METHOD }] as const);
    });
    return new Map<string, WholeSum>(sums);
  }

  async #withFitting<Table extends Leaves, Result>(
    tables: readonly Table[],
    maxBytes: number,
    work: (chosen: readonly Table[]) => Promise<readonly Result[]>,
  ): Promise<readonly Result[]> {
    const candidates = within(tables, MOST_LEAVES, ({ leaves }) => leaves.length || Infinity);
    const all = candidates.flatMap(({ leaves }) => leaves);
    const results = await this.locks.withUnchanged(all, async (sizes) => {
      const chosen = within(candidates, maxBytes, (table) => bytesOf(table, sizes));
      return chosen.length > 0 ? work(chosen) : [];
    });
    return results === "changed" ? [] : results;
  }
}

function bytesOf({ leaves }: Leaves, sizes: Sizes): number {
  return leaves.reduce((sum, { oid }) => sum + (sizes.get(oid)?.bytes ?? Infinity), 0);
}

/** Takes each item, in order, that still fits into the budget. */
function within<Item>(items: readonly Item[], budget: number, costOf: (item: Item) => number): Item[] {
  const taken: Item[] = [];
  let left = budget;
  for (const item of items) {
    const cost = costOf(item);
    if (cost > left) continue;
    taken.push(item);
    left -= cost;
  }
  return taken;
}
