import type { NeedsEveryChange } from "../../../domain/source.ts";
import { formatTableName } from "../../../domain/table-name.ts";
import { printJson } from "../../../values/json.ts";
import type { ChangeEvent } from "../../common/formats/debezium/decode/event.ts";
import { type LogPlace, logPlaceOf } from "../../common/formats/debezium/decode/log-place.ts";

/** How far one table's changes have come in a partition. Stored as JSON. */
export interface TableProgress extends LogPlace {
  /** The latest times of any change, in microseconds since 1970. */
  readonly committedAt: number;
  readonly publishedAt: number;
  /** How many changes had `position`. */
  readonly count: number;
  /** How many of those are still to come again. */
  readonly coming: number;
}

/** `behind` and `last` are repeats, of a change before the table's last position or at it. */
type Verdict = "ahead" | "beside" | "behind" | "last";

/**
 * Debezium sends its latest changes again after a crash. This recognizes them in one partition, for the tables to which
 * they would add rows. In any other table, writing them again in their order does no harm.
 */
export class DebeziumRepeats {
  readonly #progress: Map<string, TableProgress>;
  /** Each table's first change at its last position. It has the row's values, so it is not stored. */
  readonly #firstAtPosition = new Map<string, ChangeEvent>();

  constructor(stored: Readonly<Record<string, TableProgress>> = {}) {
    this.#progress = new Map(Object.entries(stored));
  }

  get stored(): Record<string, TableProgress> | undefined {
    return this.#progress.size > 0 ? Object.fromEntries(this.#progress) : undefined;
  }

  isRepeat(event: ChangeEvent): boolean {
    const verdict = this.#progress.size > 0 && this.#judge(event)?.verdict;
    return verdict === "behind" || verdict === "last";
  }

  /** Whether the change was published after a later one that this partition has passed on. */
  wasOvertaken(event: ChangeEvent): boolean {
    const { verdict, known } = this.#judge(event) ?? {};
    return verdict === "behind" && event.publishedAt > known!.publishedAt;
  }

  /** Call it for each change in order, repeats included. */
  note(event: ChangeEvent, needsEveryChange: NeedsEveryChange): void {
    const { table, key, operation, committedAt, publishedAt } = event;
    // A truncate never has a key, so it counts only for a table that is watched already.
    const addsRows = operation === "truncate" ? this.#progress.has(nameOf(event)) : key === null;
    const judged = addsRows || needsEveryChange(table) ? this.#judge(event) : null;
    if (!judged) return;
    const { name, place, known, verdict } = judged;
    if (verdict === "behind") return void this.#progress.set(name, { ...known!, coming: known!.count });
    if (verdict === "last")
      return void this.#progress.set(name, { ...known!, coming: (known!.coming || known!.count) - 1 });
    if (verdict === "ahead") this.#firstAtPosition.set(name, event);
    this.#progress.set(name, {
      ...place,
      committedAt: Math.max(committedAt, known?.committedAt ?? 0),
      publishedAt,
      count: verdict === "ahead" ? 1 : known!.count + 1,
      coming: 0,
    });
  }

  #judge(event: ChangeEvent) {
    const place = event.own || event.operation === "snapshot" ? null : logPlaceOf(event.source);
    if (!place) return null;
    const name = nameOf(event);
    const known = this.#progress.get(name);
    return { name, place, known, verdict: verdictOn(event, place, known, this.#firstAtPosition.get(name)) };
  }
}

function verdictOn(event: ChangeEvent, place: LogPlace, known?: TableProgress, first?: ChangeEvent): Verdict {
  if (!known || place.position > known.position) return "ahead";
  // Positions start again after a restore or a failover. Commit times and GTIDs do not.
  if (event.committedAt > known.committedAt || place.transaction > known.transaction) return "ahead";
  // A connector that restarts between two transactions can name the same previous commit for both.
  if (place.follows?.[0] === known.follows?.[0] && place.follows?.[1] !== known.follows?.[1]) return "ahead";
  if (place.position < known.position) return "behind";
  if (known.coming > 0) return "last";
  if (!first || contentOf(first) !== contentOf(event)) return "beside";
  // Equal rows can share a position, but they differ in their keys, or in the microsecond of their publication.
  const isSameRecord = event.publishedAt === first.publishedAt && event.publishedAt % 1000 !== 0;
  return isSameRecord || (event.key !== null && known.count === 1) ? "last" : "beside";
}

function contentOf({ operation, key, before, after, source }: ChangeEvent): string {
  return printJson([operation, key, before, after, source ?? null]);
}

function nameOf({ origin, table }: ChangeEvent): string {
  return `${origin} ${formatTableName(table)}`;
}
