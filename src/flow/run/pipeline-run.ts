import { setMaxListeners } from "node:events";
import type { CutoverRequest, PreparedCutover, WayBack } from "../../domain/cutover.ts";
import type { DeadLetterRequest } from "../../domain/dead-letter.ts";
import { type FlowError, toFlowError } from "../../domain/errors.ts";
import type { Progress, Run, RunGauges, RunListener } from "../../domain/pipeline-flow.ts";
import type { SourceSession } from "../../domain/source.ts";
import { parseTableName } from "../../domain/table-name.ts";
import type { VerifyReport, VerifyRequest, VerifyWatch } from "../../domain/verification.ts";
import { starting, waiting, waitsOf } from "../../domain/waits.ts";
import { orAborted, withScope } from "../../lib/signals.ts";
import { runEnded } from "../delivery/delivery.ts";
import { openChangeTopic, openOwnDestination } from "../delivery/open-destination.ts";
import { rulesAtSource } from "../delivery/source-rules.ts";
import { checkCutover, prepareCutover } from "../migration/cutover.ts";
import { noteStart } from "../migration/shortfall.ts";
import { capabilitiesOf, type FlowParts } from "../parts.ts";
import { readDestinationAhead } from "../structure/ends.ts";
import { Planner } from "../tables/planner.ts";
import { maySuspend } from "../tables/suspension.ts";
import { verify } from "../verify/verify.ts";
import { ConnectedRun } from "./connected-run.ts";
import type { RecoveryState } from "./recovery-state.ts";

/** How long a run that is ending may take to pass on how far it got. */
const LEAVE_WITHIN_MS = 3000;

/** One run's life: it connects, works until the first error or a stop, and releases all that it holds. */
export class PipelineRun implements Run {
  readonly #scope = new AbortController();
  readonly #connecting: Promise<ConnectedRun>;
  #connected: ConnectedRun | null = null;
  /** Its warnings say why connecting takes long, which can be as long as a transaction at the source. */
  #source: SourceSession | null = null;
  #ending: Promise<void> | null = null;
  #stopped = false;
  readonly #startedAt = Date.now();

  constructor(
    private readonly parts: FlowParts,
    epoch: number,
    private readonly recovery: RecoveryState,
    private readonly listener: RunListener,
  ) {
    this.#connecting = this.#connect(parts, epoch);
    this.#connecting.then((run) => run.work()).catch((error: unknown) => this.#fail(toFlowError(error)));
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    await (this.#ending ??= this.#end(runEnded(), true));
  }

  catchUp(signal: AbortSignal, askedAt = Date.now()): Promise<void> {
    return this.#whenConnected((run) => run.catchUpWithSuspended(askedAt), signal);
  }

  verify(request: VerifyRequest, watch: VerifyWatch): Promise<VerifyReport> {
    return withScope((signal) =>
      this.#whenConnected((run) => verify(run, request, { ...watch, signal }), watch.signal),
    );
  }

  checkCutover(request: CutoverRequest, signal: AbortSignal): Promise<WayBack | null> {
    return withScope((scope) => this.#whenConnected((run) => checkCutover(run, request, scope), signal));
  }

  prepareCutover(
    request: CutoverRequest,
    delivered: () => Promise<unknown>,
    signal: AbortSignal,
  ): Promise<PreparedCutover> {
    return withScope((scope) => this.#whenConnected((run) => prepareCutover(run, request, delivered, scope), signal));
  }

  replayOrDiscard(request: DeadLetterRequest, signal: AbortSignal): Promise<number[]> {
    return this.#whenConnected(
      (run) => run.replayOrDiscard(request, signal, () => void this.#fail(runEnded())),
      signal,
    );
  }

  resyncRequested(): void {
    this.#connected?.resyncRequested();
  }

  progress(): Progress | null {
    return this.#connected?.progress() ?? null;
  }

  gauges(): RunGauges {
    const gauges = this.#connected?.gauges() ?? {
      queueDepth: 0,
      lagMs: null,
      warnings: this.#source?.warnings() ?? [],
    };
    return { ...gauges, waits: [...waitsOf(this.#scope.signal), ...(gauges.waits ?? [])] };
  }

  async #connect(parts: FlowParts, epoch: number): Promise<ConnectedRun> {
    const { signal } = this.#scope;
    setMaxListeners(0, signal);
    const planner = new Planner(parts.definition, capabilitiesOf(parts));
    const step = <Result>(what: string, work: Promise<Result>) => waiting(signal, starting(what), work);
    const [source, queue, destination, tap] = await Promise.all([
      step(
        "the source to answer",
        parts.source.connect(epoch, signal, (table) => planner.needsEveryChange(table)),
      ),
      step("the broker to open the queue", parts.queue.open(epoch, signal)),
      step("the destination to open", openOwnDestination(parts, epoch, signal, rulesAtSource(parts, signal))),
      step("the change topic to open", openChangeTopic(parts, epoch, signal)),
    ]);
    this.#source = source;
    if (destination.structure) void readDestinationAhead(parts, destination.structure, signal);
    await step("the structures of the two ends to be compared", noteStart(parts, signal));
    const sessions = { epoch, signal, source, queue, destination, tap };
    const opening = ConnectedRun.open(parts, sessions, this.recovery, this.listener);
    const run = await step("its checkpoint, and its place in the source's log", opening);
    signal.throwIfAborted();
    return (this.#connected = run);
  }

  /** Settles with `work`, or when the run ends or `signal` is aborted. */
  async #whenConnected<Result>(work: (run: ConnectedRun) => Promise<Result>, signal: AbortSignal): Promise<Result> {
    const untilEnded = <Value>(promise: Promise<Value>): Promise<Value> =>
      orAborted(orAborted(promise, this.#scope.signal), signal);
    for (const each of [signal, this.#scope.signal]) each.throwIfAborted();
    return untilEnded(work(await untilEnded(this.#connecting)));
  }

  async #fail(thrown: FlowError): Promise<void> {
    if (this.#ending) return;
    const { parts } = this;
    const planner = new Planner(parts.definition, parts.destination.capabilities);
    const error = this.recovery.runFailed(thrown, {
      eventCount: this.#connected?.eventCount() ?? null,
      startedAt: this.#startedAt,
      now: Date.now(),
      writesTables: planner.capabilities.takes === "sets",
      maySuspend: (table) => maySuspend(parts, planner, parseTableName(table)!),
    });
    if (this.#connected) this.recovery.connectedRunFailed(error);
    await (this.#ending = this.#end(error, false));
    if (!this.#stopped) this.listener.ended(error);
  }

  async #end(reason: FlowError, orderly: boolean): Promise<void> {
    if (this.#connected)
      await orAborted(this.#connected.leave(orderly), AbortSignal.timeout(LEAVE_WITHIN_MS)).catch(() => {});
    this.#scope.abort(reason);
  }
}
