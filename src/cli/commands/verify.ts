import type { Command } from "commander";
import { connect } from "../connect.ts";
import { FAILED } from "../failure.ts";
import { awaitJob } from "../job.ts";
import { clientCommand, type ClientOptions, examples, forceOption, tableList } from "../options.ts";
import { printReply } from "../terminal/print.ts";
import { table } from "../terminal/table.ts";
import { describeVerifying, verdictLines, verifyConclusion } from "../verify-text.ts";

export function addVerify(program: Command): void {
  clientCommand(program, "verify <id>")
    .description("Compare source and destination row by row; exit 1 if they differ")
    .option("--tables <list>", "names or patterns, separated by commas (default: all)", tableList)
    .option("--repair", "repair the rows that differ")
    .addOption(forceOption())
    .addHelpText("after", examples("verify shop", "verify shop --tables public.orders --repair"))
    .action(async (id: string, options: ClientOptions & { tables?: string[]; repair?: boolean; force?: boolean }) => {
      const { tables, repair, force, json } = options;
      const api = await connect(options);
      const job = await api.startVerify(id, { tables, repair, force });
      const report = await awaitJob(api, id, job, json ? undefined : describeVerifying);
      printReply(options, report, () => [
        ...table([
          ["TABLE", "ROWS", "MISSING", "EXTRA", "DIFFERENT"],
          ...report.tables.map((each) => [each.table, each.rows, each.missing, each.extra, each.different]),
        ]),
        ...report.tables.flatMap(verdictLines),
        "",
        verifyConclusion(id, report),
      ]);
      if (!report.ok) process.exitCode = FAILED;
    });
}
