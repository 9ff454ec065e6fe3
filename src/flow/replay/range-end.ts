import { inputError } from "../../domain/input-error.ts";
import { formatMoment, formatOrdinal, POSITION_LENGTH, MOMENT_LENGTH } from "../../domain/position.ts";
import type { ChangeRange, KeptChange } from "../../domain/replay.ts";
import { parseMicroseconds } from "../../values/time/rfc3339.ts";
import { isChange, type Step } from "../frames/format.ts";

const ORDINAL_LENGTH = POSITION_LENGTH - MOMENT_LENGTH;

/** Whether a step lies past the end of a replay. `passed` is the position of the last change ahead of the step. */
export type IsPastEnd = (step: Step, passed: string) => boolean;

/**
 * The end that `before` or `through` gives a replay. It lies between two transactions, also where they have the same
 * commit time. `lastChange` finds the newest kept change of a range.
 */
export async function findRangeEnd(
  { before, through }: ChangeRange,
  lastChange: (range: ChangeRange) => Promise<KeptChange | undefined>,
): Promise<IsPastEnd> {
  const position = before ?? through;
  if (position === undefined) return () => false;
  const transaction = position.slice(0, -ORDINAL_LENGTH);
  const lastOfIt = await lastChange({ through: transaction + "f".repeat(ORDINAL_LENGTH) });
  if (!lastOfIt?.position.startsWith(transaction)) {
    const fix = "Copy the position from a change that is still kept.";
    throw inputError("http.bad-range", `no kept change has the position ${position}`, fix);
  }
  const includesIt = before === undefined;
  const last = includesIt ? lastOfIt : await lastChange({ before: transaction + formatOrdinal(0) });
  const lastTime = parseMicroseconds(lastOfIt.committedAt)! - (includesIt ? 0 : 1);
  const isPast = (moment: string): boolean => (includesIt ? moment > transaction : moment >= transaction);
  return (step, passed) => {
    if (isChange(step)) return isPast(formatMoment(step.moment));
    if (step.operation === "cascade") return isPast(formatMoment(step.origin.moment));
    // What happens to a whole table has no position, so after the last change only its time can place it.
    return passed >= (last?.position ?? "") && step.at > lastTime;
  };
}
