import { setTimeout as sleep } from "node:timers/promises";

type Probe<T> = () => T | Promise<T>;
type Truthy<T> = Exclude<T, false | 0 | "" | null | undefined>;

/** Polls until the probe gives something truthy, and returns that. A probe that throws is tried again. */
export async function until<T>(what: string, probe: Probe<T>, timeoutMs = 60_000): Promise<Truthy<T>> {
  const deadline = Date.now() + timeoutMs;
  for (let pause = 5; ; pause = Math.min(2 * pause, 100)) {
    let cause: unknown;
    try {
      const found = await probe();
      if (found) return found as Truthy<T>;
    } catch (error) {
      cause = error;
    }
    if (Date.now() > deadline) throw new Error(`waited ${timeoutMs} ms for ${what}`, { cause });
    await sleep(pause);
  }
}
