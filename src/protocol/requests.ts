// The schemas of the API's queries and bodies. A pipeline's definition has its own, in config/definition.
import * as Schema from "effect/Schema";
import { inputError } from "../domain/input-error.ts";
import { isPosition } from "../domain/position.ts";
import type { ChangeRange } from "../domain/replay.ts";
import { DurationText, Flag, rule, wholeNumber } from "../lib/fields.ts";
import { parseDuration } from "../lib/units.ts";
import { parseMicroseconds } from "../values/time/rfc3339.ts";
import { DeadLetterReply } from "./dead-letters.ts";
import { QualifiedTable, TableList, TablePattern } from "./names.ts";
import type { PipelineInput } from "./pipelines.ts";

export const DEFAULT_LIMIT = 1000;
const DEFAULT_TIMEOUT = "60s";
const MAX_TIMEOUT_MS = 7 * 24 * 3_600_000;
const optional = Schema.optionalKey;

export const PageQuery = Schema.Struct({
  after: optional(wholeNumber(0, Number.MAX_SAFE_INTEGER)),
  limit: optional(wholeNumber(1, 10_000)),
});

const Timeout = DurationText.check(
  rule((text) => (parseDuration(text) ?? 0) <= MAX_TIMEOUT_MS, "at most 7d", "Ask again when it has passed."),
);

export const TimeoutQuery = Schema.Struct({ timeout: optional(Timeout) });

export function timeoutMs({ timeout = DEFAULT_TIMEOUT }: typeof TimeoutQuery.Type): number {
  return parseDuration(timeout)!;
}

/** `tables` is the most tables of a pipeline that get series of their own. */
export const MetricsQuery = Schema.Struct({ tables: optional(wholeNumber(0, 1_000_000)) });

export const ForceQuery = Schema.Struct({ force: optional(Flag) });

export const DeleteQuery = Schema.Struct({ ...ForceQuery.fields, finish: optional(Flag) });

export const CutoverQuery = Schema.Struct({
  ...TimeoutQuery.fields,
  ...ForceQuery.fields,
  freeze: optional(Flag),
  reverse: optional(Flag),
});

export const TableQuery = Schema.Struct({ table: optional(QualifiedTable) });

export const ReplayDeadLettersQuery = Schema.Struct({ ...TableQuery.fields, ...ForceQuery.fields });

export const DeadLettersQuery = Schema.Struct({
  ...TableQuery.fields,
  status: optional(DeadLetterReply.fields.status),
  ...PageQuery.fields,
  before: PageQuery.fields.after,
});

const Position = Schema.String.check(rule(isPosition, "a position", "Copy one from the pipeline's changes."));

const Time = Schema.String.check(
  rule((text) => parseMicroseconds(text) !== null, "a time with its zone", "Write it as 2026-03-14T09:30:00Z."),
);

const RANGE_FIELDS = {
  after: optional(Position),
  before: optional(Position),
  through: optional(Position),
  since: optional(Time),
  until: optional(Time),
};

export function rangeOf(given: Readonly<Partial<Record<keyof typeof RANGE_FIELDS, string>>>): ChangeRange {
  const [since, until] = [given.since, given.until].map((at) => (at === undefined ? at : parseMicroseconds(at)!));
  if (since !== undefined && until !== undefined && since > until)
    throw inputError("http.bad-range", "since is later than until", "Swap the two.");
  const { after, before, through } = given;
  if (before !== undefined && through !== undefined)
    throw inputError("http.bad-range", "before and through both end the range", "Give only one of them.");
  return { after, before, through, since, until };
}

export const ChangesQuery = Schema.Struct({
  ...RANGE_FIELDS,
  table: optional(TablePattern),
  order: optional(Schema.Literals(["oldest", "newest"])),
  limit: PageQuery.fields.limit,
});

export const ResyncBody = Schema.Struct({ tables: optional(TableList) });

export const VerifyBody = Schema.Struct({ tables: optional(TableList), repair: optional(Schema.Boolean) });

/** A replay's body without its `destination`, whose schema depends on the connectors. The route adds that field. */
export const ReplayOptions = Schema.Struct({
  ...RANGE_FIELDS,
  tables: optional(TableList),
  skipRejected: optional(Schema.Boolean),
});
export type ReplayBody = typeof ReplayOptions.Type & Pick<PipelineInput, "destination">;
