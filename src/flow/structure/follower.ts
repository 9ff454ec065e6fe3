import { setTimeout as sleep } from "node:timers/promises";
import { type Finding, FlowError, isKind, toFinding } from "../../domain/errors.ts";
import type {
  LevelOutcome,
  SourceStructure,
  StructureBuilder,
  StructureItem,
  StructureStage,
} from "../../domain/structure.ts";
import { sameTable, type TableName } from "../../domain/table-name.ts";
import { Wait } from "../../domain/waits.ts";
import { Mutex } from "../../lib/mutex.ts";
import { alignedDelay } from "../../lib/ticker.ts";
import { Wakeup } from "../../lib/wakeup.ts";
import type { FlowParts } from "../parts.ts";
import type { RunParts } from "../run/assemble.ts";
import { readStructure, structureEnds } from "./ends.ts";

const POLL_MS = 2000;
/** Following the structure may take this share of the time, within the limit below. */
const POLL_SHARE = 0.1;
const LONGEST_POLL_MS = 60_000;
const RETRY_MS = 500;
/** A source whose structure has changed this often in a row is not waited for any longer. */
const MOST_READS = 4;
const MOST_NAMED = 10;
/** A smaller table's indexes take too little time to be worth an early start. */
const LARGE_ROWS = 50_000;

export interface FollowerParts {
  readonly flow: FlowParts;
  readonly builder: StructureBuilder;
  readonly run: Pick<RunParts, "commits" | "delivery" | "progress" | "requests" | "tables">;
  readonly signal: AbortSignal;
  /** Resolves once all that the source has committed is delivered, and no copy is outstanding. */
  readonly drain: () => Promise<void>;
  readonly stageChanged: (stage: StructureStage) => void;
}

/**
 * Keeps the destination's structure level with the source's.
 *
 * A constraint is valid only for the rows of its own time. So this reads the structure, lets delivery catch up, holds
 * it, and checks that the source's structure is still the same. The rows are then those of a moment when it held.
 */
export class StructureFollower {
  stage: StructureStage = "rows";
  readonly #turns = new Mutex();
  /** Kept apart from `#turns`, so that a catch-up with nothing to do need not wait for statistics. */
  readonly #builder = new Mutex();
  #read: { readonly stamp: string; readonly structure: SourceStructure } | null = null;
  /** What `#moment` was at the last levelling. */
  #levelAt: string | null = null;
  #outcome: LevelOutcome = { items: [], warnings: [], stale: [] };
  #needsFilling = false;
  readonly #unfilled: Wakeup;

  constructor(private readonly parts: FollowerParts) {
    this.#unfilled = new Wakeup(parts.signal);
  }

  /** Ends only by failing. Call it before delivery starts. With `isFirstCopy`, delivery waits for the tables. */
  async run(isFirstCopy: boolean): Promise<never> {
    const { builder, run } = this.parts;
    if (isFirstCopy) {
      this.#enter("structure");
      const prepare = async () => builder.prepare((await this.#structure()).structure);
      const prepared = run.delivery.betweenBatches(() => this.#retrying(prepare));
      await Promise.all([prepared, this.#turns.run(() => prepared)]);
      this.#enter("rows");
      // It only saves time. The levelling meets any fault again, and reports it.
      builder.indexEarly?.(this.#copiedTables()).catch(() => {});
    }
    for (;;) {
      const [began, isFirst] = [performance.now(), this.#levelAt === null];
      await this.#levelIf(false);
      const pauseMs = isFirst ? 0 : Math.min((performance.now() - began) / POLL_SHARE, LONGEST_POLL_MS);
      while (this.#needsFilling) await this.#fill();
      await this.#unfilled.wait(alignedDelay(Math.max(POLL_MS, pauseMs)));
    }
  }

  /** Resolves once the source's indexes and constraints are there. What was refused before is tried again. */
  catchUp(): Promise<void> {
    return this.#levelIf(this.#outcome.warnings.length > 0);
  }

  /**
   * For a cutover: levels the structure, even if only the destination has changed. Resolves to what is left. Unless
   * `force` is set, it fails if the destination still lacks something that can be carried.
   */
  async level(force = false, revalidates = true): Promise<readonly StructureItem[]> {
    await this.#levelIf(true, revalidates);
    await this.#fill();
    const { items, warnings } = this.#outcome;
    const lacking = items.filter(({ state }) => state === "missing" || state === "different");
    if (lacking.length > 0 && !force && this.parts.flow.definition.destination.structure === "full")
      throw notLevel(lacking, warnings);
    return items;
  }

  /** The rest of a cutover, once the source takes no writes: `level`, and all the data that the log lacks. */
  async finish(force = false): Promise<readonly StructureItem[]> {
    const items = await this.level(force, false);
    const { builder } = this.parts;
    const left = await this.#builder.run(() => this.#retrying(() => builder.carryUnlogged(this.#read!.structure)));
    if (left[0] && !force) throw left[0].error;
    return [...items, ...left.map(({ kind, name }): StructureItem => ({ kind, name, state: "different", sql: "" }))];
  }

  warnings(): readonly Finding[] {
    return this.#outcome.warnings;
  }

  /** The large tables as their first copies end, while others go on and the source's structure stays as it was read. */
  async *#copiedTables(): AsyncGenerator<TableName> {
    const { progress, commits } = this.parts.run;
    const { stamp } = this.#read!;
    const given = new Set<string>();
    const next = () => progress.copiedTables(LARGE_ROWS).find(({ id }) => !given.has(id));
    for (;;) {
      await commits.until(() => progress.phase !== "snapshot" || next() !== undefined);
      const table = next();
      if (!table || progress.phase !== "snapshot" || stamp !== (await this.#stamp())) return;
      given.add(table.id);
      yield table;
    }
  }

  #levelIf(anyway: boolean, revalidates = false): Promise<void> {
    return this.#turns.run(async () => {
      if (!anyway && !this.parts.builder.disturbed && this.#levelAt === this.#moment(await this.#stamp())) return;
      await this.#retrying(() => this.#level(false, revalidates));
      if (this.#outcome.stale.length > 0) {
        this.#copyAgain(this.#outcome.stale);
        await this.#retrying(() => this.#level(true));
      }
      this.#needsFilling = true;
      this.#unfilled.notify();
    });
  }

  async #level(recopied: boolean, revalidates = false): Promise<void> {
    const { builder, run, drain } = this.parts;
    for (let reads = 1, done = false; !done; reads++) {
      const { stamp, structure } = await this.#structure();
      await drain();
      const level = async (): Promise<boolean> => {
        const isCurrent = stamp === (await this.#stamp());
        if (run.progress.phase === "snapshot" || (!isCurrent && reads < MOST_READS)) return false;
        const matchesRows = isCurrent && run.tables.suspended.size === 0;
        this.#outcome = await builder.level(structure, { matchesRows, recopied, revalidates, entered: this.#enter });
        run.delivery.tablesChanged();
        this.#levelAt = this.#moment(stamp);
        return true;
      };
      done = await this.#builder.run(() => run.delivery.betweenBatches(level));
    }
  }

  #fill(): Promise<void> {
    return this.#builder.run(async () => {
      if (!this.#needsFilling) return;
      this.#needsFilling = false;
      await this.#retrying(() => this.parts.builder.fill(this.#read!.structure, this.#enter, this.parts.drain));
      this.#enter("done");
    });
  }

  #copyAgain(stale: readonly TableName[]): void {
    const { requests, tables } = this.parts.run;
    requests.betweenTransactions(() => {
      for (const table of tables.all()) {
        const target = tables.planner.target(table.source.shape);
        if (stale.some((name) => sameTable(name, target))) tables.resync(table);
      }
    });
  }

  async #structure(): Promise<{ readonly stamp: string; readonly structure: SourceStructure }> {
    const stamp = await this.#stamp();
    if (this.#read?.stamp === stamp) return this.#read;
    return (this.#read = { stamp, structure: await readStructure(this.parts.flow, this.parts.signal) });
  }

  #stamp(): Promise<string> {
    return structureEnds(this.parts.flow).source.stamp(this.parts.signal);
  }

  /** Part of the work waits while a table is suspended, so there is more to do when it comes back. */
  #moment(stamp: string): string {
    return `${this.parts.run.tables.suspended.size} ${stamp}`;
  }

  async #retrying<Result>(work: () => Promise<Result>): Promise<Result> {
    const { signal } = this.parts;
    const wait = new Wait(signal);
    for (; ; await sleep(RETRY_MS, null, { signal })) {
      try {
        const result = await work();
        wait.end();
        return result;
      } catch (error) {
        if (!isKind(error, "contention")) {
          wait.end();
          throw error;
        }
        wait.name({ ...toFinding(error), level: "warning" });
      }
    }
  }

  readonly #enter = (stage: StructureStage): void => {
    if (stage !== this.stage) this.parts.stageChanged((this.stage = stage));
  };
}

function notLevel(lacking: readonly StructureItem[], [cause]: readonly Finding[]): FlowError {
  const named = lacking.slice(0, MOST_NAMED).map(({ kind, name }) => `${kind} ${name}`);
  const more = lacking.length > MOST_NAMED ? ` and ${lacking.length - MOST_NAMED} more` : "";
  return new FlowError(
    "pipeline.structure-differs",
    `the destination does not have the source's ${named.join(", ")}${more}${cause ? `: ${cause.message}` : "."}`,
    cause?.fix ?? "Compare the structures, for the statements that would mend it.",
  );
}
