import { setTimeout as sleep } from "node:timers/promises";
import type { ValueFilter } from "../../domain/cascade.ts";
import { type Finding, FlowError, isKind } from "../../domain/errors.ts";
import type { Row } from "../../domain/row.ts";
import {
  type BatchCommit,
  MovesNeeded,
  type SetWriter,
  type Write,
  type WriteRules,
} from "../../domain/table-writer.ts";
import type { Target } from "../../domain/table.ts";
import { asText } from "../frames/reader.ts";
import type { TableKeeper } from "../tables/table-keeper.ts";
import { Fold } from "./fold.ts";
import { Narrowing } from "./narrowing.ts";
import { deleteKeys } from "./table-fold.ts";
import { UnfitValues } from "./unfit-values.ts";
import { endOfGroup, type RoutedChange, rowByRow, type SingleRows, type WritePath } from "./write-path.ts";

const CONTENTION_TRIES = 5;
const CONTENTION_PAUSE_MS = 50;

const INCOMPLETE = new FlowError(
  "destination.row-incomplete",
  "the change leaves out an unchanged large value, and the destination has no earlier row to take it from.",
  "Resync the table. REPLICA IDENTITY FULL at the source makes every change carry all values.",
);

/** Writes into a database: changes are folded into sets, and a rejected batch is split until the bad rows are found. */
export class SetPath implements WritePath {
  constructor(
    private readonly writer: SetWriter,
    readonly tables: TableKeeper,
    private readonly unfit: UnfitValues,
  ) {}

  async rulesFor(target: Target): Promise<WriteRules> {
    return this.writer.rulesFor(this.tables.tableOf(target));
  }

  async write(changes: readonly RoutedChange[], singleRows: SingleRows): Promise<void> {
    if (changes.length === 0) return;
    if (changes.some((change) => singleRows.needs(change)) || (await this.#tryFolded(changes, false)))
      await this.split(changes, singleRows);
  }

  /**
   * For changes that cannot be written together. Folding reorders changes, which can break a unique index, as when two
   * rows swap an e-mail address. Splitting the batch restores the source's order, so those rows succeed.
   */
  async split(changes: readonly RoutedChange[], singleRows: SingleRows): Promise<void> {
    const rows = rowByRow(changes.map((change) => asText(change, change.table.target)));
    const narrowing = new Narrowing();
    for (let at = 0; at < rows.length;) {
      let end = endOfGroup(rows, at, narrowing.next, singleRows);
      const whole = withWholeTruncates(rows, at, end, singleRows);
      if (!narrowing.fails(whole - at)) end = whole;
      if (end - at <= 1) {
        if (await singleRows.write(rows[at++]!)) narrowing.written(1);
        else narrowing.rejected();
      } else if (await this.#tryFolded(rows.slice(at, end), true)) {
        narrowing.failed(end - at);
      } else {
        narrowing.written(end - at);
        at = end;
      }
    }
  }

  tryWrite(change: RoutedChange): Promise<FlowError | null> {
    return this.unfit.tryWrite(change, (fit) => this.#tryFolded([fit], true));
  }

  /** Resolves to the rejection, if there is one. Then nothing was written. */
  async tryWriteSets(writes: readonly Write[]): Promise<FlowError | null> {
    for (let tries = 1; ; tries++) {
      try {
        await this.writer.write(writes, this.tables.tableOf);
        return null;
      } catch (error) {
        if (isKind(error, "rejected")) return error;
        if (!isKind(error, "contention") || tries >= CONTENTION_TRIES) throw error;
        await sleep(CONTENTION_PAUSE_MS * tries);
      }
    }
  }

  get keepsNoRows(): boolean {
    return this.writer.keepsNoRows === true;
  }

  get commitsBatches(): boolean {
    return this.writer.commitBatch !== undefined;
  }

  /** See `SetWriter.commitBatch`. No transaction may be open. */
  async commitBatch(writes: readonly Write[], commit: BatchCommit): Promise<boolean> {
    return (await this.writer.commitBatch?.(writes, this.tables.tableOf, commit)) ?? false;
  }

  latestRow(target: Target, key: readonly number[], values: Row): Promise<Row | null> {
    return this.writer.latestRow(this.tables.tableOf(target), key, values);
  }

  findRows(target: Target, key: readonly number[], filters: readonly ValueFilter[], limit: number): Promise<Row[]> {
    return this.writer.findRows(this.tables.tableOf(target), key, filters, limit);
  }

  async removeRow(target: Target, key: string): Promise<void> {
    await this.tryWriteSets([deleteKeys(target, [key])]);
  }

  warnings(): readonly Finding[] {
    return [...this.writer.warnings(), ...this.tables.warnings(), ...this.unfit.warnings()];
  }

  async #tryFolded(changes: readonly RoutedChange[], upsertsOnly: boolean): Promise<FlowError | null> {
    if (changes.some(isIncomplete)) return INCOMPLETE;
    try {
      return await this.tryWriteSets(new Fold(upsertsOnly).add(changes).finish());
    } catch (error) {
      if (!(error instanceof MovesNeeded)) throw error;
      for (const { table } of changes) if (table.target === error.target) table.movesInPlace = true;
      return this.#tryFolded(changes, upsertsOnly);
    }
  }
}

export function isIncomplete({ operation, partial }: RoutedChange): boolean {
  return partial && operation === "insert";
}

/** Moves the end of a group so that it does not lie between tables that were truncated together. */
function withWholeTruncates(rows: readonly RoutedChange[], start: number, end: number, singleRows: SingleRows): number {
  const joined = (at: number): boolean => rows[at - 1]?.operation === "truncate" && rows[at]?.operation === "truncate";
  if (end === start) return end;
  let [low, high] = [end, end];
  while (low > start && joined(low)) low--;
  while (joined(high) && !singleRows.needs(rows[high]!)) high++;
  return low > start ? low : high;
}
