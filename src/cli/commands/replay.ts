import { type Command, Option } from "commander";
import type { ExistingRows } from "../../domain/pipeline.ts";
import type { TaskProgress } from "../../domain/task.ts";
import { counted, formatCount } from "../../lib/counts.ts";
import { connect } from "../connect.ts";
import { awaitJob, percent } from "../job.ts";
import { clientCommand, type ClientOptions, examples, type RangeOptions, tableList, withRange } from "../options.ts";
import { findingLines, printReply } from "../terminal/print.ts";

interface ReplayOptions extends ClientOptions, RangeOptions {
  readonly tables?: string[];
  readonly schema?: string;
  readonly existing?: ExistingRows;
  readonly skipRejected?: boolean;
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
    .addHelpText(
      "after",
      examples("replay shop postgres://me@localhost/rescue --tables public.orders --until 2026-03-14T09:30:00Z"),
    )
    .action(async (id: string, url: string, options: ReplayOptions) => {
      const { after, since, until, tables, schema, existing, skipRejected, json } = options;
      const api = await connect(options);
      const destination = { url, schema, existing };
      const job = await api.startReplay(id, { destination, after, since, until, tables, skipRejected });
      const report = await awaitJob(api, id, job, json ? undefined : describeWriting);
      printReply(options, report, ({ events, rejected, position, warnings }) => [
        ...warnings.flatMap(findingLines),
        `Replayed ${counted(events, "change")}${position ? `, up to the position ${position}` : ""}.`,
        ...(rejected > 0 ? [`Rejected and skipped: ${formatCount(rejected)}.`] : []),
      ]);
    });
}

function describeWriting({ count, share }: TaskProgress): string {
  return `Written ${counted(count, "change")} (${percent(share)})`;
}
