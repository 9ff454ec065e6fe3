import type { DestinationSession, DestinationTransaction } from "../../domain/destination.ts";
import { fatal, type Finding, type FlowError, toFinding } from "../../domain/errors.ts";
import { formatMicroseconds, formatPosition } from "../../domain/position.ts";
import type { ChangePage, ChangeRange, ReplayReport, ReplayRequest } from "../../domain/replay.ts";
import { tableMatcher } from "../../domain/table-name.ts";
import type { Watch } from "../../domain/task.ts";
import { BatchWriter } from "../delivery/batch-writer.ts";
import { Letters } from "../delivery/letters.ts";
import type { RoutedChange } from "../delivery/router.ts";
import { isChange, type Step } from "../frames/format.ts";
import type { FlowParts } from "../parts.ts";
import { Planner } from "../table-plan.ts";
import { listChanges, wasDropped } from "./changes.ts";
import { guardPipeline, placeOf, shapeNamed } from "./elsewhere.ts";
import { FrameIndex } from "./frame-index.ts";
import { History, type OldestChange, startOf } from "./history.ts";
import { Selection } from "./selection.ts";

const BATCH_BYTES = 8 * 1024 * 1024;
const BATCH_TABLES = 200;

/** A pipeline's kept changes. It reads the queue and the stored offset, and so needs no run. */
export class Replays {
  readonly #index: FrameIndex;
  readonly #busy = new Set<string>();

  constructor(private readonly parts: FlowParts) {
    this.#index = new FrameIndex(parts.queue);
  }

  changes(range: ChangeRange, limit: number): Promise<ChangePage> {
    return listChanges(this.#index, this.parts.store, range, limit);
  }

  async replay(request: ReplayRequest, watch: Watch): Promise<ReplayReport> {
    const place = placeOf(request.destination);
    if (this.#busy.has(place))
      throw fatal("pipeline", "replay-running", "a replay to this destination is running.", "Wait for it to end.");
    this.#busy.add(place);
    try {
      return await this.#replay(request, watch);
    } catch (error) {
      if (!wasDropped(error)) throw error;
      const history = await History.load(this.#index, await this.parts.store.loadOffset());
      throw notKept(
        "the range was dropped from history during the replay, which is left incomplete",
        await history.oldest(),
      );
    } finally {
      this.#busy.delete(place);
    }
  }

  async #replay(request: ReplayRequest, watch: Watch): Promise<ReplayReport> {
    const { definition, settings, store } = this.parts;
    const offset = await store.loadOffset();
    const history = await History.load(this.#index, offset);
    const oldest = await history.oldest();
    const hasStart = request.after !== undefined || request.since !== undefined;
    if (!history.covers(request, oldest))
      throw notKept(`${hasStart ? "the start of the range" : "the first copy"} is no longer kept`, oldest);

    const destination = this.parts.replayDestination(request.destination);
    const planner = new Planner({ ...definition, destination: request.destination }, destination.capabilities);
    const captured = offset?.progress.tables.map(({ table }) => table) ?? [];
    const vet = await guardPipeline(this.parts, destination, { url: request.destination.url, planner }, captured);
    for (const shape of captured.map(shapeNamed).filter(tableMatcher(request.tables ?? ["*"]))) vet(shape);

    const selection = new Selection(request, vet);
    const rejections = new Rejections(request.skipRejected ?? false);
    const existing = request.destination.existing ?? (hasStart ? "keep" : "fail");
    const writer = new BatchWriter(planner, rejections, existing, settings.maxAttempts);
    const leftovers: Finding[] = [];
    const scope = new AbortController();
    watch.signal.throwIfAborted();
    watch.signal.addEventListener("abort", () => scope.abort(watch.signal.reason));
    await destination.remove();
    try {
      const session = await destination.connect(1, scope.signal);
      await write({ history, request, selection, writer, session, batchSize: settings.batchSize }, watch);
    } finally {
      scope.abort();
      await destination.remove().catch((error: unknown) => leftovers.push({ ...toFinding(error), level: "warning" }));
    }
    return {
      events: selection.events - rejections.count,
      rejected: rejections.count,
      position: selection.position,
      warnings: [...selection.warnings(), ...rejections.firsts.values(), ...leftovers],
    };
  }
}

interface Writing {
  readonly history: History;
  readonly request: ChangeRange;
  readonly selection: Selection;
  readonly writer: BatchWriter;
  readonly session: DestinationSession;
  readonly batchSize: number;
}

/** Commits only between the source's transactions. */
async function write(
  { history, request, selection, writer, session, batchSize }: Writing,
  watch: Watch,
): Promise<void> {
  // What happens to tables just ahead of the first change lies in earlier frames.
  const before = (await history.seek(startOf(request)))?.from ?? history.reach;
  let transaction: DestinationTransaction | null = null;
  let batch = newBatch(0);
  let closed = true;
  for await (const { frame, share } of history.frames(({ position }) => position >= before.position)) {
    watch.signal.throwIfAborted();
    if (frame.header.alters && closed && batch.steps.length > 0) {
      await writer.write((transaction ??= await session.begin()), batch.steps);
      await transaction.commit(null);
      [transaction, batch] = [null, newBatch(selection.events)];
    }
    closed = frame.header.closing !== undefined;
    const taken = batch.steps.length;
    selection.take(frame, batch.steps);
    if (selection.ended) break;
    if (batch.steps.length > taken) {
      batch.bytes += frame.entries.length;
      for (const { id } of frame.shapes) batch.tables.add(id);
    }
    const events = selection.events - batch.eventsBefore;
    // A schema change must find the earlier ones committed: an enum cannot be made and added to at once.
    const alters = !batch.steps.slice(taken).every(isChange);
    if (alters || events >= batchSize || batch.bytes >= BATCH_BYTES || batch.tables.size >= BATCH_TABLES) {
      await writer.write((transaction ??= await session.begin()), batch.steps);
      batch = newBatch(selection.events);
    }
    if (transaction && frame.header.closing) {
      await writer.write(transaction, batch.steps);
      await transaction.commit(null);
      [transaction, batch] = [null, newBatch(selection.events)];
    }
    watch.progressed({ stage: "writing", table: null, count: batch.eventsBefore, share });
  }
  await writer.write((transaction ??= await session.begin()), [...batch.steps, ...selection.closingSteps()]);
  await transaction.commit(null);
}

function newBatch(eventsBefore: number): { steps: Step[]; bytes: number; tables: Set<string>; eventsBefore: number } {
  return { steps: [], bytes: 0, tables: new Set(), eventsBefore };
}

/** A replay has no dead letters, since nothing of it stays in the destination but rows. */
class Rejections extends Letters {
  count = 0;
  /** By table. */
  readonly firsts = new Map<string, Finding>();

  constructor(private readonly skips: boolean) {
    super(0);
  }

  override async add(_: DestinationTransaction, change: RoutedChange, error: FlowError): Promise<void> {
    const { table } = change.table;
    const message = `the change to ${table} at ${formatPosition(change.moment, change.ordinal)} was rejected: ${error.message}`;
    const fix = "Mend the destination's table or begin earlier; or pass over such changes with skipRejected.";
    if (!this.skips) throw fatal("destination", "replay-rejected", message, fix);
    this.count++;
    if (!this.firsts.has(table))
      this.firsts.set(table, { level: "warning", table, code: error.code, message, fix: "" });
  }
}

function notKept(what: string, oldest: OldestChange | null): FlowError {
  const kept = oldest
    ? `the oldest change that is kept has the position ${oldest.position}, from ${formatMicroseconds(oldest.time)}`
    : "no change is kept";
  const fix = "Begin later, with after or since. replay.max-age and replay.max-bytes say how much is kept.";
  return fatal("pipeline", "range-not-kept", `${what}: ${kept}.`, fix);
}
