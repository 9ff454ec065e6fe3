import { heldUpBy } from "../../client/summaries.ts";
import type { TableProgress } from "../../domain/task.ts";
import { counted, formatCount } from "../../lib/counts.ts";
import { formatDuration } from "../../lib/units.ts";
import type { StatusReply } from "../../protocol/status.ts";
import { shorten, table } from "../terminal/table.ts";

/** A pipeline at one moment. `rate` is in events a second. */
export interface Sample {
  readonly status: StatusReply;
  readonly tables: readonly TableProgress[];
  readonly rate: number;
}

const BAR_WIDTH = 20;
const MAX_TABLES = 10;
const RATE_WINDOW_MS = 5000;
const STATE_ORDER = { suspended: 0, copying: 1, waiting: 2, streaming: 3 };

/** Averages over a few seconds, since counts rise a whole batch at a time. */
export class RateMeter {
  readonly #readings: { readonly at: number; readonly count: number }[] = [];

  read(count: number, at: number): number {
    if (count < (this.#readings.at(-1)?.count ?? 0)) this.#readings.length = 0;
    this.#readings.push({ at, count });
    while (this.#readings.length > 2 && at - this.#readings[1]!.at >= RATE_WINDOW_MS) this.#readings.shift();
    const oldest = this.#readings[0]!;
    return at > oldest.at ? ((count - oldest.count) * 1000) / (at - oldest.at) : 0;
  }
}

/** One line: rows, rate and time left during a copy, then lag. It ends with any wait. */
export function summary(sample: Sample): string {
  const cause = heldUpBy(sample.status);
  return cause && cause.code !== sample.status.error?.code ? `${figures(sample)} (${cause.code})` : figures(sample);
}

function figures({ status, tables, rate }: Sample): string {
  const events = counted(status.eventCount, "event");
  const deadLetters = status.deadLetters > 0 ? `, ${counted(status.deadLetters, "dead letter")}` : "";
  if (status.status !== "RUNNING") return `${status.status.toLowerCase()}: ${events}${deadLetters}`;
  if (status.error) return `retrying (${status.error.code}): ${events}${deadLetters}`;
  if (status.phase === "streaming")
    return `streaming: ${events}, ${formatCount(rate)}/s, lag ${formatDuration(status.lag.ms)}${deadLetters}`;

  const copied = tables.reduce((sum, each) => sum + each.copied, 0);
  const expected = tables.reduce((sum, each) => sum + expectedRows(each), 0);
  const rows =
    expected > copied ? `${formatCount(copied)} of about ${counted(expected, "row")}` : counted(copied, "row");
  const seconds = Math.ceil((expected - copied) / rate);
  const left = rate > 0 && seconds > 0 ? `, ${formatDuration(seconds * 1000)} left` : "";
  return `copying: ${rows}, ${formatCount(rate)}/s${left}${deadLetters}`;
}

/** A line for each table: a bar during a copy, and later its count of events. Of many tables, shows the busiest. */
export function tableLines({ status, tables }: Sample): string[] {
  const shown = tables.length <= MAX_TABLES ? tables : tables.toSorted(busiestFirst).slice(0, MAX_TABLES);
  const rows = shown.map((each) => {
    const name = `  ${shorten(each.table, 30)}`;
    const note = each.state === "suspended" ? ", suspended" : "";
    return status.phase === "streaming"
      ? [name, each.eventCount, `events${note}`]
      : [name, bar(each), each.copied, `rows${note}`];
  });
  const hidden = tables.length - shown.length;
  return [...table(rows), ...(hidden > 0 ? [`  and ${counted(hidden, "more table")}`] : [])];
}

function busiestFirst(a: TableProgress, b: TableProgress): number {
  return STATE_ORDER[a.state] - STATE_ORDER[b.state] || b.eventCount - a.eventCount;
}

function bar(progress: TableProgress): string {
  // The estimate can be too low, so the bar stays below 100% until the copy has finished.
  const share = progress.state === "streaming" ? 1 : Math.min(0.99, progress.copied / (expectedRows(progress) || 1));
  const filled = "█".repeat(Math.floor(share * BAR_WIDTH)).padEnd(BAR_WIDTH, "░");
  return `${filled} ${String(Math.floor(share * 100)).padStart(3)}%`;
}

function expectedRows({ state, copied, estimated }: TableProgress): number {
  return state === "streaming" ? copied : Math.max(copied, estimated);
}
