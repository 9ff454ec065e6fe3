import { scaled, type Workload } from "./workload.ts";

export interface Backlog extends Pick<Workload, "name" | "tables" | "partitionBy" | "rounds"> {
  /** Statements that run before the first copy, for example to insert initial rows. */
  readonly setUp?: readonly string[];
  /** Statements that run in each destination after its first copy. */
  readonly indexes?: readonly string[];
  readonly transactions: number;
  readonly changesEach: number;
  /** If true, the scale changes the size of each transaction, and not their number. */
  readonly scalesEach?: boolean;
  /** One transaction's statements, in which `turn` counts from 0 and `size` is its count of changes. */
  readonly statements: readonly string[];
}

/** Changes pile up while replication is paused. The time runs from its restart until the last change arrives. */
export function backlog({
  name,
  tables,
  partitionBy,
  rounds,
  setUp = [],
  indexes = [],
  statements,
  ...sizes
}: Backlog): Workload {
  return {
    name,
    partitionBy,
    rounds,
    tables: { ...tables, finish: "id integer primary key" },
    async prepare(source, copies, scale) {
      await source.run(...setUp, "analyze");
      for (const { replication, destination } of copies) {
        await replication.copy();
        await replication.pause();
        await destination.run(...indexes, "vacuum analyze");
      }
      const count = scaled(sizes.transactions, sizes.scalesEach ? 1 : scale);
      const size = scaled(sizes.changesEach, sizes.scalesEach ? scale : 1);
      await source.run(
        // This only speeds up writing the backlog. The last commit is synchronous, and flushes all of it.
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
    async run({ replication, destination }, signal) {
      await replication.resume();
      await destination.until("exists (select from finish)", signal);
    },
  };
}
