import { setTimeout as sleep } from "node:timers/promises";
import { type Finding, FlowError } from "../../../domain/errors.ts";
import { Wait } from "../../../domain/waits.ts";

const FIRST_PAUSE_MS = 500;
const LONGEST_PAUSE_MS = 4000;

/** What an attempt resolves to if it did not get its lock in time, and has changed nothing. */
export const GAVE_WAY = Symbol("gave way");

/**
 * DDL that waits for a table's lock makes every later reader queue up behind it. So it waits only briefly, lets them
 * through, and tries again. The status names the wait meanwhile.
 */
export class GiveWay {
  #patient = true;

  constructor(private readonly signal: AbortSignal | undefined) {}

  /** Within `work`, DDL fails with `destination.table-in-use` instead of trying again. */
  async withoutWaiting<Result>(work: () => Promise<Result>): Promise<Result> {
    this.#patient = false;
    try {
      return await work();
    } finally {
      this.#patient = true;
    }
  }

  /** `explain` tells who is in the way, and may throw if waiting would do harm. */
  async retry<Result>(
    attempt: () => Promise<Result | typeof GAVE_WAY>,
    explain: () => Promise<Finding>,
  ): Promise<Result> {
    const { signal } = this;
    const [wait, began] = [new Wait(signal), performance.now()];
    try {
      for (let pauseMs = FIRST_PAUSE_MS; ; pauseMs = Math.min(2 * pauseMs, LONGEST_PAUSE_MS)) {
        const result = await attempt();
        if (result !== GAVE_WAY) return result;
        const cause = await explain();
        if (!this.#patient) throw tableInUse(cause);
        wait.name(cause, performance.now() - began);
        await sleep(pauseMs, null, { signal });
      }
    } finally {
      wait.end();
    }
  }
}

export function tableInUse({ message, fix }: Finding): FlowError {
  return new FlowError("destination.table-in-use", `a schema change gave way to readers after ${message}`, fix);
}
