import { type Finding, isKind } from "../../../../domain/errors.ts";
import type { OwnedTable } from "../../../../domain/ownership.ts";
import { MovesNeeded, rowCountOf, type RowWrite, targetsOf, type Write } from "../../../../domain/table-writer.ts";
import type { Target } from "../../../../domain/table.ts";
import { ChangedValueCounter, type UnfitPolicy, valueUnfit } from "../../../../domain/unfit.ts";
import { binaryFormsOf, binaryToText } from "../../../../values/binary.ts";
import { LayoutCache } from "../../../common/sql/layout-cache.ts";
import type { Connection } from "../../connection.ts";
import { hasState, INTERNAL_ERROR } from "../../errors.ts";
import type { Statement } from "../../round-trip.ts";
import { indexKey } from "../ddl/keys.ts";
import { columnOf, hasOwnColumns, type Layout } from "../layout.ts";
import { BatchStatements, LEAST_FOR_OWN_PLAN } from "./batch-statements.ts";
import { KeptRows } from "./kept-rows.ts";
import { LayoutGuards, LayoutOutdated } from "./layout-guards.ts";
import { NarrowColumns, type Rounding } from "./narrow-columns.ts";
import { isPlainInsert, type OpenTable } from "./statements.ts";
import { sweepTable } from "./sweep.ts";

const SAVEPOINT: Statement = { text: "savepoint batch", prepared: true };
const RELEASE: Statement = { text: "release batch", prepared: true };

type TableOf = (target: Target) => OwnedTable;

/** Sends each batch of rows in one round trip. */
export class RowWriter {
  readonly #narrow = new NarrowColumns();
  readonly #rounded = new ChangedValueCounter();
  readonly #guards = new LayoutGuards();
  /** The last batch's savepoint is released with the next batch, which saves a round trip. */
  #holdsSavepoint = false;

  constructor(
    private readonly connection: Connection,
    private readonly layouts: LayoutCache<Layout>,
    private readonly instance: string,
    private readonly unfit: UnfitPolicy,
  ) {}

  transactionEnded(): void {
    this.#holdsSavepoint = false;
  }

  /** Writes in the open transaction, under a savepoint. */
  write(writes: readonly Write[], tableOf: TableOf): Promise<void> {
    const attempt = (): Promise<void> => this.#attempt(writes, tableOf, (batch) => this.#sendUnderSavepoint(batch));
    return this.layouts.retryIfAltered(targetsOf(writes).map(tableOf), () =>
      attempt().catch((error: unknown) => (error instanceof LayoutOutdated ? attempt() : Promise.reject(error))),
    );
  }

  /** Tries once to send the rows between statements that begin and commit a transaction. */
  writeBetween(
    opening: readonly Statement[],
    writes: readonly Write[],
    tableOf: TableOf,
    closing: readonly Statement[],
  ): Promise<void> {
    return this.#attempt(writes, tableOf, (batch) => {
      batch.plan("kept");
      return this.connection.runInOneTrip([...opening, ...batch.list, ...closing]);
    });
  }

  /** Binary values carry no type and cannot be looked at, so each must go to a column of just its own type. */
  takesBinary(table: OwnedTable, layout: Layout): boolean {
    const { target } = table;
    const sameForms = binaryFormsOf(target)?.every(({ oid }, place) => {
      const column = columnOf(layout, target.columns[place]!.name);
      return column?.binaryOid === oid && !column.generated;
    });
    const onlyAdds = isPlainInsert({ kind: "insert", target }, this.#open(table, layout));
    return sameForms === true && onlyAdds && !this.#narrow.hasAny(target, layout);
  }

  warnings(): Finding[] {
    return this.#rounded.warnings();
  }

  async #attempt(
    given: readonly Write[],
    tableOf: TableOf,
    send: (batch: BatchStatements) => Promise<void>,
  ): Promise<void> {
    const tables = await this.#openAll(given, tableOf);
    // The table may have been altered since the flow asked for its rules.
    const writes = given.map((write) =>
      write.kind === "insert" &&
      write.binary &&
      !this.takesBinary(tableOf(write.target), tables.get(write.target)!.layout)
        ? { ...write, binary: undefined, rows: write.binary.map(({ bytes }) => binaryToText(write.target, bytes)) }
        : write,
    );
    const roundings: Rounding[] = [];
    for (const write of writes) {
      if (write.kind === "truncate") continue;
      const { layout } = tables.get(write.target)!;
      if (write.splitsMoves && hasOwnColumns(write.target, layout)) throw new MovesNeeded(write.target);
      roundings.push(...this.#narrow.roundings(write, layout));
    }
    if (roundings[0] && this.unfit === "reject") throw valueUnfit(roundings[0].target, roundings[0].column);
    try {
      await send(this.#statements(writes, tables));
    } catch (error) {
      // Whoever altered one table may have altered many.
      if (error instanceof LayoutOutdated) this.layouts.clear();
      throw error;
    }
    for (const { target, column, count } of roundings) this.#rounded.add(target, column.name, count);
  }

  #statements(writes: readonly Write[], tables: ReadonlyMap<Target, OpenTable>): BatchStatements {
    const batch = new BatchStatements(rowCountOf(writes));
    if (tables.size > 0) batch.plan("kept");
    for (const [target, { layout }] of tables) batch.list.push(...this.#guards.of(target, layout));
    for (const write of writes) {
      if (write.kind !== "truncate") batch.add(write, tables.get(write.target)!);
      else
        batch.truncate(
          write.targets.map((target) => ({ target, layout: tables.get(target)!.layout })),
          write.at,
        );
    }
    return batch;
  }

  async #openAll(writes: readonly Write[], tableOf: TableOf): Promise<Map<Target, OpenTable>> {
    const rowWrites = writes.filter((write) => write.kind !== "truncate");
    // The guards notice a change of any layout. Only the plan for a large set needs a recent estimate of the rows.
    const large = new Set(rowWrites.filter(needsEstimate).map(({ target }) => target));
    const owned = targetsOf(writes).map(tableOf);
    const layouts = await Promise.all(
      owned.map((table) => this.layouts.of(table, large.has(table.target) ? undefined : Infinity)),
    );
    const tables = new Map(owned.map((table, index) => [table.target, this.#open(table, layouts[index]!)]));
    for (const write of rowWrites) {
      const open = tables.get(write.target)!;
      // A table whose key is yet to be built needs an index as soon as a write has to find rows in it.
      const index = open.keyPending && !isPlainInsert(write, open) ? indexKey(write.target, open.layout) : [];
      if (index.length === 0) continue;
      await this.connection.runAll(index);
      tables.set(write.target, { ...open, layout: await this.layouts.of(tableOf(write.target), 0) });
    }
    return tables;
  }

  #open({ target, keyPending, sweeping, keptRows }: OwnedTable, layout: Layout): OpenTable {
    const notedIn = sweeping ? sweepTable(this.instance, target.id) : null;
    const keptIn = keptRows ? new KeptRows(this.instance, keptRows).list : null;
    return { layout, notedIn, keptIn, keyPending };
  }

  async #sendUnderSavepoint(batch: BatchStatements): Promise<void> {
    if (batch.list.length === 0) return;
    batch.plan("free");
    const opening = this.#holdsSavepoint ? [RELEASE, SAVEPOINT] : [SAVEPOINT];
    this.#holdsSavepoint = true;
    try {
      await this.connection.runInOneTrip([...opening, ...batch.list]);
    } catch (error) {
      if (isKind(error, "outage") && !hasState(error, INTERNAL_ERROR)) throw error;
      await this.connection.script("rollback to batch");
      throw error;
    }
  }
}

function needsEstimate({ kind, count }: RowWrite): boolean {
  return kind !== "insert" && count >= LEAST_FOR_OWN_PLAN;
}
