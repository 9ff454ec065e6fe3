import type { Cut } from "../../domain/cut.ts";
import type { Finding } from "../../domain/errors.ts";
import type { SourceTable } from "../../domain/source-table.ts";
import { type CopyEvent, isAwaitingCopy, nextCopyState } from "../tables/copy-state.ts";
import type { Planner } from "../tables/planner.ts";
import type { CapturedTable } from "./captured-table.ts";
import { sealCursor } from "./cursor-seal.ts";
import { howToReread } from "./decisions.ts";
import { RepeatedCopies } from "./repeated-copies.ts";
import type { TableIndex } from "./table-index.ts";
import { cannotCopy, historyGap } from "./table-warnings.ts";

/** Decides when a captured table is copied or has rows read again, and keeps each copy's progress. */
export class TableCopies {
  readonly #repeats = new RepeatedCopies();
  #steps = 0;

  constructor(
    private readonly index: TableIndex,
    private readonly planner: Planner,
    private readonly logOnly: boolean,
    private readonly warn: (warning: Finding) => void,
  ) {}

  /** Grows whenever a copy gets further. Null while no table is owed one. */
  get steps(): number | null {
    return this.index.needOfCut() === "copy" ? this.#steps : null;
  }

  warnings(): Finding[] {
    return this.#repeats.warnings();
  }

  /** The table's next copy counts as its first, and so may start over. */
  forgetRepeats(table: CapturedTable): void {
    this.#repeats.forget(table);
  }

  /** Every change of a copy's state goes through here. */
  advance(table: CapturedTable, event: CopyEvent): void {
    const copy = nextCopyState(table.copy, event);
    if (copy === table.copy) return;
    this.#repeats.note(table, copy);
    // A copy that begins again goes to the back, so that it cannot keep the other tables from their turns.
    if (table.copy.name === "copying" && isAwaitingCopy(copy)) this.index.loseTurn(table);
    // A copy from the start brings every row, so none has to be read again or deleted by its key.
    if (isAwaitingCopy(copy)) table.rereads.clear();
    this.index.update(table, isAwaitingCopy(copy) ? { copy, extraKeys: [] } : { copy });
  }

  /** A copy that is under way starts over once. A cause that comes again may keep coming, so the copy then goes on first. */
  recopy(table: CapturedTable): void {
    if (table.copy.name !== "copying" || !this.#repeats.has(table)) return this.startOver(table);
    this.advance(table, { type: "rowsMissed", now: Date.now() });
  }

  /** `cursor` covers the new rows, and what is left of a copy that is under way. */
  copyPart(table: CapturedTable, cursor: string): void {
    this.advance(table, { type: "partNeeded", cursor: sealCursor(table.plan!, cursor), now: Date.now() });
  }

  /** The log does not tell what happened to the table. A copy restores its rows, but not the changes in between. */
  invalidate(table: CapturedTable): void {
    this.recopy(table);
    this.warnOfGap(table);
  }

  /** As `invalidate`, but the table's changes go on arriving, under columns that the source may have had to guess. */
  outdate(table: CapturedTable, current: SourceTable): void {
    // A guess cannot be trusted to show that a hidden column has another name.
    if (table.plan) this.planner.checkRenames(table.source.shape, current.shape);
    // An outbox's events are sent as they were logged, and a copy would only repeat them.
    if (!this.planner.outboxOf(table.source.shape)) this.recopy(table);
  }

  /**
   * The table to compare `current` with. A copy removes a lost partition's rows only where `copyRemovesRows`.
   * Elsewhere it would only repeat the remaining rows. A copy that is under way ends first.
   */
  passOverLostParts(table: CapturedTable, current: SourceTable, cut: Cut): SourceTable {
    const { source, copy } = table;
    const lostPart = source.parts?.some((part) => !current.parts?.includes(part));
    if (!lostPart) return source;
    if (this.planner.outboxOf(source.shape)) return cut.withoutLostParts?.(source, current) ?? source;
    this.warnOfGap(table);
    const { shape } = source;
    // A reader replaces a table without a key by its new copy.
    const needsCopy =
      !this.planner.needsEveryChange(shape) || this.planner.copyRemovesRows(shape) || shape.key.length === 0;
    if (needsCopy && copy.name !== "copying") return source;
    if (needsCopy) this.invalidateAfterCopy(table);
    return cut.withoutLostParts?.(source, current) ?? source;
  }

  /** As `invalidate`, but a copy that is under way ends first. */
  invalidateAfterCopy(table: CapturedTable): void {
    if (table.copy.name === "streaming") this.warnOfGap(table);
    this.advance(table, { type: "recopyNeededAfterwards", now: Date.now() });
  }

  /** Has the row with this key, as the source spells it, read at the next cut. */
  reread(table: CapturedTable, key: string): void {
    const { copy, source, rereads } = table;
    const how = howToReread({ copy, hasKey: source.shape.key.length > 0, listedKeys: rereads.size });
    if (how === "recopy") this.recopy(table);
    if (how !== "list-key") return;
    rereads.add(key);
    this.index.update(table, {});
  }

  rereadsDone(table: CapturedTable): void {
    table.rereads.clear();
    this.index.update(table, {});
  }

  setExtraKeys(table: CapturedTable, extraKeys: readonly string[]): void {
    this.index.update(table, { extraKeys });
  }

  countCopied(table: CapturedTable, copied: number, estimated: number): void {
    this.#steps++;
    this.index.update(table, { copied, estimated });
  }

  warnOfGap({ source }: CapturedTable): void {
    if (this.planner.needsEveryChange(source.shape)) this.warn(historyGap(source.shape));
  }

  startOver(table: CapturedTable): void {
    if (this.logOnly) this.warn(cannotCopy(table.source.shape));
    else this.advance(table, { type: "recopyNeeded", now: Date.now() });
  }
}
