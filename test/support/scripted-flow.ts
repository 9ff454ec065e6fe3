import type { Finding, FlowError } from "../../src/domain/errors.ts";
import type { FlowStore, PipelineFlow, RunListener } from "../../src/domain/pipeline-flow.ts";

/** A data path that does what a test tells it, for the moments that real servers cannot be made to hit. */
export class ScriptedFlow implements PipelineFlow {
  findings: Finding[] = [];
  /** While set, runs fail to connect, and probes and removal fail. */
  down: FlowError | null = null;
  retained = 0;
  /** What a run's `stop` waits for. */
  stopping: Promise<void> = Promise.resolve();
  store!: FlowStore;
  readonly calls: string[] = [];
  readonly runs: { epoch: number; listener: RunListener; active: boolean; fail(error: FlowError): void }[] = [];

  readonly abilities = { copy: true, verify: true, compareStructure: false, cutOver: true };
  readonly plan = unscripted;
  readonly planCopies = unscripted;
  readonly survey = unscripted;
  readonly structure = unscripted;
  readonly changes = unscripted;
  readonly replay = unscripted;
  readonly replayOrDiscard = unscripted;
  readonly afterCutover = {
    mark: unscripted,
    lateWrite: unscripted,
    verify: unscripted,
    unfreezeDestination: unscripted,
  };
  readonly freezer = { check: unscripted, freeze: unscripted, lift: unscripted };
  readonly beginAtLogEnd = unscripted;

  get active() {
    return this.runs.filter((run) => run.active);
  }

  run(epoch: number, listener: RunListener) {
    const fail = (error: FlowError) => {
      run.active = false;
      listener.ended(error);
    };
    const run = { epoch, listener, active: true, fail };
    this.runs.push(run);
    const connecting = new Promise(setImmediate).then(() => {
      if (this.down) return fail(this.down);
      listener.connected("streaming");
      listener.healthy();
    });
    return {
      stop: () => this.stopping.then(() => void (run.active = false)),
      catchUp: async () => {
        await connecting;
        if (!run.active) throw new Error("the run has ended");
        this.calls.push("catchUp");
      },
      verify: unscripted,
      checkCutover: unscripted,
      prepareCutover: unscripted,
      replayOrDiscard: unscripted,
      resyncRequested: () => void this.calls.push("resync"),
      progress: () => null,
      gauges: () => ({ queueDepth: 0, lagMs: 0, warnings: [] }),
    };
  }

  async check() {
    this.calls.push("check");
    return this.findings;
  }

  async probe() {
    if (this.down) throw this.down;
  }

  async retainedBytes() {
    return this.retained;
  }

  async releaseLog() {
    this.calls.push(`releaseLog with ${this.active.length} runs`);
    this.retained = 0;
  }

  async leftBehind(): Promise<Finding[]> {
    return [];
  }

  async requireRemovable() {
    if (this.down) throw this.down;
  }

  async remove({ force }: { force: boolean }) {
    if (this.down && !force) throw this.down;
    this.calls.push("remove");
    return [];
  }
}

async function unscripted(): Promise<never> {
  throw new Error("this needs the real data path");
}
