import { setTimeout as sleep } from "node:timers/promises";
import { type Finding, FlowError } from "../../domain/errors.ts";
import { formatTableName } from "../../domain/table-name.ts";
import { type Bookmark, differingRows, type VerifyWatch } from "../../domain/verification.ts";
import type { VerifiedRun } from "../run/connected-run.ts";
import { groupSmallTables } from "../tables/small-tables.ts";
import { Throttle } from "../throttle.ts";
import { checkColumnTypes } from "./column-types.ts";
import { pauseBeforeSlice, SLICE_MS } from "./pace.ts";
import { canRereadKeys, isUnaltered } from "./repair.ts";
import { compareSmallTables, maySumWhole } from "./small-tables.ts";
import { type PairedTable, type SnapshotPair, withSnapshotPair } from "./snapshot-pair.ts";
import { compareTable } from "./table.ts";
import { atLaterCut, idOf, listedKeys, postponed, startTally, type Tally } from "./tally.ts";

/** With more differing keys than these, a repair copies the table again. */
const KEYS_PER_TABLE = 25_000;

export type Choice = (tables: readonly PairedTable[], suspended: readonly Finding[]) => PairedTable[];

/** The rows that were compared so far, and the keys that are listed for a repair, in all tables. */
type Totals = Readonly<Record<"rows" | "keys", number>>;

/** Compares tables in slices. Each slice has a short-lived pair of snapshots, and goes on where the last one ended. */
export class SlicedComparison {
  /** By name, the tables that were suspended at any of the cuts, whether chosen or not. */
  readonly suspended = new Map<string, Finding>();
  /** By table id. The unfinished ones take their turns in this order. */
  readonly #tallies = new Map<string, Tally>();
  #chosen = false;
  #estimatedRows = 1;
  #lastSliceMs = 0;
  readonly #throttle: Throttle;

  constructor(
    private readonly run: VerifiedRun,
    private readonly choose: Choice,
    /** The most keys of all tables to remember for a repair. */
    private readonly maxKeys: number,
    private readonly watch: VerifyWatch,
  ) {
    this.#throttle = new Throttle(run.parts.definition.source, watch.signal);
  }

  async compareAll(): Promise<Tally[]> {
    const { run, watch } = this;
    const { signal } = watch;
    watch.progressed({ stage: "waiting", table: null, count: 0, share: 0 });
    for (;;) {
      const compared = await withSnapshotPair(run, signal, (pair) => this.#slice(pair));
      await this.#accept(await checkColumnTypes(run.parts.destination, compared, signal));
      await watch.sliceEnded?.(this.#bookmark());
      const [next] = this.#unfinished();
      if (!next) return [...this.#tallies.values()];
      await sleep(pauseBeforeSlice(next.tries, this.#lastSliceMs, watch.background ?? false), null, { signal });
      await this.#throttle.wait();
    }
  }

  /** Resolves to the new tallies of the tables that had a turn. */
  async #slice(pair: SnapshotPair): Promise<Tally[]> {
    for (const warning of pair.suspended) this.suspended.set(warning.table!, warning);
    if (this.#chosen) this.#follow(pair.tables);
    else this.#start(pair);
    const began = performance.now();
    const deadline = began + SLICE_MS;
    const compared: Tally[] = [];
    const all = [...this.#tallies.values()];
    const totals = {
      rows: all.reduce((sum, { verdict }) => sum + verdict.rows, 0),
      keys: all.reduce((sum, tally) => sum + listedKeys(tally), 0),
    };
    for await (const tally of this.#turns(pair, deadline, totals)) {
      const before = this.#tallies.get(idOf(tally))!;
      totals.rows += tally.verdict.rows - before.verdict.rows;
      totals.keys += listedKeys(tally) - listedKeys(before);
      compared.push(tally);
    }
    this.#lastSliceMs = performance.now() - began;
    return compared;
  }

  /** Gives the tables their turns, at least one, until the time is up or the cut has ended. */
  async *#turns(pair: SnapshotPair, deadline: number, totals: Totals): AsyncGenerator<Tally> {
    const rowsOf = (tally: Tally): number =>
      maySumWhole(tally) ? pair.cut.estimateRows(tally.table.source) : Infinity;
    for (const group of groupSmallTables(this.#unfinished(), rowsOf)) {
      let equal: Tally[];
      try {
        equal = group.length > 1 ? await compareSmallTables(pair, group, this.#throttle) : [];
      } catch (error) {
        if (!gaveWay(error)) throw error;
        return yield* group.map(postponed);
      }
      yield* equal;
      if (equal.length > 0) {
        this.#report(equal.at(-1)!, totals.rows, false);
        if (!(await this.#throttle.waitBefore(deadline))) return;
      }
      const done = new Set(equal.map(idOf));
      for (const before of group.filter((tally) => !done.has(idOf(tally)))) {
        const { tally, cutEnded } = await this.#turn(pair, before, deadline, totals);
        yield tally;
        if (cutEnded || !(await this.#throttle.waitBefore(deadline))) return;
      }
    }
  }

  async #turn(
    pair: SnapshotPair,
    before: Tally,
    deadline: number,
    totals: Totals,
  ): Promise<{ tally: Tally; cutEnded: boolean }> {
    const otherRows = totals.rows - before.verdict.rows;
    const read = (rows: number, locating: boolean): void => this.#report(before, otherRows + rows, locating);
    const deadLetters = pair.deadLetters.filter(({ tableId }) => tableId === idOf(before));
    const maxKeys = Math.min(this.maxKeys - totals.keys + listedKeys(before), KEYS_PER_TABLE);
    try {
      const tally = await compareTable(pair, before, {
        deadLetters,
        maxKeys,
        deadline,
        throttle: this.#throttle,
        read,
      });
      const known = new Set(before.repairKeys?.extra);
      const extra = tally.repairKeys?.extra.filter((key) => !known.has(key)) ?? [];
      if (await canRereadKeys(pair.cut, tally.table, extra)) return { tally, cutEnded: false };
      return { tally: { ...tally, repairKeys: null }, cutEnded: true };
    } catch (error) {
      if (!gaveWay(error)) throw error;
      return { tally: postponed(before), cutEnded: true };
    }
  }

  #report({ verdict: { table } }: Tally, count: number, locating: boolean): void {
    const share = Math.min(1, count / this.#estimatedRows);
    this.watch.progressed({ stage: locating ? "locating" : "comparing", table, count, share });
  }

  #start({ tables, suspended, cut }: SnapshotPair): void {
    for (const table of this.choose(tables, suspended)) {
      const { id } = table.source.shape;
      this.#tallies.set(id, startTally(table, this.watch.bookmark?.[id]));
      this.#estimatedRows += cut.estimateRows(table.source);
    }
    this.#chosen = true;
  }

  /** Finds the unfinished tables in a later cut. One that was dropped is left out, unless another has taken its name. */
  #follow(tables: readonly PairedTable[]): void {
    const byId = new Map(tables.map((table) => [table.source.shape.id, table]));
    const others = tables.filter(({ source }) => !this.#tallies.has(source.shape.id));
    const byName = new Map(others.map((table) => [formatTableName(table.source.shape), table]));
    for (const tally of this.#unfinished()) {
      const table = byId.get(idOf(tally)) ?? byName.get(tally.verdict.table);
      this.#tallies.delete(idOf(tally));
      if (table) this.#tallies.set(table.source.shape.id, atLaterCut(tally, table));
    }
  }

  /** A renamed enum label shows even in an older snapshot. So a difference counts only if the catalog has not changed. */
  async #accept(compared: readonly Tally[]): Promise<void> {
    const before = (tally: Tally): Tally => this.#tallies.get(idOf(tally))!;
    const suspect = new Set(compared.filter((tally) => foundMore(before(tally), tally)));
    if (suspect.size > 0) await this.run.catchUp();
    for (const tally of compared) {
      const accepted = suspect.has(tally) && !isUnaltered(this.run, tally.table) ? postponed(before(tally)) : tally;
      // A table that could not be read goes to the back, so that it does not hold the others up.
      if (accepted.tries > 0) this.#tallies.delete(idOf(tally));
      this.#tallies.set(idOf(tally), accepted);
    }
  }

  #unfinished(): Tally[] {
    return [...this.#tallies.values()].filter(({ done }) => !done);
  }

  #bookmark(): Bookmark {
    return Object.fromEntries([...this.#tallies].flatMap(([id, { equal }]) => (equal ? [[id, equal]] : [])));
  }
}

/** The source ends a read that keeps an ALTER waiting, and the cut with it. */
function gaveWay(error: unknown): boolean {
  return error instanceof FlowError && error.code === "source.copy-gave-way";
}

function foundMore({ verdict: before }: Tally, { verdict }: Tally): boolean {
  return differingRows(verdict) !== differingRows(before) || verdict.problem?.code !== before.problem?.code;
}
