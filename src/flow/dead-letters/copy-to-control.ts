import type { FlowStore } from "../../domain/pipeline-flow.ts";
import type { StateStore } from "../../domain/state-store.ts";

/** Brings the control database's copy of the dead letters up to date. The API lists them from there. */
export async function copyDeadLetters(state: StateStore, store: FlowStore): Promise<void> {
  if (!state.committedDeadLetters) return;
  for await (const page of state.committedDeadLetters(await store.deadLetterRevision()))
    await (Array.isArray(page) ? store.copyDeadLetters(page) : store.keepOnlyDeadLetters(page));
}
