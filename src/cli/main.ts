#!/usr/bin/env node
import { tuneV8 } from "../lib/v8-tuning.ts";
import { printRefusal, reportFailure } from "./failure.ts";
import { createProgram } from "./program.ts";

tuneV8();

// A closed pipe, as in `syncflow ... | head`, is not a failure, and must not crash a pipeline or its servers.
for (const stream of [process.stdout, process.stderr])
  stream.on("error", (error: NodeJS.ErrnoException) => {
    if (error.code !== "EPIPE" && error.code !== "EIO") process.exitCode = 1;
  });

process.on("uncaughtException", (error) => process.exit(reportFailure(error)));

let json = false;
try {
  await createProgram()
    .hook("preAction", (_, command) => void (json = command.opts()["json"] === true))
    .parseAsync();
} catch (error) {
  if (json) printRefusal(error);
  process.exitCode = reportFailure(error);
}
// A connection to a server that hangs must not keep a finished command alive.
process.stdout.write("", () => process.stderr.write("", () => process.exit()));
