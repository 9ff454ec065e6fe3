import { FlowError } from "../../../domain/errors.ts";
import type { Ownership, TableOwner } from "../../../domain/ownership.ts";
import type { PipelineIdentity } from "../../../domain/pipeline.ts";
import { type Claimed, claimName } from "./claim-name.ts";

/** The little that SyncFlow's own statements must know about an engine's SQL. */
export interface SqlDialect {
  /** The name of one of SyncFlow's own tables: `checkpoints` is `syncflow.checkpoints` in Postgres. */
  readonly ownTable: (name: string) => string;
  readonly literal: (text: string | null) => string;
  /** An INSERT that does nothing where the key is taken. `rest` is all that follows INSERT INTO. */
  readonly insertIfAbsent: (rest: string) => string;
  readonly begin: string;
  readonly now: string;
  /** Where set, a dead letter is stored in numbered parts of this length, since it may not fit in one packet. */
  readonly deadLetterPartLength?: number;
}

/** A connection, as SyncFlow's own statements use it. */
export interface SqlClient {
  /** The rows of the last statement. Text comes as text; numbers may too. */
  query<Row>(statements: string): Promise<Row[]>;
  /** Resolves to the number of rows that the last statement changed. */
  execute(statements: string): Promise<number>;
}

/** The connection that writes the rows. */
export interface SqlTransaction extends SqlClient {
  /** Runs the statements and commits, in as few round trips as it can. It stops at the first that fails. */
  commit(statements: readonly string[]): Promise<void>;
  rollback(): Promise<void>;
}

/** One pipeline's rows in SyncFlow's own tables. */
export class OwnTables {
  /** The pipeline's instance, as a literal. */
  readonly instance: string;
  /** The condition for its rows. */
  readonly ours: string;

  constructor(
    readonly dialect: SqlDialect,
    readonly pipeline: PipelineIdentity,
    /** The statements that follow each BEGIN. A reverse pipeline marks its transactions with them. */
    readonly opening: readonly string[] = [],
  ) {
    this.instance = dialect.literal(pipeline.instance);
    this.ours = `instance = ${this.instance}`;
  }

  /** As a literal, in ASCII: a rejected row may hold the very character that the database's encoding lacks. */
  json(value: unknown): string {
    return this.dialect.literal(asciiJson(value));
  }

  /** The condition for the row of `table_claims` that is about this table. */
  named(table: Claimed): string {
    const { schema, name } = claimName(table);
    return `schema_name = ${this.dialect.literal(schema)} and table_name = ${this.dialect.literal(name)}`;
  }

  owner(row: { instance: string; pipelineId: string }, ownership: Ownership, retired: boolean): TableOwner {
    return {
      pipelineId: row.pipelineId,
      isThisPipeline: row.instance === this.pipeline.instance,
      retired,
      ownership,
      removal: `DELETE FROM ${this.dialect.ownTable("checkpoints")} WHERE instance = '${row.instance}';`,
    };
  }
}

export function asciiJson(value: unknown): string {
  return JSON.stringify(value).replace(
    /[\u0080-\uffff]/g,
    (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

/** The format of SyncFlow's own tables in a destination. */
export const OWN_TABLES_FORMAT = 1;

/** Refuses tables that a later build wrote, rather than misread them. */
export function requireKnownFormat(version: number): void {
  if (version === OWN_TABLES_FORMAT) return;
  const message = `SyncFlow's own tables in the destination have format ${version}, and this build knows ${OWN_TABLES_FORMAT}.`;
  throw new FlowError("destination.format", message, "Upgrade SyncFlow.");
}
