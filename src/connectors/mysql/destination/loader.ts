import { FlowError } from "../../../domain/errors.ts";
import { formatTableName } from "../../../domain/table-name.ts";
import type { RowWrite } from "../../../domain/table-writer.ts";
import type { Connection } from "../connection.ts";
import { ER, hasErrno } from "../errors.ts";
import { LoadFile } from "./load-file.ts";
import type { OpenTable } from "./open-table.ts";
import type { Script } from "./script.ts";

/** For fewer rows, the two extra round trips cost more than LOAD DATA saves. */
const LEAST_ROWS = 500;
const LEAST_ROWS_PER_ROUND_TRIP_MS = 700;
/** LOAD DATA would take a row beyond max_allowed_packet, which could then not be read back. */
const LISTS_PER_RUN = 4;

/** Adds many rows with LOAD DATA LOCAL, which takes the server half the time of an INSERT. */
export class Loader {
  #refused = false;

  constructor(private readonly connection: Connection) {}

  /** Loads the rows after the statements in `script`. False if nothing was written, and the rows are left to an INSERT. */
  async load(script: Script, table: OpenTable, { rows, count }: Pick<RowWrite, "rows" | "count">): Promise<boolean> {
    const small = rows.every(({ length }) => length <= LISTS_PER_RUN * script.listLength);
    // MySQL's JSON parser does not always keep a number exact. See `jsonSql`.
    const exact = table.written.length > 0 && table.written.every(({ column }) => column.kind !== "json");
    const least = Math.max(LEAST_ROWS, LEAST_ROWS_PER_ROUND_TRIP_MS * this.connection.roundTripMs);
    if (this.#refused || count < least || !small || !exact) return false;
    await script.finish();
    const result = await this.connection.load(statement(table), new LoadFile(table).parts(rows)).catch(this.#giveUp);
    if (!result) return false;
    // Even in strict mode it skips or changes a bad row with only a warning. Splitting the batch finds the row, since
    // small sets go by INSERT, which gives a real error.
    if (result.warnings === 0 && result.affected === count) return true;
    throw new FlowError(
      "destination.row-rejected",
      `${formatTableName(table.target)} does not take all of the rows as they are.`,
      "SyncFlow looks for the rows at fault.",
    );
  }

  readonly #giveUp = (error: unknown): null => {
    if (!hasErrno(error, ...ER.loadRefused)) throw error;
    this.#refused = true;
    return null;
  };
}

function statement({ name: table, written, fills }: OpenTable): string {
  const variable = (place: number): string => `@syncflow_${place}`;
  const targets = written.map(({ name, codec, place }) => (codec.loaded ? variable(place) : name));
  const assignments = [
    ...written.flatMap(({ name, codec, place }) => (codec.loaded ? `${name} = ${codec.loaded(variable(place))}` : [])),
    ...fills.map(({ name, value }) => `${name} = ${value}`),
  ];
  return `load data local infile 'syncflow' into table ${table} character set utf8mb4 (${targets.join()})
    ${assignments.length > 0 ? `set ${assignments.join()}` : ""}`;
}
