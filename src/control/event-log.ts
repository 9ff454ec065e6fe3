import { and, eq, gt, sql, type SQL } from "drizzle-orm";
import type { StateValue } from "xstate";
import { EVENT_VERSION, needsOwner, type PipelineEvent } from "../../actors/events.ts";
import type { PipelineIdentity } from "../domain/pipeline.ts";
import type { ControlDatabase } from "./database.ts";
import { newerFormat } from "./errors.ts";
import type { Lease } from "./lease.ts";
import { belongsTo, isUnchanged, type PipelineSummary } from "./pipeline-table.ts";
import { pipelineEvents, pipelines } from "./schema.ts";

export interface LogEntry {
  readonly sequence: number;
  readonly event: PipelineEvent;
  readonly state: StateValue;
  readonly node: string;
}

export class EventLog {
  constructor(
    private readonly database: ControlDatabase,
    private readonly lease: Lease,
  ) {}

  /**
   * Stores the event as the next one after `summary`. Returns false if another event or an edit came first, or if the
   * event needs the owner and this node is not it. `edit` is from `PipelineTable.replacing`, and is stored with it.
   */
  async append(summary: PipelineSummary, event: PipelineEvent, state: StateValue, edit?: SQL): Promise<boolean> {
    const { version, type, at, ...data } = event;
    const allowed = and(isUnchanged(summary), needsOwner(event) ? eq(pipelines.owner, this.lease.session) : undefined);
    const assignments = sql.join([sql`sequence = sequence + 1`, ...(edit ? [edit] : [])], sql`, `);
    // This is one statement, so that a node that freezes halfway holds no lock.
    const { rowCount } = await this.database.use((db) =>
      db.execute(sql`
        with head as (update ${pipelines} set ${assignments} where ${allowed} returning id, instance, sequence)
        insert into ${pipelineEvents} (pipeline_id, instance, sequence, version, type, at, data, node, state)
        select id, instance, sequence, ${version}, ${type}, ${new Date(at).toISOString()}, ${JSON.stringify(data)},
          ${this.lease.nodeId}, ${JSON.stringify({ value: state })}
        from head`),
    );
    return rowCount === 1;
  }

  async read(identity: PipelineIdentity, after: number, limit: number): Promise<LogEntry[]> {
    const { sequence, version, type, data, node, state } = pipelineEvents;
    // Read the time as a number, because the text of a timestamp depends on the server's DateStyle.
    const at = sql`round(extract(epoch from ${pipelineEvents.at}) * 1000)`.mapWith(Number);
    const rows = await this.database.use((db) =>
      db
        .select({ sequence, version, type, at, data, node, state })
        .from(pipelineEvents)
        .where(and(belongsTo(pipelineEvents, identity), gt(sequence, after)))
        .orderBy(sequence)
        .limit(limit),
    );
    return rows.map((row) => {
      if (row.version > EVENT_VERSION) throw newerFormat(`the history of the pipeline ${identity.id}`);
      const event = { ...row.data, version: row.version, type: row.type, at: row.at } as PipelineEvent;
      return { sequence: row.sequence, event, state: row.state.value, node: row.node };
    });
  }
}
