import { Command } from "commander";
import { PACKAGE_VERSION } from "../lib/package.ts";
import { addApply } from "./commands/apply.ts";
import { addCapture } from "./commands/capture.ts";
import { addCheck } from "./commands/check.ts";
import { addCutover } from "./commands/cutover.ts";
import { addDelete } from "./commands/delete.ts";
import { addDemo } from "./commands/demo.ts";
import { addDlq } from "./commands/dlq.ts";
import { addHistory } from "./commands/history.ts";
import { addMigrate } from "./commands/migrate.ts";
import { addReplay } from "./commands/replay.ts";
import { addResync } from "./commands/resync.ts";
import { addServe } from "./commands/serve.ts";
import { addStatus } from "./commands/status.ts";
import { addStructure } from "./commands/structure.ts";
import { addSync } from "./commands/sync.ts";
import { addTables } from "./commands/tables.ts";
import { addTail } from "./commands/tail.ts";
import { addUnfreeze } from "./commands/unfreeze.ts";
import { addVerify } from "./commands/verify.ts";
import { examples } from "./options.ts";
import { warn } from "./terminal/print.ts";

// Every command's file is loaded at start-up, so each imports its slow dependencies only inside its action.
const COMMANDS: Readonly<Record<string, readonly ((program: Command) => void)[]>> = {
  "Run SyncFlow:": [addDemo, addSync, addMigrate, addServe],
  "Talk to a running SyncFlow:": [
    addApply,
    addStatus,
    addCapture,
    addCheck,
    addTables,
    addVerify,
    addResync,
    addStructure,
    addCutover,
    addUnfreeze,
    addHistory,
    addDlq,
    addTail,
    addReplay,
    addDelete,
  ],
};

export function createProgram(): Command {
  const program = new Command("syncflow")
    .description("Keeps a live, exact copy of a database.")
    .version(PACKAGE_VERSION)
    .exitOverride()
    .showHelpAfterError("Add --help to see the usage.")
    // Commander quotes an unknown option. Remove its value, which may be a secret.
    .configureOutput({ outputError: (text) => warn(text.trimEnd().replace(/('--?[\w-]+)=.*'/, "$1'")) })
    .addHelpText("after", examples("demo", "sync postgres://app@db/shop postgres://etl@reports/shop", "status"))
    .addHelpText("after", "\nExit codes: 0 done, 1 failed, 2 wrong usage or settings.");
  for (const [heading, commands] of Object.entries(COMMANDS)) {
    program.commandsGroup(heading);
    for (const add of commands) add(program);
  }
  return program;
}
