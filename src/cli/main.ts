#!/usr/bin/env node
import { setFlagsFromString } from "node:v8";
import { printRefusal, reportFailure } from "./failure.ts";
import { createProgram } from "./program.ts";

// V8 counts the buffers that carry rows against a limit that it sets just above our small heap. Without this flag,
// nearly half of a copy's CPU time goes to full garbage collections that free only those buffers.
setFlagsFromString("--heap-growing-percent=150");
// Much code runs only once for each table or batch. V8 would take minutes to optimize it, and then spend more on inlining
// than that saves. Both were measured on Node 20. Later versions have a further compiler for such code.
if (process.versions.node.startsWith("20.")) {
  setFlagsFromString("--interrupt-budget=8000");
  setFlagsFromString("--max-inlined-bytecode-size-cumulative=300");
}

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
