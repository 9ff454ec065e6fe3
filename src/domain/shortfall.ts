// Where the pipeline does not carry the structure, a cutover must find out what the destination still lacks.

import type { SourceStructure, StructureItem } from "./structure.ts";

export type Subject = Pick<StructureItem, "kind" | "name">;

export const UNLOGGED_TABLE = "unlogged table";

/** A destination's side. It takes the structures that its `StructureDestination` accepts. */
export interface ShortfallReader {
  /**
   * Called as each run connects. If a source of this form cannot tell later what it has gained, this notes once what
   * prepared tables lack already. `compare` is called only then.
   */
  noteStart(form: string, compare: () => Promise<readonly StructureItem[]>, signal: AbortSignal): Promise<void>;
  /** `began` is `Handover.began`. */
  read(structure: SourceStructure, began: string | undefined, signal: AbortSignal): Promise<Shortfall>;
  /** The data that no log carries, and that differs between the ends. */
  lackingData(structure: SourceStructure, signal: AbortSignal): Promise<Subject[]>;
}

export interface Shortfall {
  /** As in `StructureReport`. */
  readonly items: readonly StructureItem[];
  /** What the source has gained since the pipeline began, and prepared tables lack. */
  readonly gained: readonly Subject[];
}

export function isLacking({ state }: StructureItem): boolean {
  return state === "missing" || state === "different";
}
