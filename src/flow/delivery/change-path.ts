import type { CopyBound } from "../../domain/change.ts";
import type { Finding, FlowError } from "../../domain/errors.ts";
import type { Row } from "../../domain/row.ts";
import type { ChangeStateStore } from "../../domain/state-store.ts";
import type { ChangeWriter, PartialWrite, WriteRules } from "../../domain/table-writer.ts";
import type { Target } from "../../domain/table.ts";
import type { DestinationTables } from "../tables/table-keeper.ts";
import { Narrowing } from "./narrowing.ts";
import { UnfitValues } from "./unfit-values.ts";
import { endOfGroup, type RoutedChange, rowByRow, type SingleRows, type WritePath } from "./write-path.ts";

/** Bounds the rows that are encoded again after each rejection. */
const ROWS_PER_TRY = 1000;

/** Writes into something that takes every change in order, and has no tables. */
export class ChangePath implements WritePath {
  readonly tables: DestinationTables;

  constructor(
    private readonly writer: ChangeWriter,
    state: ChangeStateStore,
    private readonly unfit: UnfitValues,
  ) {
    const remember = async (target: Target): Promise<void> => state.saveTarget(target.id, target);
    const nothing = async (): Promise<void> => {};
    this.tables = {
      target: (tableId) => state.target(tableId),
      define: remember,
      restore: remember,
      forget: async (tableId) => state.saveTarget(tableId, null),
      expect: nothing,
      startCopy: nothing,
      finishCopy: nothing,
    };
  }

  async rulesFor(): Promise<WriteRules> {
    return { keepsOrder: true, movesInPlace: false };
  }

  // What was accepted cannot be taken back, so after a rejection the writing goes on from the rejected row.
  async write(changes: readonly RoutedChange[], singleRows: SingleRows): Promise<void> {
    if (changes.length === 0) return;
    let partial: PartialWrite | null = null;
    if (!changes.some((change) => singleRows.needs(change)) && !(partial = await this.#send(changes))) return;
    const rows = rowByRow(changes);
    const narrowing = new Narrowing();
    for (let at = 0; at < rows.length;) {
      if (partial || singleRows.needs(rows[at]!)) {
        narrowing.written(partial?.written ?? 0);
        at += partial?.written ?? 0;
        if (await singleRows.write(rows[at++]!, partial?.rejection)) narrowing.written(1);
        else narrowing.rejected();
        partial = null;
      } else {
        const end = endOfGroup(rows, at, Math.min(narrowing.next, ROWS_PER_TRY), singleRows);
        if ((partial = await this.#send(rows.slice(at, end)))) continue;
        narrowing.written(end - at);
        at = end;
      }
    }
  }

  markCopy(target: Target, bound: CopyBound): Promise<void> {
    return this.writer.markCopy(target, bound);
  }

  tryWrite(change: RoutedChange): Promise<FlowError | null> {
    return this.unfit.tryWrite(change, async (fit) => (await this.#send([fit]))?.rejection ?? null);
  }

  async latestRow(): Promise<null> {
    return null;
  }

  async findRows(): Promise<Row[]> {
    return [];
  }

  async removeRow(): Promise<void> {}

  warnings(): readonly Finding[] {
    return [...this.writer.warnings(), ...this.unfit.warnings()];
  }

  #send(changes: readonly RoutedChange[]): Promise<PartialWrite | null> {
    return this.writer.write(changes, ({ target }) => target);
  }
}
