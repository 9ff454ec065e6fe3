import { type Finding, finding, FlowError, toFlowError } from "../../domain/errors.ts";
import { inputError } from "../../domain/input-error.ts";
import type { ExistingRows } from "../../domain/pipeline.ts";
import type { ChangeListing, ChangePage, ReplayPlan, ReplayReport, ReplayRequest } from "../../domain/replay.ts";
import { parseTableName, tableMatcher } from "../../domain/table-name.ts";
import { shapeNamed } from "../../domain/table.ts";
import type { Watch } from "../../domain/task.ts";
import { afterGrace, withScope } from "../../lib/signals.ts";
import { locationOf } from "../../lib/url.ts";
import { formatMicroseconds } from "../../values/time/rfc3339.ts";
import { ABANDONED_GRACE_MS } from "../dead-letters/replay-or-discard.ts";
import { BatchWriter } from "../delivery/batch-writer.ts";
import { openDestination } from "../delivery/open-destination.ts";
import type { FlowParts } from "../parts.ts";
import { Planner } from "../tables/planner.ts";
import { type Bookmark, continues, readBookmark, saveBookmark } from "./bookmark.ts";
import { listChanges, wasDropped } from "./changes.ts";
import { FrameIndex } from "./frame-index.ts";
import { guardPipeline, placeOf } from "./guard.ts";
import { hasStart, History, type OldestChange } from "./history.ts";
import { planReplay } from "./plan.ts";
import { findRangeEnd } from "./range-end.ts";
import { NO_STATE, Rejections } from "./rejections.ts";
import { Selection } from "./selection.ts";
import { writeRange } from "./write-range.ts";

/** A pipeline's kept changes. It reads the queue and the stored offset, and so needs no run. */
export class Replays {
  readonly #index: FrameIndex;
  readonly #busy = new Set<string>();

  constructor(private readonly parts: FlowParts) {
    this.#index = new FrameIndex(parts.queue);
  }

  changes(range: ChangeListing, limit: number, signal?: AbortSignal): Promise<ChangePage> {
    return listChanges(this.#index, this.parts.store, range, limit, signal);
  }

  async plan(request: ReplayRequest, signal: AbortSignal): Promise<ReplayPlan> {
    this.#requireFree(placeOf(request.destination));
    const prepared = await this.#prepare(request, signal);
    const existing = () => this.#existingRows(request, () => readBookmark(prepared.destination, signal), signal);
    return planReplay({ ...prepared, existing, frames: prepared.history.framesOf(request) }, signal);
  }

  async replay(request: ReplayRequest, watch: Watch, leftBehind: (warning: Finding) => void): Promise<ReplayReport> {
    const place = placeOf(request.destination);
    this.#requireFree(place);
    this.#busy.add(place);
    try {
      return await this.#replay(request, watch, leftBehind);
    } catch (error) {
      if (!wasDropped(error)) throw error;
      const history = await History.load(this.#index, await this.parts.store.loadOffset());
      const oldest = await history.oldest();
      throw notKept("the range was dropped from history during the replay, which is left incomplete", oldest);
    } finally {
      this.#busy.delete(place);
    }
  }

  #requireFree(place: string): void {
    if (this.#busy.has(place))
      throw new FlowError("pipeline.replay-running", "a replay to this destination is running.", "Wait for it to end.");
  }

  /** Makes the checks of a replay, and gathers what it needs. It writes nothing. */
  async #prepare(request: ReplayRequest, signal: AbortSignal) {
    const { definition, store } = this.parts;
    const offset = await store.loadOffset();
    const history = await History.load(this.#index, offset);
    const oldest = await history.oldest();
    if (!history.covers(request, oldest))
      throw notKept(`${hasStart(request) ? "the start of the range" : "the first copy"} is no longer kept`, oldest);

    const destination = this.parts.replayDestination(request.destination);
    // The pipeline's naming holds for a replay, as its mappings do.
    const named = {
      ...request.destination,
      names: request.destination.names ?? definition.destination.names ?? "keep",
    };
    const planner = new Planner({ ...definition, destination: named }, destination.capabilities);
    const captured = offset?.progress.tables.map(({ table }) => shapeNamed(parseTableName(table)!)) ?? [];
    const requireAllowed = await guardPipeline(
      this.parts,
      destination,
      request.destination.url,
      planner,
      captured,
      signal,
    );
    const chosen = captured.filter(tableMatcher(request.tables ?? ["*"]));
    for (const shape of chosen) requireAllowed(shape);
    if (definition.destination.merge) planner.checkTargets(chosen);
    else if (request.destination.merge) throw cannotMerge();

    const rejections = new Rejections(request.skipRejected ?? false);
    const isPastEnd = await findRangeEnd(
      request,
      async (range) => (await this.changes({ ...range, order: "newest" }, 1, signal)).items[0],
    );
    const selection = new Selection(request, isPastEnd, requireAllowed, (child, position) => {
      if (destination.capabilities.takes === "changes") rejections.addCascade(child, position);
    });
    return { history, destination, planner, rejections, selection };
  }

  /** A replay that continues the last one accepts the rows which that one wrote. */
  async #existingRows(
    request: ReplayRequest,
    bookmark: () => Promise<Bookmark | null>,
    signal: AbortSignal,
  ): Promise<ExistingRows> {
    if (request.destination.existing) return request.destination.existing;
    const last = hasStart(request) && (await bookmark());
    return last && (await continues(last, request, (range) => this.changes(range, 1, signal))) ? "keep" : "fail";
  }

  async #replay(request: ReplayRequest, watch: Watch, leftBehind: (warning: Finding) => void): Promise<ReplayReport> {
    const { history, destination, planner, rejections, selection } = await this.#prepare(request, watch.signal);
    let bookmark = await readBookmark(destination, watch.signal);
    const existing = await this.#existingRows(request, async () => bookmark, watch.signal);
    const committed = (position: string): void => void (bookmark = { position, tables: request.tables });
    const leftovers: Finding[] = [];
    const { batchSize, maxAttempts } = this.parts.settings;
    watch.signal.throwIfAborted();
    await destination.remove(watch.signal);
    try {
      await withScope(async (signal) => {
        const { unfit, merge } = request.destination;
        const options = { epoch: 1, signal, existing, unfit, merge, fallbackState: NO_STATE };
        const { state, path } = await openDestination(destination, options);
        const writer = new BatchWriter({ planner, path, deadLetters: rejections, maxAttempts, tap: null });
        await writeRange({ history, request, selection, writer, state, batchSize, committed }, watch);
      }, watch.signal);
    } finally {
      const signal = afterGrace(watch.signal, ABANDONED_GRACE_MS);
      await destination
        .remove(signal)
        .then(() => bookmark && saveBookmark(destination, bookmark, signal))
        .catch((error: unknown) => leftovers.push(notCleanedUp(request.destination.url, error)));
      leftovers.forEach((warning) => leftBehind(warning));
    }
    return {
      events: selection.events - rejections.count,
      rejected: rejections.count,
      position: selection.position,
      warnings: [...selection.warnings(), ...rejections.warnings.values(), ...leftovers],
    };
  }
}

/** A merged table needs a new copy after some changes, and only a pipeline that merges has made those. */
function cannotMerge(): Error {
  const fix = "Remove merge from the replay's destination.";
  return inputError("pipeline.invalid", "a replay can merge tables only if its pipeline does", fix);
}

function notCleanedUp(url: string, error: unknown): Finding {
  const message = `the replay's destination ${locationOf(url)} may still have its claims on tables, and foreign keys that it lifted: ${toFlowError(error).message}`;
  return finding("warning", "pipeline.left-behind", null, message, "Replay there again, which cleans up first.");
}

function notKept(what: string, oldest: OldestChange | null): FlowError {
  const kept = oldest
    ? `the oldest change that is kept has the position ${oldest.position}, from ${formatMicroseconds(oldest.time)}`
    : "no change is kept";
  const fix = "Begin later, with after or since. replay.max-age and replay.max-bytes say how much is kept.";
  return new FlowError("pipeline.range-not-kept", `${what}: ${kept}.`, fix);
}
