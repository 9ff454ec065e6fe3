import { parseExactTime } from "../parts/exact-time.ts";
import type { Query } from "../state/address.ts";

const INCOMPLETE = "Give a date and a time, as in 2026-03-14 09:30.";

/** What the Changes page is narrowed to. The list and the replay both go by it. */
export interface Range {
  readonly table: string | undefined;
  readonly since: string | undefined;
  readonly until: string | undefined;
  /** Why a field cannot be used. While there is one, nothing may be sent: a missing bound would widen the range. */
  readonly problems: { readonly since?: string; readonly until?: string } | undefined;
}

export function rangeIn(query: Query): Range {
  const [since, until] = [query.since, query.until].map((text) => (text ? parseExactTime(text) : undefined));
  const problems = {
    ...(since === null && { since: INCOMPLETE }),
    ...(until === null && { until: INCOMPLETE }),
    ...(since && until && since > until && { until: "This is earlier than the start of the range." }),
  };
  return {
    table: query.table,
    since: since ?? undefined,
    until: until ?? undefined,
    problems: Object.keys(problems).length > 0 ? problems : undefined,
  };
}
