import { Command, InvalidArgumentError, Option } from "commander";
import { FAILED, reportFailure } from "../src/cli/failure.ts";
import { Lifetime } from "../src/cli/foreground/lifetime.ts";
import { printReply, warn } from "../src/cli/terminal/print.ts";
import { table } from "../src/cli/terminal/table.ts";
import type { Result } from "./measure.ts";
import type { Entry } from "./parts/part.ts";
import { PARTS } from "./parts/targets.ts";
import { updateManual } from "./report/manual.ts";
import { describeBuild, describeMachine, type PartRecord, resultsOf } from "./report/record.ts";
import { runsTable, targetsTable } from "./report/tables.ts";
import { startRig } from "./rig.ts";
import { runEntries } from "./schedule.ts";

const COMMAND = "npm run bench --";

interface BenchOptions {
  readonly parts?: string[];
  readonly workloads?: string[];
  readonly contenders?: string[];
  readonly scale: number;
  readonly rounds?: number;
  readonly json?: boolean;
  readonly writeDocs?: boolean;
}

async function bench(options: BenchOptions, lifetime: Lifetime): Promise<void> {
  const parts = PARTS.filter((part) => isChosen(part, options.parts));
  const entries = parts
    .flatMap((part) => part.entries)
    .filter((each) => isChosen(each.workload, options.workloads) && isChosen(each.contender, options.contenders));
  if (entries.length === 0) program.error("No part has those workloads and contenders.");
  const rig = await lifetime.start(startRig());
  const origin = {
    command: [COMMAND, ...process.argv.slice(2)].join(" "),
    machine: await describeMachine(rig),
    build: await describeBuild(),
    at: new Date().toISOString(),
  };
  const results: Result[] = [];
  const records = (): PartRecord[] =>
    parts
      .map((part) => ({ part: part.name, ...origin, results: resultsOf(part, results) }))
      .filter((record) => record.results.length > 0);
  // If the benchmark is interrupted, the manual and the report still get the results so far.
  try {
    for await (const fresh of runEntries(rig, entries, options, lifetime.signal)) {
      results.push(...fresh);
      if (options.writeDocs)
        await updateManual(records()).catch((error: unknown) => (process.exitCode = reportFailure(error)));
    }
  } finally {
    const failures = results.filter(({ error }) => error !== undefined);
    if (failures.length > 0) process.exitCode = FAILED;
    printReply(options, { version: 1, ...origin, scale: options.scale, results }, () => [
      "",
      `${origin.machine}; ${origin.build}`,
      `Scale ${options.scale}. Each time is the median of its rounds.`,
      "Every copy that has a figure matched its source.",
      "",
      ...table(runsTable(records())),
      "",
      ...table(targetsTable(records())),
      ...failures.map(({ workload, contender, error }) => `Failed: ${workload}, ${contender}: ${error}`),
    ]);
  }
}

function isChosen({ name }: { readonly name: string }, names: readonly string[] | undefined): boolean {
  return names?.includes(name) ?? true;
}

function choice(flags: string, all: readonly { name: string }[]): Option {
  return new Option(flags, "only these").choices([...new Set(all.map(({ name }) => name))]);
}

function allOf(kind: keyof Pick<Entry, "workload" | "contender">): { name: string }[] {
  return PARTS.flatMap(({ entries }) => entries.map((entry) => entry[kind]));
}

function positive(text: string): number {
  if (Number(text) > 0 && Number.isFinite(Number(text))) return Number(text);
  throw new InvalidArgumentError("It must be a number above 0.");
}

const program = new Command(COMMAND)
  .description("Measures SyncFlow against its targets, on private, durable servers.")
  .addOption(choice("--parts <names...>", PARTS))
  .addOption(choice("--workloads <names...>", allOf("workload")).conflicts("writeDocs"))
  .addOption(choice("--contenders <names...>", allOf("contender")).conflicts("writeDocs"))
  .option("--scale <factor>", "multiplies each workload's size", positive, 1)
  .option("--rounds <count>", "runs of each contender on each workload (default: 3, or 1 for a long one)", (text) =>
    Math.ceil(positive(text)),
  )
  .option("--json", "print every run's figures as JSON")
  .option("--write-docs", "put the figures into docs/reference/performance.md and the README")
  .exitOverride();

try {
  const options = program.parse().opts<BenchOptions>();
  if (!(await Lifetime.run((lifetime) => bench(options, lifetime)))) {
    warn("Interrupted.");
    process.exitCode = FAILED;
  }
} catch (error) {
  process.exitCode = reportFailure(error);
}
