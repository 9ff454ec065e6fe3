// The statements around the rows of a batch that begins and commits in one round trip.
import type { BatchCommit } from "../../../domain/table-writer.ts";
import type { OwnTables } from "../../common/sql/dialect.ts";
import { progressStatements } from "../../common/sql/state-store.ts";
import type { Check, Script } from "./script.ts";

/** The COMMIT is on its way already, so the batch must not wait long behind a lock: it could commit after a stop. */
const LIMIT_WAITS = "set lock_wait_timeout = 1, innodb_lock_wait_timeout = 1";
export const USUAL_WAITS = "set lock_wait_timeout = default, innodb_lock_wait_timeout = 600";

// The error is never shown. The batch goes step by step, which tells a later run from dead letters that have changed.
const FENCE_HELD: Check = {
  verify({ affected }) {
    if (affected === 0) throw new Error("the checkpoint has another epoch or dead-letter revision");
  },
  sql: "row_count() > 0",
};

/** The update of the checkpoint comes first, since it is also the fence, and its lock keeps later runs out. */
export async function openBatch(script: Script, own: OwnTables, epoch: number, commit: BatchCommit): Promise<void> {
  await script.add(LIMIT_WAITS);
  for (const statement of ["begin", ...own.opening]) await script.add(statement);
  await script.add(
    `update ${own.dialect.ownTable("checkpoints")} set checkpoint = ${own.json(commit.update.checkpoint)}
     where ${own.ours} and epoch = ${epoch} and letter_revision = ${commit.deadLetterRevision}`,
    FENCE_HELD,
  );
}

export async function closeBatch(script: Script, own: OwnTables, { update }: BatchCommit): Promise<void> {
  for (const statement of progressStatements(own, update)) await script.add(statement);
  await script.add(USUAL_WAITS);
  await script.commit();
}
