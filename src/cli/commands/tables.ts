import type { Command } from "commander";
import { connect } from "../connect.ts";
import { clientCommand, type ClientOptions, examples } from "../options.ts";
import { printReply } from "../terminal/print.ts";

export function addTables(program: Command): void {
  clientCommand(program, "tables")
    .argument("<id-or-url>", "a pipeline's id, or a source's URL")
    .description("List the tables or topics that a source has; with --json, their columns too")
    .addHelpText("after", examples("tables shop", "tables postgres://app:secret@db/shop --json"))
    .action(async (given: string, options: ClientOptions) => {
      const api = await connect(options);
      const stored = given.includes("://") ? undefined : (await api.pipeline(given)).definition;
      const source = { url: stored?.source.url ?? given, tables: stored?.source.tables };
      const listing = await api.sourceTables({ id: stored?.id, source });
      printReply(options, listing, ({ items }) => items.map(({ name }) => name));
    });
}
