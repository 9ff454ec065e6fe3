import type { Progress, RunListener } from "../../domain/pipeline-flow.ts";
import { existingRows } from "../../domain/pipeline.ts";
import type { QueueSession } from "../../domain/queue.ts";
import type { SourceSession } from "../../domain/source.ts";
import { Wakeup } from "../../lib/wakeup.ts";
import { Capture } from "../capture/capture.ts";
import { CapturedTables } from "../capture/captured-tables.ts";
import { FrameSender } from "../capture/frame-sender.ts";
import { outlineOf } from "../capture/outline.ts";
import { CaptureRequests } from "../capture/requests.ts";
import { CascadeRows } from "../cascades/cascade-rows.ts";
import { DeadLetters } from "../dead-letters/dead-letters.ts";
import { BatchCollector } from "../delivery/batch-collector.ts";
import { BatchWriter } from "../delivery/batch-writer.ts";
import { DeliveryProgress } from "../delivery/delivery-progress.ts";
import { Delivery } from "../delivery/delivery.ts";
import type { OpenDestination, Tap } from "../delivery/open-destination.ts";
import { Credit } from "../frames/credit.ts";
import { capabilitiesOf, type FlowParts } from "../parts.ts";
import { Planner } from "../tables/planner.ts";
import { maySuspend } from "../tables/suspension.ts";
import { TableRetrier } from "../tables/table-retrier.ts";
import { Throttle } from "../throttle.ts";
import { LagMeter } from "./lag-meter.ts";
import { OffsetCommitter } from "./offset-committer.ts";
import type { RecoveryState } from "./recovery-state.ts";
import { RunReporter } from "./run-reporter.ts";
import type { StartingPoint } from "./starting-point.ts";
import { hasTableBehind } from "./tables-behind.ts";

/** What a run has opened. */
export interface RunSessions {
  readonly epoch: number;
  readonly signal: AbortSignal;
  readonly source: SourceSession;
  readonly queue: QueueSession;
  readonly destination: OpenDestination;
  readonly tap: Tap | null;
}

export type RunParts = Readonly<ReturnType<typeof assembleRun>>;

/** Builds a run's parts and connects them. Nothing works until the run starts them. */
export function assembleRun(
  flow: FlowParts,
  { epoch, signal, source, queue, destination, tap }: RunSessions,
  start: StartingPoint,
  recovery: RecoveryState,
  listener: RunListener,
  caughtUpAt: number | undefined,
) {
  const { definition, settings } = flow;
  const { checkpoint, stream } = start;
  const { state, path } = destination;
  const { logOnly = false } = flow.source;
  const planner = new Planner(definition, capabilitiesOf(flow));
  const copiesFirst = !logOnly && start.tables.length === 0 && definition.source.snapshot !== "never";
  const progress = new DeliveryProgress(start, copiesFirst);

  const credit = new Credit(settings, (throttled) => listener.pressureChanged(throttled), signal);
  const runStart = {
    epoch,
    frame: checkpoint.frame + 1,
    sequence: queue.startSequence,
    previous: checkpoint.queued,
    revision: flow.control.revision,
  };
  const sender = new FrameSender(queue, credit, runStart, checkpoint.generation);
  const worksByTable = (): boolean => recovery.worksByTable(progress.checkpoint.eventCount);
  const history = recovery.tableFaults;
  const existing = existingRows(definition);
  const sameDatabase = source.identity === destination.identity;
  const tables = new CapturedTables(start, {
    planner,
    writer: sender.writer,
    existing,
    logOnly,
    sameDatabase,
    faultOf: (shape) => history.causeOf(shape),
    maySuspend: (table) => maySuspend(flow, planner, table),
  });
  const requests = new CaptureRequests(() => stream.wake(), copiesFirst);
  const capture = new Capture(checkpoint, {
    source,
    stream,
    tables,
    sender,
    requests,
    throttle: new Throttle(definition.source, signal),
    signal,
    outline: (table) => outlineOf(flow.destination, planner, table),
    readsByTable: worksByTable,
    deliversBinary: (tableId): boolean =>
      planner.capabilities.takesBinary === true &&
      !tap &&
      writer.binaryRows.payOff(tableId) &&
      deadLetters.pending.size === 0,
    closesEveryTransaction: () => recovery.commitsOneByOne(progress.checkpoint.eventCount),
  });

  const { batchSize, maxAttempts, maxDeadLetters } = settings;
  const { atomicWrites, commitEveryMs } = planner.capabilities;
  const collector = new BatchCollector({
    credit,
    batchSize,
    atomicWrites,
    commitEveryMs,
    lagMs: () => sender.lagMs(),
    grew: (frames, isFull) => writer.prepareAhead(frames, isFull),
    signal,
  });
  const deadLetters = new DeadLetters(state, maxDeadLetters, (examples) => flow.store.copyDeadLetters(examples));
  const dropKeptChanges = (inRun: boolean) =>
    flow.queue.trim({ maxAgeMs: 0, maxBytes: 0 }, inRun ? collector.lastTaken + 1 : queue.startSequence);
  const cascadeRows = state.cascadeRows && new CascadeRows(state.cascadeRows);
  // A feed must get the changes in their order.
  const writesByTable = planner.capabilities.takes === "sets" ? worksByTable : undefined;
  const writer = new BatchWriter({
    copyAhead: destination.copyAhead?.(progress),
    planner,
    path,
    deadLetters,
    maxAttempts,
    dropKeptChanges,
    cascadeRows,
    tap,
    writesByTable,
  });
  const lag = new LagMeter(
    { undeliveredMs: () => sender.lagMs(), hasTableBehind: () => hasTableBehind(source, tables, progress) },
    caughtUpAt,
  );
  const summary = (): Progress => ({ ...progress.summary(), caughtUpAt: lag.caughtUpAt() });
  const committer = new OffsetCommitter({
    recovery,
    epoch,
    source,
    progress,
    summary,
    state,
    store: flow.store,
    stream,
    signal,
  });
  const reporter = new RunReporter(listener, progress);
  /** Notified after each commit. */
  const commits = new Wakeup(signal);
  const committed = (): void => {
    sender.delivered(progress.checkpoint.frame);
    committer.request();
    commits.notify();
    reporter.committed(deadLetters.takeTallies());
  };
  const delivery = new Delivery({ collector, writer, state, deadLetters, progress, recovery, committed });

  const retrier = new TableRetrier({
    flow,
    source,
    destination,
    tables,
    requests,
    delivery,
    progress,
    history,
    signal,
  });

  const capturing = { stream, tables, requests, capture, sender };
  return {
    ...capturing,
    collector,
    writer,
    delivery,
    retrier,
    deadLetters,
    cascadeRows,
    progress,
    summary,
    lag,
    committer,
    reporter,
    commits,
  };
}
