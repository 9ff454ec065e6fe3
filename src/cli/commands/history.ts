import type { Command } from "commander";
import { activeStates, describeChange } from "../../client/summaries.ts";
import type { ChartState, HistoryItem } from "../../protocol/history.ts";
import { connect } from "../connect.ts";
import { clientCommand, type ClientOptions, examples, wholeNumber } from "../options.ts";
import { printReply } from "../terminal/print.ts";
import { table } from "../terminal/table.ts";

export function addHistory(program: Command): void {
  clientCommand(program, "history <id>")
    .description("List a pipeline's stored events, each with the state after it")
    .option("--after <sequence>", "only later events", wholeNumber)
    .option("--limit <count>", "at most this many (default: all)", wholeNumber)
    .addHelpText("after", examples("history shop", "history shop --after 120 --json"))
    .action(async (id: string, options: ClientOptions & { after?: number; limit?: number }) => {
      const api = await connect(options);
      const reply = await api.history(id, { after: options.after, limit: options.limit });
      printReply(options, reply, ({ items }) =>
        table([["#", "TIME", "EVENT", "STATE", "DETAIL"], ...items.map(rowOf)]),
      );
    });
}

function rowOf({ sequence, at, type, state, error, changes = [] }: HistoryItem): string[] {
  const detail = error ? `${error.code}: ${error.message}` : changes.map(describeChange).join("; ");
  return [String(sequence), at, type, describeState(state), detail];
}

/** Gives text such as `running (streaming, closed, flowing)`. */
function describeState(state: ChartState): string {
  if (typeof state === "string") return state;
  return Object.entries(state)
    .map(([name, inner]) => `${name} (${activeStates(inner).join(", ")})`)
    .join(", ");
}
