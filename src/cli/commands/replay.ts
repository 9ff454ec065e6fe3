import { type Command, Option } from "commander";
import { REPLAY_EFFECTS } from "../../client/summaries.ts";
import type { ExistingRows } from "../../domain/pipeline.ts";
import type { ReplayPlan } from "../../domain/replay.ts";
import type { TaskProgress } from "../../domain/task.ts";
import { counted, formatCount } from "../../lib/counts.ts";
import { connect } from "../connect.ts";
import { FAILED } from "../failure.ts";
import { awaitJob, percent } from "../job.ts";
import { clientCommand, type ClientOptions, examples, type RangeOptions, tableList, withRange } from "../options.ts";
import { findingLines, printReply } from "../terminal/print.ts";
import { table } from "../terminal/table.ts";

interface ReplayOptions extends ClientOptions, RangeOptions {
  readonly tables?: string[];
  readonly schema?: string;
  readonly existing?: ExistingRows;
  readonly skipRejected?: boolean;
  readonly dryRun?: boolean;
}

const EXISTING_HELP = "for a table that holds rows (default: fail, unless it continues the last replay)";

export function addReplay(program: Command): void {
  withRange(clientCommand(program, "replay <id>"))
    .argument("<destination>", "URL of the database, webhook or broker to write")
    .description("Write kept changes to another destination, by default from the first copy on")
    .option("--tables <list>", "names or patterns, separated by commas (default: all)", tableList)
    .option("--schema <name>", "put the tables in this schema")
    .addOption(new Option("--existing <rows>", EXISTING_HELP).choices(["fail", "keep", "replace"]))
    .option("--skip-rejected", "skip changes that the destination rejects")
    .option("--dry-run", "tell what would happen to each table, and write nothing")
    .addHelpText(
      "after",
      examples("replay shop postgres://me@localhost/rescue --tables public.orders --until 2026-03-14T09:30:00Z"),
    )
    .action(async (id: string, url: string, options: ReplayOptions) => {
      const { after, before, through, since, until, tables, schema, existing, skipRejected, json } = options;
      const api = await connect(options);
      const destination = { url, schema, existing };
      const body = { destination, after, before, through, since, until, tables, skipRejected };
      if (options.dryRun) return printPlan(options, await api.planReplay(id, body));
      const job = await api.startReplay(id, body);
      const report = await awaitJob(api, id, job, json ? undefined : describeWriting);
      printReply(options, report, ({ events, rejected, position, warnings }) => [
        ...warnings.flatMap(findingLines),
        `Replayed ${counted(events, "change")}${position ? `, up to the position ${position}` : ""}.`,
        ...(rejected > 0 ? [`Rejected and skipped: ${formatCount(rejected)}.`] : []),
      ]);
    });
}

function printPlan(options: ClientOptions, plan: ReplayPlan): void {
  const rows = plan.tables.map(({ target, changes, effect }) => [target, changes, REPLAY_EFFECTS[effect]]);
  printReply(options, plan, ({ findings }) => [
    ...table([["TABLE", "CHANGES", "WHAT HAPPENS"], ...rows]),
    ...findings.flatMap(findingLines),
  ]);
  if (plan.findings.length > 0) process.exitCode = FAILED;
}

function describeWriting({ count, share }: TaskProgress): string {
  return `Written ${counted(count, "change")} (${percent(share)})`;
}
