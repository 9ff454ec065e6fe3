import type { StoredCopy } from "../../domain/checkpoint.ts";
import type { CopyLanes } from "../../domain/destination.ts";
import type { OwnedTable } from "../../domain/ownership.ts";
import type { Write } from "../../domain/table-writer.ts";
import type { Target } from "../../domain/table.ts";
import { crashPoint } from "../crash-point.ts";
import type { FrameHeader } from "../frames/format.ts";

/** Fewer bytes are not worth the lanes' further round trips. */
const LEAST_BYTES = 512 * 1024;

/** What the destination has committed. */
export interface CommittedProgress {
  readonly checkpoint: { readonly frame: number };
  copyOf(tableId: string): StoredCopy | null;
}

/**
 * Hands a large table's copied rows to the destination's lanes, which commit them ahead of the checkpoint.
 *
 * That is safe because all earlier changes are committed, so the rows are the source's as of the checkpoint. After a
 * crash the stream keeps them current, as it does the rows that were copied before, and the copy writes them again as
 * upserts. So the committed state must say that the copy has begun and overlaps.
 */
export class CopyAhead {
  /** The last frame that the lanes have committed. */
  #lastFrame = -1;

  constructor(
    private readonly lanes: CopyLanes,
    private readonly progress: CommittedProgress,
    private readonly tableOf: (target: Target) => OwnedTable,
  ) {}

  /** `writes` are the folded frames. Resolves to false, having written nothing, if the transaction must take them. */
  async tryCommit(frames: readonly { readonly header: FrameHeader }[], writes: readonly Write[]): Promise<boolean> {
    const [write] = writes;
    if (writes.length !== 1 || (write?.kind !== "insert" && write?.kind !== "upsert")) return false;
    const { target } = write;
    const rows = (write.kind === "insert" && write.binary?.map(({ bytes }) => bytes)) || write.rows;
    const table = this.tableOf(target);
    const copy = this.progress.copyOf(target.id);
    const previous = frames[0]!.header.number - 1;
    const mayGoAhead =
      (previous === this.progress.checkpoint.frame || previous === this.#lastFrame) &&
      copy?.overlaps === true &&
      copy.cursor !== null &&
      frames.every(({ header }) => header.events === 0 || (header.copy && header.copy.round === copy.round)) &&
      target.key.length > 0 &&
      !table.sweeping &&
      !table.keptRows &&
      rows.reduce((sum, { length }) => sum + length, 0) >= LEAST_BYTES;
    if (!mayGoAhead || !(await this.lanes.tryCommit(write, table))) return false;
    this.#lastFrame = frames.at(-1)!.header.number;
    crashPoint("ahead-of-checkpoint");
    return true;
  }
}
