import { type Finding, finding, FlowError } from "../../domain/errors.ts";
import type { AfterCutover } from "../../domain/pipeline-flow.ts";
import type { StateStore, StoredState } from "../../domain/state-store.ts";
import { formatTableName, type TableName } from "../../domain/table-name.ts";
import { withScope } from "../../lib/signals.ts";
import { openOwnDestination } from "../delivery/open-destination.ts";
import type { FlowParts } from "../parts.ts";
import { saveMarks } from "../run/control-marks.ts";
import { LogPreview } from "./log-preview.ts";
import { ReadOnlyRun } from "./read-only-run.ts";

/** A reverse pipeline's writes fill the old database's log. Past this much, the slot there is moved on. */
const SKIP_PAST_BYTES = 16 * 2 ** 20;

export function createAfterCutover(parts: FlowParts): AfterCutover {
  // This is kept, so that looking at the old database does not involve the new one.
  let marked: StoredState | null = null;
  return {
    mark: (time, epoch, outer) =>
      withScope(async (signal) => {
        const { state } = await openOwnDestination(parts, epoch, signal);
        const stored = await load(state);
        marked = await saveMarks(state, stored, { cutOver: Math.max(time, stored.checkpoint.cutOver ?? 0) });
      }, outer),
    async unfreezeDestination() {
      await parts.destination.liftFreeze?.();
    },
    lateWrite: (epoch, outer) =>
      withScope(async (signal) => {
        if (!marked) return null;
        const log = await LogPreview.open(parts, marked, epoch, signal);
        const written = await log.firstWritten();
        if (written) return writtenLate(written);
        if (parts.control.hadReverse?.() && (await parts.source.retainedBytes()) > SKIP_PAST_BYTES)
          marked = await log.skip((await openOwnDestination(parts, epoch, signal)).state);
        return null;
      }, outer),
    verify: (request, epoch, watch) =>
      withScope(async (signal) => {
        const { state } = await openOwnDestination(parts, epoch, signal);
        const stored = await load(state);
        const log = await LogPreview.open(parts, stored, epoch, signal);
        return new ReadOnlyRun(parts, log, state, stored).verify(request, { ...watch, signal });
      }, watch.signal),
  };
}

export function beginAtLogEnd(parts: FlowParts, epoch: number, outer: AbortSignal): Promise<void> {
  return withScope(async (signal) => {
    const { state } = await openOwnDestination(parts, epoch, signal);
    const stored = await state.load();
    if (stored) {
      if (stored.checkpoint.frame > 0) throw new TypeError("a pipeline that has run cannot skip its log");
      // A new slot would wait for the server's open transactions, and the application is waiting by now.
      const log = await LogPreview.open(parts, stored, epoch, signal);
      await log.firstWritten();
      await log.skip(state);
      return;
    }
    const offset = await (await parts.source.connect(epoch, signal)).startOver();
    const checkpoint = { version: 1, frame: 0, generation: 1, offset, eventCount: 0, resync: 0 } as const;
    await state.begin();
    await state.commit({ checkpoint, range: null, states: new Map(), eventCounts: new Map() });
  }, outer);
}

async function load(state: StateStore): Promise<StoredState> {
  const stored = await state.load();
  if (stored) return stored;
  throw new FlowError(
    "destination.checkpoint-missing",
    "the destination no longer has the checkpoint of this pipeline, which was cut over.",
    "Point the pipeline at the database that it wrote to, or delete it.",
  );
}

function writtenLate(table: TableName): Finding {
  return finding(
    "warning",
    "source.written-after-cutover",
    table,
    `${formatTableName(table)} was changed in the old database after the cutover, and the new one lacks that change.`,
    "Find the program that still writes there, and point it at the new database. A verify lists the rows that differ.",
  );
}
