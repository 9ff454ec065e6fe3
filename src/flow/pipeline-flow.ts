import type { PipelineFlow } from "../domain/pipeline-flow.ts";
import type { TableName } from "../domain/table-name.ts";
import { shapeNamed } from "../domain/table.ts";
import { abilitiesOf } from "./abilities.ts";
import { replayOrDiscardWithoutRun } from "./dead-letters/replay-or-discard.ts";
import { leftAtFormerSources, removeFootprint, requireRemovable } from "./edits/footprints.ts";
import { planEdit } from "./edits/plan.ts";
import { planCopies } from "./edits/resync-plan.ts";
import { beginAtLogEnd, createAfterCutover } from "./migration/after-cutover.ts";
import { freezerOf } from "./migration/cutover.ts";
import type { FlowParts } from "./parts.ts";
import { preflight } from "./preflight.ts";
import { Replays } from "./replay/replay.ts";
import { PipelineRun } from "./run/pipeline-run.ts";
import { RecoveryState } from "./run/recovery-state.ts";
import { compareStructure } from "./structure/ends.ts";
import { Planner } from "./tables/planner.ts";

export function createPipelineFlow(parts: FlowParts): PipelineFlow {
  const { source, destination, changeTopic } = parts;
  const recovery = new RecoveryState(parts.settings.batchSize);
  const replays = new Replays(parts);
  return {
    abilities: abilitiesOf(parts),
    check: async (signal) => (await preflight(parts, signal)).findings,
    plan: (stored, signal) => planEdit(parts, stored, signal),
    planCopies: (tables) => planCopies(parts, tables),
    async survey(signal) {
      const { tables, sourceIdentity, destinationIdentity } = await preflight(parts, signal);
      const planner = new Planner(parts.definition, destination.capabilities);
      const targetOf = (table: TableName) => (planner.selects(table) ? planner.target(shapeNamed(table)) : null);
      return { source: sourceIdentity, destination: destinationIdentity, tables, targetOf };
    },
    structure: (signal) => compareStructure(parts, signal),
    leftBehind: (signal) => leftAtFormerSources(parts, signal),
    run: (epoch, listener) => new PipelineRun(parts, epoch, recovery, listener),
    async probe() {
      await Promise.all([destination.probe(), changeTopic?.probe()]);
    },
    retainedBytes: () => source.retainedBytes(),
    unblockWrites: async () => {
      // The application's writes must not wait for the control database.
      const stored = await parts.store.loadOffset().catch(() => null);
      await source.unblockWrites?.(stored?.selection);
    },
    releaseLog: () => source.releaseLog(),
    replayOrDiscard: (...call) => replayOrDiscardWithoutRun(parts, ...call),
    changes: (range, limit, signal) => replays.changes(range, limit, signal),
    planReplay: (...call) => replays.plan(...call),
    replay: (...call) => replays.replay(...call),
    afterCutover: createAfterCutover(parts),
    freezer: freezerOf(parts),
    beginAtLogEnd: (epoch, signal) => beginAtLogEnd(parts, epoch, signal),
    requireRemovable: () => requireRemovable(parts),
    remove: (options) => removeFootprint(parts, options),
  };
}
