import type { ChangeStream } from "../../domain/change-stream.ts";
import type { Checkpoint, StoredTable } from "../../domain/checkpoint.ts";
import { FlowError, isKind } from "../../domain/errors.ts";
import type { ResyncRequest } from "../../domain/pipeline-flow.ts";
import type { SourceTable } from "../../domain/source-table.ts";
import type { SourceSession } from "../../domain/source.ts";
import type { StateStore, StoredState } from "../../domain/state-store.ts";
import { copyDeadLetters } from "../dead-letters/copy-to-control.ts";
import type { FlowParts } from "../parts.ts";
import { awaitingRecopy, toStoredCopy } from "../tables/copy-state.ts";
import { isEditedFeed, loadForRun } from "./control-marks.ts";

export interface StartingPoint extends StoredState {
  readonly stream: ChangeStream;
  /** Those that no run has taken up yet. */
  readonly requests: readonly ResyncRequest[];
}

const NOTHING_STORED: StoredState = {
  checkpoint: { version: 1, frame: 0, generation: 0, offset: "", eventCount: 0, resync: 0 },
  tables: [],
};

/**
 * Finds where a run goes on. If changes are missing that no log can supply, it fails, unless a resync of every table was
 * asked for: then it starts over at a new place in the log.
 */
export async function findStartingPoint(
  source: SourceSession,
  state: StateStore,
  flow: FlowParts,
  logUnreadable: boolean,
): Promise<StartingPoint> {
  const { store } = flow;
  const { logOnly = false } = flow.source;
  // `copy` is the control database's copy of the checkpoint. It is written afterwards, so it can never be ahead.
  const [stored, copy] = await Promise.all([loadForRun(state, source, flow), store.loadOffset()]);
  // Their changes come again in this run, perhaps under a mapping that hides more.
  await store.removeExampleDeadLetters();
  const { checkpoint, tables, leftOut } = stored ?? NOTHING_STORED;
  const known = tables.map((table) => table.state.source);
  source.recallSelection?.(copy?.selection);
  if (flow.control.hadReverse?.()) source.skipReverse?.();
  const resync = Math.max(checkpoint.resync, copy?.resync ?? 0);
  const requests = await store.resyncRequests(resync);
  const wentBack = copy !== null && copy.frame > checkpoint.frame;
  const mayStartOver = requests.some((request) => request.tables === null);

  const openStream = async (offset: string, followed: readonly SourceTable[]): Promise<ChangeStream> => {
    const stream = await source.stream(offset, followed);
    if (isEditedFeed(flow)) await source.revision?.note(flow.control.revision);
    return stream;
  };

  let sameSource = true;
  if ((stored || wentBack) && !((logUnreadable || copy?.logUnreadable) && mayStartOver)) {
    try {
      if (wentBack) throw stored ? RESTORED : CHECKPOINT_MISSING;
      const stream = await openStream(checkpoint.offset, known);
      await copyDeadLetters(state, store);
      return { checkpoint, tables, leftOut, stream, requests };
    } catch (error) {
      if (!isKind(error, "fatal") || !mayStartOver) throw error;
      sameSource = error.code !== "source.replaced";
    }
  }

  const restarted = tables.map((table) => toBeCopiedAgain(table, sameSource, logOnly));
  const fresh: Checkpoint = {
    version: 1,
    frame: Math.max(checkpoint.frame, copy?.frame ?? 0),
    generation: Math.max(checkpoint.generation, copy?.generation ?? 0) + 1,
    offset: await source.startOver(checkpoint.offset, stored || copy ? known : undefined),
    eventCount: Math.max(checkpoint.eventCount, copy?.progress.eventCount ?? 0),
    resync,
    revision: flow.control.revision,
  };
  // A destination that went back has lost dead letters too, so their copy is made anew.
  if (state.committedDeadLetters || !stored) await store.clearDeadLetters();
  await copyDeadLetters(state, store);

  // The new offset and the need to copy every table again are committed together, so a crash cannot lose either.
  await state.begin();
  const states = new Map(restarted.map((table) => [table.state.source.shape.id, table.state]));
  const eventCounts = new Map(Object.entries(checkpoint.tableCounts ?? {}));
  await state.commit({ checkpoint: fresh, range: null, states, eventCounts });
  // The old tables' ids may mean nothing in the new log, so none is followed until the first cut.
  const stream = await openStream(fresh.offset, logOnly ? known : []);
  return { checkpoint: fresh, tables: restarted, leftOut, stream, requests };
}

function toBeCopiedAgain({ state, eventCount }: StoredTable, sameSource: boolean, logOnly: boolean): StoredTable {
  // Another database gives the same ids to other tables. A digest that matches no mapping has them found by name.
  const mapping = sameSource ? state.mapping : "";
  const copy = logOnly ? null : toStoredCopy(awaitingRecopy(Date.now()));
  return { state: { ...state, mapping, copy, rereads: [] }, eventCount };
}

const RESTORED = new FlowError(
  "destination.restored",
  "the destination's checkpoint is older than what was delivered to it: it was restored from a backup, or failed over.",
  "Ask for a resync, which copies every table again, then start the pipeline.",
);

const CHECKPOINT_MISSING = new FlowError(
  "destination.checkpoint-missing",
  "the destination has no checkpoint of this pipeline: it is another database, or was restored from an early backup.",
  "Point the pipeline at the database that it wrote to, or resync it to copy every table into this one.",
);
