import type { Command } from "commander";
import { connect } from "../connect.ts";
import { clientCommand, type ClientOptions, examples, forceOption, tableList } from "../options.ts";
import { findingLines, printReply } from "../terminal/print.ts";

export function addResync(program: Command): void {
  clientCommand(program, "resync <id>")
    .description("Copy tables again, and remove rows that the source lacks")
    .option("--tables <list>", "names or patterns, separated by commas (default: all)", tableList)
    .addOption(forceOption())
    .addHelpText("after", examples("resync shop --tables public.orders", "resync shop"))
    .action(async (id: string, options: ClientOptions & { tables?: string[]; force?: boolean }) => {
      const api = await connect(options);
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
