import * as Effect from "effect/Effect";
import * as Latch from "effect/Latch";
import * as Schema from "effect/Schema";
import { keepSecrets } from "../config/definition/secrets.ts";
import { keyReplaced } from "../control/cipher.ts";
import type { PipelineSummary } from "../control/pipeline-table.ts";
import { toFlowError } from "../domain/errors.ts";
import type { PipelineDefinition } from "../domain/pipeline.ts";
import { PipelineId } from "../protocol/names.ts";
import { attempt, succeedsWithin } from "./attempt.ts";
import { Balancer } from "./cluster/balancer.ts";
import { requestHandlers } from "./cluster/request-handlers.ts";
import type { Node } from "./node.ts";
import { endAbandonedRepair, lookForLateWrites } from "./pipeline/after-cutover.ts";
import { answerCatchUps } from "./pipeline/catch-up.ts";
import { watchFormerSources } from "./pipeline/former-sources.ts";
import { OwnerCutovers } from "./pipeline/open-cutover.ts";
import { Pipeline } from "./pipeline/pipeline.ts";
import { measureRetention } from "./pipeline/retention.ts";
import { machineFor } from "./pipeline/services.ts";
import { watchWaits } from "./pipeline/status.ts";
import { noSuchPipeline, Refusal, refuse, shuttingDown } from "./refusal.ts";

const HEARTBEAT_MS = 1000;
const RENEW_MS = 2500;
/** After an outage of the control database every lease has expired. Other nodes get this long to renew theirs. */
const GRACE_MS = 4000;
/** After this long, any node takes the pipelines that still have no owner, even if that exceeds its share. */
const TAKE_ALL_AFTER_MS = 500;
/** A node that has not renewed its lease for this long was frozen or had no CPU time. */
const STALLED_MS = 8000;
const RETENTION_MS = 20_000;
const STOP_MS = 5000;

/** Keeps this node's pipelines in step with the control database. That takes two queries a second in all. */
export class Supervisor {
  readonly #pipelines = new Map<string, Pipeline>();
  readonly #loading = new Map<string, Promise<Pipeline>>();
  readonly #warned = new Set<string>();
  /** Opens when another node announces a change, so that the next heartbeat comes at once. */
  readonly #announced = Latch.makeUnsafe();
  readonly #balancer: Balancer;
  #orphanedAt: number | null = null;
  #renewedAt = 0;
  #lostContactAt = -Infinity;
  #closed = false;

  constructor(readonly node: Node) {
    this.#balancer = new Balancer(node, () => this.#known());
  }

  async start(): Promise<void> {
    const { lease, peers } = this.node;
    const share = (session: string): Promise<void> => this.#balancer.give(session, () => this.#list());
    await peers.open(
      requestHandlers(() => this.#known(), share),
      () => this.#announced.openUnsafe(),
    );
    await lease.acquire();
    await Promise.all((await this.#poll()).map((summary) => this.#update(summary)));
    peers.announce();
  }

  readonly heartbeat: Effect.Effect<never> = attempt(() => this.#poll()).pipe(
    Effect.match({
      onSuccess: (summaries) => {
        if (this.#warned.delete("control")) this.node.log.info("the control database is back");
        void Promise.all(summaries.map((summary) => this.#update(summary))).then(() => this.#balancer.askForWork());
      },
      onFailure: (error) => {
        this.#lostContactAt = performance.now();
        this.#balancer.markUnhealthy();
        this.#warnOnce("control", error);
      },
    }),
    (beat) =>
      Effect.andThen(
        Effect.andThen(Effect.race(Effect.sleep(HEARTBEAT_MS), this.#announced.await), this.#announced.close),
        beat,
      ),
    Effect.forever,
  );

  /** Stores no event, so a pipeline that runs now runs again under its next owner. */
  async stop(): Promise<void> {
    this.#closed = true;
    const closing = [...this.#pipelines.values()].map((pipeline) => pipeline.close(shuttingDown()));
    if (!(await succeedsWithin(STOP_MS, Promise.all(closing)))) this.node.log.warn("a run did not stop in time");
    const { lease, peers } = this.node;
    const leaving = lease.release().then(() => peers.announceNow());
    await succeedsWithin(1000, leaving);
    peers.close();
  }

  async create(written: PipelineDefinition): Promise<Pipeline> {
    const { id } = written;
    const { lease, pipelines } = this.node;
    if (!(await pipelines.insert(keepSecrets(written, null), lease.mayOwn(id) ? lease.session : null))) {
      const fix = "Choose another id, or edit it.";
      throw refuse("conflict", "pipeline.exists", `the pipeline ${id} exists already.`, fix);
    }
    this.node.log.info("pipeline created", { pipeline: id });
    await this.#pipelines.get(id)?.lifecycle.refresh();
    return this.find(id);
  }

  /** While the control database is unavailable, returns what this node last knew. */
  async list(): Promise<Pipeline[]> {
    const pipelines = await this.#list();
    // A node that stops has closed its pipelines, and an empty list would say that there are none.
    if (this.#closed) throw shuttingDown();
    return pipelines;
  }

  async #list(): Promise<Pipeline[]> {
    if (this.node.database.reachable)
      await this.node.pipelines.summaries().then(
        (summaries) => Promise.all(summaries.map((summary) => this.#update(summary))),
        () => {},
      );
    return this.#known().sort((a, b) => (a.id < b.id ? -1 : 1));
  }

  async find(id: string): Promise<Pipeline> {
    if (!Schema.is(PipelineId)(id)) throw noSuchPipeline(null);
    const known = this.#pipelines.get(id);
    if (known && !known.lifecycle.owned && this.node.database.reachable)
      await known.lifecycle.refresh().catch(() => {});
    if (known && !known.lifecycle.closed) return known;
    const [summary] = await this.node.pipelines.summaries(id);
    if (!summary) throw noSuchPipeline(id);
    return this.#load(summary);
  }

  #known(): Pipeline[] {
    return [...this.#pipelines.values()].filter((pipeline) => !pipeline.lifecycle.closed);
  }

  async #poll(): Promise<PipelineSummary[]> {
    const { lease, peers, pipelines, log } = this.node;
    if (performance.now() - this.#renewedAt > RENEW_MS) {
      peers.keepListening();
      if (performance.now() - this.#renewedAt > STALLED_MS) this.#balancer.markUnhealthy();
      if (!(await pipelines.checkKey())) {
        // This node could no longer read an edit, nor exchange messages with the nodes that have the new key.
        this.#warnOnce("key", keyReplaced());
        await lease.release();
      } else if (await lease.renew()) this.#warned.delete("displaced");
      else if (this.#isFirstWarning("displaced"))
        log.warn("another process has this node.id and has taken its pipelines");
      this.#renewedAt = performance.now();
    }
    peers.sessions = await lease.peers();
    let summaries = await pipelines.summaries();
    if ((await this.#adopt(summaries)) > 0) summaries = await pipelines.summaries();
    const listed = new Set(summaries.map((summary) => summary.id));
    for (const [id, { lifecycle }] of this.#pipelines) {
      if (lifecycle.closed) this.#pipelines.delete(id);
      // It may have been created since the list was read. A refresh closes it only if it is really gone.
      else if (!listed.has(id)) lifecycle.refresh().catch(() => {});
    }
    return summaries;
  }

  /** Takes this node's share of the pipelines that have no live owner, and later those that no other node took. */
  async #adopt(summaries: readonly PipelineSummary[]): Promise<number> {
    const { lease, peers } = this.node;
    const live = new Set<string | null>([lease.session, ...peers.sessions]);
    const orphans = summaries.filter((summary) => !live.has(summary.owner) && lease.mayOwn(summary.id)).length;
    const now = performance.now();
    this.#orphanedAt = orphans === 0 ? null : (this.#orphanedAt ?? now);
    if (this.#orphanedAt === null || this.#closed) return 0;
    const share =
      Math.ceil(summaries.length / live.size) - summaries.filter((summary) => summary.owner === lease.session).length;
    const limit = lease.isSinglePipeline || now - this.#orphanedAt > TAKE_ALL_AFTER_MS ? orphans : share;
    const taken = limit > 0 ? await lease.takePipelines({ expired: now - this.#lostContactAt > GRACE_MS, limit }) : 0;
    if (taken > 0) peers.announce();
    return taken;
  }

  /** Brings one pipeline up to date. Never rejects, so that one pipeline's failure does not affect the others. */
  async #update(summary: PipelineSummary): Promise<void> {
    try {
      const pipeline = await this.#load(summary);
      if (pipeline.lifecycle.isBehind(summary)) await pipeline.lifecycle.refresh();
      this.#warned.delete(`pipeline ${summary.id}`);
      watchWaits(pipeline);
      watchFormerSources(pipeline, RETENTION_MS);
      if (!pipeline.lifecycle.owned) return;
      measureRetention(pipeline, RETENTION_MS);
      pipeline.cutovers.watch();
      lookForLateWrites(pipeline, RETENTION_MS);
      endAbandonedRepair(pipeline);
      answerCatchUps(pipeline);
    } catch (error) {
      // A refusal here means that the pipeline was deleted, or that the node is stopping.
      if (!(error instanceof Refusal)) this.#warnOnce(`pipeline ${summary.id}`, error, summary.id);
    }
  }

  async #load(summary: PipelineSummary): Promise<Pipeline> {
    if (this.#closed) throw shuttingDown();
    const known = this.#pipelines.get(summary.id);
    if (known && !known.lifecycle.closed) return known;
    const loading =
      this.#loading.get(summary.instance) ?? this.#open(summary).finally(() => this.#loading.delete(summary.instance));
    this.#loading.set(summary.instance, loading);
    return loading;
  }

  async #open(summary: PipelineSummary): Promise<Pipeline> {
    const definition = await this.node.pipelines.definition(summary);
    if (definition === null) throw noSuchPipeline(summary.id);
    const pipeline = new Pipeline(
      this.node,
      summary,
      definition,
      machineFor,
      () => this.#list(),
      (each) => new OwnerCutovers(each, (written) => this.create(written)),
    );
    await pipeline.lifecycle.refresh();
    if (this.#closed) await pipeline.close(shuttingDown());
    this.#pipelines.set(summary.id, pipeline);
    return pipeline;
  }

  #warnOnce(subject: string, thrown: unknown, pipeline?: string): void {
    const { message, code, fix } = toFlowError(thrown);
    if (this.#isFirstWarning(subject)) this.node.log.warn(message, { pipeline, code, fix });
  }

  #isFirstWarning(subject: string): boolean {
    const isFirst = !this.#warned.has(subject);
    this.#warned.add(subject);
    return isFirst;
  }
}
