import { setTimeout as sleep } from "node:timers/promises";
import { AuditStore } from "../../control/audit-store.ts";
import type { AuditResult } from "../../domain/audit.ts";
import { toFlowError } from "../../domain/errors.ts";
import type { Run } from "../../domain/pipeline-flow.ts";
import type { AuditDefinition } from "../../domain/pipeline.ts";
import type { VerifyReport, VerifyWatch } from "../../domain/verification.ts";
import { parseDuration } from "../../lib/units.ts";
import { auditFailed, auditWarnings } from "./audit-warnings.ts";
import type { Pipeline } from "./pipeline.ts";

const DEFAULT_EVERY = "24h";
/** The first failure is tried again without a warning, since it may only mean that the run is ending. */
const FIRST_RETRY_MS = 2000;
const RETRY_MS = 30_000;
/** The clock is read again after this long, because a timer does not count the time that its machine slept. */
const LONGEST_SLEEP_MS = 600_000;
/** An interrupted audit goes on after a break of this length, even if `every` is shorter. */
const BOOKMARK_LASTS_MS = 3_600_000;

/** Audits the pipeline's current run whenever that is due, until `signal` is aborted. Never rejects. */
export async function keepAuditing(pipeline: Pipeline, signal: AbortSignal): Promise<void> {
  const { run, lifecycle } = pipeline;
  const { audit } = lifecycle.definition;
  if (run && audit) await new StandingAudit(pipeline, run, audit, signal).repeat().catch(() => {});
}

class StandingAudit {
  readonly #store: AuditStore;
  readonly #revision: number;
  readonly #everyMs: number;

  constructor(
    private readonly pipeline: Pipeline,
    private readonly run: Run,
    private readonly definition: AuditDefinition,
    private readonly signal: AbortSignal,
  ) {
    this.#store = new AuditStore(pipeline.node.database, pipeline.lifecycle.summary);
    this.#revision = pipeline.lifecycle.summary.revision;
    this.#everyMs = parseDuration(definition.every ?? DEFAULT_EVERY)!;
  }

  /** Rejects when the signal is aborted. */
  async repeat(): Promise<never> {
    for (let failures = 0; ;) {
      let pauseMs: number;
      try {
        pauseMs = await this.#auditIfDue();
        failures = 0;
      } catch (error) {
        this.signal.throwIfAborted();
        if (failures++ > 0) await this.#reportFailure(error);
        pauseMs = failures > 1 ? RETRY_MS : FIRST_RETRY_MS;
      }
      await sleep(Math.min(pauseMs, LONGEST_SLEEP_MS), null, { signal: this.signal });
    }
  }

  /** Resolves to the time to wait before asking again. */
  async #auditIfDue(): Promise<number> {
    const [store, revision] = [this.#store, this.#revision];
    const [{ latest }, unfinished] = await Promise.all([store.outcome(), store.unfinished()]);
    const begun = unfinished?.revision === revision ? unfinished : null;
    const dueInMs = latest?.revision === revision && !begun ? Date.parse(latest.at) + this.#everyMs - Date.now() : 0;
    if (dueInMs > 0) return dueInMs;
    // The result gets the time of its end, so it must not rest on what was found before a long stop.
    const isRecent = begun && Date.now() - begun.at <= Math.max(this.#everyMs, BOOKMARK_LASTS_MS);

    const watch: VerifyWatch = {
      signal: this.signal,
      bookmark: isRecent ? begun.bookmark : undefined,
      background: true,
      progressed() {},
      sliceEnded: (reached) =>
        store.save({ failure: null, unfinished: { revision, at: Date.now(), bookmark: reached } }),
      // A repair by copy can take long, and the status must not look well meanwhile.
      repairing: (found) => store.save({ latest: this.#resultOf(found) }),
    };
    // After a cutover, rows that differ may be the application's. A forced run must not let the audit delete them.
    const repair = this.definition.repair && this.pipeline.lifecycle.state.context.lastCutOver === 0;
    const report = await this.run.verify({ repair }, watch);
    const result = this.#resultOf(report);
    await store.save({ latest: result, failure: null, unfinished: null });
    for (const { code, message, fix } of result.warnings)
      this.pipeline.node.log.warn(message, { pipeline: this.pipeline.id, code, fix });
    return 0;
  }

  #resultOf(report: VerifyReport): AuditResult {
    const warnings = auditWarnings(report);
    return { at: new Date().toISOString(), ok: report.ok, revision: this.#revision, warnings };
  }

  async #reportFailure(error: unknown): Promise<void> {
    const cause = toFlowError(error);
    // The node itself reports a control database that does not answer.
    if (cause.side !== "control") await this.#store.save({ failure: auditFailed(cause) }).catch(() => {});
  }
}
