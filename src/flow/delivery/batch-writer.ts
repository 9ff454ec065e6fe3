import type { ValueFilter } from "../../domain/cascade.ts";
import type { Change } from "../../domain/change.ts";
import type { Row } from "../../domain/row.ts";
import { formatTableName } from "../../domain/table-name.ts";
import { type BatchCommit, MovesNeeded, type Write } from "../../domain/table-writer.ts";
import type { Shape, Target } from "../../domain/table.ts";
import { freeIfOwn } from "../../lib/free.ts";
import type { CascadeRows } from "../cascades/cascade-rows.ts";
import { Cascades } from "../cascades/cascades.ts";
import { RejectedRows } from "../cascades/rejected-rows.ts";
import { clearDeadLetters } from "../dead-letters/clear.ts";
import type { DeadLetters } from "../dead-letters/dead-letters.ts";
import { retryDeadLetters } from "../dead-letters/replay.ts";
import { SingleRowWriter } from "../dead-letters/single-row-writer.ts";
import { type CascadeStep, type ClearedShape, isChange, type Step, type TableStep } from "../frames/format.ts";
import { type Frame, readSteps, readStepsAsSent } from "../frames/reader.ts";
import type { CopyAhead } from "../tables/copy-ahead.ts";
import type { Planner } from "../tables/planner.ts";
import { groupSteps, type StepGroup } from "../tables/step-groups.ts";
import { blame, placeOf } from "../tables/table-fault.ts";
import { BatchFolder } from "./batch-folder.ts";
import type { BinaryRows } from "./binary-rows.ts";
import { byTable } from "./by-table.ts";
import type { Tap } from "./open-destination.ts";
import { Router } from "./router.ts";
import { SetPath } from "./set-path.ts";
import type { RoutedChange, SingleRows, WritePath } from "./write-path.ts";

export interface BatchWriterParts {
  readonly planner: Planner;
  readonly path: WritePath;
  readonly deadLetters: DeadLetters;
  readonly maxAttempts: number;
  readonly tap: Tap | null;
  /** Drops the changes that earlier runs have left in the queue. With `inRun`, also those up to the end of this batch. */
  readonly dropKeptChanges?: (inRun: boolean) => Promise<void>;
  /** For a feed, which has no tables in which a cascade's rows could be found. */
  readonly cascadeRows?: CascadeRows;
  /** True while the run looks for the table that made an earlier run's batch fail. */
  readonly writesByTable?: () => boolean;
  readonly copyAhead?: CopyAhead | undefined;
}

/** Carries out a batch's steps in the open transaction: changes, and what happens to tables between them. */
export class BatchWriter {
  readonly #router: Router;
  readonly #singleRows: SingleRows;
  readonly #rejectedRows: RejectedRows;
  /** Null where every change must be seen by itself, as by a feed. */
  readonly #sets: { readonly path: SetPath; readonly folder: BatchFolder } | null;

  constructor(private readonly parts: BatchWriterParts) {
    this.#router = new Router(parts.planner, parts.path);
    this.#singleRows = new SingleRowWriter(parts.path, parts.deadLetters, parts.maxAttempts);
    this.#rejectedRows = new RejectedRows(parts.deadLetters);
    const { path, deadLetters } = parts;
    const folder = new BatchFolder(this.#router, this.#singleRows, deadLetters);
    this.#sets = path instanceof SetPath ? { path, folder } : null;
  }

  /** Call it once the tables were altered from outside a batch. A new foreign key makes the order of changes matter. */
  tablesChanged(): void {
    this.#router.reset();
  }

  get binaryRows(): Pick<BinaryRows, "payOff"> {
    return this.#router.binaryRows;
  }

  /** Call it with the frames that the next batch has so far. */
  prepareAhead(frames: readonly Frame[], isWhole: boolean): void {
    this.#sets?.folder.foldAhead(frames, isWhole);
  }

  /** Has the destination look these tables up before their changes come. Any fault shows again when they do. */
  async lookUp(shapes: readonly Shape[]): Promise<void> {
    await Promise.allSettled(shapes.map(async (shape) => this.parts.path.rulesFor(this.#router.target(shape))));
  }

  /**
   * For a batch that is a whole transaction, while none is open. Gives a function that tries to write and commit it in
   * one round trip, or null if the batch or the destination does not allow that.
   */
  async inOneTrip(frames: readonly Frame[]): Promise<((commit: BatchCommit) => Promise<boolean>) | null> {
    const sets = this.#sets;
    // The change topic must have the records before the commit.
    const writes = sets?.path.commitsBatches && !this.parts.tap && (await this.#fold(frames));
    if (!writes) return null;
    return async (commit) => {
      const committed = await sets.path.commitBatch(writes, commit);
      if (committed) this.#release(frames, writes);
      return committed;
    };
  }

  async writeFrames(frames: readonly Frame[]): Promise<void> {
    const writes = await this.#fold(frames);
    if (!writes) return this.write(frames.flatMap((frame) => readStepsAsSent(frame)));
    const { tap, copyAhead } = this.parts;
    const asFolded = tap
      ? await alongside(this.#writeFolded(frames, writes), tap(changesOf(frames)))
      : (await copyAhead?.tryCommit(frames, writes)) || (await this.#writeFolded(frames, writes));
    // A row that was written by itself may live on as a dead letter.
    if (asFolded) this.#release(frames, writes);
  }

  async write(steps: readonly Step[]): Promise<void> {
    const defined = this.#definitionsAhead(steps);
    const blameShape = (at: number) => blame(placeOf(defined[at]!));
    await this.parts.path.tables.expect(
      defined.map((shape) => this.#router.target(shape)),
      blameShape,
    );
    const changes: (Change<Shape> | CascadeStep)[] = [];
    for (const step of this.parts.path.tables.groups && !this.parts.writesByTable?.() ? groupSteps(steps) : steps) {
      if (step.operation === "group") {
        await this.#writeWithCascades(changes.splice(0));
        await this.#groupStep(step);
        this.#router.reset();
      } else if (isChange(step) || step.operation === "cascade") {
        changes.push(step);
      } else if (step.operation === "reject") {
        await this.parts.deadLetters.addUnreadable(step);
      } else {
        await this.#writeWithCascades(changes.splice(0));
        await this.parts.cascadeRows?.follow(step);
        await this.#tableStep(step);
        this.#router.reset();
      }
    }
    await this.#writeWithCascades(changes);
  }

  async #fold(frames: readonly Frame[]): Promise<Write[] | null> {
    return this.#sets && !this.parts.writesByTable?.() ? this.#sets.folder.fold(frames) : null;
  }

  /** A batch outlives the cheap garbage collections. Left to the full ones, its memory would set off one after another. */
  #release(frames: readonly Frame[], writes: readonly Write[]): void {
    if (!this.#sets!.path.keepsNoRows) return;
    for (const { entries } of frames) freeIfOwn(entries);
    for (const write of writes) if (write.kind !== "truncate") for (const run of write.rows) freeIfOwn(run);
  }

  /** Resolves to false if the changes had to be written in another way. */
  async #writeFolded(frames: readonly Frame[], writes: readonly Write[]): Promise<boolean> {
    const { path } = this.#sets!;
    let rejection;
    try {
      rejection = writes.length > 0 && (await path.tryWriteSets(writes));
    } catch (error) {
      if (!(error instanceof MovesNeeded)) throw error;
      await this.#router.route(changesOf(frames), (routed) => this.#writeRouted(routed));
      return false;
    }
    if (rejection) await this.#router.route(changesOf(frames), (routed) => path.split(routed, this.#singleRows));
    return !rejection;
  }

  async #writeWithCascades(steps: readonly (Change<Shape> | CascadeStep)[]): Promise<void> {
    const { tap, cascadeRows } = this.parts;
    const write = async (changes: readonly Change<Shape>[]): Promise<void> => {
      await cascadeRows?.apply(changes);
      // The records are encoded while the destination works. They need copies, since routing alters a change in place.
      const tapped = tap?.(changes.map((change) => ({ ...change })));
      const written = this.#router.route(changes, (routed) => this.#writeRouted(routed));
      await (tapped ? alongside(written, tapped) : written);
    };
    if (steps.every(isChange)) return write(steps);
    await new Cascades({ find: (shape, filters, limit) => this.#findRows(shape, filters, limit), write }).write(steps);
  }

  async #writeRouted(changes: readonly RoutedChange[]): Promise<void> {
    const { path, writesByTable } = this.parts;
    if (!writesByTable?.()) return path.write(changes, this.#singleRows);
    for (const group of byTable(changes)) {
      const { target, table } = group[0]!.table;
      await path.write(group, this.#singleRows).catch(blame({ id: target.id, table }));
    }
  }

  async #findRows(shape: Shape, filters: readonly ValueFilter[], limit: number): Promise<Row[]> {
    const { path, cascadeRows } = this.parts;
    if (cascadeRows) return cascadeRows.find(shape, filters, limit);
    // A replay may have left the table out.
    if (!(await path.tables.target(shape.id))) return [];
    const target = this.#router.target(shape);
    const find = (most: number): Promise<Row[]> =>
      path.findRows(target, shape.key, filters, most).catch(blame(placeOf(shape)));
    return this.#rejectedRows.among(shape, target, filters, limit, find);
  }

  /** Only those before the first table is forgotten, since a later definition may take over its name or id. */
  #definitionsAhead(steps: readonly Step[]): Shape[] {
    const shapes: Shape[] = [];
    for (const { operation, table } of steps) {
      if (operation === "forget") break;
      if (operation === "define") shapes.push(table);
    }
    return shapes;
  }

  async #clear(edited: Target, shape: ClearedShape): Promise<void> {
    const { cleared, copied, inRun = false } = shape;
    const { path, deadLetters, dropKeptChanges } = this.parts;
    // A broker cannot rewrite what it holds. They go before the commit, after which no run would come back to them.
    await dropKeptChanges?.(inRun);
    const before = (await path.tables.target(edited.id)) ?? edited;
    await clearDeadLetters(deadLetters, formatTableName(shape), before, cleared);
    await path.tables.clear?.(edited, cleared, copied);
  }

  async #groupStep({ phase, steps }: StepGroup): Promise<void> {
    const { path, deadLetters } = this.parts;
    const withDeadLetters = new Set(deadLetters.pending.all().map(({ tableId }) => tableId));
    const members = steps.map((step) => ({
      target: this.#router.target(step.table),
      isPlain: step.operation !== "start-sweep" && !withDeadLetters.has(step.table.id),
      alone: () => this.#tableStep(step),
    }));
    await path.tables.groups!.carryOut(phase, members);
    if (phase !== "finish") return;
    await retryDeadLetters(
      path,
      deadLetters,
      members.flatMap(({ isPlain, target }) => (isPlain ? target : [])),
    );
  }

  #tableStep(step: TableStep): Promise<void> {
    const done = this.#carryOut(step);
    // The values that an edit hides must be cleared, so that step cannot wait with its table.
    return step.operation === "clear" ? done : done.catch(blame(placeOf(step.table)));
  }

  async #carryOut({ operation, table, bound }: TableStep): Promise<void> {
    const { path, deadLetters } = this.parts;
    if (operation === "forget") return path.tables.forget(table.id);
    const target = this.#router.target(table);
    switch (operation) {
      case "define":
        await path.tables.define(target);
        return deadLetters.rekey(target);
      case "clear":
        return this.#clear(target, table as ClearedShape);
      case "restore":
        return path.tables.restore(target);
      case "start-copy":
      case "start-sweep":
        await deadLetters.supersedeTable(target.id);
        await path.tables.startCopy(target, operation === "start-sweep");
        return bound && path.markCopy?.(target, bound);
      case "finish-copy":
        await path.tables.finishCopy(target);
        await retryDeadLetters(path, deadLetters, [target]);
        return bound && path.markCopy?.(target, bound);
    }
  }
}

function changesOf(frames: readonly Frame[]): Change<Shape>[] {
  return frames.flatMap(readSteps).filter(isChange);
}

/** Fails only once both have ended, so that neither is still at work when the batch is given up. */
async function alongside<Result>(written: Promise<Result>, tapped: Promise<void>): Promise<Result> {
  await Promise.allSettled([tapped, written]);
  await tapped;
  return written;
}
