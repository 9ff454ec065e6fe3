import type { PipelineIdentity } from "../domain/pipeline.ts";

/** The columns that tie a row to its pipeline. */
export function keyOf({ id, instance }: PipelineIdentity): { pipelineId: string; instance: string } {
  return { pipelineId: id, instance };
}

export function offsetKeyOf({ id }: PipelineIdentity): Buffer {
  return Buffer.from(JSON.stringify({ pipeline: id }));
}
