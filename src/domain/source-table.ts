import type { Shape } from "./table.ts";

/** A table as its source knows it. It is stored with the checkpoint, and handed back to the source in later runs. */
export interface SourceTable {
  /** The ids of the table and its columns must stay the same when they are renamed. */
  readonly shape: Shape;
  /**
   * The source's own record of what the catalog said about the table, in any format. The flow only stores and compares
   * it. The source uses it later to tell how the table has changed.
   */
  readonly basis: string;
  /** For a partitioned table, the ids that its partitions would have as tables of their own, once detached. */
  readonly parts?: readonly string[];
}
