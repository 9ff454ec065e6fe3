import { execFile } from "node:child_process";
import { availableParallelism, cpus, totalmem } from "node:os";
import { promisify } from "node:util";
import { formatSize } from "../../src/lib/units.ts";
import type { Result } from "../measure.ts";
import type { Part } from "../parts/part.ts";
import type { Rig } from "../rig.ts";

/** What one invocation measured for one part. */
export interface PartRecord {
  readonly part: string;
  readonly command: string;
  readonly machine: string;
  /** The version of the product's code that was measured. */
  readonly build: string;
  /** When the invocation began, in ISO 8601. Absent in the records of release 0.1.0. */
  readonly at?: string;
  readonly results: readonly Result[];
}

export async function describeMachine(rig: Rig): Promise<string> {
  const postgres = String(await rig.source.admin.value("show server_version")).split(" ")[0];
  const hardware = `${availableParallelism()} cores of ${cpus()[0]?.model ?? "an unknown CPU"}, ${formatSize(totalmem())}`;
  return `${hardware}; Node ${process.versions.node}, Postgres ${postgres}`;
}

/** Names the last commit that changed the product, so that a commit of figures does not make them look out of date. */
export async function describeBuild(): Promise<string> {
  const git = async (...words: string[]): Promise<string> =>
    (
      await promisify(execFile)("git", [...words, "--", ":/src", ":/actors"], { cwd: import.meta.dirname })
    ).stdout.trim();
  try {
    const commit = await git("log", "-1", "--format=commit %h of %cs");
    return (await git("status", "--porcelain")) ? `${commit}, with changes` : commit;
  } catch {
    return "a copy without its Git history";
  }
}

export function newestBuild(records: readonly PartRecord[]): string | undefined {
  return records.toSorted((a, b) => (a.at ?? "").localeCompare(b.at ?? "")).at(-1)?.build;
}

export function resultsOf({ entries }: Part, results: readonly Result[]): Result[] {
  return results.filter((result) =>
    entries.some(({ workload, contender }) => workload.name === result.workload && contender.name === result.contender),
  );
}
