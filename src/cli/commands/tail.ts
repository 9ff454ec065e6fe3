import { once } from "node:events";
import { type Command, Option } from "commander";
import type { Client } from "../../client/client.ts";
import { connect } from "../connect.ts";
import { clientCommand, type ClientOptions, examples, type RangeOptions, wholeNumber, withRange } from "../options.ts";
import { print, warn } from "../terminal/print.ts";

const PAGE_SIZE = 5000;
const FOLLOW_HELP = "keep printing new changes; without --after, --since or --last, print only new ones";

interface TailOptions extends ClientOptions, RangeOptions {
  readonly table?: string;
  readonly limit?: number;
  readonly last?: number;
  readonly follow?: boolean;
}

export function addTail(program: Command): void {
  withRange(clientCommand(program, "tail <id>"))
    .description("Print the delivered changes that are kept, as JSON lines")
    .option("--table <name>", "only this table, or the tables that match a pattern")
    .option("--limit <count>", "end after this many", wholeNumber)
    .option("--last <count>", "begin with the newest changes of the range, this many", wholeNumber)
    .addOption(new Option("-f, --follow", FOLLOW_HELP).conflicts(["until", "before", "through"]))
    .addHelpText(
      "after",
      examples("tail shop -f", "tail shop --last 20", "tail shop --table public.orders --since 10m"),
    )
    .action(tail);
}

async function tail(id: string, options: TailOptions): Promise<void> {
  const api = await connect(options);
  const { before, through, since, until, table, follow, last } = options;

  // Exit when the pipe is closed, as in `syncflow tail shop | head`.
  process.stdout.once("error", () => process.exit());
  const after = await startingPoint(api, id, options);
  const limit = options.limit ?? (follow ? undefined : last);
  let answered = false;
  const pages = api.changePages(id, {
    after,
    before,
    through,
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

/** The position after which printing begins. Without one, it begins at the start of the range. */
async function startingPoint(api: Client, id: string, options: TailOptions): Promise<string | null | undefined> {
  const { after, since, until, table, follow, last } = options;
  if (last === undefined) {
    const onlyNew = follow && after === undefined && since === undefined;
    return onlyNew ? (await api.changePage(id, { limit: 1 })).newest : after;
  }
  let end: RangeOptions = { before: options.before, through: options.through };
  for (let remaining = last + 1; ;) {
    const limit = Math.min(PAGE_SIZE, remaining);
    const { items, more } = await api.changePage(id, { ...end, after, since, until, table, limit, order: "newest" });
    remaining -= items.length;
    if (remaining === 0) return items.at(-1)!.position;
    if (!more) return after;
    end = { before: items.at(-1)!.position };
  }
}
