import type { RuledNames, TableState } from "../../domain/checkpoint.ts";
import { type Finding, FlowError } from "../../domain/errors.ts";
import type { ExistingRows } from "../../domain/pipeline.ts";
import type { SourceTable } from "../../domain/source-table.ts";
import type { StoredState } from "../../domain/state-store.ts";
import { formatTableName, sameTable, type TableName } from "../../domain/table-name.ts";
import { type Shape, shapeNamed } from "../../domain/table.ts";
import type { ClearedShape } from "../frames/format.ts";
import type { FrameWriter } from "../frames/writer.ts";
import { needsNewCopy, samePlace } from "../merge/tenant-target.ts";
import { nextCopyState, STREAMING } from "../tables/copy-state.ts";
import type { Planner, TablePlan } from "../tables/planner.ts";
import { joinNames, losesDefault, ruledAnew } from "../tables/ruled-names.ts";
import { holdsTarget, whyTargetIsTaken } from "../tables/shared-targets.ts";
import { mappedShape, type SuspensionCause, suspensionOf } from "../tables/suspension.ts";
import { onTable } from "../tables/table-fault.ts";
import { type CapturedTable, fromTableState, toTableState } from "./captured-table.ts";
import { clearStep, withEarlierIds } from "./clear-step.ts";
import type { CutFacts } from "./decisions.ts";
import { InheritedNames, namesIn } from "./inherited-names.ts";
import { clearStepOfChange, keyColumns, outdatesSentRows, planChange } from "./shape-change.ts";
import { TableCopies } from "./table-copies.ts";
import { TableIndex } from "./table-index.ts";
import { cannotCopy, mappedTableDropped, mappingUnmet, oldValuesKept } from "./table-warnings.ts";

export interface CapturedTablesParts {
  readonly planner: Planner;
  readonly writer: Pick<FrameWriter, "table">;
  readonly existing: ExistingRows;
  /** The source has no tables to copy or read again, so no table ever waits for a cut. */
  readonly logOnly: boolean;
  /** The destination is the source's own database. */
  readonly sameDatabase: boolean;
  /** Why the table has ended an earlier run, and must be suspended. */
  readonly faultOf?: (table: Shape) => SuspensionCause | null;
  readonly maySuspend?: (table: TableName) => boolean;
}

/** Adds, plans, suspends and removes the captured tables. What changes here goes out with the next closing frame. */
export class CapturedTables {
  readonly planner: Planner;
  readonly logOnly: boolean;
  readonly copies: TableCopies;
  readonly #index = new TableIndex();
  readonly #leftOut: Map<string, TableState>;
  readonly #inherited = new InheritedNames();
  readonly #warnings = new Map<string, Finding>();

  constructor(
    { tables: stored, leftOut = [] }: StoredState,
    private readonly parts: CapturedTablesParts,
  ) {
    const { planner, existing, logOnly } = parts;
    this.planner = planner;
    this.logOnly = logOnly;
    this.copies = new TableCopies(this.#index, planner, logOnly, (warning) => this.warn(warning));
    this.#leftOut = new Map(leftOut.map((state) => [state.source.shape.id, state]));
    for (const { state } of stored) {
      const { shape } = state.source;
      const { table, edited } = fromTableState(state, planner, existing);
      this.#index.put(table);
      // A later edit is compared with this, and older states lack it.
      if (!state.hidden && table.plan) this.#index.markChanged(shape.id);
      const fault = edited ? null : parts.faultOf?.(shape);
      if (fault) this.suspend(table, fault);
    }
    // No cut will bring an edited mapping into effect, so that is done here, without a copy.
    for (const table of logOnly ? this.all().filter(({ plan }) => !plan) : []) {
      this.clearNewlyHidden(table, table.source);
      this.bequeath(table, table.source.shape);
      this.remove(table);
      this.add(table.source, false);
      this.warn(cannotCopy(table.source.shape));
    }
  }

  get(id: string): CapturedTable | undefined {
    return this.#index.get(id);
  }

  all(): CapturedTable[] {
    return this.#index.all();
  }

  get awaitingCut(): ReadonlySet<CapturedTable> {
    return this.#index.awaitingCut;
  }

  get suspended(): ReadonlySet<CapturedTable> {
    return this.#index.suspended;
  }

  needOfCut(): CutFacts["tablesNeed"] {
    return this.#index.needOfCut();
  }

  get hasStreaming(): boolean {
    return this.#index.hasStreaming;
  }

  get hasChanges(): boolean {
    return this.#index.hasChanges;
  }

  /** By table id, the states that have changed since the last call. Null for a table that was removed. */
  takeChanges(): Record<string, TableState | null> {
    const states: Record<string, TableState | null> = {};
    for (const id of this.#index.takeChangedIds()) {
      const table = this.#index.get(id);
      states[id] = table ? toTableState(this.#asStored(table)) : (this.#leftOut.get(id) ?? null);
    }
    return states;
  }

  warnings(): Finding[] {
    const unmet = this.logOnly ? this.planner.unmetMappings(this.all().map(({ source }) => source.shape)) : [];
    return [
      ...this.#warnings.values(),
      ...this.copies.warnings(),
      ...this.planner.outboxWarnings(),
      ...unmet.map(mappingUnmet),
      ...this.droppedMappedTables().map(mappedTableDropped),
    ];
  }

  warn(warning: Finding): void {
    this.#warnings.set(`${warning.code} ${warning.table}`, warning);
  }

  /** Fails unless the pipeline can take exactly these tables. */
  check(shapes: readonly Shape[], isExcused?: (mapped: string) => boolean): void {
    this.planner.checkTables(shapes, isExcused);
    if (this.parts.sameDatabase) this.planner.refuseOwnSource(shapes);
  }

  maySuspend(table: TableName): boolean {
    return this.parts.maySuspend?.(table) ?? false;
  }

  /** Whether the mapping of this name, as it is now, has had its table, and the others may go on without that. */
  hadMappedTable(name: string): boolean {
    return [...this.all(), ...this.#leftOut.values()].some((table) => {
      const shape = mappedShape(table);
      return formatTableName(shape) === name && this.planner.digest(shape) === table.mapping && this.maySuspend(shape);
    });
  }

  /** Those whose mappings are still there. */
  droppedMappedTables(): TableName[] {
    const isTaken = (name: TableName): boolean => this.all().some(({ source }) => sameTable(source.shape, name));
    return Array.from(this.#leftOut.values(), mappedShape).filter(
      (name) => this.planner.mappingOf(name) && !isTaken(name),
    );
  }

  /** With `waits`, the table is suspended from the start. */
  add(
    source: SourceTable,
    copies: boolean,
    estimated = 0,
    detachedFrom?: string,
    waits?: SuspensionCause,
  ): CapturedTable {
    const { writer, existing } = this.parts;
    const fault = waits ?? this.parts.faultOf?.(source.shape);
    const misfits = fault?.cause.code.startsWith("pipeline.mapping-");
    const ruling = this.planner.ruling(source.shape, this.#inherited.take(source.shape, this.#leftOut.values()));
    const plan = misfits ? null : onTable(source.shape, () => this.planner.plan(source.shape, [], ruling.names));
    const table: CapturedTable = {
      source,
      mapping: this.planner.digest(source.shape),
      rules: this.planner.rulesDigest(ruling),
      ruledNames: ruling.names,
      plan,
      copy: copies ? { name: "awaitingFirstCopy", overlaps: existing !== "fail", round: Date.now() } : STREAMING,
      copied: 0,
      estimated,
      rereads: new Set(),
      extraKeys: [],
    };
    if (plan) this.#takeBack(source.shape, plan);
    this.#index.put(table);
    if (fault) this.suspend(table, fault, detachedFrom);
    if (table.plan) writer.table("define", asDetached(table.plan.shape, detachedFrom));
    if (table.plan && !copies) writer.table("finish-copy", table.plan.shape);
    this.#index.update(table, {});
    return table;
  }

  /** For a table that a log-only source has met in its stream. */
  appear(source: SourceTable): void {
    this.planner.checkTargets([...this.all().map((table) => table.source.shape), source.shape]);
    const { plan } = this.add(source, false);
    if (this.parts.existing !== "replace") return;
    // A copy without rows sweeps away the rows that were there.
    this.parts.writer.table("start-sweep", plan!.shape);
    this.parts.writer.table("finish-copy", plan!.shape);
  }

  reshape(table: CapturedTable, source: SourceTable): void {
    const known = table.source.shape;
    const clash = table.plan && !sameTable(known, source.shape) && this.#whyNewNameClashes(table, source.shape);
    if (clash) this.suspend(table, { cause: clash.problem });
    this.#index.update(table, {
      source,
      ruledNames: this.planner.ruling(source.shape, namesIn(table, source.shape)).names,
    });
    if (table.copy.name === "copying" && keyColumns(known) !== keyColumns(source.shape)) {
      // A cursor may hold a key. So if this change needs a new copy, the present one cannot go on first.
      if (table.copy.missesRows) this.copies.startOver(table);
      else this.copies.forgetRepeats(table);
    }
    if (!table.plan || JSON.stringify(known) === JSON.stringify(source.shape)) return;
    this.#replan(table, known);
    if (this.planner.merges && needsNewCopy(known, source.shape)) this.copies.startOver(table);
  }

  redefine(table: CapturedTable): void {
    this.#replan(table, table.source.shape);
  }

  /** The rules cover the table and its columns by these names too. */
  addRuledNames(table: CapturedTable, names: RuledNames): void {
    const ruling = this.planner.ruling(table.source.shape, joinNames(table.ruledNames, names));
    this.#index.update(table, { ruledNames: ruling.names });
    if (table.plan && this.planner.rulesDigest(ruling) !== table.rules) this.#replan(table, table.source.shape);
  }

  /** `heir` is about to be added, and may hold the table's rows. What the rules hide of them stays hidden there. */
  bequeath(table: CapturedTable, heir: Shape): void {
    this.#inherited.bequeath(table, heir);
  }

  namesToInherit(shape: Shape): RuledNames | undefined {
    return this.#inherited.of(shape, this.#leftOut.values());
  }

  inherits({ id }: Shape): boolean {
    return this.#inherited.has(id);
  }

  /** From now on the table's changes are skipped, and nothing of it is sent. */
  suspend(table: CapturedTable, fault: SuspensionCause, detachedFrom?: string): void {
    const suspended = suspensionOf(asDetached(table.source.shape, detachedFrom), fault, table.suspended);
    this.#index.update(table, { suspended, hidden: (table.plan ?? table).hidden, plan: null, extraKeys: [] });
    this.copies.startOver(table);
    this.copies.forgetRepeats(table);
  }

  /** Fails if the definition does not fit what has become of a suspended table. */
  planToResume(table: CapturedTable): TablePlan {
    const { source, suspended, hidden = [] } = table;
    if (this.#staysUnmapped(table)) throw FlowError.of(suspended!.unmapped!, "fatal");
    const plan = planChange(this.planner, table, suspended!.shape, hidden);
    this.planner.checkTargets([...this.#holdersBeside(table), source.shape]);
    return { ...plan, shape: asDetached(plan.shape, suspended!.shape.detachedFrom) };
  }

  resume(table: CapturedTable): void {
    const fitting = this.planToResume(table);
    // It may have been given a mapped table's name. The next cut then treats that mapping as an edit.
    const isSame = this.planner.digest(table.source.shape) === table.mapping;
    const plan = isSame && this.planner.rulesDigest(fitting.ruling) === table.rules ? fitting : null;
    this.#index.update(table, { suspended: undefined, plan });
    if (plan) this.parts.writer.table("define", plan.shape);
  }

  /** For a table whose mapping was edited: has the old values cleared of each column that it now hides. */
  clearNewlyHidden(table: CapturedTable, current: SourceTable): void {
    const { plan, mapping, hidden } = table;
    // A table without a digest is from another database, whose ids say nothing about this one.
    if (plan || mapping === "") return;
    const edited = this.planner.plan(current.shape, [], namesIn(table, current.shape));
    // An older state does not say what was hidden. No copy could restore history that was cleared by mistake.
    const keepsHistory = (edited.mapping?.mode ?? "mirror") !== "mirror";
    const mayBeMasked = !hidden && keepsHistory ? edited.hidden.filter(({ shows }) => shows !== null) : [];
    if (mayBeMasked.length > 0) this.warn(oldValuesKept(current.shape));
    const step = clearStep(hidden ?? mayBeMasked, edited, !this.logOnly);
    if (step) this.parts.writer.table("clear", step);
  }

  /** For a table that an edit no longer chooses, and for a mapped one that was dropped. */
  leaveOut(table: CapturedTable): void {
    this.#leftOut.set(table.source.shape.id, { ...toTableState(table), copy: null, rereads: [], leftOut: true });
    this.remove(table);
  }

  remove(table: CapturedTable): void {
    const { shape } = table.source;
    // The source's own shape could show the default of a masked column.
    this.parts.writer.table("forget", { ...shapeNamed(shape), id: shape.id });
    this.#index.remove(table);
    this.copies.forgetRepeats(table);
  }

  resync(table: CapturedTable): void {
    if (table.suspended) this.#index.update(table, { suspended: { ...table.suspended, restores: true } });
    if (table.plan) this.parts.writer.table("restore", table.plan.shape);
    if (table.plan && this.logOnly) this.parts.writer.table("finish-copy", table.plan.shape);
    this.copies.startOver(table);
    this.copies.forgetRepeats(table);
  }

  /** Whether the rows of a table that came without a mapping could still be those that another's mapping hides. */
  #staysUnmapped({ source, suspended }: CapturedTable): boolean {
    if (!suspended?.unmapped || this.planner.mappingOf(source.shape)) return false;
    if (suspended.unmapped.code === "pipeline.mapping-detached") return true;
    return this.droppedMappedTables().some((name) => this.planner.mapsColumns(name));
  }

  #holdersBeside(table: CapturedTable): Shape[] {
    return this.all().flatMap((other) => (other !== table && holdsTarget(other) ? other.source.shape : []));
  }

  /** The rename would push another table out of its place. A swap does so by right: there, the other has lost its name. */
  #whyNewNameClashes(table: CapturedTable, shape: Shape): FlowError | null {
    if (!this.maySuspend(shape) || !this.maySuspend(table.source.shape)) return null;
    const target = this.planner.target(shape);
    const rivals = this.#holdersBeside(table).filter(
      (other) => !sameTable(other, shape) && samePlace(this.planner.target(other), target),
    );
    return whyTargetIsTaken(this.planner, rivals.slice(0, 1), shape);
  }

  /** A new name can bring a column under a rule. Its old values are then cleared and copied again, as after an edit. */
  #replan(table: CapturedTable, known: Shape): void {
    const [before, { shape }] = [table.plan!, table.source];
    const plan = onTable(known, () => planChange(this.planner, table, known, before.hidden));
    const changed = ruledAnew(known, shape, before.ruling, plan.ruling);
    const step = clearStepOfChange(before, plan, changed, !this.logOnly);
    if (step) this.parts.writer.table("clear", { ...step, inRun: true } as ClearedShape);
    this.#index.update(table, { plan, rules: this.planner.rulesDigest(plan.ruling) });
    this.parts.writer.table("define", plan.shape);
    if (changed.length > 0 || losesDefault(known, shape, plan)) this.copies.startOver(table);
    else if (!this.logOnly && this.planner.sendsWholeRows(shape) && outdatesSentRows(before.shape, plan.shape))
      this.copies.startOver(table);
  }

  /** This run knows that its copy meets no row twice. A run that resumes the copy does not. */
  #asStored(table: CapturedTable): CapturedTable {
    const { copiesAhead } = this.planner.capabilities;
    return copiesAhead ? { ...table, copy: nextCopyState(table.copy, { type: "mayRunAhead" }) } : table;
  }

  /** A table that was left out may come back under a mapping that hides more. */
  #takeBack(source: Shape, plan: TablePlan): void {
    for (const [id, earlier] of this.#leftOut) {
      const returns = sameTable(earlier.source.shape, source);
      const step = returns && clearStep(earlier.hidden ?? [], withEarlierIds(plan, source, earlier), !this.logOnly);
      if (step) this.parts.writer.table("clear", step);
      if (!returns && id !== source.id) continue;
      this.#leftOut.delete(id);
      this.#index.markChanged(id);
    }
  }
}

function asDetached(shape: Shape, detachedFrom: string | undefined): Shape {
  return detachedFrom === undefined ? shape : { ...shape, detachedFrom };
}
