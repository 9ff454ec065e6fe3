// A prepared table takes its first copy faster without its indexes. Each one is dropped in the transaction that notes
// all that is needed to make it again, and the note goes only once the index is back.

import { FlowError } from "../../../../domain/errors.ts";
import { formatTableName, type TableName } from "../../../../domain/table-name.ts";
import type { Connection } from "../../connection.ts";
import { hasState } from "../../errors.ts";
import { identifier, literal, qualified } from "../../quote.ts";
import { tryUnderSavepoint } from "../dialect.ts";
import { hasLiftedIndexesTable } from "../own-tables.ts";
import { isRefusal } from "./ddl-locks.ts";

/** It is stored, and names no table, since that may get a new name meanwhile. */
export interface IndexDefinition {
  readonly unique: boolean;
  /** What follows USING. */
  readonly body: string;
  /** Empty for the database's own. */
  readonly tablespace: string;
  readonly comment: string | null;
  readonly clustered: boolean;
  readonly statistics: readonly { readonly column: number; readonly target: number }[];
  /** Set for the index of a unique constraint. */
  readonly constraint: { readonly deferral: string; readonly comment: string | null } | null;
}

export interface LiftedIndex {
  readonly relation: number;
  readonly table: TableName;
  readonly name: string;
  readonly definition: IndexDefinition;
  readonly isPartitioned: boolean;
  /** What a crash, or the table's owner, has left of it. */
  readonly present: "nothing" | "index" | "constraint";
}

// Partitioned tables come last, the deepest first, so that each one's index adopts those of its partitions.
const LIFTED = `
  select t.oid as relation, json_build_object('schema', nspname, 'name', t.relname) as table, name, definition::json,
    t.relkind = 'p' as "isPartitioned",
    case when exists (select from pg_constraint where conrelid = t.oid and conname = name and contype = 'u') then 'constraint'
      when exists (select from pg_index join pg_class i on i.oid = indexrelid where indrelid = t.oid and i.relname = name and indisvalid) then 'index'
      else 'nothing' end as present
  from syncflow.lifted_indexes join pg_class t on t.oid = relation join pg_namespace n on n.oid = t.relnamespace
  where instance = $1 and ($2::text is null or coalesce(pg_partition_root(t.oid), t.oid) = to_regclass($2))
  order by t.relkind = 'p', case t.relkind when 'p' then (select count(*) from pg_partition_ancestors(t.oid)) else pg_relation_size(t.oid) end desc, name`;

const UNDEFINED_COLUMN = "42703";

/** The indexes that one pipeline owes to prepared tables. */
export class LiftedIndexes {
  constructor(
    private readonly connection: Connection,
    private readonly instance: string,
  ) {}

  /** In the order in which to make them. With `table`, only those of that table and its partitions. */
  async list(table?: TableName): Promise<LiftedIndex[]> {
    if (!(await hasLiftedIndexesTable(this.connection))) return [];
    return this.connection.query(LIFTED, [this.instance, table ? qualified(table) : null]);
  }

  noting({ relation, name, definition }: Pick<LiftedIndex, "relation" | "name" | "definition">): string {
    const values = [this.instance, String(relation), name, JSON.stringify(definition)].map(literal);
    return `insert into syncflow.lifted_indexes values (${values.join(", ")})
      on conflict (instance, relation, name) do update set definition = excluded.definition`;
  }

  forgetting({ relation, name }: LiftedIndex): string {
    return `delete from syncflow.lifted_indexes
      where instance = ${literal(this.instance)} and relation::oid = ${relation} and name = ${literal(name)}`;
  }

  /** In the open transaction, before the table's columns change. Postgres then keeps its indexes in step with them. */
  async putBackOn(table: TableName): Promise<void> {
    for (const index of await this.list(table)) {
      let lostColumn = false;
      const tolerates = (error: unknown): boolean => {
        lostColumn = hasState(error, UNDEFINED_COLUMN);
        return isRefusal(error);
      };
      await tryUnderSavepoint(this.connection, this.#whole(index), tolerates);
      // The column would have taken the index along.
      if (lostColumn) await this.connection.script(this.forgetting(index));
    }
  }

  /** For a pipeline that will build no more indexes. It fails if one cannot be made, once the others are back. */
  async putAllBack(): Promise<void> {
    if (!(await hasLiftedIndexesTable(this.connection))) return;
    const failures: FlowError[] = [];
    for (const index of await this.list())
      await this.connection.script(this.#whole(index)).catch((error: unknown) => {
        if (!isRefusal(error)) throw error;
        failures.push(notPutBack(index, error as FlowError));
      });
    if (failures[0]) throw failures[0];
    // What is left are the notes on tables that have been dropped.
    await this.connection.query("delete from syncflow.lifted_indexes where instance = $1", [this.instance]);
  }

  #whole(index: LiftedIndex): string {
    return [...building(index), ...finishing(index), this.forgetting(index)].join("; ");
  }
}

/** The statements that read the rows. They hold up none of the table's readers, and none of its other builds. */
export function building(index: LiftedIndex): string[] {
  if (index.present !== "nothing") return [];
  const tablespace = `set local default_tablespace = ${literal(index.definition.tablespace)}`;
  return [tablespace, creation(index), "set local default_tablespace to default"];
}

export function finishing({ table, name, definition, present }: LiftedIndex): string[] {
  const { comment, clustered, statistics, constraint } = definition;
  const [on, own, index] = [qualified(table), identifier(name), qualified({ schema: table.schema, name })];
  return [
    ...(constraint && present !== "constraint"
      ? [`alter table ${on} add constraint ${own} unique using index ${own} ${constraint.deferral}`]
      : []),
    ...(constraint ? [`comment on constraint ${own} on ${on} is ${literal(constraint.comment)}`] : []),
    `comment on index ${index} is ${literal(comment)}`,
    ...(clustered ? [`alter table ${on} cluster on ${own}`] : []),
    ...statistics.map(({ column, target }) => `alter index ${index} alter ${column} set statistics ${target}`),
  ];
}

export function notPutBack(index: LiftedIndex, cause: FlowError): FlowError {
  return new FlowError(
    "destination.structure-refused",
    `the index ${index.name} of ${formatTableName(index.table)} was dropped for the first copy, and cannot be made again: ${cause.message}`,
    `Mend or empty the table, or make an index of that name yourself. Then try again. It was: ${creation(index)};`,
  );
}

function creation({ table, name, definition: { unique, body } }: LiftedIndex): string {
  return `CREATE ${unique ? "UNIQUE " : ""}INDEX ${identifier(name)} ON ${qualified(table)} USING ${body}`;
}
