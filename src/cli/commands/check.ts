import type { Command } from "commander";
import type { PlanReply } from "../../protocol/pipelines.ts";
import { connect } from "../connect.ts";
import { FAILED } from "../failure.ts";
import { clientCommand, type ClientOptions, examples } from "../options.ts";
import { planLines, readPipelines } from "../plan.ts";
import { findingLines, printReply } from "../terminal/print.ts";

/** No id has a dot or a slash, or is `-`. */
const FILE = /[./\\]|^-$/;

export function addCheck(program: Command): void {
  clientCommand(program, "check")
    .argument("<id-or-file>", "a pipeline's id; or a file, with a dot or a slash in its name; - for standard input")
    .description("Test a pipeline's source and destination, or tell what a file would do, changing nothing")
    .addHelpText("after", examples("check shop", "check pipelines.yaml"))
    .action((given: string, options: ClientOptions) => (FILE.test(given) ? checkFile : checkStored)(given, options));
}

async function checkStored(id: string, options: ClientOptions): Promise<void> {
  const api = await connect(options);
  const reply = await api.check(id);
  printReply(options, reply, ({ ok, findings }) => [...findings.flatMap(findingLines), verdict(id, ok)]);
  if (!reply.ok) process.exitCode = FAILED;
}

async function checkFile(file: string, options: ClientOptions): Promise<void> {
  const pipelines = await readPipelines(file);
  const api = await connect(options);
  const items: (PlanReply & { id: string })[] = [];
  for (const { definition } of pipelines) items.push({ id: definition.id, ...(await api.plan(definition)) });
  const ok = items.every((plan) => plan.ok);
  printReply(options, { ok, items }, () =>
    items.flatMap((plan) => [...planLines(plan.id, plan), verdict(plan.id, plan.ok)]),
  );
  if (!ok) process.exitCode = FAILED;
}

function verdict(id: string, ok: boolean): string {
  return ok ? `${id} passes the check.` : `${id} cannot start until the errors above are fixed.`;
}
