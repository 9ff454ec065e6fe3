import type { ErrorCode } from "../../domain/error-catalogue.ts";
import type { SourceSession } from "../../domain/source.ts";
import type { CapturedTables } from "../capture/captured-tables.ts";
import type { DeliveryProgress } from "../delivery/delivery-progress.ts";

/** With one of these warnings, a table that belongs to the copy gets none of its changes. */
const NOT_CAPTURED = new Set<ErrorCode>(["source.identity-waiting", "source.table-unpublished"]);

/**
 * Whether some table is not current however far the stream has come: it is suspended, owed a copy, or not captured.
 * Capture learns of that before the destination does, and of its end too, so both are asked.
 */
export function hasTableBehind(
  source: Pick<SourceSession, "warnings">,
  captured: Pick<CapturedTables, "suspended" | "needOfCut">,
  delivered: Pick<DeliveryProgress, "phase" | "hasSuspended">,
): boolean {
  return (
    delivered.phase === "snapshot" ||
    delivered.hasSuspended ||
    captured.suspended.size > 0 ||
    captured.needOfCut() === "copy" ||
    source.warnings().some(({ code }) => NOT_CAPTURED.has(code))
  );
}
