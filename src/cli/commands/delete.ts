import type { Command } from "commander";
import { connect } from "../connect.ts";
import { clientCommand, type ClientOptions, examples } from "../options.ts";
import { printReply } from "../terminal/print.ts";

export function addDelete(program: Command): void {
  clientCommand(program, "delete <id>")
    .description("Remove a pipeline with its slot and queue; copied rows stay")
    .option("--force", "continue if a database does not answer, and leave the pipeline's objects in it")
    .option("--finish", "after a cutover: refuse if the old database was written since, and drop SyncFlow's own tables")
    .addHelpText("after", examples("delete shop"))
    .action(async (id: string, options: ClientOptions & { force?: boolean; finish?: boolean }) => {
      const api = await connect(options);
      const { leftBehind } = await api.delete(id, { force: options.force, finish: options.finish });
      printReply(options, { id, deleted: true, ...(leftBehind.length > 0 && { leftBehind }) }, () => [
        `${id} is deleted. The destination keeps its rows.`,
        ...leftBehind.map((message) => `Remove by hand: ${message}`),
      ]);
    });
}
