import { isAscii } from "node:buffer";
import { FlowError } from "../../../domain/errors.ts";
import { formatTableName } from "../../../domain/table-name.ts";
import type { RowWrite } from "../../../domain/table-writer.ts";
import type { Connection } from "../connection.ts";
import { ER, hasErrno } from "../errors.ts";
import { LoadFile } from "./load-file.ts";
import type { OpenTable } from "./open-table.ts";
import type { Check, Script } from "./script.ts";

/** For fewer rows, the server's request for the file costs more than LOAD DATA saves. */
const LEAST_ROWS = 500;
const LEAST_ROWS_PER_ROUND_TRIP_MS = 700;
/** LOAD DATA would take a row beyond max_allowed_packet, which could then not be read back. */
const LISTS_PER_RUN = 4;

/** Adds many rows with LOAD DATA LOCAL, which takes the server half the time of an INSERT. */
export class Loader {
  /** Unset until the server has been asked once. */
  #allowed: boolean | undefined;

  constructor(private readonly connection: Connection) {}

  /** Loads the rows after the statements in `script`. False if nothing was written, and the rows are left to an INSERT. */
  async load(script: Script, table: OpenTable, { rows, count }: Pick<RowWrite, "rows" | "count">): Promise<boolean> {
    const small = rows.every(({ length }) => length <= LISTS_PER_RUN * script.listLength);
    // MySQL's JSON parser does not always keep a number exact. See `jsonSql`.
    const exact = table.written.length > 0 && table.written.every(({ column }) => column.kind !== "json");
    const least = Math.max(LEAST_ROWS, LEAST_ROWS_PER_ROUND_TRIP_MS * this.connection.roundTripMs);
    if (this.#allowed === false || count < least || !small || !exact) return false;
    // The server reads a charset of single bytes faster.
    const text = statement(table, rows.every(isAscii) ? "ascii" : "utf8mb4");
    const [file, check] = [new LoadFile(table).parts(rows), requireAll(table, count)];
    if (this.#allowed && script.isAttempt) {
      await script.add(text, check, file);
      return true;
    }
    // By itself, so that a refusal costs no other statement.
    await script.finish();
    const [result] = await this.connection.script(text, [file]).catch(ignoreRefusal);
    if (result) check.verify(result);
    return (this.#allowed = result !== undefined);
  }
}

function ignoreRefusal(error: unknown): [] {
  if (!hasErrno(error, ...ER.loadRefused)) throw error;
  return [];
}

/**
 * Even in strict mode LOAD DATA skips or changes a bad row with only a warning. Splitting the batch finds the row, since
 * small sets go by INSERT, which gives a real error.
 */
function requireAll({ target }: OpenTable, count: number): Check {
  return {
    verify({ warnings, affected }) {
      if (warnings === 0 && affected === count) return;
      throw new FlowError(
        "destination.row-rejected",
        `${formatTableName(target)} does not take all of the rows as they are.`,
        "SyncFlow looks for the rows at fault.",
      );
    },
    sql: `@@warning_count = 0 and row_count() = ${count}`,
  };
}

function statement({ name: table, written, fills }: OpenTable, charset: string): string {
  const variable = (place: number): string => `@syncflow_${place}`;
  const targets = written.map(({ name, codec, place }) => (codec.loaded ? variable(place) : name));
  const assignments = [
    ...written.flatMap(({ name, codec, place }) => (codec.loaded ? `${name} = ${codec.loaded(variable(place))}` : [])),
    ...fills.map(({ name, value }) => `${name} = ${value}`),
  ];
  return `load data local infile 'syncflow' into table ${table} character set ${charset} (${targets.join()})
    ${assignments.length > 0 ? `set ${assignments.join()}` : ""}`;
}
