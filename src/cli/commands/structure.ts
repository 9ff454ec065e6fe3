import type { Command } from "commander";
import { connect } from "../connect.ts";
import { FAILED } from "../failure.ts";
import { clientCommand, type ClientOptions, examples } from "../options.ts";
import { printReply } from "../terminal/print.ts";
import { table } from "../terminal/table.ts";

export function addStructure(program: Command): void {
  clientCommand(program, "structure <id>")
    .description("Compare the structure of source and destination")
    .option("--sql", "print the statements that would level them")
    .addHelpText("after", examples("structure shop", "structure shop --sql > level.sql"))
    .action(async (id: string, options: ClientOptions & { sql?: boolean }) => {
      const api = await connect(options);
      const report = await api.structure(id);
      if (options.sql && !options.json) return void process.stdout.write(report.script);
      printReply(options, report, ({ ok, items }) => [
        ...(items.length === 0
          ? []
          : table([["STATE", "KIND", "NAME"], ...items.map(({ state, kind, name }) => [state, kind, name])])),
        ok ? "The structures are level." : `The structures differ. For the statements: syncflow structure ${id} --sql`,
      ]);
      if (!report.ok) process.exitCode = FAILED;
    });
}
