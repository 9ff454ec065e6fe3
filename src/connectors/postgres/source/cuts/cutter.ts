import { setTimeout as sleep } from "node:timers/promises";
import type { LogPoint } from "../../../../domain/position.ts";
import type { SourceTable } from "../../../../domain/source-table.ts";
import { Connection, type ConnectionOptions } from "../../connection.ts";
import { hasState, LOCK_NOT_AVAILABLE } from "../../errors.ts";
import type { Server } from "../../server.ts";
import type { PublicationPlan, Publications } from "../publishing/publications.ts";
import type { Bindings } from "../wal/bindings.ts";
import type { PostgresStream } from "../wal/stream.ts";
import { PostgresCut } from "./cut.ts";
import { postponeLate, usesRowTypeOf } from "./late-tables.ts";
import { PendingCut } from "./pending-cut.ts";

/** A slot that waits is a scarce one, and has to read all the WAL that is written meanwhile. So it first waits briefly. */
const FIRST_TIMEOUT_MS = 15_000;
const LONGEST_TIMEOUT_MS = 86_400_000;
/** A cut that waits for no transaction is usually there by then. */
const USUAL_MS = 200;
/** The stream's limit is raised at most this often. */
const STEP_MS = 25;
/** A slot that takes longer than this is said to wait. */
export const SLOW_SLOT_MS = 1000;
const OPEN_BELOW_XID = "select pg_snapshot_xmin(pg_current_snapshot()) < $1::xid8";

export interface CutterParts {
  readonly options: ConnectionOptions;
  readonly control: Connection;
  readonly server: Server;
  readonly publications: Publications;
  readonly copyConnections: number;
  readonly bindings: Pick<Bindings, "known" | "followed">;
  readonly stream: () => Pick<PostgresStream, "point" | "wake"> | null;
  readonly describe: (connection: Connection, plan: PublicationPlan) => Promise<SourceTable[]>;
  readonly publish: () => Promise<unknown>;
}

/** Takes a session's cuts, and holds the stream for none of their waits. */
export class Cutter {
  #pending: PendingCut | null = null;
  /** Set once transactions below `xid` have outlasted an attempt. The next one waits for `timeoutMs`. */
  #blocked: { readonly xid: string; readonly timeoutMs: number } | null = null;
  #publishing = false;
  /** The last snapshot had late tables. */
  #hadLateTables = false;

  constructor(private readonly parts: CutterParts) {}

  get streamLimit(): LogPoint | undefined {
    return this.#pending?.streamLimit;
  }

  /** Set while a cut waits for open transactions: those below `xid`, or else all. */
  get waiting(): { readonly xid: string | null } | null {
    return this.#pending && this.#pending.ageMs > SLOW_SLOT_MS ? { xid: null } : this.#blocked;
  }

  async cut(): Promise<PostgresCut | null> {
    const { control, stream } = this.parts;
    const hasLogToRead = this.#pending !== null && (stream()?.point ?? 0n) < this.#pending.streamLimit;
    const patienceMs = hasLogToRead ? 0 : this.#pending ? STEP_MS : USUAL_MS;
    const pending = (this.#pending ??= await this.#begin());
    if (!pending) return null;
    if (!(await pending.endsWithin(patienceMs))) {
      if (!hasLogToRead) await pending.raiseLimit(control);
      return null;
    }
    this.#pending = null;
    let cut: PostgresCut | null = null;
    try {
      return (cut = await this.#finish(pending));
    } catch (error) {
      if (!hasState(error, LOCK_NOT_AVAILABLE)) throw error;
      const xid = await control.value("select pg_current_xact_id()::text");
      this.#blocked = { xid, timeoutMs: Math.min(2 * pending.timeoutMs, LONGEST_TIMEOUT_MS) };
      return null;
    } finally {
      if (!cut) pending.connection.close();
    }
  }

  async #begin(): Promise<PendingCut | null> {
    const { options, control, publications, copyConnections, stream } = this.parts;
    if (this.#publishing) return sleep(STEP_MS, null);
    // While the same transactions are open, another attempt would only time out again.
    if (this.#blocked && (await control.value<boolean>(OPEN_BELOW_XID, [this.#blocked.xid]))) return null;
    const request = {
      connection: await Connection.open({ ...options, replication: true }),
      publications: publications.names,
      timeoutMs: this.#blocked?.timeoutMs ?? FIRST_TIMEOUT_MS,
      readers: { options, connections: copyConnections },
    };
    return new PendingCut(request, () => stream()?.wake());
  }

  async #finish(pending: PendingCut): Promise<PostgresCut | null> {
    const { control, server, publications, bindings, describe } = this.parts;
    const { connection } = pending;
    const snapshot = await pending.snapshot;
    this.#blocked = null;
    // A backend still shows its wait for a moment after the transaction has ended, so a limit can have been too high.
    if (snapshot.point < pending.streamLimit || !snapshot.listedMeanwhile) return null;

    const plan = await publications.plan(connection, server);
    const late = new Set([...plan.unlisted, ...snapshot.listedMeanwhile]);
    // Usually the next snapshot has them all. Only tables that stay locked or keep coming are worth a cut without them.
    const mayPostpone = this.#hadLateTables;
    this.#hadLateTables = late.size > 0;
    if (late.size > 0 && !mayPostpone) return this.#publishFirst();
    const split = postponeLate(plan.trees, late, late.size > 0 ? bindings.followed() : []);
    if (!split) return this.#publishFirst();
    const tables = await describe(connection, { ...plan, trees: split.shown });
    if (usesRowTypeOf(tables, split.postponed)) return this.#publishFirst();

    const cut = new PostgresCut(connection, control, snapshot, split.shown, tables);
    if (late.size > 0)
      cut.postponed = (await describe(connection, { ...plan, trees: split.postponed })).map(({ shape }) => shape);
    await cut.checkGeneratedColumns(bindings.known);
    return cut.loadEstimates();
  }

  /** Publishing may wait for a lock, so the stream does not wait for it. If it fails, so does the next poll. */
  #publishFirst(): null {
    this.#publishing = true;
    const done = (): void => void (this.#publishing = false);
    this.parts.publish().then(done, done);
    return null;
  }
}
