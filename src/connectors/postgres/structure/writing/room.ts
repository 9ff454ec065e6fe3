// The source had to drop a column's views before it could alter the column, and a view before a table could take its
// name. The definer sees only the result, so the same is done for it here. The next levelling makes them again.

import type { TableName } from "../../../../domain/table-name.ts";
import type { TableChange } from "../../../../domain/table-writer.ts";
import type { Column, Target } from "../../../../domain/table.ts";
import { parseType, userTypeOf } from "../../../../values/type.ts";
import type { Connection } from "../../connection.ts";
import { keyChanged, namesOf } from "../../destination/ddl/keys.ts";
import { identifier, qualified } from "../../quote.ts";
import { carriedNote, type Drop, type Ledger } from "../ledger.ts";
import { keyOf } from "../read/structure.ts";
import { DROP_CONSTRAINT } from "./obstacles.ts";

const KINDS = `case relkind when 'v' then 'VIEW' when 'm' then 'MATERIALIZED VIEW' when 'f' then 'FOREIGN TABLE'
  when 'S' then 'SEQUENCE' when 'i' then 'INDEX' else 'TABLE' end`;

/** What depends on the columns `$2` of the table `$1`, or on any part of it if `$2` is null. */
const USERS = `
  with recursive tree (oid) as (select to_regclass($1)::oid union select inhrelid from pg_inherits join tree on inhparent = oid),
  users as (
    select classid, objid from tree join pg_depend on refclassid = 'pg_class'::regclass and refobjid = tree.oid
    left join pg_attribute on attrelid = tree.oid and attnum = refobjsubid where $2::text[] is null or attname = any ($2))`;

const VIEWS = `${USERS},
  views (oid) as (
    select ev_class from users join pg_rewrite r on classid = r.tableoid and objid = r.oid where rulename = '_RETURN'
    union
    select ev_class from views join pg_depend on refclassid = 'pg_class'::regclass and refobjid = views.oid
    join pg_rewrite r on classid = r.tableoid and objid = r.oid where rulename = '_RETURN')
  select ${KINDS} as kind, nspname as schema, relname as name from views join pg_class using (oid) join pg_namespace n on n.oid = relnamespace`;

// The server rebuilds plain indexes and keys for a new type by itself. What `blocks` lets no column be altered or dropped.
const OTHER_USERS = `${USERS}
  select format('drop %s if exists %s cascade', type, identity) as statement, coalesce(host, objid) as host,
    coalesce(part.name, '') as name, type <> 'index' as blocks
  from users cross join pg_identify_object(classid, objid, 0) left join (
    select tableoid, oid, polrelid, polname from pg_policy union all select tableoid, oid, tgrelid, tgname from pg_trigger
    union all select tableoid, oid, ev_class, rulename from pg_rewrite
    union all select c.tableoid, oid, indrelid, relname from pg_index join pg_class c on oid = indexrelid
  ) part (catalog, oid, host, name) on catalog = classid and part.oid = objid
  where type in ('policy', 'function', 'procedure')
    or type = 'trigger' and exists (select from pg_trigger where oid = objid and tgparentid = 0 and not tgisinternal)
    or type = 'rule' and exists (select from pg_rewrite where oid = objid and rulename <> '_RETURN')
    or type = 'index' and exists (select from pg_index join pg_class c on c.oid = indexrelid where c.oid = objid and not relispartition
                                  and (not indisunique or indexprs is not null or indpred is not null))
  union
  select ${DROP_CONSTRAINT}, false
  from users join pg_constraint k on classid = k.tableoid and objid = k.oid where contype in ('f', 'c', 'x') and coninhcount = 0 and conparentid = 0`;

const REFERENCES = `select ${DROP_CONSTRAINT} from pg_constraint k where confrelid = to_regclass($1) and conparentid = 0`;

/** The index that the writer has made on the columns `$2`, while the table's key was still to be built. */
const KEY_INDEX = `select format('drop index if exists %s', indexrelid::regclass) from pg_index
  where indrelid = to_regclass($1) and indisunique and indpred is null and not exists (select from pg_constraint where conindid = indexrelid)
    and array(select attname::text from unnest(indkey) with ordinality k (attnum, place)
              left join pg_attribute a on attrelid = indrelid and a.attnum = k.attnum order by place) = $2`;

const OCCUPANTS = `
  select place::int - 1 as place, c.oid, ${KINDS} as kind, relkind = 'p' as partitioned, relispartition or relpersistence = 'u' as "hasOtherRows",
    array(select attname::text from pg_attribute where attrelid = c.oid and attnum > 0 and not attisdropped) as columns,
    (select claim::json -> 'target' ->> 'id' from syncflow.table_claims where schema_name = schema and table_name = name) as "sourceId"
  from unnest($1::name[], $2::name[]) with ordinality wanted (schema, name, place)
  join pg_namespace n on nspname = schema join pg_class c on relnamespace = n.oid and relname = name`;

interface Occupant {
  readonly place: number;
  readonly oid: number;
  readonly kind: string;
  readonly partitioned: boolean;
  /** It is a partition or unlogged, so whatever rows it has were not written for a table of this name. */
  readonly hasOtherRows: boolean;
  readonly columns: readonly string[];
  /** Null if no pipeline has taken it. */
  readonly sourceId: string | null;
}

/** Finds the statements that make room for the definer's. Nothing is dropped that the destination's owner has made. */
export class Room {
  constructor(
    private readonly connection: Connection,
    private readonly ledger: Ledger,
  ) {}

  /** Those of the targets whose names are taken by something that cannot stand for them. */
  async blocked(targets: readonly Target[]): Promise<Set<Target>> {
    const occupants = await this.#occupants(targets);
    return new Set(occupants.flatMap((each) => (isInTheWay(each, targets[each.place]!) ? targets[each.place]! : [])));
  }

  /** With `anyway`, the name is needed for another table that exists already. */
  async forTable(target: Target, anyway = false): Promise<string[]> {
    const [occupant] = await this.#occupants([target]);
    if (!occupant || !(anyway ? occupant.sourceId === null : isInTheWay(occupant, target))) return [];
    const { kind, hasOtherRows, sourceId } = occupant;
    const isUntaken = kind === "TABLE" && !hasOtherRows && sourceId === null;
    if (isUntaken && (await this.connection.findsRows(`select from ${qualified(target)} limit 1`))) return [];
    // The owner's table may have columns of its own.
    if (isUntaken && !anyway && !(await this.ledger.notes("made")).has(String(occupant.oid))) return [];
    const views = await this.connection.query<TableName & { kind: string }>(VIEWS, [qualified(target), null]);
    return (await this.#wereCarried([{ ...target, kind }, ...views]))
      ? [`drop ${kind} ${qualified(target)} cascade`]
      : [];
  }

  /** The columns that the source has dropped go too, unless they are inherited. */
  async forChange({ previous, target, kept, dropped, leftovers, displaced }: TableChange): Promise<string[]> {
    const { connection } = this;
    const table = qualified(target);
    const typeId = ({ type }: Column, { types }: Target) => userTypeOf(parseType(type, types))?.id;
    const redefined = kept.filter(
      ({ old, column }) =>
        old.type !== column.type ||
        typeId(old, previous) !== typeId(column, target) ||
        (old.generated !== column.generated && column.generated),
    );
    const gone = [...dropped, ...leftovers, ...displaced].map(({ name }) => name);
    const columns = [...redefined.map(({ old }) => old.name), ...gone];
    const forKey = keyChanged(previous, target) ? await this.#forNewKey(table, previous) : [];
    if (columns.length === 0) return forKey;
    const views = await connection.query<TableName & { kind: string }>(VIEWS, [table, columns]);
    if (!(await this.#wereCarried(views))) return forKey;
    const users = await connection.query<Drop & { blocks: boolean }>(OTHER_USERS, [table, columns]);
    const carried = await this.ledger.carriedAmong(users);
    if (users.some((user) => user.blocks && !carried.includes(user))) return forKey;
    const own = await connection.query<{ name: string; only: string }>(
      `select attname as name, case relkind when 'r' then 'only' else '' end as only from pg_attribute join pg_class on oid = attrelid
       where oid = to_regclass($1) and attname = any ($2) and attinhcount = 0`,
      [table, gone],
    );
    return [
      ...forKey,
      ...views.map((view) => `drop ${view.kind} if exists ${qualified(view)} cascade`),
      ...carried.map(({ statement }) => statement),
      ...own.map(({ name, only }) => `alter table ${only} ${table} drop column if exists ${identifier(name)} cascade`),
    ];
  }

  async #forNewKey(table: string, previous: Target): Promise<string[]> {
    return [
      ...(await this.ledger.carriedDrops(REFERENCES, [table])),
      ...(await this.connection.column(KEY_INDEX, [table, namesOf(previous, previous.key)])),
    ];
  }

  #occupants(tables: readonly TableName[]): Promise<Occupant[]> {
    return this.connection.query(OCCUPANTS, [tables.map(({ schema }) => schema), tables.map(({ name }) => name)]);
  }

  async #wereCarried(relations: readonly (TableName & { readonly kind: string })[]): Promise<boolean> {
    if (relations.length === 0) return true;
    const carried = await this.ledger.notes("carried");
    return relations.every((relation) => carried.has(carriedNote(keyOf(relation.kind, relation))));
  }
}

function isInTheWay({ kind, partitioned, hasOtherRows, columns, sourceId }: Occupant, target: Target): boolean {
  if (sourceId === target.id && !hasOtherRows) return false;
  if (kind !== "TABLE" || hasOtherRows) return true;
  // A table that had another source gets the new one's columns, but could not get its partition key.
  if (sourceId !== null) return partitioned;
  // The source has altered the table since it was prepared.
  return columns.length !== target.columns.length || target.columns.some(({ name }) => !columns.includes(name));
}
