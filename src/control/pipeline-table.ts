import { randomBytes } from "node:crypto";
import { and, eq, sql, type SQL } from "drizzle-orm";
import type { AnyPgColumn, PgUpdateSetSource } from "drizzle-orm/pg-core";
import { FlowError } from "../domain/errors.ts";
import type { PipelineDefinition, PipelineIdentity, SourceDefinition } from "../domain/pipeline.ts";
import { BULK_TIMEOUT_MS } from "./cascade-row-store.ts";
import { type Cipher, definitionLabel, isReplaced, keyReplaced, whileKeyHolds } from "./cipher.ts";
import { nextByClock, type ControlDatabase } from "./database.ts";
import { nodes, pipelines } from "./schema.ts";

/** The counters and the owner of a pipeline. It is small enough to poll, and shows whether anything has changed. */
export interface PipelineSummary extends PipelineIdentity {
  readonly revision: number;
  readonly sequence: number;
  readonly lastResync: number;
  readonly catchUpsAsked: number;
  readonly catchUpsDone: number;
  /** The owner's session, and its node id. */
  readonly owner: string | null;
  readonly node: string | null;
}

/** What a pipeline's row holds encrypted. */
export interface StoredDefinition extends PipelineDefinition {
  /** The sources that edits have replaced. They may still have the pipeline's slot, which a delete removes. */
  readonly formerSources?: readonly SourceDefinition[];
}

const { id, instance, revision, sequence, lastResync, catchUpsAsked, catchUpsDone, owner, epoch } = pipelines;
const SUMMARY = { id, instance, revision, sequence, lastResync, catchUpsAsked, catchUpsDone, owner, node: nodes.id };

export function isPipeline(identity: PipelineIdentity): SQL | undefined {
  return and(eq(id, identity.id), eq(instance, identity.instance));
}

export function belongsTo(
  table: { pipelineId: AnyPgColumn; instance: AnyPgColumn },
  identity: PipelineIdentity,
): SQL | undefined {
  return and(eq(table.pipelineId, identity.id), eq(table.instance, identity.instance));
}

/** Matches only if no event was stored and no edit was made since `summary` was read. */
export function isUnchanged(summary: PipelineSummary): SQL | undefined {
  return and(isPipeline(summary), eq(sequence, summary.sequence), eq(revision, summary.revision));
}

export class PipelineTable {
  #keyReplaced = false;

  constructor(
    private readonly database: ControlDatabase,
    private readonly cipher: Cipher,
  ) {}

  /** Finds out whether this node's key is still the control database's. */
  async checkKey(): Promise<boolean> {
    this.#keyReplaced = await isReplaced(this.database, this.cipher);
    return !this.#keyReplaced;
  }

  /** Throws if the last check found another key. */
  requireKey(): void {
    if (this.#keyReplaced) throw keyReplaced();
  }

  /** Returns false if the id is taken. */
  async insert(definition: PipelineDefinition, session: string | null): Promise<boolean> {
    const row = {
      id: definition.id,
      instance: randomBytes(6).toString("hex"),
      definition: this.#encrypt(definition),
      owner: sql`(select ${nodes.session} from ${nodes} where ${nodes.session} = ${session})`,
    };
    const { rowCount } = await this.database.use((db) => db.insert(pipelines).values(row).onConflictDoNothing());
    return rowCount === 1;
  }

  summaries(only?: string): Promise<PipelineSummary[]> {
    const chosen = only === undefined ? undefined : eq(id, only);
    return this.database.use((db) =>
      db.select(SUMMARY).from(pipelines).leftJoin(nodes, eq(owner, nodes.session)).where(chosen),
    );
  }

  async definition(identity: PipelineIdentity): Promise<StoredDefinition | null> {
    const [row] = await this.database.use((db) =>
      db.select({ encrypted: pipelines.definition }).from(pipelines).where(isPipeline(identity)),
    );
    if (!row) return null;
    const text = this.cipher.decrypt(row.encrypted, definitionLabel(identity.id));
    if (text !== null) return JSON.parse(text) as StoredDefinition;
    throw new FlowError(
      "control.wrong-secret-key",
      `the pipeline ${identity.id} cannot be decrypted with this node's secret-key.`,
      "Give every node the same secret-key.",
    );
  }

  /** The assignments that store an edit. The event log makes them, in one statement with the edit's event. */
  replacing(definition: StoredDefinition): SQL {
    return sql`definition = ${this.#encrypt(definition)}, revision = ${nextByClock(revision)}`;
  }

  /** Returns false if an event or an edit has come since `summary` was read. */
  async remove(summary: PipelineSummary): Promise<boolean> {
    const removed = await this.database.use(
      (db) => db.delete(pipelines).where(isUnchanged(summary)).returning({ id }),
      BULK_TIMEOUT_MS,
    );
    return removed.length > 0;
  }

  async nextEpoch(identity: PipelineIdentity, session: string): Promise<number> {
    const row = await this.#update(and(isPipeline(identity), eq(owner, session)), { epoch: nextByClock(epoch) });
    if (row) return row.epoch;
    throw new FlowError(
      "control.not-owner",
      "another node has taken the pipeline over.",
      "No action is needed: it runs on that node.",
    );
  }

  /** Asks the owner to catch up. Returns the number that `catchUpsDone` reaches when it has. */
  async askCatchUp(identity: PipelineIdentity): Promise<number> {
    const row = await this.#update(isPipeline(identity), { catchUpsAsked: sql`${catchUpsAsked} + 1` });
    return row?.catchUpsAsked ?? Infinity;
  }

  async answerCatchUp(identity: PipelineIdentity, asked: number): Promise<void> {
    await this.#update(isPipeline(identity), { catchUpsDone: sql`greatest(${catchUpsDone}, ${asked})` });
  }

  /** Returns the new counters, or undefined if no pipeline matches. */
  async #update(where: SQL | undefined, change: PgUpdateSetSource<typeof pipelines>) {
    const [row] = await this.database.use((db) =>
      db.update(pipelines).set(change).where(where).returning({ epoch, catchUpsAsked }),
    );
    return row;
  }

  #encrypt(definition: PipelineDefinition): SQL {
    this.requireKey();
    return whileKeyHolds(this.cipher, this.cipher.encrypt(JSON.stringify(definition), definitionLabel(definition.id)));
  }
}
