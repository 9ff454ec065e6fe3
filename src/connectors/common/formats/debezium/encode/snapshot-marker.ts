import type { Change } from "../../../../../domain/change.ts";

/** The `source.snapshot` of a copy's first or last row. Null for any other. A row that is both counts as Debezium has it. */
export function edgeMarker({ copy }: Change<unknown>, ordinal: number): string | null {
  const first = copy?.first?.ordinal === ordinal ? copy.first : null;
  const last = copy?.last?.ordinal === ordinal ? copy.last : null;
  if (last?.ofAll) return "last";
  if (first?.ofAll) return "first";
  return last ? "last_in_data_collection" : first && "first_in_data_collection";
}
