import type { DefinitionChange } from "../domain/edit-plan.ts";
import type { ReplayEffect } from "../domain/replay.ts";
import { counted } from "../lib/counts.ts";
import type { DeadLetterReply } from "../protocol/dead-letters.ts";
import type { ChartState } from "../protocol/history.ts";
import type { StatusReply } from "../protocol/status.ts";

/** The names of the innermost active states. */
export function activeStates(state: ChartState = {}): string[] {
  return typeof state === "string" ? [state] : Object.values(state).flatMap(activeStates);
}

export function describeChange({ path, from, to }: DefinitionChange): string {
  if (from === null) return `+ ${path}: ${to}`;
  return to === null ? `- ${path}: ${from}` : `~ ${path}: ${from} -> ${to}`;
}

/** Sums up a replay or a discard, as in `2 dead letters replayed, 1 dead letter rejected again`. */
export function countOutcomes(deadLetters: readonly DeadLetterReply[]): string {
  const outcomes = deadLetters.map(({ status }) => (status === "pending" ? "rejected again" : status));
  return [...new Set(outcomes)]
    .map((outcome) => `${counted(outcomes.filter((each) => each === outcome).length, "dead letter")} ${outcome}`)
    .join(", ");
}

export const REPLAY_EFFECTS: Readonly<Record<ReplayEffect, string>> = {
  created: "It is created.",
  filled: "It is empty, and is filled.",
  overwritten: "Rows that the changes reach are overwritten or deleted. The others stay.",
  replaced: "Its rows are removed, and the replay's take their place.",
  refused: "The replay is refused.",
  sent: "Its changes are sent as records.",
};

/** Whether a replay removes or overwrites rows that this table of its destination holds. */
export function touchesRows({ effect }: { readonly effect: ReplayEffect }): boolean {
  return effect === "overwritten" || effect === "replaced";
}

/** The cause of the lag, unless it only repeats the status or the phase. */
export function heldUpBy({ status, error, lag: { cause } }: StatusReply): StatusReply["lag"]["cause"] {
  if (!cause || cause.code === "pipeline.copying" || cause.code === `pipeline.${status.toLowerCase()}`) return null;
  return status === "FAILED" && cause.code === error?.code ? null : cause;
}
