import type { TableName } from "../../../domain/table-name.ts";
import { shortDigest } from "../../../lib/digest.ts";
import type { Connection } from "../connection.ts";
import { SET_UP_LOCK } from "../destination/own-tables.ts";
import { literal } from "../quote.ts";

// It has no foreign key, since adding one would lock the checkpoints of the other pipelines.
const TABLE = `create table if not exists syncflow.structure_notes (
  instance text, kind text, note text, primary key (instance, kind, note))`;

/**
 * - `carried`: the digest of an object that the source has had. Only such an object is dropped when the source lacks it.
 * - `made`: the OID of a table that was made from the source's statement.
 * - `path`: the search path under which the source's functions run.
 * - `match`: the digest of two texts for one object. A server may print a statement differently than it was given it.
 * - `refreshed`: the digest of a materialized view as the source had it when ours was last refreshed.
 * - `object`: the OID of a large object that came from the source.
 * - `lacked`: the digest of something that prepared tables lacked at the start, if the source is not Postgres.
 * - `stale`: a table that must be copied again, as JSON.
 * - `reshaped`: objects may have been made anew, and the values that name them are yet to be looked at.
 */
export type NoteKind = "carried" | "made" | "path" | "match" | "refreshed" | "object" | "lacked" | "stale" | "reshaped";

/** Whose table one of the destination's is. */
export interface Claim extends TableName {
  readonly isOurs: boolean;
  readonly retired: boolean;
  /** SyncFlow made it. */
  readonly created: boolean;
  /** It holds rows that the source never had. */
  readonly keepsRows: boolean;
  readonly sourceId: string;
  /** The source's columns, and those of them by which changes find their rows. */
  readonly columns: readonly { readonly name: string }[];
  readonly key: readonly number[];
  /** The columns that its source has dropped. */
  readonly leftovers: readonly { readonly name: string }[];
}

/** What the ledger knows. */
export interface Knowledge {
  readonly carried: ReadonlySet<string>;
  readonly made: ReadonlySet<string>;
  readonly matches: ReadonlySet<string>;
  readonly claims: readonly Claim[];
}

const CLAIMS = `
  select schema_name as schema, table_name as name, instance = $1 as "isOurs", (c ->> 'retired')::bool as retired,
    (c ->> 'created')::bool as created, c ->> 'keptRows' is not null as "keepsRows",
    c -> 'target' -> 'columns' as columns, c -> 'target' -> 'key' as key,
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

/** For what belongs to a table. Unlike its key, this outlasts a new name of the table. */
export function partNote(host: number, name: string): string {
  return shortDigest([host, name]);
}

/** A statement that drops a part of the table `host`. Without a name, the part is its primary key. */
export interface Drop {
  readonly statement: string;
  readonly host: number;
  readonly name: string | null;
}

/** A function may name things without a schema, and an index, a check or a generated column may call it. */
export function usingSourcePath(instance: string): string {
  return `select set_config('search_path', note, false) from syncflow.structure_notes where instance = ${literal(instance)} and kind = 'path'`;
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

  async replace(kind: NoteKind, notes: readonly string[]): Promise<void> {
    const [present, wanted] = [await this.notes(kind), new Set(notes)];
    await this.add(
      kind,
      [...wanted].filter((note) => !present.has(note)),
    );
    if ([...present].some((note) => !wanted.has(note))) await this.keepOnly(kind, notes);
  }

  /** Leaves out what the destination's owner has added. Until the ends were first compared, nothing is known to be theirs. */
  async carriedAmong<Part extends Omit<Drop, "statement">>(parts: readonly Part[]): Promise<Part[]> {
    const notes = parts.length > 0 ? await this.notes("carried") : new Set();
    return parts.filter(({ host, name }) => notes.size === 0 || name === null || notes.has(partNote(host, name)));
  }

  /** The statements of a query's `Drop`s, for the parts that came from the source. */
  async carriedDrops(query: string, values: unknown[]): Promise<string[]> {
    const drops = await this.carriedAmong(await this.connection.query<Drop>(query, values));
    return drops.map(({ statement }) => statement);
  }

  /** Such a key comes back only if the source still has it. One of the owner's comes back as under any other pipeline. */
  async forgetLiftedKeys(): Promise<void> {
    const lifted = await this.connection.query<{ host: number; name: string }>(
      "select referencing::oid as host, name from syncflow.lifted_keys where instance = $1",
      [this.instance],
    );
    for (const { host, name } of await this.carriedAmong(lifted))
      await this.connection.query("delete from syncflow.lifted_keys where referencing::oid = $1 and name = $2", [
        host,
        name,
      ]);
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
