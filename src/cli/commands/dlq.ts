import { type Command, Option } from "commander";
import { countOutcomes } from "../../client/summaries.ts";
import type { DeadLetterStatus } from "../../domain/dead-letter.ts";
import { inputError } from "../../domain/input-error.ts";
import { counted } from "../../lib/counts.ts";
import type { DeadLetterReply } from "../../protocol/dead-letters.ts";
import { connect } from "../connect.ts";
import { FAILED } from "../failure.ts";
import { clientCommand, type ClientOptions, examples, forceOption, wholeNumber } from "../options.ts";
import { printReply, problemLines, warn } from "../terminal/print.ts";
import { shorten, table } from "../terminal/table.ts";

interface ListOptions extends ClientOptions {
  readonly status?: DeadLetterStatus;
  readonly table?: string;
  readonly after?: number;
  readonly limit: number;
}

interface ChoiceOptions extends ClientOptions {
  readonly all?: boolean;
  readonly force?: boolean;
  readonly table?: string;
}

const STATUSES: readonly DeadLetterStatus[] = ["pending", "replayed", "superseded", "discarded"];

const ACTIONS = {
  replay: "Write pending dead letters to the destination again",
  discard: "Discard pending dead letters, so that they are never written",
};

export function addDlq(program: Command): void {
  const dlq = program
    .command("dlq")
    .description("List, replay and discard the rows that a destination rejected")
    .addHelpText(
      "after",
      examples("dlq list shop --status pending", "dlq show shop 7", "dlq replay shop --all", "dlq discard shop 7"),
    );

  clientCommand(dlq, "list <id>")
    .description("List a pipeline's dead letters, oldest first")
    .addOption(new Option("--status <status>", "only those with this status").choices(STATUSES))
    .option("--table <name>", "only those of this table")
    .option("--after <letter>", "only those after this number", wholeNumber)
    .option("--limit <count>", "at most this many", wholeNumber, 100)
    .addHelpText("after", examples("dlq list shop --status pending --table public.orders"))
    .action(list);

  clientCommand(dlq, "show <id>")
    .argument("<letter>", "the dead letter's number", wholeNumber)
    .description("Show one dead letter with its row and cause")
    .addHelpText("after", examples("dlq show shop 7"))
    .action(async (id: string, number: number, options: ClientOptions) => {
      const api = await connect(options);
      const reply = await api.deadLetter(id, number);
      printReply(options, reply, deadLetterDetails);
    });

  for (const action of ["replay", "discard"] as const) {
    const added = clientCommand(dlq, `${action} <id>`)
      .argument("[letter]", "the dead letter's number", wholeNumber)
      .description(ACTIONS[action])
      .option("--all", "every pending dead letter")
      .option("--table <name>", "every pending dead letter of this table")
      .addHelpText("after", examples(`dlq ${action} shop 7`, `dlq ${action} shop --table public.orders`))
      .action((id: string, number: number | undefined, options: ChoiceOptions) =>
        replayOrDiscard(action, id, number, options),
      );
    if (action === "replay") added.addOption(forceOption());
  }
}

async function list(id: string, options: ListOptions): Promise<void> {
  const api = await connect(options);
  const { status, table: name, after, limit } = options;
  const { items } = await api.deadLetters(id, { status, table: name, after, limit: limit + 1 });
  const shown = items.slice(0, limit);
  printReply(options, { items: shown }, () => (items.length === 0 ? ["No dead letters."] : deadLetterTable(shown)));
  if (items.length > limit) warn(`There are more: add --after ${shown.at(-1)?.id ?? 0}, or raise --limit.`);
}

async function replayOrDiscard(
  action: keyof typeof ACTIONS,
  id: string,
  number: number | undefined,
  options: ChoiceOptions,
): Promise<void> {
  if ((number !== undefined) === (options.all === true || options.table !== undefined) || options.table === "")
    throw inputError(
      "usage.letters",
      `say which dead letters to ${action}`,
      "Give one dead letter's number, or --table, or --all.",
    );
  const api = await connect(options);
  const query = { table: options.table, force: options.force };
  const reply = await (number === undefined
    ? api[`${action}DeadLetters`](id, query)
    : api[`${action}DeadLetter`](id, number, query));
  const deadLetters = "items" in reply ? reply.items : [reply];
  const rejected = deadLetters.filter(({ status }) => status === "pending");
  printReply(options, reply, () => [
    ...(rejected.length > 0 ? deadLetterTable(rejected) : []),
    `${countOutcomes(deadLetters) || "No such dead letters were pending"}.`,
  ]);
  if (rejected.length > 0) process.exitCode = FAILED;
}

function deadLetterTable(deadLetters: readonly DeadLetterReply[]): string[] {
  const rows = deadLetters.map(({ id, status, table: name, operation, replayCount, error }) => {
    return [String(id), status, name, operation, replayCount, shorten(error.message, 100)];
  });
  return table([["NUMBER", "STATUS", "TABLE", "OPERATION", "REPLAYS", "CAUSE"], ...rows]);
}

function deadLetterDetails(deadLetter: DeadLetterReply): string[] {
  // Quoted, so that NULL, "NULL" and "" can be told apart.
  const quoted = (value: string | null): string => (value === null ? "NULL" : JSON.stringify(value));
  const values = Object.entries(deadLetter.row).map(([column, value]) => [column, quoted(value)]);
  return [
    ...table([
      ["Dead letter", String(deadLetter.id)],
      ["Status", deadLetter.status],
      ["Table", deadLetter.table],
      ["Operation", deadLetter.operation],
      ["Rejected at", deadLetter.createdAt],
      ["Tried", `${counted(deadLetter.attempts, "attempt")}, ${counted(deadLetter.replayCount, "replay")}`],
    ]),
    "",
    ...table([["COLUMN", "VALUE"], ...values]),
    "",
    ...problemLines(deadLetter.error),
  ];
}
