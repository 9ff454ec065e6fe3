import { randomBytes } from "node:crypto";
import { setImmediate, setTimeout as sleep } from "node:timers/promises";
import type { LogPoint } from "../../../../domain/position.ts";
import type { Connection, ConnectionOptions } from "../../connection.ts";
import { parseLsn } from "../offset.ts";
import { readListings, relationsListedSince } from "./late-tables.ts";
import type { SharedSnapshot } from "./page-reader.ts";

/** The position is read first. If the slot still waits after that, its point will be above the position. */
const POSITION_WHILE_WAITING = (pid: number): string => `
  select pg_current_wal_flush_lsn() as lsn;
  select from pg_stat_activity where pid = ${pid} and wait_event = 'transactionid'`;

/** A cut before its tables are described. */
export interface Snapshot {
  readonly point: LogPoint;
  readonly takenAt: number;
  readonly shared: SharedSnapshot | null;
  /** See `relationsListedSince`. */
  readonly listedMeanwhile: readonly number[] | null;
}

export interface SnapshotRequest {
  /** A replication connection, which will hold the snapshot's transaction. */
  readonly connection: Connection;
  readonly publications: readonly string[];
  /** The longest wait for any one transaction. */
  readonly timeoutMs: number;
  /** How many connections may read in the snapshot, and how to open the further ones. */
  readonly readers: { readonly connections: number; readonly options: ConnectionOptions };
}

/**
 * A snapshot that is being taken. Only a new slot gives one that shows exactly the commits below a point, and making a
 * slot waits for the open transactions of all databases. The stream goes on meanwhile, up to `streamLimit`.
 */
export class PendingCut {
  readonly connection: Connection;
  readonly timeoutMs: number;
  readonly snapshot: Promise<Snapshot>;
  streamLimit: LogPoint = 0n;
  readonly #beganAt = performance.now();
  readonly #ended: Promise<void>;
  #hasEnded = false;

  constructor(request: SnapshotRequest, onEnd: () => void) {
    this.connection = request.connection;
    this.timeoutMs = request.timeoutMs;
    this.snapshot = takeSnapshot(request);
    const end = (): void => {
      this.#hasEnded = true;
      onEnd();
    };
    this.#ended = this.snapshot.then(end, end);
  }

  get ageMs(): number {
    return performance.now() - this.#beganAt;
  }

  /** Whether `snapshot` has settled, or does so within this time. Even with 0, the sockets get a turn. */
  async endsWithin(milliseconds: number): Promise<boolean> {
    await Promise.race([this.#ended, milliseconds > 0 ? sleep(milliseconds) : setImmediate()]);
    return this.#hasEnded;
  }

  async raiseLimit(control: Connection): Promise<void> {
    const [position, waiting] = await control.script(POSITION_WHILE_WAITING(this.connection.pid));
    if (waiting!.rows.length > 0) this.streamLimit = parseLsn((position!.rows[0] as { lsn: string }).lsn);
  }
}

async function takeSnapshot({ connection, publications, timeoutMs, readers }: SnapshotRequest): Promise<Snapshot> {
  const before = await readListings(connection, publications);
  const slot = `syncflow_cut_${randomBytes(8).toString("hex")}`;
  await connection.script(`set lock_timeout = ${timeoutMs}; begin read only isolation level repeatable read`);
  const made = await connection.one<{ consistent_point: string }>(
    `CREATE_REPLICATION_SLOT ${slot} TEMPORARY LOGICAL pgoutput USE_SNAPSHOT`,
  );
  const { now, name } = await connection.one<{ now: string; name: string | null }>(`
    select (extract(epoch from clock_timestamp()) * 1e6)::bigint as now,
      ${readers.connections > 1 ? "pg_export_snapshot()" : "null"} as name`);
  // Slots are scarce, and the snapshot outlives this one. Rolling back to the savepoint releases a table's lock later.
  await connection.script(`select pg_drop_replication_slot('${slot}'); set lock_timeout = '500ms'; savepoint unlocked`);
  return {
    point: parseLsn(made.consistent_point),
    takenAt: Number(now),
    shared: name === null ? null : { ...readers, name },
    listedMeanwhile: await relationsListedSince(connection, publications, before),
  };
}
