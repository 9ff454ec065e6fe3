import type { DeadLetter, DeadLetterRequest, PendingDeadLetter } from "../../domain/dead-letter.ts";
import { isKind } from "../../domain/errors.ts";
import type { FlowStore } from "../../domain/pipeline-flow.ts";
import type { StateStore } from "../../domain/state-store.ts";
import { parseTableName, tableMatcher } from "../../domain/table-name.ts";
import { chunksOf } from "../../lib/chunks.ts";
import { withGrace, withScope } from "../../lib/signals.ts";
import { crashPoint } from "../crash-point.ts";
import { openChangeTopic, openOwnDestination } from "../delivery/open-destination.ts";
import type { WritePath } from "../delivery/write-path.ts";
import { capabilitiesOf, type FlowParts } from "../parts.ts";
import { loadIfControlIsCurrent } from "../run/control-marks.ts";
import { Planner } from "../tables/planner.ts";
import { copyDeadLetters } from "./copy-to-control.ts";
import { causeOf, DeadLetters } from "./dead-letters.ts";
import { lateRecords, type PublishLate } from "./late-records.ts";
import { replayDeadLetter } from "./replay.ts";

/** Delivery waits for each such transaction, so they are kept short. */
const DEAD_LETTERS_PER_TRANSACTION = 200;
/** After its caller has gone, a transaction has this long to commit, so that the control database learns its outcome. */
export const ABANDONED_GRACE_MS = 3000;

/** The means to work on a pipeline's dead letters: those of a run, or those opened for one request. */
export interface DeadLetterAccess {
  readonly state: StateStore;
  readonly deadLetters: DeadLetters;
  /** Null where the dead letters can only be discarded. */
  readonly path: WritePath | null;
  readonly publishLate: PublishLate;
  /** Runs `work` while no other transaction is open, so that no newer change can slip in before a replayed one. */
  inTurn<Result>(work: () => Promise<Result>): Promise<Result>;
}

type Action = (deadLetter: DeadLetter) => Promise<DeadLetter>;

/** Takes the chosen pending dead letters in order. Resolves to their ids, once the control database's copy is current. */
export async function replayOrDiscard(
  access: DeadLetterAccess,
  store: FlowStore,
  request: DeadLetterRequest,
): Promise<number[]> {
  const inTable = tableMatcher([request.table ?? "*"]);
  const ids = (await pendingDeadLetters(access))
    .filter(({ id, table }) => id === (request.id ?? id) && inTable(parseTableName(table)!))
    .map(({ id }) => id)
    .toSorted((a, b) => a - b);
  const done: number[] = [];
  try {
    for (const some of chunksOf(ids, DEAD_LETTERS_PER_TRANSACTION)) {
      // The next transaction may end with a closed connection, after which nothing can be copied.
      if (done.length > 0) await copyDeadLetters(access.state, store);
      done.push(...(await (request.action === "replay" ? replay(access, some) : update(access, some, discarded))));
    }
  } finally {
    await copyDeadLetters(access.state, store);
  }
  return done;
}

/** For a pipeline that has no run. `epoch` is drawn for this request, as one is for a run. */
export function replayOrDiscardWithoutRun(
  parts: FlowParts,
  request: DeadLetterRequest,
  epoch: number,
  outer: AbortSignal,
  abandoned: AbortSignal,
): Promise<number[]> {
  const overdue = new AbortController();
  const inTurn: DeadLetterAccess["inTurn"] = (work) =>
    withGrace(work, abandoned, ABANDONED_GRACE_MS, () => overdue.abort());
  return withScope(
    async (signal) => {
      // A pipeline that never ran has no dead letters, and its destination is left untouched.
      if (!(await parts.store.loadOffset())) return [];
      // Where the control database has the dead letters, they can be discarded while the destination is down.
      const needsDestination = request.action === "replay" || parts.destination.capabilities.takes === "sets";
      const { state, path } = needsDestination
        ? await inTurn(() => openOwnDestination(parts, epoch, signal))
        : { state: parts.store.stateStore(epoch), path: null };
      if (request.action === "replay") await loadIfControlIsCurrent(state, parts);
      const deadLetters = new DeadLetters(state, Infinity);
      const tap = request.action === "replay" ? await inTurn(() => openChangeTopic(parts, epoch, signal)) : null;
      const publishLate = lateRecords(tap, state, new Planner(parts.definition, capabilitiesOf(parts)));
      return replayOrDiscard({ state, deadLetters, path, publishLate, inTurn }, parts.store, request);
    },
    AbortSignal.any([outer, overdue.signal]),
  );
}

/** Those that are committed. */
export function pendingDeadLetters(access: DeadLetterAccess): Promise<PendingDeadLetter[]> {
  return access.inTurn(() => access.state.pendingDeadLetters());
}

async function discarded(deadLetter: DeadLetter): Promise<DeadLetter> {
  return { ...deadLetter, status: "discarded" };
}

// A deferred constraint rejects the commit, and that does not tell whose row it was. So the list is halved.
async function replay(access: DeadLetterAccess, ids: readonly number[]): Promise<number[]> {
  try {
    return await update(access, ids, async (deadLetter) => {
      const tried = await replayDeadLetter(access.path!, deadLetter);
      if (tried.status === "replayed") await access.publishLate(tried);
      return tried;
    });
  } catch (error) {
    if (!isKind(error, "rejected")) throw error;
    if (ids.length === 1)
      return update(access, ids, async (each) => ({
        ...each,
        replayCount: each.replayCount + 1,
        error: causeOf(error),
      }));
    const middle = ids.length >> 1;
    return [...(await replay(access, ids.slice(0, middle))), ...(await replay(access, ids.slice(middle)))];
  }
}

/** One transaction, for those of `ids` that are still pending. */
function update(access: DeadLetterAccess, ids: readonly number[], action: Action): Promise<number[]> {
  const { state, deadLetters } = access;
  return access.inTurn(async () => {
    try {
      await deadLetters.refresh(await state.begin());
      const pending = ids.filter((id) => deadLetters.pending.has(id));
      for (const id of pending) await deadLetters.save(await action(await deadLetters.get(id)));
      crashPoint("inside-letter-replay");
      await state.commit(null);
      return pending;
    } catch (error) {
      // A rollback only fails on a broken connection, which the first error has shown already.
      await state.rollback().catch(() => {});
      throw error;
    }
  });
}
