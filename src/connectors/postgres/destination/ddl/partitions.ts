// A table that someone prepared may be partitioned as its source is. Rows are written through its root, so it needs the
// partitions that the source gains, and must let go of those that become tables of their own.

import { formerName } from "../../../../domain/former-name.ts";
import { sameTable, type TableName } from "../../../../domain/table-name.ts";
import type { RulesAtSource, SourcePartition, TableRules } from "../../../../domain/table-rules.ts";
import type { Connection } from "../../connection.ts";
import type { PostgresError } from "../../errors.ts";
import { identifier, qualified } from "../../quote.ts";
import { type PartitionRow, partitionTreeOf } from "../../rule-queries.ts";
import { lookQualified } from "../dialect.ts";
import { OWNED_TABLES, withChecksRun } from "../enforcement/foreign-keys.ts";
import { type DdlLocks, isRefusal } from "./ddl-locks.ts";

/** The table here that has a partition's name. */
interface Namesake {
  readonly oid: number;
  readonly parent: string | null;
  readonly root: number | null;
  /** The pipeline writes it as a table of its own. */
  readonly isWritten: boolean;
  /** The pipeline wrote its rows, directly or through a root. */
  readonly hasOurRows: boolean;
}

const NAMESAKE = `
  with claim as (select (claim::json ->> 'retired')::bool as retired from syncflow.table_claims
                 where (instance, schema_name, table_name) = ($1, $2, $3))
  select c.oid, (select inhparent::regclass::text from pg_inherits where inhrelid = c.oid and relispartition) as parent,
    pg_partition_root(c.oid)::oid as root, exists (select from claim where not retired) as "isWritten",
    c.oid in (select oid from (${OWNED_TABLES}) owned) as "hasOurRows"
  from pg_class c join pg_namespace n on n.oid = relnamespace where nspname = $2 and relname = $3`;

const PLACE_IN_TREE = `
  select relkind = 'p' as "isPartitioned",
    (select parentrelid::text from pg_partition_tree(oid) where relid = to_regclass($2) and level > 0) as parent
  from pg_class where oid = to_regclass($1)`;

/** See `TableDefiner.detach`. */
export async function detachPartition(connection: Connection, root: TableName, table: TableName): Promise<boolean> {
  type Place = { isPartitioned: boolean; parent: string | null };
  const [place] = await connection.query<Place>(PLACE_IN_TREE, [qualified(root), qualified(table)]);
  if (place?.parent)
    await connection.runAll(withChecksRun([`alter table ${place.parent} detach partition ${qualified(table)}`]));
  return place?.isPartitioned ?? false;
}

export class MissingPartitions {
  /** The tables for which the open transaction has done what it could. */
  readonly #tried = new Set<string>();

  constructor(
    private readonly connection: Connection,
    private readonly instance: string,
    private readonly locks: DdlLocks,
    private readonly rulesAtSource: RulesAtSource,
  ) {}

  /** Whether a row was rejected because no partition takes it. */
  static explain({ sqlState, subject }: PostgresError): boolean {
    return sqlState === "23514" && !subject.constraint && !!subject.table;
  }

  /**
   * Gives the table that found no partition for a row those that the source has, if both have the same partition key.
   * Resolves to whether it gained any. `tableIds` is by OID.
   */
  async add({ subject }: PostgresError, tableIds: ReadonlyMap<number, string>): Promise<boolean> {
    const failed = { schema: subject.schema!, name: subject.table! };
    if (this.#tried.has(qualified(failed))) return false;
    this.#tried.add(qualified(failed));
    const ancestors = "select relid::oid from pg_partition_ancestors(to_regclass($1))";
    const root = (await this.connection.column<number>(ancestors, [qualified(failed)])).find((oid) =>
      tableIds.has(oid),
    );
    const rules = root === undefined ? null : await this.rulesAtSource(tableIds.get(root)!);
    if (root === undefined || !rules) return false;
    const tree = await lookQualified<PartitionRow>(this.connection, partitionTreeOf(root));
    let gained = false;
    for (const partition of lackingPartitions(rules, tree, failed))
      gained = (await this.#add(partition, failed, root)) || gained;
    return gained;
  }

  transactionEnded(): void {
    this.#tried.clear();
  }

  async #add(partition: SourcePartition, parent: TableName, root: number): Promise<boolean> {
    const { schema, name, bound, partitionKey } = partition;
    const table = qualified(partition);
    const create = `create table ${table} partition of ${qualified(parent)} ${bound}${partitionKey ? ` partition by ${partitionKey}` : ""}`;
    const attach = `alter table ${qualified(parent)} attach partition ${table} ${bound}`;
    const [namesake] = await this.connection.query<Namesake>(NAMESAKE, [this.instance, schema, name]);
    if (!namesake) {
      const hasSchema = await this.connection.findsRows("select from pg_namespace where nspname = $1", [schema]);
      return this.#attempt([...(hasSchema ? [] : [`create schema ${identifier(schema)}`]), create]);
    }
    // The source's catalog is ahead of the stream, which has yet to come to the table's attachment.
    if (namesake.isWritten) return false;
    const detach = namesake.parent ? [`alter table ${namesake.parent} detach partition ${table}`] : [];
    if (namesake.root === root) return this.#attempt([...detach, attach]);
    if (!namesake.hasOurRows) {
      // The division fails if it holds rows, which would be mixed with the source's.
      return !namesake.parent && this.#attempt([`select 1 / (not exists (select from ${table}))::int`, attach]);
    }
    // Its rows are no longer kept current, and the copy of the new partition brings them all.
    if (await this.#attempt([...detach, `delete from ${table}`, attach])) return true;
    const setAside = `alter table ${table} rename to ${identifier(formerName(name, namesake.oid))}`;
    return !namesake.parent && this.#attempt([setAside, create]);
  }

  #attempt(statements: readonly string[]): Promise<boolean> {
    return this.locks.attempt(withChecksRun(statements), isRefusal);
  }
}

/** The source's partitions whose bounds `parent` lacks, under the names that they get here. `tree` begins with the root. */
function lackingPartitions(rules: TableRules, tree: readonly PartitionRow[], parent: TableName): SourcePartition[] {
  const here = tree.find((each) => sameTable(each, parent));
  // Partitions follow their table into another schema, unless the source keeps them in one of their own.
  const placed = <Table extends TableName>(table: Table): Table =>
    table.schema === rules.table.schema ? { ...table, schema: tree[0]!.schema } : table;
  const isRoot = here === tree[0];
  const there = isRoot ? rules : rules.partitions.find((each) => sameTable(placed(each), parent));
  if (!here || here.partitionKey !== there?.partitionKey) return [];
  const bounds = new Set(tree.filter(({ parentOid }) => parentOid === here.oid).map(({ bound }) => bound));
  return rules.partitions
    .filter((each) => (each.parent ? !isRoot && sameTable(placed(each.parent), parent) : isRoot))
    .filter(({ bound }) => !bounds.has(bound))
    .map(placed);
}
