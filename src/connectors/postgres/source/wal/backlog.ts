import type { LogPoint } from "../../../../domain/position.ts";
import type { Connection } from "../../connection.ts";
import { PostgresError } from "../../errors.ts";
import { literal } from "../../quote.ts";
import type { Wire } from "../../wire.ts";
import { formatLsn, parseLsn } from "../offset.ts";
import type { Decoding } from "../slot.ts";
import {
  MAX_ROUND_BYTES,
  MB,
  outcomeOf,
  planRound,
  type RoundEnd,
  type RoundFacts,
  type RoundPlan,
  streamingThreshold,
} from "./round-plan.ts";
import { RoundSlot } from "./round-slot.ts";

/**
 * During rounds the pipeline's slot trails what was delivered, by a round or two. So under `max_slot_wal_keep_size`
 * they are used only while the slot is this far from being invalidated.
 */
const MIN_HEADROOM_BYTES = 8 * MAX_ROUND_BYTES;
/** This many slots are left free for cuts, by this pipeline and by others. */
const SPARE_SLOTS = 2;
/** Before this much WAL is decoded a second time, it is worth a try to move the slot's restart point. */
const COSTLY_REREAD_BYTES = 6 * MB;
const WORTH_SKIPPING_BYTES = 16 * MB;

interface SlotStatus {
  readonly confirmed: LogPoint;
  readonly restart: LogPoint;
  readonly end: LogPoint;
  readonly freeSlots: number;
  /** How many transactions it has streamed. */
  readonly streamed: number;
  /** `synchronized_standby_slots` is set. Our slot then waits for the standbys, but a copy is no failover slot. */
  readonly awaitsStandbys: boolean;
  readonly nearWalLimit: boolean;
}

/** A round that the server has decoded, and whose messages can be read. */
export interface Round extends RoundPlan {
  readonly slot: RoundSlot;
  readonly wire: Wire;
  /** It goes as far as the WAL did when it began. */
  readonly last: boolean;
}

export interface BacklogParts {
  readonly connection: Connection;
  /** Opens a second connection. */
  readonly connect: () => Promise<Connection>;
  /** The pipeline's own slot. */
  readonly slot: string;
  readonly decoding: Decoding;
  readonly acknowledged: () => LogPoint;
}

/**
 * Reads a large backlog through SQL, one stretch of WAL (a "round") at a time. A WAL sender makes a system call for
 * each row, and takes over three times the CPU time. Reading through SQL advances the slot before the changes are
 * delivered, so it is done on a temporary copy of the pipeline's slot. While one round is read, a second connection
 * decodes the next on a copy of that copy.
 */
export class Backlog {
  readonly #main: RoundSlot;
  /** Unset unless there will be more than one round. It gives null if the connection could not be opened. */
  #second: Promise<RoundSlot | null> | undefined;
  #round: Round | null = null;
  #ahead: Promise<Round | null> | null = null;
  /** The last round whose slot was copied for the next one. */
  #handedOn: Round | null = null;
  #previous: RoundFacts["previous"] = null;
  #previousEnd: RoundEnd | null = null;
  #advancedTo = 0n;
  #ended = false;

  constructor(private readonly parts: BacklogParts) {
    this.#main = new RoundSlot(parts.connection);
  }

  /** Returns false if there is no backlog after `point`. Otherwise the first round is begun, and not waited for. */
  async open(point: LogPoint): Promise<boolean> {
    const status = await this.#unlessRefused(() => this.#status(this.#main, this.parts.slot));
    const first = status && status.freeSlots > SPARE_SLOTS && this.#plan({ ...status, confirmed: point }, null);
    if (!first) return false;
    if (point + BigInt(first.bytes) < status.end && this.parts.decoding.streams) void this.#openSecond();
    this.#advancedTo = status.confirmed;
    this.#beginAhead(async () => {
      const slot = this.#main;
      await slot.copyFrom(this.parts.slot);
      if (status.confirmed < point) await advance(slot.connection, slot.name, point);
      const copied = await this.#statusAfterSettling(slot);
      // If someone has advanced the pipeline's slot meanwhile, the WAL sender's start reports it.
      return copied && copied.confirmed <= point ? this.#decode(slot, copied, null) : null;
    });
    return true;
  }

  /** Null when the WAL sender should take over, which includes any error from the server. */
  async nextRound(): Promise<Round | null> {
    const before = this.#round;
    // Dropping a slot waits for the disk, so it is done while the next round is still being decoded.
    if (before && before === this.#handedOn) await this.#unlessRefused(() => before.slot.drop());
    const ahead = await this.#ahead;
    this.#ahead = null;
    const round = (this.#round = ahead ?? (before && (await this.#unlessRefused(() => this.#continue(before)))));
    if (round && !round.last && !round.long && this.parts.decoding.streams)
      this.#beginAhead(() => this.#decodeAfter(round));
    return round;
  }

  /** Call it at a round's ReadyForQuery. Resolves to the point that the round reached. */
  async endRound(end: RoundEnd): Promise<LogPoint> {
    const { slot, bytes, long } = this.#round!;
    slot.connection.handBack();
    const outcome = outcomeOf(end, this.#previousEnd, this.parts.decoding.streams);
    [this.#previous, this.#previousEnd] = [{ bytes, long, outcome }, end];
    const { confirmed, streamed } = (await this.#status(slot, slot.name))!;
    slot.streamed = streamed;
    return confirmed;
  }

  /** Ends the rounds, and leaves the first connection ready for the WAL sender. */
  async finish(): Promise<void> {
    await (await this.#second)?.drop();
    this.close();
    await this.#main.drop();
  }

  /** A WAL sender would first read all the WAL from the pipeline's slot up to `point`, with a system call per record. */
  isWorthSkipping(point: LogPoint): boolean {
    return point - this.#advancedTo >= WORTH_SKIPPING_BYTES;
  }

  /** Moves the pipeline's slot past what was delivered, so that the WAL sender need not decode that again. */
  async skipDelivered(): Promise<void> {
    const { connection, slot, acknowledged } = this.parts;
    const point = acknowledged();
    try {
      if (point > this.#advancedTo) await advance(connection, slot, point);
      await advance(connection, slot, point);
    } catch (error) {
      // The WAL sender's start says what is wrong with the slot.
      if (!(error instanceof PostgresError)) throw error;
    }
  }

  close(): void {
    this.#ended = true;
    void this.#second?.then((slot) => slot?.connection.close());
  }

  #beginAhead(decode: () => Promise<Round | null>): void {
    this.#ahead = this.#unlessRefused(decode);
    // Its failure is thrown by `nextRound`, unless the stream is closed first.
    this.#ahead.catch(() => {});
  }

  async #continue({ slot, long }: Round): Promise<Round | null> {
    const status = await this.#status(slot, slot.name);
    if (!status || !this.#plan(status, this.#previous)) return null;
    const settled = long ? await this.#statusAfterSettling(slot) : status;
    return settled ? this.#decode(slot, settled, this.#previous) : null;
  }

  /** Null where the next round must wait until `round` has been read. */
  async #decodeAfter(round: Round): Promise<Round | null> {
    const slot = round.slot === this.#main ? await this.#openSecond() : this.#main;
    if (!slot || this.#ended) return null;
    await slot.drop();
    const status = await this.#status(slot, round.slot.name);
    // A round that has streamed may have ended inside a large transaction, which only its messages tell.
    if (!status || status.freeSlots <= SPARE_SLOTS || status.streamed > round.slot.streamed) return null;
    const previous = { ...round, outcome: "plain" } as const;
    if (!this.#plan(status, previous)) return null;
    await slot.copyFrom(round.slot.name);
    this.#handedOn = round;
    return this.#decode(slot, status, previous);
  }

  #openSecond(): Promise<RoundSlot | null> {
    // Without it, as under a limit on connections, the rounds only take turns.
    return (this.#second ??= this.parts.connect().then(
      (connection) => new RoundSlot(connection),
      () => null,
    ));
  }

  #plan(status: SlotStatus, previous: RoundFacts["previous"]): RoundPlan | null {
    const { confirmed, restart, end } = status;
    if (status.awaitsStandbys || status.nearWalLimit) return null;
    const [remaining, reread] = [Number(end - confirmed), Number(confirmed - restart)];
    return planRound({ previous, remaining, reread, streams: this.parts.decoding.streams });
  }

  async #decode(slot: RoundSlot, status: SlotStatus, previous: RoundFacts["previous"]): Promise<Round | null> {
    const plan = status.freeSlots >= SPARE_SLOTS ? this.#plan(status, previous) : null;
    if (!plan) return null;
    // Advancing the real slot reads the WAL too, so it is done only when it frees a lot of it.
    const acknowledged = this.parts.acknowledged();
    if (previous && acknowledged - this.#advancedTo >= MAX_ROUND_BYTES)
      await advance(slot.connection, this.parts.slot, (this.#advancedTo = acknowledged));
    const end = status.confirmed + BigInt(plan.bytes);
    const threshold = streamingThreshold(Number(status.confirmed - status.restart));
    return { ...plan, slot, last: end >= status.end, wire: await slot.decode(end, this.parts.decoding, threshold) };
  }

  /** A slot's restart point lags a pass behind its position. An advance to where it is makes that pass, and cheaply. */
  async #statusAfterSettling(slot: RoundSlot): Promise<SlotStatus | undefined> {
    const status = await this.#status(slot, slot.name);
    if (!status || status.confirmed - status.restart < COSTLY_REREAD_BYTES) return status;
    await advance(slot.connection, slot.name, status.confirmed);
    return this.#status(slot, slot.name);
  }

  async #unlessRefused<Result>(work: () => Promise<Result>): Promise<Result | null> {
    try {
      return this.#ended ? null : await work();
    } catch (error) {
      if (!(error instanceof PostgresError)) throw error;
      this.#ended = true;
      return null;
    }
  }

  async #status({ connection }: RoundSlot, slot: string): Promise<SlotStatus | undefined> {
    type Row = Omit<SlotStatus, "confirmed" | "restart" | "end"> & Record<"confirmed" | "restart" | "end", string>;
    const [row] = await connection.query<Row>(`
      select restart_lsn as restart, confirmed_flush_lsn as confirmed, pg_current_wal_flush_lsn() as end,
             current_setting('max_replication_slots')::int - (select count(*)::int from pg_replication_slots) as "freeSlots",
             coalesce((select stream_txns from pg_stat_get_replication_slot(slot_name)), 0)::int as streamed,
             coalesce(current_setting('synchronized_standby_slots', true), '') <> '' as "awaitsStandbys",
             exists (select from pg_replication_slots where slot_name = ${literal(this.parts.slot)}
                     and (safe_wal_size < ${MIN_HEADROOM_BYTES} or wal_status = 'unreserved')) as "nearWalLimit"
      from pg_replication_slots where slot_name = ${literal(slot)} and restart_lsn is not null`);
    return (
      row && { ...row, confirmed: parseLsn(row.confirmed), restart: parseLsn(row.restart), end: parseLsn(row.end) }
    );
  }
}

/** Reads the WAL up to `to` without decoding its rows. */
async function advance(connection: Connection, slot: string, to: LogPoint): Promise<void> {
  await connection.script(`select pg_replication_slot_advance(${literal(slot)}, '${formatLsn(to)}')`);
}
