import type { ChangeRange } from "../../domain/replay.ts";
import type { StateStore } from "../../domain/state-store.ts";
import type { Watch } from "../../domain/task.ts";
import type { BatchWriter } from "../delivery/batch-writer.ts";
import { isChange, type Step } from "../frames/format.ts";
import type { History } from "./history.ts";
import type { Selection } from "./selection.ts";

const BATCH_BYTES = 8 * 1024 * 1024;
const BATCH_TABLES = 200;

interface Writing {
  readonly history: History;
  readonly request: ChangeRange;
  readonly selection: Selection;
  readonly writer: BatchWriter;
  readonly state: StateStore;
  readonly batchSize: number;
  readonly committed: (position: string) => void;
}

/** Commits only between the source's transactions. */
export async function writeRange(
  { history, request, selection, writer, state, batchSize, committed }: Writing,
  watch: Watch,
): Promise<void> {
  let batch = newBatch(0);
  let inTransaction = false;
  const write = async (): Promise<void> => {
    if (!inTransaction) await state.begin();
    inTransaction = true;
    await writer.write(batch.steps);
    batch = newBatch(selection.events);
  };
  const commit = async (): Promise<void> => {
    await write();
    await state.commit(null);
    if (selection.position) committed(selection.position);
    inTransaction = false;
  };

  let mayCommit = true;
  for await (const { frame, share } of history.framesOf(request)) {
    watch.signal.throwIfAborted();
    if (frame.header.alters && mayCommit && batch.steps.length > 0) await commit();
    mayCommit = frame.header.closing !== undefined;
    const taken = batch.steps.length;
    selection.take(frame, batch.steps);
    if (selection.ended) break;
    if (batch.steps.length > taken) {
      batch.bytes += frame.entries.length;
      for (const { id } of frame.shapes) batch.tables.add(id);
    }
    const events = selection.events - batch.eventsBefore;
    // A schema change must find the earlier ones committed: one transaction cannot make an enum and add to it.
    const alters = !batch.steps.slice(taken).every(isChange);
    if (alters || events >= batchSize || batch.bytes >= BATCH_BYTES || batch.tables.size >= BATCH_TABLES) await write();
    if (inTransaction && mayCommit) await commit();
    watch.progressed({ stage: "writing", table: null, count: batch.eventsBefore, share });
  }
  batch.steps.push(...selection.closingSteps());
  await commit();
}

function newBatch(eventsBefore: number): { steps: Step[]; bytes: number; tables: Set<string>; eventsBefore: number } {
  return { steps: [], bytes: 0, tables: new Set(), eventsBefore };
}
