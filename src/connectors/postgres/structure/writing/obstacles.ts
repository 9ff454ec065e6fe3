// Between two levellings, the rows are newer than the structure. The source's rows are valid by definition, so whatever
// rejects one is out of date. It is dropped, and the next levelling makes it again if the source still has it.
// A constraint that the destination's owner has added stays, and the row becomes a dead letter.

import { formatTableName } from "../../../../domain/table-name.ts";
import { targetsOf, type Write } from "../../../../domain/table-writer.ts";
import { shortDigest } from "../../../../lib/digest.ts";
import type { Connection } from "../../connection.ts";
import { namesOf } from "../../destination/ddl/keys.ts";
import { hasState, PostgresError } from "../../errors.ts";
import { identifier, qualified } from "../../quote.ts";
import type { Drop, Ledger } from "../ledger.ts";

const [NOT_NULL, CHECK] = ["23502", "23514"];
/** A duplicate, an exclusion, and a value too large for an index. */
const BY_AN_INDEX = ["23505", "23P01", "54000"];

const ANCESTORS = `with recursive ancestors (oid) as (
  select to_regclass($1)::oid union select inhparent from pg_inherits join ancestors on inhrelid = oid)`;

/** The columns of a `Drop`, for the row `k` of pg_constraint. */
export const DROP_CONSTRAINT = `format('alter table %s drop constraint if exists %I', k.conrelid::regclass, k.conname) as statement,
  k.conrelid as host, case when k.contype <> 'p' then k.conname end as name`;

// What a table inherits can be dropped only where it is declared.
const DROP_CHECK = `${ANCESTORS}
  select ${DROP_CONSTRAINT} from pg_constraint k join ancestors on conrelid = ancestors.oid where conname = $2 and coninhcount = 0`;

const DROP_NOT_NULL = `${ANCESTORS}
  select format('alter table %s alter %I drop not null', attrelid::regclass, attname)
  from pg_attribute join ancestors on attrelid = oid where attname = $2 and attnotnull order by attinhcount`;

const DROP_INDEX = `
  select coalesce(
      (select format('alter table %s drop constraint %I cascade', conrelid::regclass, conname) from pg_constraint where conindid = root and contype <> 'f'),
      format('drop index %s cascade', root)) as statement,
    (select indrelid from pg_index where indexrelid = root) as host,
    (select relname from pg_class join pg_index on indexrelid = oid where oid = root and not indisprimary) as name,
    array(select attname::text from pg_index join pg_attribute on attrelid = indrelid and attnum = any (indkey)
          where indexrelid = root and indpred is null and indexprs is null order by 1) as columns
  from to_regclass($1) own, coalesce(pg_partition_root(own), own) root where own is not null`;

// Such a check can fail in any way, as when its function reads a table that is yet to be copied.
const DROP_CALLING_CHECKS = `
  select distinct ${DROP_CONSTRAINT}
  from unnest($1::regclass[]) t, lateral (select t union select relid from pg_partition_tree(t)) tree (member)
  join pg_constraint k on conrelid = member join pg_depend on classid = k.tableoid and objid = k.oid
  where contype = 'c' and coninhcount = 0 and refclassid = 'pg_proc'::regclass`;

/** The statements that let these writes through after this error. None if no part of the structure is to blame. */
export async function removeObstacle(
  connection: Connection,
  ledger: Ledger,
  error: unknown,
  writes: readonly Write[],
): Promise<string[]> {
  if (!(error instanceof PostgresError)) return [];
  const { schema = "", table: name, column, constraint, dataType } = error.subject;
  if (dataType && hasState(error, NOT_NULL, CHECK)) {
    const alter = `alter domain ${qualified({ schema, name: dataType })}`;
    if (constraint) return [`${alter} drop constraint ${identifier(constraint)}`];
    // The error names the column's domain, which may be built on the one that has the rule.
    return connection.column(
      `with recursive bases (oid) as (select to_regtype($1)::oid union select typbasetype from pg_type t join bases on t.oid = bases.oid)
       select format('alter domain %s drop not null', oid::regtype) from pg_type join bases using (oid) where typnotnull`,
      [qualified({ schema, name: dataType })],
    );
  }
  if (!name) return ledger.carriedDrops(DROP_CALLING_CHECKS, [targetsOf(writes).map(qualified)]);
  const table = qualified({ schema, name });
  if (hasState(error, NOT_NULL)) {
    const isSources = targetsOf(writes).some(({ columns }) => columns.some((each) => each.name === column));
    return isSources ? connection.column(DROP_NOT_NULL, [table, column]) : [];
  }
  if (hasState(error, CHECK))
    return constraint ? ledger.carriedDrops(DROP_CHECK, [table, constraint]) : [addOverflow({ schema, name })];

  // In a batch, two rows may clash only because of their order. The flow splits it, down to the row that does not fit.
  const [write, ...others] = writes;
  if (
    !constraint ||
    !hasState(error, ...BY_AN_INDEX) ||
    others.length > 0 ||
    write?.kind === "truncate" ||
    write?.count !== 1
  )
    return [];
  const [index] = await ledger.carriedAmong(
    await connection.query<Drop & { columns: string[] }>(DROP_INDEX, [qualified({ schema, name: constraint })]),
  );
  const key = namesOf(write.target, write.target.key);
  const isKey =
    key.length > 0 && index?.columns.length === key.length && key.every((each) => index.columns.includes(each));
  return index && !isKey ? [index.statement] : [];
}

/** The source has a partition that the destination does not have yet. Its rows wait here, where the table shows them. */
function addOverflow(table: { schema: string; name: string }): string {
  return `create table syncflow.overflow_${shortDigest([formatTableName(table), Date.now()])} partition of ${qualified(table)} default`;
}

export function mayBeDeferred(error: unknown): error is PostgresError {
  return hasState(error, "23503", "23505", "23P01");
}

/** For a foreign key, also the other deferrable ones to the same table: it lacks rows until it is copied again. */
export function dropDeferred(ledger: Ledger, { subject }: PostgresError): Promise<string[]> {
  return ledger.carriedDrops(
    `with recursive failed as (
       select oid, conparentid, confrelid from pg_constraint where conrelid = to_regclass($1) and conname = $2 and condeferrable
       union select k.oid, k.conparentid, k.confrelid from pg_constraint k join failed on k.oid = failed.conparentid)
     select ${DROP_CONSTRAINT} from pg_constraint k, failed
     where k.conparentid = 0 and failed.conparentid = 0 and k.condeferrable and (k.oid = failed.oid or k.confrelid = nullif(failed.confrelid, 0))`,
    [qualified({ schema: subject.schema ?? "", name: subject.table ?? "" }), subject.constraint],
  );
}

/** Stale rows may clash with copied ones until the sweep, and a deferred constraint would say so only at the commit. */
export function dropDeferredIndexes(ledger: Ledger, table: string): Promise<string[]> {
  return ledger.carriedDrops(
    `select ${DROP_CONSTRAINT} from pg_constraint k
     where coalesce(pg_partition_root(conrelid), conrelid) = to_regclass($1) and contype in ('p', 'u', 'x') and condeferrable and conparentid = 0`,
    [table],
  );
}
