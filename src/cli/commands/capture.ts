import type { Command } from "commander";
import { connect } from "../connect.ts";
import { FAILED } from "../failure.ts";
import { clientCommand, type ClientOptions, examples, forceOption } from "../options.ts";
import { findingLines, printReply, problemLines } from "../terminal/print.ts";

const DESCRIPTIONS = {
  start: "Check a pipeline and start it, or retry a failed one",
  stop: "Stop a pipeline; it keeps its offset, and can be edited",
  pause: "Pause a running pipeline",
  resume: "Resume a paused pipeline",
};

export function addCapture(program: Command): void {
  for (const command of ["start", "stop", "pause", "resume"] as const) {
    const added = clientCommand(program, `${command} <id>`)
      .description(DESCRIPTIONS[command])
      .addHelpText("after", examples(`${command} shop`))
      .action(async (id: string, options: ClientOptions & { force?: boolean }) => {
        const api = await connect(options);
        const reply = await (options.force ? api.start(id, { force: true }) : api[command](id));
        printReply(options, reply, ({ status, warnings, error }) => [
          `${id} is ${status}.`,
          ...warnings.flatMap(findingLines),
          ...(error ? problemLines(error) : []),
        ]);
        if (reply.status === "FAILED") process.exitCode = FAILED;
      });
    if (command === "start") added.addOption(forceOption());
  }
}
