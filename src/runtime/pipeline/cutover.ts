import { messageOf } from "../../domain/errors.ts";
import type { Watch } from "../../domain/task.ts";
import type { VerifyReport, VerifyRequest } from "../../domain/verification.ts";
import type { CutoverReply } from "../../protocol/status.ts";
import { catchUp } from "./catch-up.ts";
import { command, waitUntilReleased, wrongStage } from "./commands.ts";
import type { Pipeline } from "./pipeline.ts";
import { callRun, requireActive } from "./run-calls.ts";
import { statusOf } from "./status.ts";

export async function cutOver(pipeline: Pipeline, timeoutMs: number, signal: AbortSignal): Promise<CutoverReply> {
  await pipeline.refresh();
  requireActive(pipeline, "cannot cut over");
  await catchUp(pipeline, timeoutMs, signal);
  const { sequences, warnings } = await callRun(pipeline, { kind: "cutover" }, { signal, progressed() {} });
  const { lifecycle } = pipeline;
  await lifecycle.record({ type: "CUT_OVER" }, () => lifecycle.active);
  if (lifecycle.cutOver === null) throw wrongStage(pipeline, "cannot cut over");
  await completeCutover(pipeline);
  pipeline.node.log.info("pipeline cut over", { pipeline: pipeline.id, sequences: sequences.length });
  const status = await statusOf(pipeline);
  return { ...status, warnings: [...status.warnings, ...warnings], sequences };
}

/** A repair travels in the stream. So this runs the pipeline for as long as it takes, and leaves it cut over. */
export async function repairByForce(pipeline: Pipeline, request: VerifyRequest, watch: Watch): Promise<VerifyReport> {
  const since = pipeline.lifecycle.cutOver ?? undefined;
  try {
    await command(pipeline, "START", { force: true, forRepair: since !== undefined });
    return await callRun(pipeline, { kind: "verify", ...request }, watch);
  } finally {
    // A start that was refused has left the cutover as it was.
    const { lifecycle } = pipeline;
    if (since !== undefined && (await lifecycle.record({ type: "CUT_OVER", since }, () => lifecycle.cutOver === null)))
      await completeCutover(pipeline);
  }
}

/** Waits until the run has stopped, and then has the destination note the cutover. */
async function completeCutover(pipeline: Pipeline): Promise<void> {
  await waitUntilReleased(pipeline);
  const watch = { signal: new AbortController().signal, progressed() {} };
  // The cutover is stored, so a failure here must not look like a refusal. The owner tries again by itself.
  await callRun(pipeline, { kind: "markCutover" }, watch).catch((error: unknown) =>
    pipeline.node.log.warn(`the cutover is not yet noted in the destination: ${messageOf(error)}`, {
      pipeline: pipeline.id,
    }),
  );
}
