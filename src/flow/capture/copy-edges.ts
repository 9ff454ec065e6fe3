import type { CapturedTable } from "./captured-table.ts";
import type { CapturedTables } from "./captured-tables.ts";
import type { FrameSender } from "./frame-sender.ts";

/**
 * Marks the first and last row of each table's copy, and of all the copies that are due together, as Debezium's records
 * tell them. That a row is the last shows only afterwards, so it is marked only if its frame is still open by then.
 */
export class CopyEdges {
  /** One of the copies that are due has sent a row. */
  #begun: boolean;
  #latest: { readonly table: CapturedTable; readonly ordinal: number; readonly frame: number; ends?: true } | null =
    null;

  constructor(
    private readonly tables: Pick<CapturedTables, "awaitingCut">,
    private readonly sender: Pick<FrameSender, "lastFrame" | "markEdge">,
  ) {
    this.#begun = [...tables.awaitingCut].some(({ copy }) => copy.name === "copying" && !copy.awaitsFirstRow);
  }

  /** Whether the open frame holds the latest copied row. */
  get holdsRow(): boolean {
    return this.#latest?.frame === this.sender.lastFrame;
  }

  rowsWritten(table: CapturedTable, ordinal: number, count: number, beginsTable: boolean): void {
    if (beginsTable) this.sender.markEdge("first", { ordinal, ofAll: !this.#begun });
    this.#begun = true;
    this.#latest = { table, ordinal: ordinal + count - 1, frame: this.sender.lastFrame };
  }

  /** Call it once the table's state says so. `isWhole` is false for a copy that has no end to mark. */
  copyEnded(table: CapturedTable, isWhole: boolean): void {
    const latest = this.holdsRow ? this.#latest : null;
    if (latest?.table === table && isWhole) latest.ends = true;
    const ofAll = !this.#anyIsDue();
    if (latest?.ends) this.sender.markEdge("last", { ordinal: latest.ordinal, ofAll });
    if (ofAll) this.#begun = false;
  }

  #anyIsDue(): boolean {
    for (const { copy } of this.tables.awaitingCut) if (copy.name !== "streaming") return true;
    return false;
  }
}
