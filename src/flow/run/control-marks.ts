// A control database that was restored from a backup has forgotten later edits and cutovers. The destination's
// checkpoint remembers both, so an old definition cannot take a mask off, or overwrite a database that is in use.

import type { Checkpoint } from "../../domain/checkpoint.ts";
import { ControlBehind } from "../../domain/control-behind.ts";
import type { Queue } from "../../domain/queue.ts";
import type { SourceSession } from "../../domain/source.ts";
import type { StateStore, StoredState } from "../../domain/state-store.ts";
import { FrameReader } from "../frames/reader.ts";
import type { FlowParts } from "../parts.ts";

/** Loads what a run starts from. The checkpoint then has the run's revision, and no cutover. */
export async function loadForRun(
  state: StateStore,
  source: SourceSession,
  flow: FlowParts,
): Promise<StoredState | null> {
  // A feed's checkpoint is in the control database, and was restored with it. The queue and the source remember its edits.
  if (flow.destination.capabilities.takes === "changes") {
    const [queued, noted = 0] = await Promise.all([queuedRevision(flow.queue), source.revision?.read()]);
    if (Math.max(queued, noted) > flow.control.revision) throw new ControlBehind("control.restored", undefined);
  }
  const stored = await loadIfControlIsCurrent(state, flow);
  return stored && saveMarks(state, stored, { revision: flow.control.revision, cutOver: undefined });
}

/** Whether the pipeline has an edit that its checkpoint would forget if the control database were restored. */
export function isEditedFeed({ destination, control }: FlowParts): boolean {
  return destination.capabilities.takes === "changes" && control.revision > 1;
}

/** Fails if the destination has seen an edit or a cutover that the control database lacks. */
export async function loadIfControlIsCurrent(state: StateStore, { control }: FlowParts): Promise<StoredState | null> {
  const stored = await state.load();
  if (!stored) return null;
  const { revision = 0, cutOver } = stored.checkpoint;
  // A start that fails here does not count as forced, so the cutover is passed on even if the log has had it.
  if (revision > control.revision) throw new ControlBehind("control.restored", cutOver);
  if (cutOver === undefined || cutOver <= control.lastCutOver()) return stored;
  // A revision is the time of its edit, so this definition was stored after the cutover.
  if (control.revision > cutOver) throw new ControlBehind("pipeline.cut-over", cutOver);
  // The control database is about to learn of the cutover. The definition must still be stored again.
  await saveMarks(state, stored, { revision: control.revision + 1 });
  throw new ControlBehind("control.restored", cutOver);
}

export async function saveMarks(
  state: StateStore,
  stored: StoredState,
  marks: Partial<Pick<Checkpoint, "revision" | "cutOver" | "offset">>,
): Promise<StoredState> {
  const checkpoint = { ...stored.checkpoint, ...marks };
  if ((["revision", "cutOver", "offset"] as const).every((mark) => checkpoint[mark] === stored.checkpoint[mark]))
    return stored;
  await state.begin();
  await state.commit({ checkpoint, range: null, states: new Map(), eventCounts: new Map() });
  return { ...stored, checkpoint };
}

/** The revision in the queue's newest frame, or 0. */
async function queuedRevision(queue: Queue): Promise<number> {
  const bounds = await queue.bounds();
  for await (const { bytes } of bounds ? queue.readFrom(bounds.last) : []) {
    try {
      return new FrameReader().open(bytes).header.run.revision ?? 0;
    } catch {
      // A damaged frame proves nothing, and must not keep the run that replaces it from starting.
    }
  }
  return 0;
}
