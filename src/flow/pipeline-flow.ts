import type { PipelineFlow } from "../domain/pipeline-flow.ts";
import { replayOrDiscardWithoutRun } from "./dead-letters/replay-or-discard.ts";
import { createAfterCutover } from "./migration/after-cutover.ts";
import type { FlowParts } from "./parts.ts";
import { preflight } from "./preflight.ts";
import { Replays } from "./replay/replay.ts";
import { PipelineRun } from "./run/pipeline-run.ts";
import { RecoveryState } from "./run/recovery-state.ts";

export function createPipelineFlow(parts: FlowParts): PipelineFlow {
  const { source, queue, destination, changeTopic } = parts;
  const recovery = new RecoveryState(parts.settings.batchSize);
  const replays = new Replays(parts);
  return {
    check: (signal) => preflight(parts, signal),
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
    replay: (request, watch) => replays.replay(request, watch),
    afterCutover: createAfterCutover(parts),
    async remove({ force }) {
      // If no run got as far as the destination, only the source can hold something: a slot.
      const hasRun = (await parts.store.loadOffset()) !== null;
      for (const part of [source, destination, queue]) {
        const mustSucceed = !force && (hasRun || part === source);
        await part.remove().catch((error: unknown) => (mustSucceed ? Promise.reject(error) : undefined));
      }
    },
  };
}
