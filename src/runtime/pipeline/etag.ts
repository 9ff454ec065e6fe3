import { refuse } from "../refusal.ts";
import type { Pipeline } from "./pipeline.ts";

/** Names the stored definition. It has the instance, so that it never fits a new pipeline with the same id. */
export function etagOf({ lifecycle: { summary } }: Pipeline): string {
  return `"${summary.instance}-${summary.revision}"`;
}

/** `ifMatch` is the header's value. A weak tag counts too, because a proxy that compresses replies weakens ours. */
export function requireMatch(pipeline: Pipeline, ifMatch: string | undefined): void {
  const tags = ifMatch?.split(",").map((tag) => tag.trim().replace(/^W\//, "")) ?? ["*"];
  if (tags.includes("*") || tags.includes(etagOf(pipeline))) return;
  const message = `someone else has edited the pipeline ${pipeline.id} since you read it.`;
  throw refuse("stale", "pipeline.edited-meanwhile", message, "Read it again, see its history, and redo your edit.");
}
