import { setTimeout as sleep } from "node:timers/promises";
import type { ChangeStream } from "../../../domain/change-stream.ts";
import type { Cut } from "../../../domain/cut.ts";
import { type Finding, FlowError } from "../../../domain/errors.ts";
import type { LogPoint } from "../../../domain/position.ts";
import type { SourceTable } from "../../../domain/source-table.ts";
import type { ColumnReference, NeedsEveryChange, SourceSession } from "../../../domain/source.ts";
import { formatTableName, sameTable, type TableName } from "../../../domain/table-name.ts";
import type { Shape } from "../../../domain/table.ts";
import { Wait } from "../../../domain/waits.ts";
import { withSessions } from "../activity.ts";
import { Connection } from "../connection.ts";
import { catalogStateOf, assignIds } from "./catalog-state.ts";
import type { Catalog } from "./catalog.ts";
import { NonPlainColumns } from "./collations.ts";
import type { SourceContext } from "./context.ts";
import { createCut } from "./cut.ts";
import { openDump } from "./dump.ts";
import { markConnection } from "./earlier-runs.ts";
import { checkFilters, checkReplication, type LogStatus, requireNothingReplicated } from "./log-gaps.ts";
import { logEndOf, type Offset, parseOffset } from "./offset.ts";
import { overlookedTables } from "./overlooked-tables.ts";
import { refuse } from "./preflight.ts";
import { CATALOG } from "./read-points.ts";
import { gtidsBefore, locate, offsetAt, offsetOfStart } from "./resume.ts";
import { CATALOG_CHANGING, CUT_WAITING, LONG_STATEMENTS, type Snapshot, takeSnapshot } from "./snapshot.ts";
import { MysqlStream } from "./stream.ts";
import { engineWarnings, noLongerReadable } from "./table-checks.ts";
import { TableTracker } from "./table-tracker.ts";

const BLOCKED_PAUSE_MS = 2000;
const TRIES_AMID_DDL = 3;
const MOST_CUTS_GIVEN_UP = 5;
/** The stream shows DDL, so the whole catalog is read only this often, to catch DDL that was kept out of the binlog. */
const FULL_READ_MS = 60_000;

export class MysqlSession implements SourceSession {
  readonly assignsIds = true;
  readonly #tracker: TableTracker;
  #stream: MysqlStream | null = null;
  #earlierTables: readonly SourceTable[] = [];
  /** The catalog as it was last read. */
  #catalog: Catalog | null = null;
  /** When the followed tables were last found to match the catalog, and the selected tables' names at that time. */
  #lastFullRead = { names: "", at: -Infinity };
  /** When a long statement last kept a snapshot from being taken. Null once one succeeds. */
  #blockedAt: number | null = null;
  #cutsGivenUp = 0;
  #cutWait: Wait | undefined;
  /** The captured tables that the catalog no longer shows to the user. */
  #hidden: readonly TableName[] = [];
  /** See `unloggedPosition`. */
  #unlogged: string | undefined;

  constructor(
    private readonly context: SourceContext,
    readonly identity: string,
    private readonly startAt: string | undefined,
    needsEveryChange: NeedsEveryChange,
  ) {
    this.#tracker = new TableTracker(context.selection, context.ignoresCase, needsEveryChange);
  }

  async startOver(previous?: string, known?: readonly SourceTable[]): Promise<string> {
    const { context, startAt } = this;
    this.#earlierTables = known ?? [];
    if (startAt !== undefined && !known) return JSON.stringify(await offsetOfStart(context, startAt));
    for (;;) {
      const snapshot = await Connection.use(context.options, (connection) => takeSnapshot(context, connection));
      this.#blockedAt = snapshot ? null : performance.now();
      if (snapshot) {
        const gtids = snapshot.gtids ?? (await gtidsBefore(context, snapshot.place));
        const choice = previous ? (JSON.parse(previous) as Offset).choice : undefined;
        return JSON.stringify({ ...offsetAt(context, snapshot.place, gtids), choice } satisfies Offset);
      }
      await sleep(BLOCKED_PAUSE_MS, null, { signal: context.options.signal });
    }
  }

  async stream(text: string, tables: readonly SourceTable[]): Promise<ChangeStream> {
    const { context } = this;
    const start = await locate(context, parseOffset(text));
    const { offset } = start;
    this.#unlogged = offset.unlogged;
    this.#tracker.nonPlainColumns = new NonPlainColumns(offset.accents);
    context.selection.choice.recall(offset.choice);
    if (tables.length > 0) this.#tracker.follow(tables);
    else this.#tracker.remember(this.#earlierTables);
    await this.#requireCompleteLog();
    const dump = await openDump(context, offset);
    try {
      return (this.#stream = await new MysqlStream(context, dump, this.#tracker, start).open());
    } catch (error) {
      dump.close();
      throw error;
    }
  }

  chooses(table: SourceTable): boolean {
    const { state, definition } = catalogStateOf(table);
    return state === "gone" || this.context.selection.includes(definition);
  }

  async tables(): Promise<SourceTable[]> {
    const { tables } = await this.#readCatalog();
    await this.#recordRead(CATALOG);
    return assignIds(tables, [], this.#stream?.point ?? 0n);
  }

  /** Any ALTER of a selected table leads to a cut already. */
  columnReferences(tables: readonly Shape[]): Promise<ColumnReference[]> {
    return this.#stream!.references.read(tables);
  }

  async catalogChanged(): Promise<boolean> {
    // `mark` fails if the binlog was reset.
    await this.mark();
    await requireNothingReplicated(this.context, this.#unlogged);
    // On MySQL only the channels tell, and they can be set up at any time.
    if (!this.context.mariadb) refuse(await checkReplication(this.context));
    const { names, at } = this.#lastFullRead;
    if (performance.now() - at < FULL_READ_MS) return (await this.context.catalogReader.names()) !== names;
    const catalog = await this.#readCatalog();
    const followed = this.#tracker.tables();
    const storedStates = new Set(followed.map((table) => table.basis));
    const current = this.#tablesOf(catalog, 0n);
    if (current.length !== followed.length || !current.every((table) => storedStates.has(table.basis))) return true;
    this.#lastFullRead = { names: catalog.names, at: performance.now() };
    return false;
  }

  async mark(): Promise<LogPoint> {
    const stream = this.#stream!;
    const read = stream.point;
    const end = stream.pointOf(logEndOf(await this.context.control.one(this.context.statusStatement)));
    if (end >= read) return end;
    throw new FlowError(
      "source.binlog-shrank",
      "the binlog now ends before the position that was already read.",
      "SyncFlow connects again to find out why.",
    );
  }

  async cut(): Promise<Cut | null> {
    if (this.#blockedAt !== null && performance.now() - this.#blockedAt < BLOCKED_PAUSE_MS) return sleep(10, null);
    const connection = await Connection.open(this.context.options);
    let cut: Cut | null = null;
    try {
      return (cut = await this.#cutOn(connection));
    } finally {
      if (!cut) connection.close();
    }
  }

  warnings(): readonly Finding[] {
    const { gaps = [], renamed = [], tables = [] } = this.#catalog ?? {};
    const hidden = new Set(this.#hidden.map(formatTableName));
    return [
      ...gaps.filter(({ table }) => !hidden.has(table ?? "")).map((gap) => ({ ...gap, level: "warning" as const })),
      ...this.#hidden.map(noLongerReadable),
      ...renamed,
      ...engineWarnings(tables),
      ...this.context.losses.findings(),
      ...(this.#blockedAt === null ? [] : [CUT_WAITING]),
    ];
  }

  async #cutOn(connection: Connection): Promise<Cut | null> {
    const { context } = this;
    const stream = this.#stream!;
    await markConnection(connection, context.pipeline, "cut");
    const taken = await this.#snapshotWithCatalog(connection);
    if (!taken) return null;
    const { snapshot, catalog } = taken;
    // A transaction is logged before it is visible, so the stream may be ahead of the snapshot. Try again then.
    const place = stream.pointOf(snapshot.place);
    if (place <= stream.lastCommit) return null;
    const logEnd = await this.mark();
    if (logEnd > place && (await this.#givesWayToDdl(catalog))) return null;

    const now = await connection.value("savepoint unlocked; select floor(unix_timestamp(now(6)) * 1000000)");
    const point = place > stream.point ? place : stream.point;
    const trackedBefore = this.#tracker.present();
    return createCut({
      context,
      connection,
      point,
      takenAt: Number(now),
      catalog,
      assignIds: () => {
        // Not before the stream has reached the cut, or the DDL on its way there would count as read later.
        stream.readPoints.record(CATALOG, logEnd);
        this.#lastFullRead = { names: catalog.names, at: performance.now() };
        return this.#tablesOf(catalog, point, overlookedTables(catalog, trackedBefore, this.#tracker));
      },
      watchCollations: (table, writers) =>
        this.#tracker.watchCollations({ shape: table.shape, catalog: catalogStateOf(table) }, writers),
      recordRead: (tableIds) => this.#recordRead(...tableIds),
    });
  }

  /**
   * A snapshot does not cover the catalog. If the catalog is the same before and after, it is also the snapshot's. Each
   * further try follows at once, so that it needs only a short break between two schema changes.
   */
  async #snapshotWithCatalog(connection: Connection): Promise<{ snapshot: Snapshot; catalog: Catalog } | null> {
    const wait = (this.#cutWait ??= new Wait(this.context.options.signal));
    let before = this.#catalog ?? (await this.#readCatalog());
    for (let tries = 0; tries < TRIES_AMID_DDL; tries++) {
      const snapshot = await takeSnapshot(this.context, connection);
      this.#blockedAt = snapshot ? null : performance.now();
      if (!snapshot) {
        wait.name(await withSessions(connection, CUT_WAITING, LONG_STATEMENTS));
        return null;
      }
      const catalog = await this.#readCatalog();
      if (catalog.fingerprint === before.fingerprint) {
        wait.end();
        return { snapshot, catalog };
      }
      before = catalog;
      await connection.query("rollback");
    }
    wait.name(CATALOG_CHANGING);
    return null;
  }

  /**
   * DDL that was logged just after the catalog was read counts as shown by it, which costs its table a copy. DDL often
   * comes in a burst, so a cut that follows some is given up if more has come, but only so many times in a row.
   */
  async #givesWayToDdl({ fingerprint }: Catalog): Promise<boolean> {
    const mayGiveWay = this.#tracker.needsCut && this.#cutsGivenUp < MOST_CUTS_GIVEN_UP;
    const givesWay = mayGiveWay && (await this.#readCatalog()).fingerprint !== fingerprint;
    this.#cutsGivenUp = givesWay ? this.#cutsGivenUp + 1 : 0;
    return givesWay;
  }

  async #readCatalog(): Promise<Catalog> {
    const expected = this.#tracker.present().map(({ definition }) => definition);
    return (this.#catalog = await this.context.catalogReader.read(expected));
  }

  /** A table that the user can no longer see was not dropped. It stays, as the binlog has described it. */
  #tablesOf(catalog: Catalog, point: LogPoint, overlooked: readonly SourceTable[] = []): SourceTable[] {
    const hidden = this.#tracker
      .present()
      .filter(({ definition }) => !catalog.accountedFor.has(formatTableName(definition)))
      .filter(({ definition }) => !overlooked.some(({ shape }) => sameTable(shape, definition)));
    this.#hidden = hidden.map(({ definition }) => definition);
    // Since the catalog was read, the stream may have shown that one of its tables is an excluded one, renamed.
    const selected = catalog.tables.filter(({ definition }) => this.context.selection.includes(definition));
    return [...assignIds([...selected, ...hidden], this.#tracker.tables(), point), ...overlooked];
  }

  /** A restart or a failover can bring a server that leaves changes out of its binlog. */
  async #requireCompleteLog(): Promise<void> {
    const { context } = this;
    const status = await context.control.one<LogStatus>(context.statusStatement);
    refuse([...checkFilters(context, status, this.#tracker.databases()), ...(await checkReplication(context))]);
  }

  async #recordRead(...ids: readonly string[]): Promise<void> {
    if (!this.#stream) return;
    const end = await this.mark();
    for (const id of ids) this.#stream.readPoints.record(id, end);
  }
}
