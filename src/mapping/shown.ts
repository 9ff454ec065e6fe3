import type { Transform } from "../domain/pipeline.ts";

/** What shows of a document in which some keys are hidden: more than any mask leaves, and less than all. */
export const ALL_BUT_KEYS = Number.MAX_SAFE_INTEGER;

export function keysOf(transform: Transform): readonly string[] | undefined {
  return "keys" in transform ? transform.keys : undefined;
}

/** How many of a value's last characters the transform leaves, or of each key's value if it names keys. */
export function charactersLeft(transform: Transform): number {
  if (transform.type === "mask") return transform.keepLast ?? 0;
  if (transform.type === "remove") return -1;
  return transform.type === "hash" || transform.type === "constant" ? 0 : Infinity;
}

/** How many of a value's last characters show after the transforms. Infinity if they hide nothing. */
export function shownAfter(transforms: readonly Transform[]): number {
  return Math.min(...transforms.map((transform) => (keysOf(transform) ? ALL_BUT_KEYS : charactersLeft(transform))));
}
