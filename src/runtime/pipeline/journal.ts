import type { Finding, Problem } from "../../domain/errors.ts";
import type { DeadLetterTally } from "../../domain/pipeline-flow.ts";
import type { NamedWait } from "../../domain/waits.ts";
import { counted } from "../../lib/counts.ts";
import type { Logger } from "../log.ts";
import { waitWarnings } from "./lag-cause.ts";

const LOOK_EVERY_MS = 3000;
const REPEAT_WAIT_MS = 300_000;
const DEAD_LETTERS_EVERY_MS = 10_000;
const MOST_DEAD_LETTER_LINES = 5;

/** Logs a pipeline's long waits and its dead letters at a bounded rate, and counts its errors for the metrics. */
export class Journal {
  /** By code, the errors that ended a run or made a dead letter on this node. */
  readonly errors = new Map<string, number>();
  /** By code and table, the waits that were logged and have not ended. */
  #waits = new Map<string, { readonly cause: Finding; readonly loggedAt: number }>();
  readonly #unlogged = new Map<string, DeadLetterTally>();
  #deadLettersLoggedAt = -Infinity;
  #lookedAt = -Infinity;

  constructor(
    private readonly pipeline: string,
    private readonly log: Logger,
  ) {}

  failed({ code }: Pick<Problem, "code">, times = 1): void {
    this.errors.set(code, (this.errors.get(code) ?? 0) + times);
  }

  deadLettered(tallies: readonly DeadLetterTally[], now = performance.now()): void {
    for (const tally of tallies) {
      this.failed(tally, tally.count);
      const key = `${tally.code} ${tally.table}`;
      this.#unlogged.set(key, { ...tally, count: tally.count + (this.#unlogged.get(key)?.count ?? 0) });
    }
    this.#logDeadLetters(now);
  }

  /** Call it about once a second. */
  look(waits: () => readonly NamedWait[], now = performance.now()): void {
    if (now - this.#lookedAt < LOOK_EVERY_MS) return;
    this.#lookedAt = now;
    this.#logDeadLetters(now);
    const { pipeline, log } = this;
    const ended = this.#waits;
    this.#waits = new Map();
    for (const cause of waitWarnings(waits())) {
      const { code, table, message, fix } = cause;
      const key = `${code} ${table}`;
      const loggedAt = (ended.get(key) ?? this.#waits.get(key))?.loggedAt ?? -Infinity;
      const isDue = now - loggedAt >= REPEAT_WAIT_MS;
      if (isDue) log.warn(message, { pipeline, code, table: table ?? undefined, fix });
      this.#waits.set(key, { cause, loggedAt: isDue ? now : loggedAt });
      ended.delete(key);
    }
    for (const { cause } of ended.values())
      log.info("the wait has ended", { pipeline, code: cause.code, table: cause.table ?? undefined });
  }

  /** A line has counts and names only. Even an error's message is left out, since it may quote the row. */
  #logDeadLetters(now: number): void {
    if (this.#unlogged.size === 0 || now - this.#deadLettersLoggedAt < DEAD_LETTERS_EVERY_MS) return;
    this.#deadLettersLoggedAt = now;
    const { pipeline, log } = this;
    const fix = "See the pipeline's dead letters.";
    const tallies = [...this.#unlogged.values()].sort((a, b) => b.count - a.count);
    this.#unlogged.clear();
    for (const { table, code, count } of tallies.splice(0, MOST_DEAD_LETTER_LINES))
      log.warn(`${counted(count, "new dead letter")} in ${table}.`, { pipeline, code, table, count, fix });
    const count = tallies.reduce((sum, each) => sum + each.count, 0);
    if (count > 0) log.warn(`${counted(count, "more dead letter")}.`, { pipeline, count, fix });
  }
}
