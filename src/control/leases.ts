import { randomUUID } from "node:crypto";
import { and, eq, gt, inArray, isNull, lt, ne, or, sql } from "drizzle-orm";
import type { ControlDatabase } from "./database.ts";
import { nodes, pipelines } from "./schema.ts";

const expiry = sql`now() + interval '10 seconds'`;

/** This process's claim on its pipelines, timed by the database's clock alone. */
export class Lease {
  readonly session = randomUUID();

  constructor(
    private readonly database: ControlDatabase,
    readonly nodeId: string,
    /** The one pipeline that this node may own, if it is limited. */
    private readonly only?: string,
  ) {}

  mayOwn(pipelineId: string): boolean {
    return this.only === undefined || this.only === pipelineId;
  }

  /** Takes the place of an earlier process of this name, and with it that one's pipelines. */
  async acquire(): Promise<void> {
    await this.#write(true);
    const { only, session } = this;
    if (only === undefined) return;
    await this.database.use((db) =>
      db
        .update(pipelines)
        .set({ owner: null })
        .where(and(eq(pipelines.owner, session), ne(pipelines.id, only))),
    );
  }

  /** False while a later process holds this node's name. */
  renew(): Promise<boolean> {
    return this.#write(false);
  }

  /** Takes the pipelines that nobody owns and, if `expired`, those whose owner's lease has run out. */
  async claim({ expired }: { readonly expired: boolean }): Promise<number> {
    const { rowCount } = await this.database.use((db) => {
      const lapsed = db
        .select({ session: nodes.session })
        .from(nodes)
        .where(lt(nodes.expiresAt, sql`now()`));
      const held = and(eq(nodes.session, this.session), gt(nodes.expiresAt, sql`now()`));
      return db
        .update(pipelines)
        .set({ owner: this.session })
        .where(
          and(
            or(isNull(pipelines.owner), expired ? inArray(pipelines.owner, lapsed) : undefined),
            this.only === undefined ? undefined : eq(pipelines.id, this.only),
            sql`exists (select from ${nodes} where ${held})`,
          ),
        );
    });
    return rowCount ?? 0;
  }

  async release(): Promise<void> {
    await this.database.use((db) => db.delete(nodes).where(eq(nodes.session, this.session)), 1000);
  }

  async #write(displace: boolean): Promise<boolean> {
    const lease = { session: this.session, expiresAt: expiry };
    const free = or(eq(nodes.session, this.session), lt(nodes.expiresAt, sql`now()`));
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
