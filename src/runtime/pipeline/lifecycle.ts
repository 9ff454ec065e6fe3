import { createActor, type Actor } from "xstate";
import { stamp, type Command, type Fact, type PipelineEvent } from "../../../actors/events.ts";
import { stageOf, type pipelineMachine, type PipelineState, type Stage } from "../../../actors/pipeline.ts";
import { withoutServices, restoreState } from "../../../actors/restore-state.ts";
import type { PipelineSummary, StoredDefinition } from "../../control/pipeline-table.ts";
import type { PipelineDefinition, SourceDefinition } from "../../domain/pipeline.ts";
import { Mutex } from "../../lib/mutex.ts";
import type { Node } from "../node.ts";
import { noSuchPipeline, type Refusal } from "../refusal.ts";

const PAGE = 1000;

/**
 * One pipeline's state, restored from its event log. On the owner the state is a live actor. An event is always stored
 * first and sent to the actor afterwards.
 */
export class Lifecycle {
  #summary: PipelineSummary;
  #definition!: PipelineDefinition;
  #formerSources: readonly SourceDefinition[] = [];
  #everStarted = false;
  #state = restoreState([]);
  #actor: Actor<typeof pipelineMachine> | null = null;
  #closed: Refusal | null = null;
  #haltedAt: number | null = null;
  readonly #mutex = new Mutex();

  constructor(
    private readonly node: Node,
    summary: PipelineSummary,
    definition: StoredDefinition,
    private readonly machine: typeof pipelineMachine,
    private readonly changed: () => void,
  ) {
    this.#summary = { ...summary, sequence: 0 };
    this.#adopt(definition);
  }

  get summary(): PipelineSummary {
    return this.#summary;
  }

  get definition(): PipelineDefinition {
    return this.#definition;
  }

  get formerSources(): readonly SourceDefinition[] {
    return this.#formerSources;
  }

  /** If not, the pipeline has created nothing anywhere. */
  get everStarted(): boolean {
    return this.#everStarted;
  }

  get state(): PipelineState {
    return this.#state;
  }

  get stage(): Stage {
    return stageOf(this.#state);
  }

  /** The pipeline has a run, or will get one without another command. */
  get active(): boolean {
    return this.stage === "starting" || this.stage === "running";
  }

  /** The time of the cutover, until a start is forced. */
  get cutOver(): number | null {
    return this.#state.context.cutOver;
  }

  /** When a run last stopped delivering. The lag counts from here for a copy that was never known to be current. */
  get haltedAt(): number | null {
    return this.#haltedAt;
  }

  get owned(): boolean {
    return this.#actor !== null;
  }

  /** The error for callers that still use this pipeline after it was deleted or the node began to stop. */
  get closed(): Refusal | null {
    return this.#closed;
  }

  accepts(event: Command | Fact): boolean {
    return this.#state.can(stamp(event, Date.now()));
  }

  isBehind(summary: PipelineSummary): boolean {
    const differs = (Object.keys(summary) as (keyof PipelineSummary)[]).some(
      (field) => summary[field] !== this.#summary[field],
    );
    return differs || this.owned !== (summary.owner === this.node.lease.session);
  }

  refresh(): Promise<void> {
    return this.#mutex.run(() => this.#reload());
  }

  /** Stores the event and applies it. Returns false if the chart does not accept it, or `wanted` has become false. */
  record(event: Command | Fact, wanted: () => boolean = () => true): Promise<boolean> {
    return this.#mutex.run(async () => {
      while (!this.#closed && wanted() && this.accepts(event)) {
        const stored = await this.#append(event);
        if (stored) {
          this.#apply(stored);
          this.changed();
          return true;
        }
        await this.#reload();
      }
      return false;
    });
  }

  /** Stops the run, then gives the pipeline to another node. If that fails, this node runs it again. */
  handOver(session: string, stopRun: () => Promise<unknown>): Promise<void> {
    return this.#mutex.run(async () => {
      if (!this.owned) return;
      const { lease, peers, log } = this.node;
      this.#stopActor();
      await stopRun();
      if (await lease.handOver(this.#summary.id, session))
        log.info("pipeline handed over", { pipeline: this.#summary.id });
      peers.announce();
      await this.#reload();
    });
  }

  close(reason: Refusal): void {
    this.#closed ??= reason;
    this.#stopActor();
    this.changed();
  }

  async #reload(): Promise<void> {
    if (this.#closed) return;
    const { pipelines, events, lease } = this.node;
    const known = this.#summary;
    const [summary] = await pipelines.summaries(known.id);
    // A log that has become shorter was restored from a backup. Close, so that the supervisor loads it again.
    if (summary?.instance !== known.instance || summary.sequence < known.sequence)
      return this.close(noSuchPipeline(known.id));
    if (summary.owner !== lease.session) this.#stopActor();
    if (summary.revision !== known.revision) {
      const stored = await pipelines.definition(summary);
      if (stored) this.#adopt(stored);
      this.#summary = { ...this.#summary, revision: summary.revision };
    }
    while (this.#summary.sequence < summary.sequence) {
      const { sequence } = this.#summary;
      const entries = await events.read(summary, sequence, Math.min(PAGE, summary.sequence - sequence));
      if (entries.length === 0) return this.close(noSuchPipeline(known.id));
      for (const { event } of entries) this.#apply(event);
    }
    this.#summary = summary;
    if (summary.owner === lease.session && !this.owned) await this.#startActor();
    this.changed();
  }

  #adopt({ formerSources = [], ...definition }: StoredDefinition): void {
    this.#definition = definition;
    this.#formerSources = formerSources;
  }

  async #startActor(): Promise<void> {
    const needsServices = this.accepts({ type: "OWNED" });
    const stored = needsServices ? await this.#append({ type: "OWNED" }) : null;
    if (needsServices && !stored) return this.#reload();
    if (this.#closed) return;
    this.#actor = createActor(this.machine, { snapshot: withoutServices(this.#state) }).start();
    if (stored) this.#apply(stored);
  }

  #stopActor(): void {
    this.#actor?.stop();
    this.#actor = null;
    this.#state = withoutServices(this.#state);
  }

  async #append(written: Command | Fact): Promise<PipelineEvent | null> {
    if (this.#closed) throw this.#closed;
    const event = stamp(written, Date.now());
    const { value } = restoreState([event], this.#state);
    if (!(await this.node.events.append(this.#summary, event, value))) return null;
    this.node.peers.announce();
    const fields = { pipeline: this.#summary.id, event: event.type };
    if ("error" in event) {
      const { message, code, fix } = event.error;
      this.node.log[value === "failed" ? "error" : "warn"](message, { ...fields, code, fix });
    } else this.node.log.info("pipeline event", { ...fields, sequence: this.#summary.sequence + 1 });
    return event;
  }

  #apply(event: PipelineEvent): void {
    const delivered = delivers(this.#state);
    this.#summary = { ...this.#summary, sequence: this.#summary.sequence + 1 };
    this.#everStarted ||= event.type === "START";
    this.#actor?.send(event);
    this.#state = this.#actor?.getSnapshot() ?? restoreState([event], this.#state);
    if (delivered && !delivers(this.#state)) this.#haltedAt = event.at;
  }
}

function delivers(state: PipelineState): boolean {
  const connecting = state.matches({ running: { capture: { live: "connecting" } } });
  return stageOf(state) === "running" && !connecting && state.context.error === null;
}
