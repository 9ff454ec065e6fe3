import type { Command } from "commander";
import type { UnfreezeReply } from "../../protocol/status.ts";
import { connect } from "../connect.ts";
import { clientCommand, type ClientOptions, examples } from "../options.ts";
import { printReply } from "../terminal/print.ts";

export function addUnfreeze(program: Command): void {
  clientCommand(program, "unfreeze <id>")
    .description("Let a pipeline's source take writes again; a database's URL needs no pipeline")
    .addHelpText("after", examples("unfreeze shop", "unfreeze postgres://app@old/shop"))
    .action(async (id: string, options: ClientOptions) => {
      const reply = id.includes("://") ? await unfreezeDatabase(id) : await (await connect(options)).unfreeze(id);
      printReply(options, reply, ({ lifted }) => [
        lifted ? "The freeze is lifted." : "SyncFlow has not frozen this database, so nothing was changed.",
      ]);
    });
}

async function unfreezeDatabase(url: string): Promise<UnfreezeReply> {
  const { freezerAt } = await import("../foreground/freezer.ts");
  return { lifted: await (await freezerAt(url)).lift() };
}
