import type { Fact, MigrationStage } from "../../../actors/events.ts";
import type { Phase, Progress, Run } from "../../domain/pipeline-flow.ts";
import type { StructureStage } from "../../domain/structure.ts";
import type { VerifyReport, VerifyRequest, VerifyWatch } from "../../domain/verification.ts";
import type { StatusReply } from "../../protocol/status.ts";
import type { Pipeline } from "./pipeline.ts";

const CHART_STAGES: Readonly<Record<StructureStage, MigrationStage | null>> = {
  structure: "preparing",
  rows: null,
  indexes: "indexing",
  constraints: "constraining",
  statistics: "analyzing",
  views: "refreshing",
  done: null,
};

/** Copying and streaming have states of their own, to which the chart returns between the other stages. */
export function stageFact(entered: StructureStage, phase: Phase): Fact {
  const stage = CHART_STAGES[entered];
  return stage ? { type: "STAGE_ENTERED", stage } : { type: "STAGE_LEFT", phase };
}

export function phaseOf({ run, statusCache }: Pipeline): Phase {
  return (run?.progress() ?? statusCache.progress).phase;
}

/** A verify of the whole of a migration is one of its stages. It goes ahead even if the events cannot be stored. */
export async function verifyAsStage(
  pipeline: Pipeline,
  run: Run,
  request: VerifyRequest,
  watch: VerifyWatch,
): Promise<VerifyReport> {
  const { lifecycle } = pipeline;
  if (!isMigration(pipeline) || request.tables) return run.verify(request, watch);
  const isOurs = (): boolean => lifecycle.owned && pipeline.run === run;
  await lifecycle.record({ type: "STAGE_ENTERED", stage: "verifying" }, isOurs).catch(() => {});
  try {
    return await run.verify(request, watch);
  } finally {
    await lifecycle
      .record({ type: "STAGE_LEFT", phase: phaseOf(pipeline) }, () => isOurs() && isVerifying(pipeline))
      .catch(() => {});
  }
}

export function migrationStatus(pipeline: Pipeline, progress: Progress): StatusReply["migration"] {
  const { openCutover, cutOver, returned, frozen, reverse } = pipeline.lifecycle.state.context;
  const at = (name: NonNullable<StatusReply["migration"]>["stage"]) => ({ stage: name, frozen, reverse });
  if (openCutover) return at("cutting-over");
  if (cutOver !== null) return at(returned ? "returned" : "cut-over");
  if (!isMigration(pipeline)) return frozen ? at("following") : null;
  if (isVerifying(pipeline)) return at("verifying");
  const stage = progress.stage ?? (pipeline.lifecycle.active ? "structure" : stageLeftAt(progress));
  return at(stage === "done" ? "following" : stage);
}

/** Only a run knows its stage. The stored offset tells how far the rows have come. */
function stageLeftAt({ tables, phase, caughtUpAt }: Progress): StructureStage {
  if (tables.length === 0) return "structure";
  if (phase === "snapshot") return "rows";
  return caughtUpAt === undefined ? "indexes" : "done";
}

function isMigration({ lifecycle }: Pipeline): boolean {
  return lifecycle.definition.destination.structure === "full";
}

function isVerifying({ lifecycle }: Pipeline): boolean {
  return lifecycle.state.matches({ running: { capture: { live: { migrating: "verifying" } } } });
}
