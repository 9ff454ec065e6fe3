import type { Change } from "../../domain/change.ts";
import type { Checkpoint, StoredCopy, StoredTable, TableState } from "../../domain/checkpoint.ts";
import type { Phase, Progress, StoredOffset } from "../../domain/pipeline-flow.ts";
import { formatPosition } from "../../domain/position.ts";
import type { CheckpointUpdate, StoredState } from "../../domain/state-store.ts";
import { formatTableName } from "../../domain/table-name.ts";
import type { Shape } from "../../domain/table.ts";
import type { TableProgress } from "../../domain/task.ts";
import { type FrameHeader, isChange } from "../frames/format.ts";
import { type Frame, readStepsAsSent } from "../frames/reader.ts";
import { suspensionWarnings } from "../tables/suspension.ts";
import { placeCounts } from "./table-counts.ts";

class OpenTransaction {
  /** Both by table id. */
  readonly counted = new Map<string, number>();
  readonly states = new Map<string, TableState | null>();
  /** As of the last update that was made of it: the totals of events that the tables' own rows lack. */
  totals = new Map<string, number>();
  events = 0;
  firstPosition: string | null = null;
  last: { readonly header: FrameHeader; readonly sequence: number } | null = null;
}

/** What the destination has committed, and what the open transaction is about to add. */
export class DeliveryProgress {
  #checkpoint: Checkpoint;
  #deadLetterRevision = 0;
  readonly #tables: Map<string, StoredTable>;
  readonly #copying = new Set<string>();
  readonly #suspended = new Set<string>();
  /** The checkpoint's `tableCounts`. An object with numbers for keys is slow to walk, and each commit would have to. */
  #carried: ReadonlyMap<string, number>;
  #open = new OpenTransaction();

  constructor(
    { checkpoint, tables }: StoredState,
    /** The tables are not known yet, and those that the first cut finds will be copied. */
    private expectsCopy: boolean,
  ) {
    this.#checkpoint = checkpoint;
    this.#carried = new Map(Object.entries(checkpoint.tableCounts ?? {}));
    this.#tables = new Map(tables.map((table) => [table.state.source.shape.id, table]));
    for (const [id, { state }] of this.#tables) this.#noteState(id, state);
  }

  get checkpoint(): Checkpoint {
    return this.#checkpoint;
  }

  /** The highest revision among the dead letters, as of the last batch. */
  get deadLetterRevision(): number {
    return this.#deadLetterRevision;
  }

  copyOf(tableId: string): StoredCopy | null {
    return this.#tables.get(tableId)?.state.copy ?? null;
  }

  /** The tables whose copy has ended, with at least so many rows. */
  copiedTables(leastRows: number): Shape[] {
    return [...this.#tables.values()]
      .filter(({ state }) => state.copied >= leastRows && stateName(state) === "streaming")
      .map(({ state }) => state.source.shape);
  }

  get phase(): Phase {
    return this.expectsCopy || this.#copying.size > 0 ? "snapshot" : "streaming";
  }

  /** `sequence` is the queue's, for the last of the frames. */
  add(frames: readonly Frame[], sequence: number): void {
    const open = this.#open;
    for (const { header } of frames) {
      for (const id in header.counted) open.counted.set(id, (open.counted.get(id) ?? 0) + header.counted[id]!);
      for (const [id, state] of Object.entries(header.closing?.states ?? {})) open.states.set(id, state);
      open.events += header.events;
      open.last = { header, sequence };
    }
    const first = open.firstPosition ? undefined : firstChange(frames);
    if (first) open.firstPosition = formatPosition(first.moment, first.ordinal);
  }

  /** What to commit, once a closing frame has been added. */
  nextUpdate(): CheckpointUpdate {
    const { counted, states, events, firstPosition, last } = this.#open;
    const { run, number: frame, generation, reach, closing } = last!.header;
    let { eventCount } = this.#checkpoint;
    const totals = (this.#open.totals = new Map(this.#carried));
    for (const [id, count] of counted) {
      eventCount += count;
      totals.set(id, (this.#tables.get(id)?.eventCount ?? 0) + count);
    }
    const { carried: tableCounts, written: eventCounts } = placeCounts(totals, states.size > 0);
    const { offset, resync } = closing!;
    const queued = { epoch: run.epoch, sequence: last!.sequence, reach };
    const firstFrame = this.#checkpoint.frame + 1;
    return {
      checkpoint: { ...this.#checkpoint, frame, generation, offset, eventCount, tableCounts, resync, queued },
      range: firstPosition
        ? { firstFrame, lastFrame: frame, firstPosition, lastPosition: reach.position, events }
        : null,
      states,
      eventCounts,
    };
  }

  committed({ checkpoint, states }: CheckpointUpdate, deadLetterRevision: number): void {
    this.#checkpoint = checkpoint;
    this.#deadLetterRevision = deadLetterRevision;
    if (states.size > 0) this.expectsCopy = false;
    for (const [id, state] of states) {
      if (state && !state.leftOut) this.#tables.set(id, { state, eventCount: this.#tables.get(id)?.eventCount ?? 0 });
      else this.#tables.delete(id);
      this.#noteState(id, state);
    }
    const { counted, totals } = this.#open;
    for (const id of counted.keys()) {
      const table = this.#tables.get(id);
      if (table) this.#tables.set(id, { state: table.state, eventCount: totals.get(id)! });
    }
    this.#carried = checkpoint.tableCounts ? totals : new Map();
    this.#open = new OpenTransaction();
  }

  /** Capture has caught up, so no further table is about to be copied. */
  caughtUp(): void {
    this.expectsCopy = false;
  }

  isSuspended(tableId: string): boolean {
    return this.#suspended.has(tableId);
  }

  get hasSuspended(): boolean {
    return this.#suspended.size > 0;
  }

  hiding(): NonNullable<StoredOffset["hiding"]> {
    const states = Array.from(this.#tables.values(), ({ state }) => state).filter(
      ({ hidden, ruledNames }) => ruledNames ?? hidden?.length,
    );
    return Object.fromEntries(
      states.map(({ source, mapping, hidden, rules, ruledNames }) => [
        formatTableName(source.shape),
        { mapping, hidden, rules, ruledNames },
      ]),
    );
  }

  digests(): Record<string, string> {
    return Object.fromEntries(
      Array.from(this.#tables.values(), ({ state }) => [formatTableName(state.source.shape), state.mapping]),
    );
  }

  summary(): Progress {
    const tables = Array.from(this.#tables.values(), ({ state, eventCount }): TableProgress => ({
      table: formatTableName(state.source.shape),
      state: stateName(state),
      copied: state.copy?.cursor === null ? 0 : state.copied,
      estimated: Math.max(state.estimated, state.copied),
      eventCount,
    }));
    tables.sort((a, b) => (a.table < b.table ? -1 : 1));
    const suspended = suspensionWarnings(Array.from(this.#tables.values(), ({ state }) => state));
    const { eventCount } = this.#checkpoint;
    return { eventCount, phase: this.phase, tables, ...(suspended.length > 0 && { suspended }) };
  }

  #noteState(id: string, state: TableState | null): void {
    this.#copying.delete(id);
    this.#suspended.delete(id);
    if (!state || state.leftOut) return;
    if (state.suspended) this.#suspended.add(id);
    else if (state.copy) this.#copying.add(id);
  }
}

function stateName({ copy, suspended }: TableState): TableProgress["state"] {
  if (suspended) return "suspended";
  return !copy ? "streaming" : copy.cursor === null ? "waiting" : "copying";
}

function firstChange(frames: readonly Frame[]): Change<Shape> | undefined {
  for (const frame of frames) {
    // Most frames begin with a change, and need not be read further.
    const change = readStepsAsSent(frame, 1).find(isChange) ?? readStepsAsSent(frame).find(isChange);
    if (change) return change;
  }
  return undefined;
}
