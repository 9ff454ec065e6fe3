import { sql } from "drizzle-orm";
import {
  bigint,
  boolean,
  check,
  customType,
  foreignKey,
  index,
  integer,
  json,
  pgTable,
  primaryKey,
  text,
  timestamp,
  unique,
  uuid,
  type AnyPgColumn,
} from "drizzle-orm/pg-core";
import type { StateValue } from "xstate";
import type { AuditState } from "../domain/audit.ts";
import type { Checkpoint, TableState } from "../domain/checkpoint.ts";
import type { DeadLetter, DeadLetterStatus } from "../domain/dead-letter.ts";
import type { Target } from "../domain/table.ts";

const bytea = customType<{ data: Buffer }>({ dataType: () => "bytea" });
const count = (name: string) => bigint(name, { mode: "number" }).notNull();
const time = (name: string) => timestamp(name, { withTimezone: true }).notNull();

/** Has one row, with a known text encrypted by the secret key. A node that cannot decrypt it has the wrong key. */
export const installation = pgTable(
  "installation",
  {
    singleton: boolean("singleton").primaryKey().default(true),
    salt: bytea("salt").notNull(),
    keyCheck: bytea("key_check").notNull(),
  },
  (table) => [check("installation_singleton", sql`${table.singleton}`)],
);

/** A node's one lease covers all of its pipelines. */
export const nodes = pgTable("nodes", {
  id: text("id").primaryKey(),
  /** Each start of the process draws a new session. */
  session: uuid("session").notNull().unique(),
  expiresAt: time("expires_at"),
});

export const pipelines = pgTable(
  "pipelines",
  {
    id: text("id").primaryKey(),
    instance: text("instance").notNull(),
    /** Encrypted with the secret key. */
    definition: bytea("definition").notNull(),
    /** Rises with each edit, by the clock, so that an edit after a restore also exceeds those that were lost. */
    revision: count("revision").default(1),
    /** The number of the last event. */
    sequence: count("sequence").default(0),
    epoch: count("epoch").default(0),
    lastResync: count("last_resync").default(0),
    /** Another node raises the first counter to ask, and the owner raises the second once it has caught up. */
    catchUpsAsked: count("catch_ups_asked").default(0),
    catchUpsDone: count("catch_ups_done").default(0),
    /** Follows a restarted node to its new session, and is cleared when the node leaves. */
    owner: uuid("owner").references(() => nodes.session, { onUpdate: "cascade", onDelete: "set null" }),
    createdAt: time("created_at").defaultNow(),
  },
  (table) => [unique("pipelines_identity").on(table.id, table.instance)],
);

const identityColumns = () => ({ pipelineId: text("pipeline_id").notNull(), instance: text("instance").notNull() });

// The key includes the instance, so a late write for a deleted pipeline cannot reach a new one with the same id.
const ofPipeline = (name: string, table: { pipelineId: AnyPgColumn; instance: AnyPgColumn }) =>
  foreignKey({
    name: `${name}_pipeline`,
    columns: [table.pipelineId, table.instance],
    foreignColumns: [pipelines.id, pipelines.instance],
  }).onDelete("cascade");

export const pipelineEvents = pgTable(
  "pipeline_events",
  {
    ...identityColumns(),
    sequence: count("sequence"),
    version: integer("version").notNull(),
    type: text("type").notNull(),
    at: time("at"),
    data: json("data").$type<object>().notNull(),
    node: text("node").notNull(),
    /** Only shown in the history. The live state is always restored from the events. */
    state: json("state").$type<{ value: StateValue }>().notNull(),
  },
  (table) => [primaryKey({ columns: [table.pipelineId, table.sequence] }), ofPipeline("pipeline_events", table)],
);

export const debeziumOffsets = pgTable(
  "debezium_offsets",
  {
    ...identityColumns(),
    offsetKey: bytea("offset_key").notNull(),
    offsetVal: bytea("offset_val").notNull(),
    /** Only for a destination that has no transactions, and so cannot store its own checkpoint. */
    checkpoint: json("checkpoint").$type<Checkpoint>(),
    epoch: count("epoch"),
    updatedAt: time("updated_at").defaultNow(),
  },
  (table) => [primaryKey({ columns: [table.pipelineId] }), ofPipeline("debezium_offsets", table)],
);

/** Each table's part of the checkpoint in `debezium_offsets`. */
export const recordTables = pgTable(
  "record_tables",
  {
    ...identityColumns(),
    tableId: text("table_id").notNull(),
    state: json("state").$type<TableState>(),
    target: json("target").$type<Target>(),
    eventCount: count("event_count").default(0),
  },
  (table) => [primaryKey({ columns: [table.pipelineId, table.tableId] }), ofPipeline("record_tables", table)],
);

/** The rows that a cascade can reach, for a feed. See `CascadeRowStore`. */
export const cascadeRows = pgTable(
  "cascade_rows",
  {
    ...identityColumns(),
    tableId: text("table_id").notNull(),
    key: text("key").notNull(),
    /** 0 for a committed row. Otherwise the epoch of the run whose open transaction has saved it. */
    stagedBy: count("staged_by"),
    round: integer("round").notNull(),
    references: text("refs").array().notNull(),
    /** Null for a staged removal. */
    content: text("content"),
  },
  (table) => [
    primaryKey({ columns: [table.pipelineId, table.tableId, table.key, table.stagedBy] }),
    index("cascade_rows_refs").using("gin", table.references).with({ fastupdate: "off" }),
    index("cascade_rows_staged")
      .on(table.pipelineId)
      .where(sql`${table.stagedBy} > 0`),
    ofPipeline("cascade_rows", table),
  ],
);

const deadLetterColumns = () => ({
  ...identityColumns(),
  id: count("id"),
  revision: count("revision"),
  tableName: text("table_name").notNull(),
  status: text("status").$type<DeadLetterStatus>().notNull(),
  replayCount: integer("replay_count").notNull(),
  letter: json("letter").$type<DeadLetter>().notNull(),
  /** About the size of `letter`. Null where an earlier release stored it. */
  bytes: integer("bytes"),
});

export const deadLetterEvents = pgTable("dead_letter_events", deadLetterColumns(), (table) => [
  primaryKey({ columns: [table.pipelineId, table.id] }),
  index("dead_letter_events_status").on(table.pipelineId, table.status, table.id),
  ofPipeline("dead_letter_events", table),
]);

/** The dead letters of a feed's open transaction that do not fit in memory. `stagedBy` is the run's epoch. */
export const stagedDeadLetters = pgTable(
  "staged_dead_letters",
  { ...deadLetterColumns(), stagedBy: count("staged_by") },
  (table) => [
    primaryKey({ columns: [table.pipelineId, table.stagedBy, table.id] }),
    ofPipeline("staged_dead_letters", table),
  ],
);

export const resyncRequests = pgTable(
  "resync_requests",
  {
    ...identityColumns(),
    id: count("id"),
    tables: text("tables").array(),
    requestedAt: time("requested_at").defaultNow(),
  },
  (table) => [primaryKey({ columns: [table.pipelineId, table.id] }), ofPipeline("resync_requests", table)],
);

export const audits = pgTable(
  "audits",
  {
    ...identityColumns(),
    latest: json("latest").$type<AuditState["latest"]>(),
    failure: json("failure").$type<AuditState["failure"]>(),
    unfinished: json("unfinished").$type<AuditState["unfinished"]>(),
  },
  (table) => [primaryKey({ columns: [table.pipelineId] }), ofPipeline("audits", table)],
);
