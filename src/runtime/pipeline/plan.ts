import { randomBytes } from "node:crypto";
import { definitionChanges } from "../../config/definition/changes.ts";
import { keepSecrets, withoutMovedSecrets } from "../../config/definition/secrets.ts";
import { PipelineStore } from "../../control/pipeline-store.ts";
import { groupFindings } from "../../domain/findings.ts";
import type { PipelineDefinition } from "../../domain/pipeline.ts";
import type { PlanReply } from "../../protocol/pipelines.ts";
import { Refusal } from "../refusal.ts";
import type { Supervisor } from "../supervisor.ts";
import { findCircle } from "./circles.ts";
import { etagOf } from "./etag.ts";
import { formerSourcesAfter } from "./former-sources.ts";
import type { Pipeline } from "./pipeline.ts";

/** Tells what storing `written` and starting it would do. It stores nothing, and changes nothing at either end. */
export async function plan(
  supervisor: Supervisor,
  written: PipelineDefinition,
  signal: AbortSignal,
): Promise<PlanReply> {
  const { node } = supervisor;
  const pipeline = await findStored(supervisor, written.id);
  const lifecycle = pipeline?.lifecycle;
  const stored = lifecycle?.definition ?? null;
  const etag = pipeline && etagOf(pipeline);
  const edited = keepSecrets(written, stored);
  const definition = withoutMovedSecrets(edited, written, stored);
  const changes = stored ? definitionChanges(stored, edited) : [];
  // An edit gets its time as its revision.
  const revision = lifecycle && changes.length === 0 ? lifecycle.summary.revision : Date.now();
  const identity = { id: written.id, instance: lifecycle?.summary.instance ?? randomBytes(6).toString("hex") };
  const flow = node.createFlow({
    identity,
    definition,
    formerSources: pipeline ? formerSourcesAfter(pipeline, edited) : [],
    settings: { ...node.sync, ...definition.settings },
    store: new PipelineStore(node.database, identity),
    control: { revision, lastCutOver: () => 0 },
  });
  const { findings: own, tables } = await flow.plan(stored ?? definition, signal);
  const findings = [...own, ...(await findCircle({ definition, flow }, await supervisor.list(), signal))];
  return {
    ok: findings.every(({ level }) => level !== "error"),
    findings: groupFindings(findings),
    changes,
    copiedAgain: tables.filter(({ action }) => action === "copied-again").map(({ table }) => table),
    tables,
    etag,
  };
}

async function findStored(supervisor: Supervisor, id: string): Promise<Pipeline | null> {
  try {
    const pipeline = await supervisor.find(id);
    await pipeline.refresh();
    return pipeline;
  } catch (error) {
    if (error instanceof Refusal && error.reason === "not-found") return null;
    throw error;
  }
}
