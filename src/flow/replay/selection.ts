import { type Change, lastPosition } from "../../domain/change.ts";
import { type Finding, finding } from "../../domain/errors.ts";
import { formatPosition } from "../../domain/position.ts";
import type { ReplayRequest } from "../../domain/replay.ts";
import { NEWLINE } from "../../domain/row.ts";
import { formatTableName, tableMatcher } from "../../domain/table-name.ts";
import type { Shape } from "../../domain/table.ts";
import { isChange, type Step, type TableStep } from "../frames/format.ts";
import { type Frame, readSteps } from "../frames/reader.ts";
import { hasStart } from "./history.ts";
import type { IsPastEnd } from "./range-end.ts";

interface ReplayedTable {
  shape: Shape;
  /** The copy that has begun and not finished, if there is one. */
  copy: "first" | "recopy" | null;
}

/** Picks a range's steps out of frames. It adds the definitions that a destination needs if it has missed what came before. */
export class Selection {
  /** The end of the range has been reached. */
  ended = false;
  events = 0;
  #last: Change<Shape> | null = null;
  #begun = false;
  readonly #chosen: (table: Shape) => boolean;
  readonly #tables = new Map<string, ReplayedTable>();
  readonly #forgotten = new Set<string>();
  readonly #seen = new Set<Shape>();

  constructor(
    private readonly range: ReplayRequest,
    private readonly isPastEnd: IsPastEnd,
    /** Throws if the table may not be written. */
    private readonly requireAllowed: (shape: Shape) => void,
    /** Hears of each chosen table that a cascade in the range can reach. */
    private readonly onCascade: (child: Shape, position: string) => void,
  ) {
    this.#chosen = tableMatcher(range.tables ?? ["*"]);
  }

  get position(): string | null {
    return this.#last && lastPosition(this.#last);
  }

  // All steps of a transaction have its time, so `until` never splits a transaction.
  take(frame: Frame, steps: Step[]): void {
    const { after = "", since = 0, until = Infinity } = this.range;
    let passed = frame.header.from.position;
    for (let step of readSteps(frame)) {
      if (step.operation === "reject" || step.operation === "clear") continue;
      const time = isChange(step) ? step.moment.committedAt : step.at;
      if (time > until || this.isPastEnd(step, passed)) return void (this.ended = true);
      if (isChange(step)) passed = lastPosition(step);
      if (!this.#begun) {
        if ("bound" in step) passed = step.bound!.position;
        if (time < since || passed < after || (isChange(step) && passed === after)) continue;
        if (isChange(step)) step = rowsAfter(step, after);
        this.#begun = true;
      }
      if (step.operation === "cascade")
        for (const { shape } of step.graph.links)
          if (this.#takes(shape)) this.onCascade(shape, formatPosition(step.origin.moment, step.origin.ordinal));
      if (this.#takes(step.table)) this.#add(step, steps);
    }
  }

  /** Ends the first copies. A recopy is left unfinished, since its end would remove the rows that it has not reached. */
  closingSteps(): Step[] {
    const copying = [...this.#tables.values()].filter(({ copy }) => copy === "first");
    return copying.map(({ shape }) => tableStep("finish-copy", shape));
  }

  warnings(): Finding[] {
    const unfinished = [...this.#tables.values()].filter(({ copy }) => copy !== null);
    const unmet = (this.range.tables ?? []).filter((name) => ![...this.#seen].some(tableMatcher([name])));
    return [
      ...unfinished.map(({ shape }) => {
        const message = `the range ends while ${formatTableName(shape)} is being copied, so its rows may not be the source's.`;
        return finding("warning", "pipeline.copy-unfinished", shape, message, "Let the range end later.");
      }),
      ...unmet.map((table): Finding => ({
        level: "warning",
        table,
        code: "pipeline.unknown-table",
        message: `${table} matches no table in the range.`,
        fix: "Check the spelling against the source's tables.",
      })),
    ];
  }

  /** A table stays chosen when it is renamed. */
  #takes(table: Shape): boolean {
    return this.#tables.has(table.id) || this.#chosen(table);
  }

  #add(step: Step, steps: Step[]): void {
    const { table: shape, operation } = step;
    let table = this.#tables.get(shape.id);
    if (operation === "forget") {
      if (!table) return;
      this.#tables.delete(shape.id);
      this.#forgotten.add(formatTableName(table.shape));
      return void steps.push(step);
    }
    if (!this.#seen.has(shape)) this.requireAllowed(shape);
    this.#seen.add(shape);
    if (!table && operation === "define" && this.#forgotten.delete(formatTableName(shape))) {
      // It takes over the rows of an earlier table, which only its own copy may replace.
      this.#tables.set(shape.id, (table = { shape, copy: "first" }));
    } else if (!table) {
      // An empty copy gives the table its primary key at once. Otherwise a replay that broke off would leave it without.
      steps.push(tableStep("define", shape), tableStep("finish-copy", shape));
      const isNew = operation === "define" && !hasStart(this.range);
      this.#tables.set(shape.id, (table = { shape, copy: isNew ? "first" : null }));
      if (isNew) return void steps.push(tableStep(this.#startCopy, shape));
    }
    table.shape = shape;
    if (operation === "start-copy" || operation === "start-sweep") table.copy ??= "recopy";
    if (operation === "finish-copy") table.copy = null;
    if (isChange(step)) {
      this.events += step.count;
      this.#last = step;
    }
    steps.push(step.operation === "start-copy" ? { ...step, operation: this.#startCopy } : step);
  }

  get #startCopy(): TableStep["operation"] {
    return this.range.destination.existing === "replace" ? "start-sweep" : "start-copy";
  }
}

function tableStep(operation: TableStep["operation"], table: Shape): TableStep {
  return { operation, table, at: 0 };
}

/** The part of a change of several rows that lies past the position. */
function rowsAfter(change: Change<Shape>, position: string): Change<Shape> {
  let [skipped, start] = [0, 0];
  for (; formatPosition(change.moment, change.ordinal + skipped) <= position; skipped++)
    start = change.after!.indexOf(NEWLINE, start) + 1;
  if (skipped === 0) return change;
  const after = change.after!.subarray(start);
  return { ...change, ordinal: change.ordinal + skipped, count: change.count - skipped, after };
}
