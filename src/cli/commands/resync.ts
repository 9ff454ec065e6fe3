import type { Command } from "commander";
import type { ResyncPlanReply } from "../../protocol/pipelines.ts";
import { connect } from "../connect.ts";
import { clientCommand, type ClientOptions, examples, forceOption, tableList } from "../options.ts";
import { findingLines, printReply } from "../terminal/print.ts";
import { table as tableLines } from "../terminal/table.ts";

export function addResync(program: Command): void {
  clientCommand(program, "resync <id>")
    .description("Copy tables again, and remove rows that the source lacks")
    .option("--tables <list>", "names or patterns, separated by commas (default: all)", tableList)
    .option("--dry-run", "only say what it would do to the destination's rows")
    .addOption(forceOption())
    .addHelpText("after", examples("resync shop --tables public.orders", "resync shop"))
    .action(async (id: string, options: ClientOptions & { tables?: string[]; force?: boolean; dryRun?: boolean }) => {
      const api = await connect(options);
      if (options.dryRun) return printReply(options, await api.planResync(id, { tables: options.tables }), planLines);
      const reply = await api.resync(id, { tables: options.tables, force: options.force });
      printReply(options, reply, ({ tables, warnings }) => {
        const known = tables?.filter((name) => !warnings.some(({ table }) => table === name));
        return [
          ...warnings.flatMap(findingLines),
          known?.length === 0
            ? `${id} has no such table to copy again so far.`
            : `${id} copies ${known?.join(", ") ?? "every table"} again when it runs. Follow it with: syncflow status ${id}`,
        ];
      });
    });
}

function planLines({ items }: ResyncPlanReply): string[] {
  if (items.length === 0) return ["No such table has been copied yet."];
  const rows = items.map(({ table, target, effect }) => [table, target, effect]);
  return tableLines([["TABLE", "IN THE DESTINATION", "EFFECT"], ...rows]);
}
