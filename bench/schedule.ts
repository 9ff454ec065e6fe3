import { warn } from "../src/cli/terminal/print.ts";
import { messageOf } from "../src/domain/errors.ts";
import type { Result } from "./measure.ts";
import type { Entry } from "./parts/part.ts";
import { race, type Size } from "./race.ts";
import type { Rig } from "./rig.ts";

const DEFAULT_ROUNDS = 3;

/** Runs each entry once however many parts name it, and yields each workload's results as they come. */
export async function* runEntries(
  rig: Rig,
  entries: readonly Entry[],
  { scale, rounds }: { readonly scale: number; readonly rounds?: number },
  signal: AbortSignal,
): AsyncGenerator<Result[]> {
  for (const workload of new Set(entries.map((entry) => entry.workload))) {
    const began = performance.now();
    const own = entries.filter((entry) => entry.workload === workload);
    yield await runWorkload(rig, workload, own, { scale, rounds: rounds ?? workload.rounds ?? DEFAULT_ROUNDS }, signal);
    warn(`${workload.name} took ${((performance.now() - began) / 1000).toFixed(0)} s with its set-up.`);
  }
}

async function runWorkload(
  rig: Rig,
  workload: Entry["workload"],
  entries: readonly Entry[],
  size: Size,
  signal: AbortSignal,
): Promise<Result[]> {
  const failed =
    (names: readonly string[]) =>
    (cause: unknown): Result[] => {
      signal.throwIfAborted();
      const error = messageOf(cause);
      warn(`${workload.name}: ${names.join(", ")} failed: ${error}`);
      return names.map((contender) => ({ workload: workload.name, contender, runs: [], error }));
    };
  const contenders = [...new Set(entries.map((entry) => entry.contender))];
  const onSharedServers = contenders.filter((contender) => "launch" in contender);
  const names = onSharedServers.map(({ name }) => name);
  const results =
    names.length > 0 && "prepare" in workload
      ? await race(rig, workload, onSharedServers, size, signal).catch(failed(names))
      : [];
  for (const standalone of contenders.filter((contender) => "race" in contender)) {
    const running = standalone.race(rig, size, signal);
    results.push(...(await running.then((result) => [result], failed([standalone.name]))));
  }
  return results;
}
