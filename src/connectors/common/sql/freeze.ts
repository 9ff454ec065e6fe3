import { setTimeout as sleep } from "node:timers/promises";
import { FlowError } from "../../../domain/errors.ts";
import { counted } from "../../../lib/counts.ts";

const POLL_MS = 20;
/** A prepared transaction that is in use ends much sooner. */
const PREPARED_WAIT_MS = 2000;

export function cannotFreeze(why: string, fix: string): FlowError {
  return new FlowError("source.cannot-freeze", `the source cannot be frozen: ${why}.`, fix);
}

/** Waits until `list` no longer gives any of `names`. Resolves to those that are left after `timeoutMs`. */
export async function outwait<Name>(
  names: readonly Name[],
  list: () => Promise<Name[]>,
  timeoutMs: number,
): Promise<readonly Name[]> {
  let left = names;
  for (const deadline = performance.now() + timeoutMs; left.length > 0 && performance.now() < deadline;) {
    await sleep(POLL_MS);
    const listed = new Set(await list());
    left = left.filter((name) => listed.has(name));
  }
  return left;
}

/** No freeze keeps a prepared transaction from committing, so those that `list` gives now must end first. */
export async function outwaitPrepared(list: () => Promise<string[]>, fix: string): Promise<void> {
  const { length } = await outwait(await list(), list, PREPARED_WAIT_MS);
  if (length === 0) return;
  const message = `the source has ${counted(length, "prepared transaction")}, which could commit despite a freeze.`;
  throw new FlowError("pipeline.prepared-transaction", message, fix);
}
