import { DEAD_LETTER_PAGE_BYTES, type DeadLetter, sizeOf } from "../../domain/dead-letter.ts";
import type { Finding } from "../../domain/errors.ts";
import type { DeadLetterTally } from "../../domain/pipeline-flow.ts";

/** From this many rejections of one kind in one table, the cause lies with the table rather than with a row. */
const FLOOD = 100;
const MOST_EXAMPLES = 20;

/** Sums up the dead letters that the open transaction has added, which nobody else can see before its commit. */
export class NewDeadLetters {
  /** The first few. */
  readonly examples: DeadLetter[] = [];
  #exampleBytes = 0;
  readonly #tallies = new Map<string, DeadLetterTally & { readonly why: string }>();

  /** Unlike the dead letter's own error, `why` quotes no row. Returns whether this one makes a flood. */
  note(deadLetter: DeadLetter, why: string): boolean {
    const [{ table }, { code }] = [deadLetter, deadLetter.error];
    const first = this.#tallies.get(`${code} ${table}`) ?? { table, code, why, count: 0 };
    this.#tallies.set(`${code} ${table}`, { ...first, count: first.count + 1 });
    if (this.examples.length < MOST_EXAMPLES && this.#exampleBytes < DEAD_LETTER_PAGE_BYTES) {
      this.examples.push(deadLetter);
      this.#exampleBytes += sizeOf(deadLetter);
    }
    return first.count + 1 === FLOOD;
  }

  tallies(): DeadLetterTally[] {
    return Array.from(this.#tallies.values(), ({ table, code, count }) => ({ table, code, count }));
  }

  isFlood(table: string, code: string): boolean {
    return (this.#tallies.get(`${code} ${table}`)?.count ?? 0) >= FLOOD;
  }

  warnings(): Finding[] {
    return [...this.#tallies.values()]
      .filter(({ count }) => count >= FLOOD)
      .map(({ table, why }) => ({
        level: "warning",
        table,
        code: "destination.rows-rejected",
        message: `many rows of ${table} are being rejected: ${why}`,
        fix: "The list of dead letters shows the first of them, as superseded for now. Mend the cause. The rows become dead letters when their batch commits, unless there are more than max-dead-letters.",
      }));
  }
}
