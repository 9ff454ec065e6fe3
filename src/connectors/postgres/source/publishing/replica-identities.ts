import { FlowError } from "../../../../domain/errors.ts";
import type { PipelineIdentity, SourceDefinition } from "../../../../domain/pipeline.ts";
import { Connection, type ConnectionOptions } from "../../connection.ts";
import { needsIdentity, WITH_PUBLISHED } from "../../identity-queries.ts";
import { identifier, literal, qualified } from "../../quote.ts";
import type { Server } from "../../server.ts";
import { LOCKED_OR_CHANGED, PUBLISHED_IN_PART, type Relation } from "../catalog/relations.ts";
import type { PublishingRules, TableTree } from "../catalog/tables.ts";
import { ownObjectName } from "../slot.ts";
import { getsFull, mustLoseFull, reliesOnFull } from "./identity-checks.ts";

/** The application's statements on a table queue up behind an ALTER TABLE that waits, so the wait is short. */
const SHORT_WAIT = "set local lock_timeout = '500ms'";
/** On a table that is never free, the attempts come further and further apart, up to this. */
const LONGEST_PAUSE_MS = 300_000;
const RESTORE_ATTEMPTS = 3;
const RECORD_HEADING = "SyncFlow set REPLICA IDENTITY FULL on these tables, and puts back what they had:";

/** What a table had before FULL: "d" for the default, "n" for nothing, or the OID of an index. */
interface Original {
  readonly oid: number;
  readonly identity: string;
}

// A record counts only for the tables that its owner could have altered.
const RECORDS = String.raw`
  select pubname as record, c.oid, entry[2] as identity
  from pg_publication p, regexp_matches(obj_description(p.oid, 'pg_publication'), ' (\d{1,10})=(d|n|\d{1,10})', 'g') entry, pg_class c
  where pubname ~ '^syncflow_.*_identities$' and c.oid = entry[1]::bigint::oid and pg_has_role(pubowner, relowner, 'usage')`;

const ORIGINALS = `
  select oid, case relreplident when 'n' then 'n' else coalesce(
    (select indexrelid::text from pg_index where indrelid = c.oid and indisreplident), 'd') end as identity
  from pg_class c where oid = any ($1) and relreplident <> 'f'`;

// The table has a key to go back to, no other pipeline relies on FULL, and no publication's row filter may.
const CAN_DO_WITHOUT = `identity <> 'n'
  and exists (select from pg_index where indrelid = c.oid and indimmediate and (indisprimary or indexrelid::text = identity))
  and c.oid not in (select oid from (${RECORDS}) others where record <> $1)
  and not exists (select from pg_publication_rel r where to_jsonb(r) ->> 'prqual' is not null
    and (prrelid = c.oid or prrelid in (select pg_partition_ancestors(c.oid))))`;

const TABLE_AND_CLAUSE = `c.oid::regclass::text as table, case identity when 'n' then 'nothing' else coalesce(
    (select 'using index ' || quote_ident(i.relname) from pg_index join pg_class i on i.oid = indexrelid
     where indrelid = c.oid and indexrelid::text = identity), 'default') end as clause`;

const WAY_BACK = `select ${TABLE_AND_CLAUSE} from (${RECORDS}) records join pg_class c using (oid)
  where c.oid = $1 and identity <> 'n' limit 1`;

const MAY_BLOCK_WRITES = `
  with altered as (select oid from (${RECORDS}) records join pg_class using (oid) where relreplident = 'f')
  select from pg_class c where c.oid in (select oid from altered union select pg_partition_root(oid) from altered)
    and (${PUBLISHED_IN_PART} or c.oid in (select attrelid from pg_attribute where attgenerated = 'v')) limit 1`;

// While any publication has the updates or deletes of a table without a key, taking FULL away would make them fail.
const RESTORATIONS = `
  ${WITH_PUBLISHED}
  select ${TABLE_AND_CLAUSE}
  from (${RECORDS}) records join pg_class c using (oid)
  where record = $1 and relreplident = 'f' and pg_has_role(relowner, 'usage')
    and (not ${needsIdentity("c")} or ${CAN_DO_WITHOUT})`;

const LOCK_HOLDERS = `
  select relation as oid, virtualtransaction as holder from pg_locks
  where relation = any ($1) and granted and database = (select oid from pg_database where datname = current_database())`;

interface CapturedTrees {
  readonly trees: readonly TableTree[];
  readonly rules: PublishingRules;
}

/**
 * Sets REPLICA IDENTITY FULL on the tables whose updates and deletes could not be captured otherwise, or not as whole
 * rows where those are needed, and puts their settings back in the end, or as soon as FULL makes the application's
 * writes fail.
 *
 * What they had is recorded at the source, in the comment of an empty publication, where other pipelines can read it.
 * Each pipeline that relies on such a table's FULL copies the entry, so that whichever is deleted last can put it back.
 */
export class ReplicaIdentities {
  /** The tables that are still to be altered, because they could not be locked. */
  #waiting: readonly Relation[] = [];
  readonly #record: string;
  /** The transactions that were in the way. No table that they have locked is tried again until they end. */
  readonly #blockers = new Set<string>();
  /** By the table's OID. */
  readonly #pauses = new Map<number, { readonly ms: number; readonly until: number }>();

  constructor(
    pipeline: PipelineIdentity,
    private readonly definition: SourceDefinition,
  ) {
    this.#record = `${ownObjectName(pipeline)}_identities`;
  }

  /** Resolves to whether a table was altered. What may wait for a lock runs on a connection of its own. */
  async ensure(control: Connection, options: ConnectionOptions, server: Server, plan: CapturedTrees): Promise<boolean> {
    const lacking = plan.trees.flatMap((tree) =>
      tree.leaves.filter((leaf) => getsFull(tree, leaf, plan.rules, server, this.definition)),
    );
    const full = new Map(
      plan.trees.flatMap((tree) =>
        tree.leaves
          .filter(isOwnedAndFull)
          .map((leaf) => [leaf.oid, reliesOnFull(tree, leaf, plan.rules, this.definition)]),
      ),
    );
    this.#waiting = lacking;
    if (!server.mayCreate || (lacking.length === 0 && full.size === 0)) return false;

    const records = await control.query<Original & { record: string }>(RECORDS);
    const ours = records.filter(({ record }) => record === this.#record);
    const isNeeded = ({ oid, identity }: Original): boolean => full.has(oid) && (identity === "n" || full.get(oid)!);
    const adopted = records.filter((entry) => isNeeded(entry) && !ours.some(({ oid }) => oid === entry.oid));
    const harmed = plan.trees
      .flatMap((tree) => tree.leaves.filter((leaf) => leaf.owned && mustLoseFull(tree, leaf, plan.rules)))
      .filter((leaf) => records.some(({ oid, identity }) => oid === leaf.oid && identity !== "n"));
    // The application's writes are failing, so these come first.
    this.#waiting = [...harmed, ...lacking];
    const unblocked = await this.#unblocked(control, this.#waiting);
    if (adopted.length === 0 && unblocked.length === 0) return false;

    const altered = await Connection.use(options, (connection) =>
      this.#alter(connection, unblocked, [...ours, ...adopted]),
    );
    this.#waiting = this.#waiting.filter(({ oid }) => !altered.has(oid));
    return altered.size > 0;
  }

  /** A cheap test for whether `ensure` may have a FULL to take back. */
  mayBlockWrites(connection: Connection): Promise<boolean> {
    return connection.findsRows(MAY_BLOCK_WRITES);
  }

  /** Whether `ensure` would now try a table that waits for its lock. */
  async mayTryAgain(control: Connection): Promise<boolean> {
    return (await this.#unblocked(control, this.#waiting)).length > 0;
  }

  /** Call it once the pipeline's publications are dropped. */
  async restore(connection: Connection): Promise<void> {
    for (const { table, clause } of await this.restorations(connection))
      await requireIdentity(connection, table, clause);
    await connection.script(`drop publication if exists ${identifier(this.#record)}`);
  }

  /** What `restore` would put back now. */
  restorations(connection: Connection): Promise<{ table: string; clause: string }[]> {
    return connection.query(RESTORATIONS, [this.#record]);
  }

  /** Sets FULL, or takes it back from a table that has it. Returns the OIDs of the tables that were altered. */
  async #alter(connection: Connection, tables: readonly Relation[], known: readonly Original[]): Promise<Set<number>> {
    const originals = await connection.query<Original>(ORIGINALS, [tables.map(({ oid }) => oid)]);
    // The record comes first, so that a crash cannot leave a table altered and forgotten.
    await this.#write(connection, [...known, ...originals]);
    const altered = new Set<number>();
    for (let left = tables; left.length > 0;) {
      const table = left[0]!;
      left = left.slice(1);
      const [back] = table.identity === "f" ? await connection.query<{ clause: string }>(WAY_BACK, [table.oid]) : [];
      if (await alterIdentity(connection, qualified(table), back?.clause ?? "full")) {
        altered.add(table.oid);
      } else {
        const holders = await connection.query<{ holder: string }>(LOCK_HOLDERS, [[table.oid]]);
        for (const { holder } of holders) this.#blockers.add(holder);
        this.#pause(table);
        left = await this.#unblocked(connection, left);
      }
    }
    const notFull = new Set(
      tables.flatMap(({ oid, identity }) => (altered.has(oid) === (identity === "f") ? oid : [])),
    );
    if (notFull.size > 0)
      await this.#write(
        connection,
        [...known, ...originals].filter(({ oid }) => !notFull.has(oid)),
      );
    return altered;
  }

  #pause({ oid }: Relation): void {
    const ms = Math.min(2 * (this.#pauses.get(oid)?.ms ?? 250), LONGEST_PAUSE_MS);
    this.#pauses.set(oid, { ms, until: performance.now() + ms });
  }

  async #unblocked(connection: Connection, tables: readonly Relation[]): Promise<readonly Relation[]> {
    if (this.#pauses.size === 0 || tables.length === 0) return tables;
    const oids = tables.map(({ oid }) => oid);
    const locks = await connection.query<{ oid: number; holder: string }>(LOCK_HOLDERS, [oids]);
    const blocked = new Set(locks.filter(({ holder }) => this.#blockers.has(holder)).map(({ oid }) => oid));
    return tables.filter(({ oid }) => !blocked.has(oid) && (this.#pauses.get(oid)?.until ?? 0) <= performance.now());
  }

  async #write(connection: Connection, originals: readonly Original[]): Promise<void> {
    const name = identifier(this.#record);
    const exists = await connection.findsRows("select from pg_publication where pubname = $1", [this.#record]);
    const entries = new Map(originals.map(({ oid, identity }) => [oid, `${oid}=${identity}`]));
    await connection.runAll([
      ...(exists ? [] : [`create publication ${name} with (publish = '')`]),
      `comment on publication ${name} is ${literal([RECORD_HEADING, ...entries.values()].join(" "))}`,
    ]);
  }
}

/** What the tables had to which any pipeline has given FULL. */
export function recordedIdentities(connection: Connection): Promise<Original[]> {
  return connection.query(RECORDS);
}

function isOwnedAndFull({ identity, owned }: Relation): boolean {
  return identity === "f" && owned;
}

/** For a delete. Fails if the table stays locked. */
export async function requireIdentity(connection: Connection, table: string, clause: string): Promise<void> {
  for (let attempt = 1; !(await alterIdentity(connection, table, clause)); attempt++) {
    if (attempt < RESTORE_ATTEMPTS) continue;
    const message = `${table} is in use by a long transaction, so its replica identity cannot be put back.`;
    throw new FlowError("source.contention", message, "Delete the pipeline again once that transaction has ended.");
  }
}

/** Resolves to false if the table is locked or gone. */
async function alterIdentity(connection: Connection, table: string, clause: string): Promise<boolean> {
  // An autovacuum gives way only after `deadlock_timeout`. This lock outwaits it, and holds up no read or write. It is
  // released at once, since asking for a stronger one while holding it could deadlock with the application.
  const cancelVacuum = `set local lock_timeout = '2s'; lock only ${table} in share update exclusive mode`;
  return (
    (await connection.attempt(cancelVacuum, ...LOCKED_OR_CHANGED)) &&
    connection.attempt(`${SHORT_WAIT}; alter table only ${table} replica identity ${clause}`, ...LOCKED_OR_CHANGED)
  );
}
