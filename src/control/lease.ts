import { randomUUID } from "node:crypto";
import { and, eq, gt, inArray, isNull, lt, ne, notInArray, or, sql, type SQL } from "drizzle-orm";
import { reverseIdOf } from "../domain/cutover.ts";
import type { ControlDatabase } from "./database.ts";
import { nodes, pipelines } from "./schema.ts";

const expiry = sql`now() + interval '10 seconds'`;
const isValid = gt(nodes.expiresAt, sql`now()`);
const isExpired = lt(nodes.expiresAt, sql`now()`);

function isLive(session: string): SQL {
  return sql`exists (select from ${nodes} where ${and(eq(nodes.session, session), isValid)})`;
}

/** This process's lease on all the pipelines that it owns. Only the database's clock decides when it expires. */
export class Lease {
  readonly session = randomUUID();
  readonly #only: string[] | undefined;

  constructor(
    private readonly database: ControlDatabase,
    readonly nodeId: string,
    /** If given, the only pipeline that this node may own, beside its reverse. */
    only?: string,
  ) {
    this.#only = only === undefined ? undefined : [only, reverseIdOf(only)];
  }

  get isSinglePipeline(): boolean {
    return this.#only !== undefined;
  }

  mayOwn(pipelineId: string): boolean {
    return this.#only?.includes(pipelineId) ?? true;
  }

  /** Replaces the lease of an earlier process with this node id, and so inherits that process's pipelines. */
  async acquire(): Promise<void> {
    await this.#write(true);
    if (this.#only)
      await this.#setOwner(null, and(eq(pipelines.owner, this.session), notInArray(pipelines.id, this.#only)));
  }

  /** Returns false while a newer process holds the lease for this node id. */
  renew(): Promise<boolean> {
    return this.#write(false);
  }

  /** The sessions of the other nodes whose leases are valid. */
  async peers(): Promise<string[]> {
    const others = and(ne(nodes.session, this.session), isValid);
    const live = await this.database.use((db) => db.select({ session: nodes.session }).from(nodes).where(others));
    return live.map(({ session }) => session);
  }

  /** Takes up to `limit` pipelines that have no owner. With `expired`, also those whose owner's lease has expired. */
  async takePipelines({ expired, limit }: { readonly expired: boolean; readonly limit: number }): Promise<number> {
    const { rowCount } = await this.database.use((db) => {
      const expiredSessions = db.select({ session: nodes.session }).from(nodes).where(isExpired);
      const free = and(
        or(isNull(pipelines.owner), expired ? inArray(pipelines.owner, expiredSessions) : undefined),
        this.#only && inArray(pipelines.id, this.#only),
      );
      // Skipping locked rows makes nodes that do this at the same moment take different pipelines.
      const chosen = db
        .select({ id: pipelines.id })
        .from(pipelines)
        .where(free)
        .limit(limit)
        .for("no key update", { skipLocked: true });
      return db
        .update(pipelines)
        .set({ owner: this.session })
        .where(and(sql`${pipelines.id} = any(array(${chosen}))`, isLive(this.session)));
    });
    return rowCount ?? 0;
  }

  /** Returns false if this node does not own the pipeline, or the other node's lease has expired. */
  async handOver(pipelineId: string, session: string): Promise<boolean> {
    const owned = and(eq(pipelines.id, pipelineId), eq(pipelines.owner, this.session));
    return (await this.#setOwner(session, and(owned, isLive(session)))) === 1;
  }

  async release(): Promise<void> {
    await this.database.use((db) => db.delete(nodes).where(eq(nodes.session, this.session)), 1000);
  }

  async #setOwner(owner: string | null, where: SQL | undefined): Promise<number | null> {
    return (await this.database.use((db) => db.update(pipelines).set({ owner }).where(where))).rowCount;
  }

  async #write(displace: boolean): Promise<boolean> {
    const lease = { session: this.session, expiresAt: expiry };
    const free = or(eq(nodes.session, this.session), isExpired);
    const written = await this.database.use((db) =>
      db
        .insert(nodes)
        .values({ id: this.nodeId, ...lease })
        .onConflictDoUpdate({ target: nodes.id, set: lease, setWhere: displace ? undefined : free })
        .returning({ id: nodes.id }),
    );
    return written.length > 0;
  }
}
