import { isDeepStrictEqual } from "node:util";
import type { ChangeStream } from "../../../domain/change-stream.ts";
import type { Cut } from "../../../domain/cut.ts";
import { type Finding, FlowError } from "../../../domain/errors.ts";
import type { LogPoint } from "../../../domain/position.ts";
import type { SourceTable } from "../../../domain/source-table.ts";
import type { ColumnReference, NeedsEveryChange, SourceSession } from "../../../domain/source.ts";
import { Mutex } from "../../../lib/mutex.ts";
import { RESYNC } from "../../common/sql/source.ts";
import { cutWaiting } from "../activity.ts";
import { Connection, type ConnectionOptions } from "../connection.ts";
import type { Server } from "../server.ts";
import { readColumnReferences } from "./catalog/column-references.ts";
import { readFingerprint } from "./catalog/fingerprints.ts";
import { describeTables } from "./catalog/tables.ts";
import type { PostgresCut } from "./cuts/cut.ts";
import { Cutter, SLOW_SLOT_MS } from "./cuts/cutter.ts";
import { LockWaits } from "./cuts/lock-waits.ts";
import { type Offset, parseLsn, parseOffset } from "./offset.ts";
import { requireAsynchronous } from "./preflight.ts";
import type { Publications, PublicationPlan } from "./publishing/publications.ts";
import type { ReplicaIdentities } from "./publishing/replica-identities.ts";
import { refusePartialPublication } from "./publishing/user-publication.ts";
import type { Slot } from "./slot.ts";
import { Bindings } from "./wal/bindings.ts";
import { requireSameLog } from "./wal/continuity.ts";
import { SENDER_TIMEOUT_S } from "./wal/feedback.ts";
import { decoderGoesStale, RenewingStream } from "./wal/renewing-stream.ts";
import { SlotReader } from "./wal/slot-reader.ts";
import { spoolFolder } from "./wal/spool.ts";
import { PostgresStream } from "./wal/stream.ts";
import { StreamedTransactions } from "./wal/streamed-transactions.ts";
import { findAborted } from "./wal/transactions.ts";

const CURRENT_TIMELINE = "select ('x' || left(pg_walfile_name(pg_current_wal_lsn()), 8))::bit(32)::int";
const POLL = "select pg_current_snapshot()::text as snapshot, current_setting('synchronous_standby_names') as standbys";
const LOG_END = `select pg_current_wal_flush_lsn() as lsn,
  (extract(epoch from current_setting('wal_writer_delay')::interval) * 1000)::int as delay`;

export interface SessionParts {
  readonly options: ConnectionOptions & { readonly signal: AbortSignal };
  /** The run's ordinary connection, for catalog queries. */
  readonly control: Connection;
  readonly server: Server;
  readonly slot: Slot;
  readonly publications: Publications;
  readonly needsEveryChange: NeedsEveryChange;
  readonly identities: ReplicaIdentities;
  readonly copyConnections: number;
  readonly reverseMark: string;
  /** The first start copies the tables, so one can still join after the slot is made. */
  readonly copiesFirst: boolean;
}

export class PostgresSession implements SourceSession {
  readonly identity: string;
  readonly revision = {
    read: (): Promise<number> => this.parts.publications.revision(this.parts.control),
    note: (revision: number): Promise<void> => this.parts.publications.noteRevision(this.parts.control, revision),
  };
  readonly #bindings: Bindings;
  #stream: PostgresStream | null = null;
  #lastCut: PostgresCut | null = null;
  #findings: readonly Finding[] = [];
  /** The catalog's fingerprint and the transaction snapshot at the last check that found no change. */
  #lastUnchanged = { fingerprint: "", snapshot: "" };
  /** As the flow has last read them. Null if it has no use for them. */
  #references: ColumnReference[] | null = null;
  #publicationOids = "";
  #slotRequestedAt = Infinity;
  #skipsReverse = false;
  readonly #publishing = new Mutex();
  readonly #waits: LockWaits;
  readonly #cutter: Cutter;

  constructor(private readonly parts: SessionParts) {
    const { control, server, publications, needsEveryChange } = parts;
    this.identity = server.running;
    this.#waits = new LockWaits(control, parts.options.signal);
    const readTables = async (known: readonly SourceTable[]): Promise<Map<string, SourceTable>> => {
      const oids = known.map(({ shape }) => Number(shape.id));
      const tables = await this.#describe(control, await publications.plan(control, server, oids));
      return new Map(tables.map((table) => [table.shape.id, table]));
    };
    this.#bindings = new Bindings(control, publications, needsEveryChange, readTables, (message) => {
      // The stream is read up to a cut before its tables are taken up, so an excluded one can still be taken out.
      if (publications.selection.noteLoggedName(message.oid, message) && this.#lastCut)
        this.#lastCut.tables = this.#lastCut.tables.filter(({ shape }) => shape.id !== String(message.oid));
    });
    this.#cutter = new Cutter({
      ...parts,
      bindings: this.#bindings,
      stream: () => this.#stream,
      describe: (connection, plan) => this.#describe(connection, plan),
      publish: () => this.#publish(),
    });
  }

  async startOver(_previous?: string, known?: readonly SourceTable[]): Promise<string> {
    const { control, server, slot, publications, copiesFirst } = this.parts;
    // The publications come before the slot, because decoding fails on a change that is older than they are.
    await publications.create(control, server);
    await publications.publishGenerated(control, server);
    const mayJoinLater = copiesFirst && !known?.length;
    while ((await this.#publish()).unlisted.length > 0 && !mayJoinLater);
    const oids = await publications.fingerprint(control);
    this.#slotRequestedAt = performance.now();
    const lsn = await slot.create(control, server);
    this.#slotRequestedAt = Infinity;
    const timeline = await control.value<number>(CURRENT_TIMELINE);
    const { identity } = server;
    return JSON.stringify({
      version: 1,
      identity,
      timeline,
      slot: slot.name,
      lsn,
      publications: oids,
    } satisfies Offset);
  }

  async stream(offset: string, tables: readonly SourceTable[]): Promise<ChangeStream> {
    this.parts.publications.selection.know(this.parts.server.identity, tables);
    // An edit may name a table by a name that it got while the pipeline was stopped.
    if (!tables.every((table) => this.chooses(table)))
      await this.parts.publications.plan(this.parts.control, this.parts.server);
    this.#bindings.follow(tables);
    const stream = await this.#openStream(offset, offset);
    if (!decoderGoesStale(this.parts.server.version)) return stream;
    return new RenewingStream(stream, tables, (from, acknowledged) => this.#openStream(from, acknowledged));
  }

  async #openStream(text: string, acknowledged: string): Promise<PostgresStream> {
    const { options, control, server, slot, publications } = this.parts;
    const offset = parseOffset(text);
    // A later stream of this session has the same control connection, which a restore would have ended.
    const isFirst = this.#stream === null;
    this.#publicationOids = offset.publications;
    const setUp = `${options.setUp}; set wal_sender_timeout = '${SENDER_TIMEOUT_S}s'`;
    const connection = await Connection.open({ ...options, replication: true, setUp });
    // The older minor versions also lack several fixes to streaming.
    const folder = decoderGoesStale(server.version) || this.#skipsReverse ? null : spoolFolder();
    const messages = this.#skipsReverse || undefined;
    const decoding = { publications: publications.names, streams: folder !== null, messages };
    const parts = {
      connection,
      control,
      connect: () => Connection.open(options),
      slot,
      decoding,
      signal: options.signal,
    };
    try {
      const { timeline, confirmed } = await slot.verify(connection, server, offset);
      await this.#requirePublications();
      // An offset of release 0.1.0 has no proof, and gets it from here on.
      const unproven = { lsn: offset.lsn, committedAt: null };
      const { last = unproven } = offset;
      const end = parseLsn(offset.lsn);
      if (isFirst && confirmed < end && parseLsn(last.lsn) < end) {
        await Connection.use({ ...options, replication: true, setUp }, (another) =>
          requireSameLog(
            { ...parts, connection: another, decoding: { ...decoding, messages: offset.messages } },
            { confirmed, last, end },
          ),
        );
      }
      const start = { ...offset, timeline, messages, last: messages === offset.messages ? last : unproven };
      const flushed = parseLsn(parseOffset(acknowledged).lsn);
      const reader = new SlotReader(parts, flushed);
      await reader.open(end);
      const streamed = new StreamedTransactions(folder, (xids) => findAborted(control, xids), options.signal);
      const sender = { sendsRawBytes: connection.sendsRawBytes, version: server.version };
      return (this.#stream = new PostgresStream(
        reader,
        streamed,
        this.#bindings,
        start,
        sender,
        this.parts.reverseMark,
      ));
    } catch (error) {
      connection.close();
      throw error;
    }
  }

  chooses(table: SourceTable): boolean {
    return this.parts.publications.selection.chooses(table);
  }

  get selection(): string | undefined {
    return this.parts.publications.selection.stored;
  }

  recallSelection(stored: string | undefined): void {
    this.parts.publications.selection.recall(stored);
  }

  /** The mark is a logical message, which the server sends only if asked. A spool would lose it, so nothing is streamed. */
  skipReverse(): void {
    this.#skipsReverse = true;
  }

  async tables(): Promise<SourceTable[]> {
    return describeTables(this.parts.control, await this.#publish(), this.#bindings.known);
  }

  async columnReferences(): Promise<ColumnReference[]> {
    return (this.#references = await readColumnReferences(this.parts.control));
  }

  async catalogChanged(): Promise<boolean> {
    const { control, identities } = this.parts;
    const { snapshot, standbys } = await control.one<{ snapshot: string; standbys: string }>(POLL);
    requireAsynchronous(standbys);
    await this.#waits.update(this.#cutter.waiting);
    // A table whose replica identity waits for a lock is tried again, though the catalog has not changed.
    if (await identities.mayTryAgain(control)) this.#lastUnchanged = { fingerprint: "", snapshot: "" };
    // If no transaction has ended, the catalog cannot have changed, and that is far cheaper to check.
    if (snapshot === this.#lastUnchanged.snapshot) return false;
    const fingerprint = await readFingerprint(control, this.#references !== null);
    if (fingerprint !== this.#lastUnchanged.fingerprint) {
      await this.#requirePublications();
      const plan = await this.#publish();
      if (plan.unlisted.length > 0 || !this.#bindings.follows(await this.#describe(control, plan))) return true;
      if (this.#references && !isDeepStrictEqual(this.#references, await readColumnReferences(control))) return true;
      // A locked table is still to be taken out of a publication. That needs another poll, but no cut.
      if (plan.alterations.length > 0) return false;
    }
    this.#lastUnchanged = { fingerprint, snapshot };
    return false;
  }

  // This commits a message to flush the WAL. `pg_current_wal_lsn()` alone could be below an asynchronous commit.
  async mark(): Promise<LogPoint> {
    const [, , result] = await this.parts.control.script(
      "begin read write; set local synchronous_commit = local; select pg_logical_emit_message(true, 'syncflow', '') as lsn; commit",
    );
    this.#stream?.requestPosition();
    return parseLsn((result!.rows[0] as { lsn: string }).lsn);
  }

  async logEnd(): Promise<{ point: LogPoint; behindMs: number }> {
    const { lsn, delay } = await this.parts.control.one<{ lsn: string; delay: number }>(LOG_END);
    this.#stream?.requestPosition();
    // An asynchronous commit is flushed within three rounds of the WAL writer.
    return { point: parseLsn(lsn), behindMs: 3 * delay };
  }

  async cut(): Promise<Cut | null> {
    const cut = await this.#cutter.cut();
    if (!cut) return null;
    this.#lastCut = cut;
    this.#lastUnchanged = { fingerprint: "", snapshot: "" };
    this.#stream?.requestPosition();
    await this.#waits.update(null);
    return cut;
  }

  get streamLimit(): LogPoint | undefined {
    return this.#cutter.streamLimit;
  }

  warnings(): readonly Finding[] {
    const waiting = this.#cutter.waiting !== null || performance.now() - this.#slotRequestedAt > SLOW_SLOT_MS;
    return waiting ? [...this.#findings, cutWaiting([])] : this.#findings;
  }

  #describe(connection: Connection, plan: PublicationPlan): Promise<SourceTable[]> {
    refusePartialPublication(plan.findings);
    return describeTables(connection, plan, this.#bindings.known);
  }

  async #requirePublications(): Promise<void> {
    const { control, publications } = this.parts;
    if ((await publications.fingerprint(control)) === this.#publicationOids) return;
    const message = `the publication ${publications.names.join(" or ")} was dropped or replaced, so some changes can no longer be read.`;
    throw new FlowError("source.publication-lost", message, RESYNC);
  }

  /** Updates the publications, and returns what is left to do. Calls take turns, or two could add the same table. */
  #publish(): Promise<PublicationPlan> {
    const { options, control, server, publications, identities } = this.parts;
    return this.#publishing.run(async () => {
      let plan = await publications.plan(control, server);
      if (await identities.ensure(control, options, server, plan)) plan = await publications.plan(control, server);
      if (plan.alterations.length > 0) {
        // This may wait for locks, so it does not use the control connection, which the stream needs meanwhile.
        await Connection.use(options, (connection) =>
          this.#waits.altering(connection, publications.apply(connection, plan)),
        );
        plan = await publications.plan(control, server);
      }
      await this.#waits.attempted(plan);
      this.#findings = plan.findings.map((each) => ({ ...each, level: "warning" }));
      return plan;
    });
  }
}
