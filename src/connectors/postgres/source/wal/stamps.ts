import { setTimeout as sleep } from "node:timers/promises";
import type { Connection } from "../../connection.ts";
import { stampOf } from "../catalog/relations.ts";
import { EndedTransactions } from "./transactions.ts";

const VISIBLE_WITHIN_MS = 5000;
/** Ids wrap around, so an old snapshot could seem to show a new transaction. */
const KEPT_MS = 60_000;
/** Reading about this many stamps in one statement costs as much as one more statement. */
const STAMPS_PER_STATEMENT = 64;
const READ = `select pg_current_snapshot()::text as snapshot,
  array(select ${stampOf("relation")} from unnest($1::oid[]) with ordinality as asked (relation, place) order by place) as stamps`;

/** One look at the catalog. It showed the work of these transactions. */
export class Reading {
  readonly #ended: EndedTransactions;
  readonly #at = performance.now();

  constructor(snapshot: string) {
    this.#ended = new EndedTransactions(snapshot);
  }

  shows(xid: number): boolean {
    return this.#ended.has(xid) && performance.now() - this.#at < KEPT_MS;
  }
}

export interface Stamp {
  /** See `Relation.stamp`. */
  readonly value: string;
  readonly reading: Reading;
}

/**
 * Reads the stamps of relations for the stream. Any reading that shows a change's transaction will do for that change.
 * So in a backlog, or in a transaction that writes to many tables, one statement serves all relations.
 */
export class Stamps {
  readonly #stamps = new Map<number, Stamp>();
  /** The first of the latest readings, and how many more it would have saved if it had read every stamp. */
  #first: Reading | null = null;
  #repeats = 0;

  constructor(
    private readonly connection: Connection,
    private readonly followed: ReadonlyMap<number, unknown>,
  ) {}

  clear(): void {
    this.#stamps.clear();
    this.#first = null;
  }

  /**
   * The stamp once the transaction `xid` is visible. A commit reaches the WAL a moment before other sessions see it.
   * The wait is limited, because the commit may itself be waiting for a synchronous standby.
   */
  async read(oid: number, xid: number): Promise<Stamp> {
    const known = this.#stamps.get(oid);
    if (known?.reading.shows(xid)) return known;
    const repeated = this.#first?.shows(xid) ?? false;
    this.#repeats = repeated ? this.#repeats + 1 : 0;
    const readsAll = this.followed.has(oid) && this.#repeats > this.followed.size / STAMPS_PER_STATEMENT;
    const oids = readsAll ? [...this.followed.keys()] : [oid];
    for (const deadline = performance.now() + VISIBLE_WITHIN_MS; ; await sleep(2)) {
      const { snapshot, stamps } = await this.connection.one<{ snapshot: string; stamps: string[] }>(READ, [oids]);
      const reading = new Reading(snapshot);
      if (!reading.shows(xid) && performance.now() < deadline) continue;
      for (const [place, each] of oids.entries()) this.#stamps.set(each, { value: stamps[place]!, reading });
      if (!repeated || readsAll) [this.#first, this.#repeats] = [reading, 0];
      return this.#stamps.get(oid)!;
    }
  }
}
