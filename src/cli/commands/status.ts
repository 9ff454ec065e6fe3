import type { Command } from "commander";
import { heldUpBy } from "../../client/summaries.ts";
import { formatCount } from "../../lib/counts.ts";
import { formatDuration, formatSize } from "../../lib/units.ts";
import type { Items } from "../../protocol/items.ts";
import type { TablesReply } from "../../protocol/pipelines.ts";
import type { StatusReply } from "../../protocol/status.ts";
import { connect } from "../connect.ts";
import { clientCommand, type ClientOptions, examples } from "../options.ts";
import { findingLines, printReply, problemLines } from "../terminal/print.ts";
import { table } from "../terminal/table.ts";

export function addStatus(program: Command): void {
  clientCommand(program, "status [id]")
    .description("Show every pipeline, or one with its tables")
    .addHelpText("after", examples("status", "status shop --json"))
    .action(async (id: string | undefined, options: ClientOptions) => {
      const api = await connect(options);
      if (id === undefined) return printReply(options, await api.statuses(), overview);
      const status = await api.status(id);
      const tables = await api.tables(id);
      printReply(options, status, () => details(status, tables));
    });
}

function overview({ items }: Items<StatusReply>): string[] {
  if (items.length === 0) return ["No pipelines yet. Create one with: syncflow apply FILE"];
  return table([
    ["PIPELINE", "STATUS", "PHASE", "EVENTS", "LAG", "RETAINED", "DEAD LETTERS", "PROBLEM"],
    ...items.map((each) => [
      each.pipelineId,
      each.status,
      each.status === "RUNNING" ? each.phase : "-",
      each.eventCount,
      formatDuration(each.lag.ms),
      formatSize(each.lag.retainedBytes),
      each.deadLetters,
      (each.error ?? heldUpBy(each) ?? each.warnings[0])?.code ?? "",
    ]),
  ]);
}

function describeMigration({ stage, frozen, reverse }: NonNullable<StatusReply["migration"]>): string {
  return `${stage}${frozen ? ", the source is frozen" : ""}${reverse ? `, the way back is ${reverse}` : ""}`;
}

function details(status: StatusReply, { items }: TablesReply): string[] {
  const { audit } = status;
  const cause = heldUpBy(status);
  const running = [
    ["Phase", status.phase],
    ["Queue", `${formatCount(status.queue.depth)} of ${formatCount(status.queue.capacity)}, ${status.backpressure}`],
    ["Breaker", status.breaker],
  ];
  const facts = table([
    ["Pipeline", status.pipelineId],
    ["Status", status.status],
    ...(status.migration ? [["Migration", describeMigration(status.migration)]] : []),
    ...(status.cutOver ? [["Cut over at", status.cutOver]] : []),
    ...(status.status === "RUNNING" ? running : []),
    ["Lag", formatDuration(status.lag.ms)],
    ...(cause ? [["Waiting", `${cause.code}: ${cause.message}`]] : []),
    ["Caught up at", status.lag.caughtUpAt ?? "-"],
    ["Events", formatCount(status.eventCount)],
    ["Log retained", formatSize(status.lag.retainedBytes)],
    ["Dead letters", formatCount(status.deadLetters)],
    ...(audit ? [["Last audit", `found ${audit.ok ? "no difference" : "problems"} at ${audit.at}`]] : []),
    ["Node", status.node ?? "-"],
  ]);
  const tables = table([
    ["TABLE", "STATE", "COPIED", "ESTIMATED", "EVENTS"],
    ...items.map((each) => [each.table, each.state, each.copied, each.estimated, each.eventCount]),
  ]);
  const problems = [...status.warnings.flatMap(findingLines), ...(status.error ? problemLines(status.error) : [])];
  return [...facts, ...(items.length > 0 ? ["", ...tables] : []), ...(problems.length > 0 ? ["", ...problems] : [])];
}
