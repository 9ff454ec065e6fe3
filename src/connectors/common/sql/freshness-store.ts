import type { FreshnessStore } from "../../../domain/destination.ts";
import { type Finding, finding, toFlowError } from "../../../domain/errors.ts";
import type { SqlConnection } from "./connection.ts";
import type { OwnTables } from "./dialect.ts";

type Session = SqlConnection & { script(statements: string): Promise<unknown> };

/**
 * Keeps a pipeline's row in the table `freshness`. The table holds no row's values, so that reports may be given the
 * right to read it. It is made at the first write, since earlier releases did not have it.
 */
export class SqlFreshnessStore implements FreshnessStore {
  #hasRow = false;
  #countedRevision: number | null = null;

  constructor(
    private readonly own: OwnTables,
    private readonly connection: Session,
    private readonly ensureTable: () => Promise<void>,
  ) {}

  async record(time: number | null, deadLetterRevision: number): Promise<Finding | null> {
    const { dialect, pipeline, instance, ours } = this.own;
    const table = dialect.ownTable("freshness");
    const insert = `${table} (instance, pipeline_id) values (${instance}, ${dialect.literal(pipeline.id)})`;
    // Both engines' sessions are in UTC.
    const asOf = dialect.literal(time === null ? null : new Date(time).toISOString().replace("T", " ").slice(0, -1));
    const pending = `select count(*) from ${dialect.ownTable("dead_letters")} where ${ours} and pending is not null`;
    const count = deadLetterRevision === this.#countedRevision ? "" : `, dead_letters = (${pending})`;
    try {
      if (!this.#hasRow) await this.ensureTable();
      await this.connection.script(`${this.#hasRow ? "" : `${dialect.insertIfAbsent(insert)};`}
        update ${table} set current_as_of = ${asOf}${count} where ${ours}`);
      [this.#hasRow, this.#countedRevision] = [true, deadLetterRevision];
      return null;
    } catch (error) {
      if (this.connection.closed) throw error;
      // The rows matter more than this table, so a refusal does not end the run.
      [this.#hasRow, this.#countedRevision] = [false, null];
      return finding(
        "warning",
        "destination.freshness-unwritten",
        null,
        `${table} cannot be written, so it does not show how current the copy is: ${toFlowError(error).message}`,
        `Let the URL's user create and write ${table}. SyncFlow keeps trying.`,
      );
    }
  }
}
