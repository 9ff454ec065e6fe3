import { type Finding, finding, FlowError } from "../../../../domain/errors.ts";
import type { Connection } from "../../connection.ts";
import { literal } from "../../quote.ts";
import type { TableTree } from "../catalog/tables.ts";

/** A publication that the user named in `source.publication`. SyncFlow never alters it. */
export interface UserPublication {
  readonly name: string;
  readonly tables: readonly number[];
  readonly logsGenerated: boolean;
}

export async function readUserPublication(connection: Connection, name: string): Promise<UserPublication> {
  const [publication] = await connection.query<UserPublication>(`
    select pubname as name, to_json(array(select relid::bigint from pg_get_publication_tables(pubname::text))) as tables,
           coalesce(to_jsonb(p) ->> 'pubgencols' = 's', false) as "logsGenerated"
    from pg_publication p where pubname = ${literal(name)}`);
  if (publication) return publication;
  const fix = "Create it, or leave out source.publication so that SyncFlow makes its own.";
  throw new FlowError("source.publication-lost", `the publication ${name} does not exist.`, fix);
}

/**
 * Finds the pipeline's publications that leave out an operation, or rows or columns of one of `trees`. Only the first
 * of `names` has to publish updates and deletes, and with `insertsSuffice` none does.
 */
export async function findPartialPublications(
  connection: Connection,
  names: readonly string[],
  trees: readonly TableTree[],
  insertsSuffice: boolean,
): Promise<Finding[]> {
  const publications = await connection.query<{ name: string; complete: boolean; filtered: number[] }>(`
    select pubname as name,
      pubinsert and (${insertsSuffice} or pubtruncate and (pubupdate and pubdelete or pubname <> ${literal(names[0]!)})) as complete,
      to_json(array(
        select coalesce(pg_partition_root(prrelid)::oid, prrelid)::bigint from pg_publication_rel r
        where prpubid = p.oid and coalesce(to_jsonb(r) ->> 'prqual', to_jsonb(r) ->> 'prattrs') is not null)) as filtered
    from pg_publication p where pubname in (${names.map(literal).join()})`);
  const roots = new Set(trees.map(({ table }) => table.root ?? table.oid));
  return publications
    .filter(({ complete, filtered }) => !complete || filtered.some((root) => roots.has(root)))
    .map(({ name }) => {
      const message = `the publication ${name} leaves out operations, rows or columns, so the copy and the stream would disagree.`;
      const fix = "Publish whole tables and every operation, and narrow them with mappings instead.";
      return finding("error", "source.publication-partial", null, message, fix);
    });
}

/** Fails a run whose publication was narrowed after the check. Once it is whole again, its tables are copied again. */
export function refusePartialPublication(findings: readonly Finding[]): void {
  const partial = findings.find(({ code }) => code === "source.publication-partial");
  if (partial) throw FlowError.of(partial, "fatal");
}
