import type { BatchCommit } from "../../../../domain/table-writer.ts";
import { asciiJson } from "../../../common/sql/dialect.ts";
import { prunedBelow } from "../../../common/sql/state-store.ts";
import type { Statement } from "../../round-trip.ts";

// The statements around the rows of a batch that begins and commits in one round trip. They store what `SqlStateStore`
// would, but are prepared, and raise an error where it would look at a reply.

/** The COMMIT is on its way already, so the batch must not wait behind a lock: it could commit long after a stop. */
const LOCK_TIMEOUT = "200ms";

const BEGIN = ["begin", "set constraints all deferred"].map(prepared);
const FENCE = `with fence as (
    update syncflow.checkpoints set checkpoint = $4 where instance = $1 and epoch = $2 and letter_revision = $3 returning 1)
  select 1 / count(*) from fence`;
const LIMIT_WAITS = prepared(`set local lock_timeout = '${LOCK_TIMEOUT}'`);
const RANGE = "insert into syncflow.processed_events values ($1, $2, $3, $4, $5, $6, now())";
const PRUNE = "delete from syncflow.processed_events where instance = $1 and first_frame < $2";
const COUNTS = `update syncflow.table_states set event_count = ($2::jsonb ->> table_id)::bigint
  where instance = $1 and table_id = any (array(select jsonb_object_keys($2::jsonb)))`;
const COMMIT = prepared("commit");

export function openingStatements(
  instance: string,
  epoch: number,
  { update, deadLetterRevision }: BatchCommit,
): Statement[] {
  const fence = withValues(FENCE, instance, epoch, deadLetterRevision, asciiJson(update.checkpoint));
  return [...BEGIN, LIMIT_WAITS, fence];
}

export function closingStatements(instance: string, { update: { range, eventCounts } }: BatchCommit): Statement[] {
  const statements: Statement[] = [];
  if (range) {
    const { firstFrame, lastFrame, firstPosition, lastPosition, events } = range;
    statements.push(withValues(RANGE, instance, firstFrame, lastFrame, firstPosition, lastPosition, events));
    const below = prunedBelow(range);
    if (below !== null) statements.push(withValues(PRUNE, instance, below));
  }
  if (eventCounts.size > 0)
    statements.push(withValues(COUNTS, instance, JSON.stringify(Object.fromEntries(eventCounts))));
  return [...statements, COMMIT];
}

function prepared(text: string): Statement {
  return { text, prepared: true };
}

function withValues(text: string, ...values: readonly (string | number)[]): Statement {
  return { text, prepared: true, values: () => values.map(String) };
}
