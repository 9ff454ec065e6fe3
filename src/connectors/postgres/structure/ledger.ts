import type { TableName } from "../../../domain/table-name.ts";
import { shortDigest } from "../../../lib/digest.ts";
import type { Connection } from "../connection.ts";
import { SET_UP_LOCK } from "../destination/own-tables.ts";

// It has no foreign key, since adding one would lock the checkpoints of the other pipelines.
const TABLE = `create table if not exists syncflow.structure_notes (
  instance text, kind text, note text, primary key (instance, kind, note))`;

/**
 * - `carried`: the digest of an object that the source has had. Only such an object is dropped when the source lacks it.
 * - `match`: the digest of two texts for one object. A server may print a statement differently than it was given it.
 * - `refreshed`: the digest of a materialized view as the source had it when ours was last refreshed.
 * - `object`: the OID of a large object that came from the source.
 * - `lacked`: the digest of something that prepared tables lacked at the start, if the source is not Postgres.
 * - `stale`: a table that must be copied again, as JSON.
 */
export type NoteKind = "carried" | "match" | "refreshed" | "object" | "lacked" | "stale";

/** Whose table one of the destination's is. */
export interface Claim extends TableName {
  readonly isOurs: boolean;
  readonly retired: boolean;
  /** SyncFlow made it. */
  readonly created: boolean;
  readonly sourceId: string;
  /** The columns that its source has dropped. */
  readonly leftovers: readonly { readonly name: string }[];
}

const CLAIMS = `
  select schema_name as schema, table_name as name, instance = $1 as "isOurs", (c ->> 'retired')::bool as retired,
    (c ->> 'created')::bool as created,
    c -> 'target' ->> 'id' as "sourceId", coalesce(c -> 'leftovers', '[]') as leftovers
  from syncflow.table_claims, cast(claim as json) c`;

function isReadable(connection: Connection, table: string): Promise<boolean> {
  return connection.findsRows(
    `select from pg_class c join pg_namespace n on n.oid = relnamespace where nspname = 'syncflow' and relname = $1
       and has_schema_privilege(n.oid, 'usage') and has_table_privilege(c.oid, 'select')`,
    [table],
  );
}

/** Those of any pipeline that has written to this database. */
export async function readMatches(connection: Connection): Promise<string[]> {
  if (!(await isReadable(connection, "structure_notes"))) return [];
  return connection.column("select note from syncflow.structure_notes where kind = 'match'");
}

export function carriedNote(key: string): string {
  return shortDigest(key);
}

export function matchNote(a: string, b: string): string {
  return shortDigest([a, b].toSorted());
}

/** What a pipeline must remember about the structure, because neither end's catalog tells. It is kept in the destination. */
export class Ledger {
  constructor(
    private readonly connection: Connection,
    private readonly instance: string,
  ) {}

  async ensure(): Promise<void> {
    if (!(await this.#exists())) await this.connection.script(`select pg_advisory_xact_lock(${SET_UP_LOCK}); ${TABLE}`);
  }

  async notes(kind: NoteKind): Promise<Set<string>> {
    if (!(await this.#exists())) return new Set();
    const query = "select note from syncflow.structure_notes where instance = $1 and kind = $2";
    return new Set(await this.connection.column(query, [this.instance, kind]));
  }

  async add(kind: NoteKind, notes: readonly string[]): Promise<void> {
    if (notes.length === 0) return;
    const insert = "insert into syncflow.structure_notes select $1, $2, unnest($3::text[]) on conflict do nothing";
    await this.connection.query(insert, [this.instance, kind, notes]);
  }

  async keepOnly(kind: NoteKind, notes: readonly string[]): Promise<void> {
    await this.connection.query(
      "delete from syncflow.structure_notes where instance = $1 and kind = $2 and note not in (select unnest($3::text[]))",
      [this.instance, kind, notes],
    );
  }

  async claims(): Promise<Claim[]> {
    return (await isReadable(this.connection, "table_claims")) ? this.connection.query(CLAIMS, [this.instance]) : [];
  }

  async remove(): Promise<void> {
    if (await this.#exists())
      await this.connection.query("delete from syncflow.structure_notes where instance = $1", [this.instance]);
  }

  #exists(): Promise<boolean> {
    return isReadable(this.connection, "structure_notes");
  }
}
