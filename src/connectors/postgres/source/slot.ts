import { setTimeout as sleep } from "node:timers/promises";
import { FlowError } from "../../../domain/errors.ts";
import type { PipelineIdentity, SourceDefinition } from "../../../domain/pipeline.ts";
import type { LogPoint } from "../../../domain/position.ts";
import { RESYNC } from "../../common/sql/source.ts";
import type { Connection } from "../connection.ts";
import { hasState } from "../errors.ts";
import { identifier, literal } from "../quote.ts";
import type { Server } from "../server.ts";
import { formatLsn, type Offset, parseLsn } from "./offset.ts";

const IN_USE = "55006";
const RELEASE_WITHIN_MS = 5000;

export interface SlotState {
  readonly confirmed: string | null;
  readonly lost: boolean;
  readonly usable: boolean;
  readonly twoPhase: boolean;
  readonly retainedBytes: string | null;
}

/** What pgoutput is asked to send. */
export interface Decoding {
  readonly publications: readonly string[];
  /** A large transaction is sent while it is still open, where the server would otherwise spill it to disk. */
  readonly streams: boolean;
  /** Logical messages are sent, and so are the transactions that have nothing else. */
  readonly messages?: true | undefined;
}

export function protocolOptions({ publications, streams, messages }: Decoding): Record<string, string> {
  const publication_names = publications.map(identifier).join();
  const always = { publication_names, ...(messages && { messages: "on" }) };
  return streams ? { proto_version: "2", streaming: "on", ...always } : { proto_version: "1", ...always };
}

/** The name of the slot and the publication that SyncFlow creates for a pipeline. */
export function ownObjectName({ id, instance }: PipelineIdentity): string {
  return `syncflow_${id.replaceAll("-", "_").slice(0, 30)}_${instance}`;
}

/** The pipeline's replication slot. SyncFlow creates and drops its own, but never one that the user named. */
export class Slot {
  readonly name: string;
  readonly userProvided: boolean;

  constructor(pipeline: PipelineIdentity, { slot }: SourceDefinition) {
    this.name = slot ?? ownObjectName(pipeline);
    this.userProvided = slot !== undefined;
  }

  async state(connection: Connection): Promise<SlotState | undefined> {
    const [state] = await connection.query<SlotState>(`
      select confirmed_flush_lsn as confirmed, pg_current_wal_lsn() - restart_lsn as "retainedBytes",
             wal_status = 'lost' or to_jsonb(s) ->> 'invalidation_reason' is not null as lost,
             plugin = 'pgoutput' and database = current_database() as usable, two_phase as "twoPhase"
      from pg_replication_slots s where slot_name = ${literal(this.name)}`);
    return state;
  }

  /** Returns the slot's start. Our own is first made anew, which waits for every open transaction. */
  async create(connection: Connection, { version }: Server): Promise<string> {
    if (this.userProvided) {
      const state = await this.state(connection);
      if (state?.confirmed && !state.lost) return state.confirmed;
      throw new FlowError(
        "source.slot-lost",
        `the slot ${this.name} is missing or invalidated.`,
        "Create it again, or leave out source.slot so that SyncFlow makes its own.",
      );
    }
    await this.drop(connection);
    const failover = version >= 170_000 ? ", failover => true" : "";
    const create = `pg_create_logical_replication_slot(${literal(this.name)}, 'pgoutput'${failover})`;
    return connection.value(`select lsn from ${create}`);
  }

  async drop(connection: Connection): Promise<void> {
    if (this.userProvided) return;
    const ours = `from pg_replication_slots where slot_name = ${literal(this.name)} and database = current_database()`;
    const drop = `select pg_terminate_backend(active_pid) ${ours}; select pg_drop_replication_slot(slot_name) ${ours}`;
    await retryWhileSlotInUse(() => connection.script(drop));
  }

  /** Fails unless the slot can still send all that follows `offset`. Returns the server's timeline and the slot's position. */
  async verify(
    replication: Connection,
    server: Server,
    offset: Offset,
  ): Promise<{ timeline: number; confirmed: LogPoint }> {
    if (offset.identity !== server.identity) {
      throw new FlowError(
        "source.replaced",
        "the source's URL leads to another database than the one that this pipeline read, or to one that pg_upgrade made.",
        `Point it at that database again. To go on with this one: ${RESYNC}`,
      );
    }
    const system = await replication.one<{ timeline: string; xlogpos: string }>("IDENTIFY_SYSTEM");
    const timeline = Number(system.timeline);
    const commonHistoryEnd =
      timeline === offset.timeline ? system.xlogpos : await timelineSwitchPoint(replication, timeline, offset.timeline);
    if (commonHistoryEnd === null || parseLsn(commonHistoryEnd) < parseLsn(offset.lsn)) {
      const message = "the source was restored or failed over to a point before changes that were delivered.";
      throw new FlowError("source.rewound", message, RESYNC);
    }
    if (offset.slot !== this.name) throw slotLost(`the replication slot ${offset.slot} is gone`);
    return { timeline, confirmed: await this.requireLogFrom(replication, parseLsn(offset.lsn)) };
  }

  /** Returns the slot's position. */
  async requireLogFrom(connection: Connection, point: LogPoint): Promise<LogPoint> {
    const state = await this.state(connection);
    if (!state?.confirmed) throw slotLost(`the replication slot ${this.name} is gone`);
    if (state.lost) throw slotLost(`the source invalidated the replication slot ${this.name}`);
    const confirmed = parseLsn(state.confirmed);
    // Postgres would silently start at the slot's position, and skip the changes in between.
    if (confirmed > point) {
      const message = `the slot ${this.name} is ahead of the destination's checkpoint: the destination was restored, or something else read or recreated the slot.`;
      throw new FlowError("source.slot-ahead", message, RESYNC);
    }
    return confirmed;
  }

  /** Moves the slot up to `point`, if it is behind that. This reads the WAL without decoding its rows. */
  async catchUp(connection: Connection, point: LogPoint): Promise<void> {
    const lsn = literal(formatLsn(point));
    await retryWhileSlotInUse(() =>
      connection.script(`select pg_replication_slot_advance(slot_name, ${lsn}) from pg_replication_slots
        where slot_name = ${literal(this.name)} and database = current_database() and confirmed_flush_lsn < ${lsn}`),
    );
  }

  startCommand(lsn: string, decoding: Decoding): string {
    // `literal` is not used, because replication commands do not accept E'' strings.
    const options = Object.entries(protocolOptions(decoding)).map(
      ([name, value]) => `${name} '${value.replaceAll("'", "''")}'`,
    );
    return `START_REPLICATION SLOT ${identifier(this.name)} LOGICAL ${lsn} (${options.join(", ")})`;
  }
}

/** The server releases a slot only a moment after its reader has disconnected. */
export async function retryWhileSlotInUse<Result>(work: () => Promise<Result>): Promise<Result> {
  for (const deadline = performance.now() + RELEASE_WITHIN_MS; ; await sleep(25)) {
    try {
      return await work();
    } catch (error) {
      if (!hasState(error, IN_USE) || performance.now() > deadline) throw error;
    }
  }
}

function slotLost(what: string): FlowError {
  const message = `${what}, so the pipeline can no longer read the changes that it held.`;
  return new FlowError("source.slot-lost", message, RESYNC);
}

/** The LSN at which the server's timeline branched off the earlier one. Null if it does not descend from that one. */
async function timelineSwitchPoint(replication: Connection, timeline: number, earlier: number): Promise<string | null> {
  if (timeline < earlier) return null;
  const { content } = await replication.one<{ content: string | Buffer }>(`TIMELINE_HISTORY ${timeline}`);
  const forks = String(content)
    .split("\n")
    .map((line) => line.split("\t"));
  return forks.find(([parent]) => Number(parent) === earlier)?.[1] ?? null;
}
