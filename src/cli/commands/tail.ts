import { once } from "node:events";
import { type Command, Option } from "commander";
import { connect } from "../connect.ts";
import { clientCommand, type ClientOptions, examples, type RangeOptions, wholeNumber, withRange } from "../options.ts";
import { print, warn } from "../terminal/print.ts";

const FOLLOW_HELP = "keep printing new changes; without --after or --since, print only new ones";

interface TailOptions extends ClientOptions, RangeOptions {
  readonly table?: string;
  readonly limit?: number;
  readonly follow?: boolean;
}

export function addTail(program: Command): void {
  withRange(clientCommand(program, "tail <id>"))
    .description("Print the delivered changes that are kept, as JSON lines")
    .option("--table <name>", "only this table, or the tables that match a pattern")
    .option("--limit <count>", "end after this many", wholeNumber)
    .addOption(new Option("-f, --follow", FOLLOW_HELP).conflicts("until"))
    .addHelpText("after", examples("tail shop -f", "tail shop --table public.orders --since 10m"))
    .action(tail);
}

async function tail(id: string, options: TailOptions): Promise<void> {
  const api = await connect(options);
  const { since, until, table, follow, limit } = options;

  // Exit when the pipe is closed, as in `syncflow tail shop | head`.
  process.stdout.once("error", () => process.exit());
  const onlyNew = follow && options.after === undefined && since === undefined;
  const after = onlyNew ? (await api.changePage(id, { limit: 1 })).newest : options.after;
  let answered = false;
  const pages = api.changePages(id, {
    after,
    since,
    until,
    table,
    follow,
    limit,
    onGap: (_, { oldest }) =>
      warn(`Some changes are no longer kept. The oldest kept change has the position ${oldest ?? "(none)"}.`),
    onRetry(error, failures) {
      // A service that has never answered is more likely a wrong address than an outage.
      if (!answered) throw error;
      if (failures === 1) warn(`${error.message}; trying again`);
    },
  });
  for await (const { items } of pages) {
    answered = true;
    print(...items.map((item) => JSON.stringify(item)));
    if (process.stdout.writableNeedDrain) await once(process.stdout, "drain");
  }
}
