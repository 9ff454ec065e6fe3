import type { CopyLanes } from "../../../../domain/destination.ts";
import { FlowError } from "../../../../domain/errors.ts";
import type { OwnedTable } from "../../../../domain/ownership.ts";
import { NEWLINE } from "../../../../domain/row.ts";
import type { RowWrite } from "../../../../domain/table-writer.ts";
import { chunksOf } from "../../../../lib/chunks.ts";
import type { OwnTables } from "../../../common/sql/dialect.ts";
import { LayoutCache } from "../../../common/sql/layout-cache.ts";
import type { Connection, ConnectionOptions } from "../../connection.ts";
import { openSpareConnections } from "../../copy-connections.ts";
import { literal, qualified } from "../../quote.ts";
import { describeServer } from "../../server.ts";
import { namesOf } from "../ddl/keys.ts";
import { isUnique, type Layout, readLayout } from "../layout.ts";
import { RowWriter } from "./row-writer.ts";

/** Lanes are given back to the server once no copy has used them for this long. */
const IDLE_MS = 15_000;

function fenceLock({ instance }: OwnTables): string {
  return `hashtext('syncflow.copy_lanes'), hashtext(${instance})`;
}

/** Call it once a new epoch is committed. It waits for any lane that saw an older one, and later ones see the new. */
export async function outwaitEarlierLanes(connection: Connection, own: OwnTables): Promise<void> {
  await connection.script(`select pg_advisory_xact_lock(${fenceLock(own)})`);
}

interface Lane {
  readonly connection: Connection;
  readonly layouts: LayoutCache<Layout>;
  readonly rows: RowWriter;
}

export interface CopyLanesParts {
  /** The run's own connection, which commits the checkpoint. */
  readonly main: Connection;
  readonly options: ConnectionOptions;
  readonly own: OwnTables;
  readonly epoch: number;
  /** The main connection's `Server.running`. */
  readonly identity: string;
  readonly connections: number;
}

export class PostgresCopyLanes implements CopyLanes {
  #lanes: Lane[] | null = null;
  #idle: NodeJS.Timeout | undefined;
  /** By table id, those that the main connection writes for the rest of the run. */
  readonly #refused = new Set<string>();

  constructor(private readonly parts: CopyLanesParts) {}

  async tryCommit(write: RowWrite, table: OwnedTable): Promise<boolean> {
    if (this.#refused.has(table.target.id)) return false;
    clearTimeout(this.#idle);
    try {
      const lanes = (this.#lanes ??= await this.#open());
      if (lanes.length === 0 || !(await this.#tryWrite(lanes, write, table))) return false;
      // If one commit fails, the run ends, and the next one writes these rows over those that did commit.
      await Promise.all(lanes.map((lane) => this.#end(lane, "commit")));
      return true;
    } finally {
      this.#idle = setTimeout(() => this.#close(), IDLE_MS).unref();
    }
  }

  /** Leaves each lane's transaction open if it resolves to true, and none otherwise. */
  async #tryWrite(lanes: readonly Lane[], write: RowWrite, table: OwnedTable): Promise<boolean> {
    const { target } = table;
    try {
      if ((await Promise.all(lanes.map((lane) => this.#begin(lane, table)))).every(Boolean)) {
        // The main connection builds the index that an upsert needs. Each lane would build one of its own.
        const keyPending = table.keyPending && write.kind === "insert";
        if (!keyPending && !isUnique(await lanes[0]!.layouts.of(table, 0), namesOf(target, target.key))) {
          await Promise.all(lanes.map((lane) => this.#end(lane, "rollback")));
          return false;
        }
        const shares = share(write, lanes.length);
        await Promise.all(shares.map((rows, at) => lanes[at]!.rows.write([rows], () => ({ ...table, keyPending }))));
        return true;
      }
    } catch (error) {
      // The main connection meets the same rejection or outage, and knows what to do about it.
      if (!(error instanceof FlowError)) throw error;
    }
    this.#refused.add(target.id);
    this.#close();
    return false;
  }

  /**
   * Resolves to false if the run is fenced, or if writing a row twice could show, as it would to a trigger or a rule.
   * A lane's commit need not be flushed, because the checkpoint's commit follows it in the same WAL.
   */
  async #begin({ connection }: Lane, { current }: OwnedTable): Promise<boolean> {
    const { own, epoch } = this.parts;
    const results = await connection.script(`begin; set local synchronous_commit = off; set local lock_timeout = '1s';
      select pg_advisory_xact_lock_shared(${fenceLock(own)}); lock ${qualified(current)} in row exclusive mode;
      select from syncflow.checkpoints, pg_class c
      where ${own.ours} and epoch = ${epoch} and c.oid = ${literal(qualified(current))}::regclass
        and relkind = 'r' and not relhasrules and not exists (select from pg_trigger where tgrelid = c.oid)`);
    return results.at(-1)!.rows.length > 0;
  }

  async #end({ connection, layouts, rows }: Lane, how: "commit" | "rollback"): Promise<void> {
    await connection.script(how);
    rows.transactionEnded();
    layouts.transactionEnded();
  }

  async #open(): Promise<Lane[]> {
    const { main, options, own, identity, connections } = this.parts;
    const opened = await openSpareConnections(main, options, connections);
    // A host name may lead to another server by now.
    const reachMain = await Promise.all(opened.map(async (each) => (await describeServer(each)).running === identity));
    if (opened.length < 2 || reachMain.includes(false)) {
      for (const connection of opened) connection.close();
      return [];
    }
    return opened.map((connection) => {
      const layouts = new LayoutCache((table) => readLayout(connection, table));
      // A value that needs rounding is left to the main connection, which counts it.
      return { connection, layouts, rows: new RowWriter(connection, layouts, own.pipeline.instance, "reject") };
    });
  }

  #close(): void {
    for (const { connection } of this.#lanes ?? []) connection.close();
    this.#lanes = null;
  }
}

/** Splits a write into at most `ways` runs of its rows, of about equal size. */
function share(write: RowWrite, ways: number): RowWrite[] {
  if (write.kind === "insert" && write.binary)
    return Array.from(chunksOf(write.binary, Math.ceil(write.binary.length / ways)), (binary) => ({
      ...write,
      binary,
      count: binary.reduce((sum, { count }) => sum + count, 0),
    }));
  const total = write.rows.reduce((sum, { length }) => sum + length, 0);
  const shares = Array.from({ length: ways }, () => ({ ...write, rows: [] as Buffer[], count: 0 }));
  let before = 0;
  for (const run of write.rows) {
    const taker = shares[Math.floor((before * ways) / total)]!;
    taker.rows.push(run);
    for (let at = 0; at < run.length; at = run.indexOf(NEWLINE, at) + 1) taker.count++;
    before += run.length;
  }
  return shares.filter(({ count }) => count > 0);
}
