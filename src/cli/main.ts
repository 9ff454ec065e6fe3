#!/usr/bin/env node
import { setFlagsFromString } from "node:v8";
import { printRefusal, reportFailure } from "./failure.ts";
import { createProgram } from "./program.ts";

// Rows pass through in buffers, which V8 counts against a limit that it sets just above our small heap. Left to
// itself it spends nearly half of a copy's CPU time on full collections that free nothing else.
setFlagsFromString("--heap-growing-percent=150");

// A reader that has left, as `head` does, is no failure, and no reason to abandon a pipeline or its servers.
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
