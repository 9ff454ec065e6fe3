import { scaled, type Workload } from "./workload.ts";

export interface Backlog {
  readonly name: string;
  readonly tables: Workload["tables"];
  /** Statements that make the rows which are there before the backlog. */
  readonly stock?: readonly string[];
  /** Run in each destination after its first copy. */
  readonly indexes?: readonly string[];
  readonly transactions: number;
  readonly changesEach: number;
  /** The scale changes the size of each transaction, and not their number. */
  readonly scalesEach?: boolean;
  /** One transaction's statements, in which `turn` counts from 0 and `size` is its count of changes. */
  readonly statements: readonly string[];
}

/** Changes pile up while every copy is held; the time runs from its restart until the last of them is there. */
export function backlog({ name, tables, stock = [], indexes = [], statements, ...sizes }: Backlog): Workload {
  return {
    name,
    tables: { ...tables, finish: "id integer primary key" },
    async prepare(source, lanes, scale) {
      await source.run(...stock, "analyze");
      for (const { link, destination } of lanes) {
        await link.copy();
        await link.hold();
        await destination.run(...indexes, "vacuum analyze");
      }
      const count = scaled(sizes.transactions, sizes.scalesEach ? 1 : scale);
      const size = scaled(sizes.changesEach, sizes.scalesEach ? scale : 1);
      await source.run(
        // Only the making of the backlog is spared the waits; the last commit flushes it all.
        "set synchronous_commit = off",
        `do $$ declare turn bigint := 0; size constant bigint := ${size}; begin
           while turn < ${count} loop ${statements.join("; ")}; commit; turn := turn + 1; end loop;
         end $$`,
        "reset synchronous_commit",
        "vacuum analyze",
        "insert into finish values (1)",
      );
      return count * size;
    },
    async run({ link, destination }, signal) {
      await link.resume();
      await destination.until("exists (select from finish)", signal);
    },
  };
}
