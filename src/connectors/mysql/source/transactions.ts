import { isAscii } from "node:buffer";
import type { ChangeSink } from "../../../domain/change-stream.ts";
import { reverseMark } from "../../../domain/cutover.ts";
import { FlowError } from "../../../domain/errors.ts";
import type { TableName } from "../../../domain/table-name.ts";
import { EVENT, HEADER_BYTES, type Query, readQuery, ROWS_KINDS, TYPE_AT } from "./binlog/events.ts";
import type { GroupHeader } from "./binlog/gtid-event.ts";
import { unpackPayload } from "./binlog/payload.ts";
import { readMappedName } from "./binlog/table-map.ts";
import type { StreamReferences } from "./column-references.ts";
import type { SourceContext } from "./context.ts";
import { readStatement } from "./ddl/statement.ts";
import { Tokens } from "./ddl/tokens.ts";
import type { ReadPoints } from "./read-points.ts";
import { RowEvents } from "./row-events.ts";
import type { TableTracker } from "./table-tracker.ts";

const MAX_HELD_BYTES = 16 * 1024 * 1024;
const BEGIN = Buffer.from("BEGIN");
const XA = /^XA (START|BEGIN|END|COMMIT|ROLLBACK) (X'\w*',X'\w*',\d+)/i;
const SAVEPOINT = /^(SAVEPOINT|ROLLBACK TO) ([`"]?)(.*)\2$/is;

interface Prepared {
  readonly tables: readonly TableName[];
  /** Null if there were too many to keep, or if an earlier run read them. */
  readonly events: readonly Buffer[] | null;
  readonly bytes: number;
}

/**
 * Handles the events of one transaction or statement (an "event group") after another.
 *
 * Rows that may still be rolled back are held in memory: those after a savepoint, and those of an XA transaction. If
 * rows cannot be held and their outcome then matters, their tables are copied again.
 */
export class Transactions {
  /** A stack of events to handle before the server's next one: rows that were held, or a decompressed transaction. */
  readonly queued: Iterator<Buffer>[] = [];
  readonly #rowEvents: RowEvents;
  readonly #prepared = new Map<string, Prepared>();
  /** The group has no commit event, and ends with its statement. */
  #standalone = false;
  #unfinishedAlter = false;
  #xa: { id: string; rowsLost: boolean } | null = null;
  #held: Buffer[] | null = null;
  #heldBytes = 0;
  /** Each savepoint's index among the held events. A savepoint is removed once those events have been passed on. */
  readonly #savepoints = new Map<string, number>();
  #written: TableName[] = [];
  readonly #reverseMark: string;
  /** The transaction is the reverse pipeline's, so its rows came from the destination. */
  #skipping = false;

  constructor(
    private readonly context: SourceContext,
    private readonly tracker: TableTracker,
    private readonly readPoints: ReadPoints,
    private readonly references: StreamReferences,
    prepared: Readonly<Record<string, readonly TableName[]>>,
  ) {
    this.#reverseMark = reverseMark(context.pipeline);
    this.#rowEvents = new RowEvents(context, tracker, readPoints);
    for (const [id, tables] of Object.entries(prepared)) this.#prepared.set(id, { tables, events: null, bytes: 0 });
  }

  /** The XA transactions that wait for their commit, with the tables that they wrote. */
  prepared(): Record<string, readonly TableName[]> {
    return Object.fromEntries(Array.from(this.#prepared, ([id, { tables }]) => [id, tables]));
  }

  begin({ standalone, xa, unfinishedAlter }: GroupHeader): void {
    this.#standalone = standalone;
    this.#unfinishedAlter = unfinishedAlter;
    this.#xa = xa ? { id: "", rowsLost: false } : null;
    this.#held = xa ? [] : null;
    this.#heldBytes = 0;
    this.#written = [];
    this.#skipping = false;
    if (this.#savepoints.size > 0) this.#savepoints.clear();
    this.#rowEvents.bindings.prune();
  }

  /** Handles one event. Returns true if it ends the group. */
  take(event: Buffer, sink: ChangeSink): boolean {
    const type = event[TYPE_AT]!;
    const kind = ROWS_KINDS[type];
    if (kind || type === EVENT.tableMap) {
      if (this.#skipping) return false;
      if (this.#held) this.#hold(event);
      else if (kind) this.#rowEvents.emit(event, kind, sink);
      else this.#noteWritten(this.#rowEvents.bindings.bind(event, sink).name);
      return false;
    }
    switch (type) {
      case EVENT.xid:
        return this.#commit(event);
      case EVENT.payload:
        this.queued.push(unpackPayload(event));
        return false;
      case EVENT.xaPrepare:
        return this.#prepare(event, sink);
      case EVENT.query:
      case EVENT.compressedQuery:
      case EVENT.executeLoad:
        return this.#query(event, sink);
      default:
        throw new RangeError(`its type, ${type}, is unknown`);
    }
  }

  #noteWritten(table: TableName): void {
    const written = this.#written;
    if (written.length === 0 && table.name === this.#reverseMark) this.#skipping = true;
    for (let index = written.length - 1; index >= 0; index--)
      if (written[index]!.name === table.name && written[index]!.schema === table.schema) return;
    written.push(table);
  }

  #hold(event: Buffer): void {
    if (event[TYPE_AT] === EVENT.tableMap) this.#noteWritten(this.tracker.spell(readMappedName(event)));
    if (this.#xa?.rowsLost) return;
    this.#held!.push(Buffer.from(event));
    this.#heldBytes += event.length;
    if (this.#heldBytes <= MAX_HELD_BYTES) return;
    if (this.#xa) [this.#xa.rowsLost, this.#held] = [true, []];
    else this.#release([]);
  }

  #release(then: readonly Buffer[]): void {
    this.queued.push([...this.#held!, ...then].values());
    this.#held = null;
    this.#heldBytes = 0;
    this.#savepoints.clear();
  }

  /** If rows are held, they are queued with the commit event behind them, and the group does not end yet. */
  #commit(event: Buffer): boolean {
    if (!this.#held) return true;
    this.#release([Buffer.from(event)]);
    return false;
  }

  #prepare(event: Buffer, sink: ChangeSink): boolean {
    const xa = this.#xa;
    if (!xa) throw new RangeError("it prepares a transaction that is not an XA transaction");
    const onePhase = event[HEADER_BYTES] !== 0;
    if (onePhase && xa.rowsLost) this.tracker.invalidateWithChildren(this.#written, sink);
    if (onePhase) return this.#commit(event);
    const kept = [...this.#prepared.values()].reduce((sum, { bytes }) => sum + bytes, this.#heldBytes);
    const keeps = !xa.rowsLost && kept <= 2 * MAX_HELD_BYTES;
    const rows = keeps ? { events: this.#held, bytes: this.#heldBytes } : { events: null, bytes: 0 };
    this.#prepared.set(xa.id, { tables: this.#written, ...rows });
    return true;
  }

  #query(event: Buffer, sink: ChangeSink): boolean {
    const query = readQuery(event);
    if (query.text.equals(BEGIN)) return (this.#standalone = false);
    const { charsets } = this.context;
    const sql = charsets.get(charsets.ofCollation(query.collation ?? -1) ?? "utf8mb4").decode(query.text, () => {});
    if (sql === "COMMIT") return this.#commit(event);
    if (sql === "ROLLBACK") {
      this.tracker.invalidateWithChildren(this.#written, sink);
      return true;
    }
    const [, step, id] = XA.exec(sql) ?? [];
    if (step) return this.#xaStep(step.toUpperCase(), id!.toLowerCase(), event, sink);
    const [, verb, , savepoint] = SAVEPOINT.exec(sql) ?? [];
    if (verb) this.#savepoint(verb.toUpperCase() === "SAVEPOINT", savepoint!.toLowerCase(), sink);
    else this.#statement(query, sql, sink);
    return this.#standalone;
  }

  #xaStep(step: string, id: string, event: Buffer, sink: ChangeSink): boolean {
    if (step === "START" || step === "BEGIN") this.begin({ standalone: false, xa: true, unfinishedAlter: false });
    if (step === "END" && this.#xa) this.#xa.id = id;
    if (step !== "COMMIT" && step !== "ROLLBACK") return false;
    const prepared = this.#prepared.get(id);
    if (step === "COMMIT" && prepared?.events?.length) {
      this.queued.push([...prepared.events, Buffer.from(event)].values());
      this.#prepared.set(id, { ...prepared, events: [] });
      return false;
    }
    if (step === "COMMIT" && !prepared?.events) this.tracker.invalidateWithChildren(prepared?.tables ?? null, sink);
    this.#prepared.delete(id);
    return true;
  }

  // Rolled-back rows stay in the binlog if their transaction also wrote to a table that cannot roll back.
  #savepoint(sets: boolean, name: string, sink: ChangeSink): void {
    if (sets) return void this.#savepoints.set(name, (this.#held ??= []).length);
    const place = this.#savepoints.get(name);
    if (place !== undefined && this.#held) this.#held.splice(place);
    else if (this.#xa) this.#xa.rowsLost = true;
    else this.tracker.invalidateWithChildren(this.#written, sink);
  }

  #statement(query: Query, sql: string, sink: ChangeSink): void {
    const { mode, mayUseTemporaryTable } = query;
    const { dialect } = this.context;
    const spell = (table: TableName): TableName => this.tracker.spell(dialect.spell(table));
    const database = spell({ schema: query.database, name: "" }).schema;
    const tokens = Tokens.of(sql, { ...dialect, database, mode, spell });
    const statement = readStatement(tokens);
    if (statement.kind === "alter" && this.#unfinishedAlter) return;
    if (statement.kind === "truncate" && mayUseTemporaryTable)
      return this.tracker.invalidateWithChildren(statement.tables, sink);
    this.references.follow(statement, sink);
    const unreliable = query.failed || this.#isRecoded(query);
    if (statement.kind !== "write")
      return this.tracker.apply(statement, (id) => unreliable || this.readPoints.wasReadLater(id), sink);
    // MariaDB logs a DELETE of all rows when it first opens a MEMORY table after a restart.
    const { emptied } = statement;
    if (emptied && this.tracker.named(emptied)?.catalog.definition.engine === "memory")
      return this.tracker.apply({ kind: "truncate", tables: [emptied] }, () => false, sink);
    // A write to any table in a captured database is an error, since a trigger could carry it to a captured table.
    const watched = this.tracker.databases();
    const { target } = statement;
    const reached = target ? [target.schema] : [database, ...[...watched].filter((name) => tokens.mentions([name]))];
    // MySQL lists a database that the statement only read, too. A SELECT that names it explains that.
    const selectsFrom = (name: string): boolean =>
      /\bselect\b/i.test(sql) && (name === database || tokens.mentions([name]));
    const accessed =
      query.accessed === "many" ? [...watched] : query.accessed.map((schema) => spell({ schema, name: "" }).schema);
    const hit = [...reached, ...accessed.filter((name) => !selectsFrom(name))].find((name) => watched.has(name));
    if (hit !== undefined) throw loggedAsStatement(hit);
  }

  /** Whether the server converted the statement's strings to another character set, which may have lost characters. */
  #isRecoded({ text, collation = -1, connectionCollation = -1 }: Query): boolean {
    const { charsets } = this.context;
    return !isAscii(text) && charsets.ofCollation(collation) !== charsets.ofCollation(connectionCollation);
  }
}

function loggedAsStatement(database: string): FlowError {
  return new FlowError(
    "source.statement-format",
    `a write to the database ${database} was logged as a statement, so the binlog does not have its rows.`,
    "Have the server and every session use binlog_format = ROW. Then resync the pipeline and start it.",
  );
}
