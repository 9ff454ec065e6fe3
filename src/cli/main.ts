#!/usr/bin/env node
import { reportFailure } from "./failure.ts";
import { createProgram } from "./program.ts";

// A reader that has left, as `head` does, is no failure, and no reason to abandon a pipeline or its servers.
for (const stream of [process.stdout, process.stderr])
  stream.on("error", (error: NodeJS.ErrnoException) => {
    if (error.code !== "EPIPE" && error.code !== "EIO") process.exitCode = 1;
  });

process.on("uncaughtException", (error) => process.exit(reportFailure(error)));

try {
  await createProgram().parseAsync();
} catch (error) {
  process.exitCode = reportFailure(error);
}
// A connection to a server that hangs must not keep a finished command alive.
process.stdout.write("", () => process.stderr.write("", () => process.exit()));
