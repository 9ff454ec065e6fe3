import type { TableState } from "../../domain/checkpoint.ts";
import { FlowError } from "../../domain/errors.ts";
import type { Shape } from "../../domain/table.ts";
import type { Planner } from "./planner.ts";

/** Why `shape` cannot be written beside `others`. Null if it can. */
export function whyTargetIsTaken(planner: Planner, others: readonly Shape[], shape?: Shape): FlowError | null {
  try {
    planner.checkTargets(shape ? [...others, shape] : others);
    return null;
  } catch (error) {
    if (error instanceof FlowError && error.code === "pipeline.target-shared") return error;
    throw error;
  }
}

/** A table keeps its place in the destination while it is suspended, unless it waits for that very place. */
export function holdsTarget({ suspended }: Pick<TableState, "suspended">): boolean {
  return suspended?.cause.code !== "pipeline.target-shared";
}
