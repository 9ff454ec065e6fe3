import { type Command, Option } from "commander";
import type { CutoverRequest } from "../../domain/cutover.ts";
import type { CutoverReply, CutoverResult, StoredCutoverReply } from "../../protocol/status.ts";
import { connect } from "../connect.ts";
import { FAILED } from "../failure.ts";
import { clientCommand, type ClientOptions, duration, examples } from "../options.ts";
import { findingLines, printReply } from "../terminal/print.ts";
import { table } from "../terminal/table.ts";

export function addCutover(program: Command): void {
  clientCommand(program, "cutover <id>")
    .description("Finish a migration: catch up, set the destination's sequences, and stop")
    .option("--freeze", "make the source refuse the application's writes")
    .option("--reverse", "start a pipeline from the new database to the old, as the way back")
    .option("--force", "go ahead although the destination lacks some structure, or data that the log does not carry")
    .option(
      "--timeout <duration>",
      "how long it may take to catch up, and how long writes may stop (default: 60s)",
      duration,
    )
    .addOption(
      new Option("--result", "only print the stored result of the cutover").conflicts([
        "freeze",
        "reverse",
        "force",
        "timeout",
      ]),
    )
    .addHelpText("after", examples("cutover shop --freeze --reverse", "cutover shop --timeout 10m"))
    .action(async (id: string, options: ClientOptions & CutoverRequest & { timeout?: number; result?: boolean }) => {
      const { freeze, reverse, force, timeout } = options;
      const api = await connect(options);
      if (options.result) {
        const stored = await api.cutoverResult(id);
        if (stored.cutOver === null) process.exitCode = FAILED;
        return printReply(options, stored, () => storedLines(id, stored));
      }
      const query = { freeze, reverse, force, timeout: timeout === undefined ? timeout : `${timeout}ms` };
      const reply = await api.cutover(id, query);
      printReply(options, reply, () => [
        ...sequenceLines(reply),
        ...reply.warnings.flatMap(findingLines),
        ...outcomeLines(reply),
      ]);
    });
}

function storedLines(id: string, { cutOver, result }: StoredCutoverReply): string[] {
  if (cutOver === null) return [`${id} is not cut over.`];
  const lines = result
    ? [...sequenceLines(result), ...result.warnings.flatMap(findingLines)]
    : ["No result is stored."];
  return [`${id} was cut over at ${cutOver}.`, ...lines];
}

function sequenceLines({ sequences, sequencesSet }: CutoverResult): string[] {
  const rows = sequences.map(({ source, lastValue, set }) => [source, lastValue ?? "-", set.join(", ") || "none"]);
  return rows.length === 0
    ? []
    : [
        ...table([["SEQUENCE", "LAST VALUE", "SET IN THE DESTINATION"], ...rows]),
        `Sequences set: ${sequencesSet} of ${rows.length}.`,
      ];
}

function outcomeLines({ pipelineId: id, migration, reverse }: CutoverReply): string[] {
  return [
    `${id} has caught up and is stopped. The source holds its log until: syncflow delete ${id}`,
    ...(migration?.frozen ? [`The source refuses writes until: syncflow unfreeze ${id}`] : []),
    ...(reverse ? [`${reverse} keeps the old database current. To go back: syncflow cutover ${reverse} --freeze`] : []),
  ];
}
