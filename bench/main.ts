import { Command, InvalidArgumentError, Option } from "commander";
import { reportFailure } from "../src/cli/failure.ts";
import { Lifetime } from "../src/cli/foreground/lifetime.ts";
import { print, printReply, warn } from "../src/cli/terminal/print.ts";
import type { Contender } from "./contenders/contender.ts";
import { syncflowOverKafka } from "./contenders/kafka.ts";
import { native } from "./contenders/native.ts";
import { syncflow } from "./contenders/syncflow.ts";
import { FROM_MARIADB, raceFromMariadb } from "./from-mariadb.ts";
import { race, type Result } from "./race.ts";
import { describeMachine, report } from "./report.ts";
import { startRig } from "./rig.ts";
import { bulkInserts, smallTransactions, updates } from "./workloads/backlogs.ts";
import { firstCopy } from "./workloads/first-copy.ts";
import type { Workload } from "./workloads/workload.ts";

const WORKLOADS: readonly Workload[] = [firstCopy, bulkInserts, smallTransactions, updates];
const CONTENDERS: readonly Contender[] = [syncflow, syncflowOverKafka, native];

interface BenchOptions {
  readonly workloads?: string[];
  readonly contenders?: string[];
  readonly scale: number;
  readonly rounds: number;
  readonly json?: boolean;
}

async function bench(options: BenchOptions, lifetime: Lifetime): Promise<void> {
  const rig = await lifetime.start(startRig());
  const machine = await describeMachine(rig);
  const results: Result[] = [];
  for (const workload of chosen(WORKLOADS, options.workloads))
    results.push(...(await race(rig, workload, chosen(CONTENDERS, options.contenders), options, lifetime.signal)));
  if (chosen([FROM_MARIADB], options.contenders)[0] && chosen([bulkInserts], options.workloads)[0])
    results.push(await raceFromMariadb(rig, options, lifetime.signal));
  const { scale, rounds } = options;
  if (!options.json) print("", machine, `Scale ${scale}, median of ${rounds}. Every copy matched its source.`, "");
  printReply(options, { version: 1, machine, scale, results }, () => report(results, native.name));
}

function chosen<Named extends { name: string }>(all: readonly Named[], names: string[] | undefined): Named[] {
  return all.filter(({ name }) => names?.includes(name) ?? true);
}

function choice(flags: string, all: readonly { name: string }[]): Option {
  return new Option(flags, "only these").choices(all.map(({ name }) => name));
}

function positive(text: string): number {
  if (Number(text) > 0 && Number.isFinite(Number(text))) return Number(text);
  throw new InvalidArgumentError("It must be a number above 0.");
}

try {
  const options = new Command("npm run bench --")
    .description("Measures SyncFlow beside Postgres's own logical replication, on private, durable servers.")
    .addOption(choice("--workloads <names...>", WORKLOADS))
    .addOption(choice("--contenders <names...>", [...CONTENDERS, FROM_MARIADB]))
    .option("--scale <factor>", "multiplies each workload's size", positive, 1)
    .option("--rounds <count>", "runs of each workload", (text) => Math.ceil(positive(text)), 3)
    .option("--json", "print every run's figures as JSON")
    .exitOverride()
    .parse()
    .opts<BenchOptions>();
  if (!(await Lifetime.run((lifetime) => bench(options, lifetime)))) {
    warn("Interrupted.");
    process.exitCode = 1;
  }
} catch (error) {
  process.exitCode = reportFailure(error);
}
