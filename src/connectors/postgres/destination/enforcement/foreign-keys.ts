import type { Finding } from "../../../../domain/errors.ts";
import { type RowWrite, targetsOf, type Write } from "../../../../domain/table-writer.ts";
import type { Target } from "../../../../domain/table.ts";
import type { Connection } from "../../connection.ts";
import { FOREIGN_KEY_VIOLATION, hasState } from "../../errors.ts";
import { identifier, literal } from "../../quote.ts";
import { WITH_PARTITIONS } from "../../rule-queries.ts";
import { type DdlLocks, isRefusal } from "../ddl/ddl-locks.ts";
import { forcedAmong, seeingAllRows } from "./row-security.ts";

/** The tables of the pipeline `$1` and their partitions, each with the table that is written, and whether that is being copied. */
export const OWNED_TABLES = `
  select tree.oid, c.oid as written, (claim::json ->> 'copying')::bool and not (claim::json ->> 'retired')::bool as copying
  from syncflow.table_claims join pg_namespace n on nspname = schema_name
  join pg_class c on relnamespace = n.oid and relname = table_name,
  unnest(${WITH_PARTITIONS}) tree (oid) where instance = $1`;

/** Holds for a foreign key from or to one of the tables `$2`, or one of their partitions. */
const TOUCHES_TABLES = `array[conrelid, confrelid, pg_partition_root(conrelid)::oid, pg_partition_root(confrelid)::oid] && $2::oid[]`;

/** A lifted key's comment is kept after its definition, as an SQL comment that holds JSON. */
const KEPT_COMMENT = /\n-- (".*")$/s;

/** Holds for a foreign key between two of the pipeline's tables. Any other is the owner's own rule, and only a copy lifts it. */
const MIRRORED = `conrelid in (select oid from (${OWNED_TABLES}) owned) and confrelid in (select oid from (${OWNED_TABLES}) owned)`;

/**
 * For each referenced table, the kinds of write whose cascade here would do harm. The source logs a cascade's effects
 * too, so the child's own change follows. If the cascade here has changed the child already, that change can no longer
 * find it by its old values. Without a key, an update is a delete and an insert, and so sets off ON DELETE.
 * The operator has its schema, because the extension intarray makes a bare one ambiguous.
 */
const HARMFUL_CASCADES = `
  select written as table,
    bool_or(confdeltype in ('n', 'd') and whole or confdeltype in ('c', 'n', 'd') and parent is null) as deletes,
    bool_or(confupdtype in ('c', 'n', 'd') and (whole or conkey operator(pg_catalog.&&) child)) as moves,
    bool_or(confupdtype in ('c', 'n', 'd') and (whole or conkey operator(pg_catalog.&&) child) and confkey is distinct from parent) as updates
  from pg_constraint k join pg_class c on c.oid = conrelid join (${OWNED_TABLES}) parents on parents.oid = confrelid, lateral (select
    (select conkey from pg_constraint where conrelid = k.confrelid and contype = 'p') as parent,
    (select conkey from pg_constraint where conrelid = k.conrelid and contype = 'p' and not condeferrable) as child) keys,
    lateral (select child is null and relreplident <> 'd' as whole) identity
  where contype = 'f' and conparentid = 0 and ${MIRRORED} group by 1`;

const CASCADES_KEPT_MS = 5000;

interface HarmfulCascade {
  readonly table: number;
  readonly deletes: boolean;
  readonly moves: boolean;
  readonly updates: boolean;
}

/** Lifts (drops for a while) foreign keys of the role's own tables. They return after a copy, or before the commit. */
export class ForeignKeys {
  liftedUntilCommit = false;
  readonly #warnings = new Map<string, Finding>();
  #cascades: { readonly at: number; readonly list: readonly HarmfulCascade[] } | null = null;

  constructor(
    private readonly connection: Connection,
    private readonly instance: string,
    private readonly locks: DdlLocks,
  ) {}

  warnings(): Finding[] {
    return [...this.#warnings.values()];
  }

  tablesChanged(): void {
    this.#cascades = null;
  }

  async liftForCopy(table: number): Promise<void> {
    await this.#lift(TOUCHES_TABLES, [table]);
  }

  async liftForCopies(tables: readonly number[]): Promise<void> {
    if (await this.#lift(TOUCHES_TABLES, tables)) return;
    // One key that cannot be lifted must not keep the others in place.
    for (const table of tables) await this.liftForCopy(table);
  }

  /**
   * Runs `write`, with any foreign key lifted that is in its way. The source checks a key at the end of a statement, and
   * its log does not show statements, so rows can break a key for a moment and still be valid at the commit.
   */
  async around(
    writes: readonly Write[],
    oidOf: (target: Target) => Promise<number>,
    write: () => Promise<void>,
  ): Promise<void> {
    for (const table of await this.cascadingTables(writes, oidOf)) await this.#liftUntilCommit([table]);
    try {
      await write();
    } catch (error) {
      if (!hasState(error, FOREIGN_KEY_VIOLATION)) throw error;
      const tables: number[] = [];
      for (const target of targetsOf(writes)) tables.push(await oidOf(target));
      if (!(await this.#liftUntilCommit(tables))) throw error;
      await write();
    }
  }

  /** The tables in which these writes would set off a cascade that does harm. */
  async cascadingTables(writes: readonly Write[], oidOf: (target: Target) => Promise<number>): Promise<number[]> {
    const cascades = await this.#harmfulCascades();
    const tables = new Set<number>();
    for (const each of cascades.length > 0 ? writes : []) {
      if (each.kind === "truncate" || each.kind === "insert") continue;
      const table = await oidOf(each.target);
      if (cascades.some((cascade) => cascade.table === table && setsOff(each, cascade))) tables.add(table);
    }
    return [...tables];
  }

  /** Puts back the keys between tables that are not being copied; with `all`, every one. One that fails is tried again later. */
  async restore(all: boolean): Promise<void> {
    this.liftedUntilCommit = false;
    const keys = await this.connection.query<{
      table: string;
      name: string;
      definition: string;
      present: boolean;
      forced: string[];
    }>(
      `select referencing::text as table, name, definition, ${forcedAmong("array[referencing, referenced]::oid[]")} as forced,
         (select count(*) from unnest(array[referencing, referenced]) one join pg_class on oid = one) = 2 as present
       from syncflow.lifted_keys
       where instance = $1 and ($2 or not exists (select from (${OWNED_TABLES}) owned where copying and oid in (referencing, referenced)))`,
      [this.instance, all],
    );
    for (const { table, name, definition, present, forced } of keys) {
      const [, comment] = KEPT_COMMENT.exec(definition) ?? [];
      const commenting = comment
        ? [`comment on constraint ${identifier(name)} on ${table} is ${literal(JSON.parse(comment) as string)}`]
        : [];
      const add = `alter table ${table} add constraint ${identifier(name)} ${definition.replace(KEPT_COMMENT, "")}`;
      const replace = `alter table ${table} drop constraint if exists ${identifier(name)}; ${add}`;
      if (!present || (await this.#attempt(seeingAllRows(forced, [replace, ...commenting])))) {
        this.#warnings.delete(`${table} ${name}`);
        const forget = "delete from syncflow.lifted_keys where referencing::text = $1 and name = $2";
        await this.connection.query(forget, [table, name]);
        continue;
      }
      const added = await this.#attempt([`${replace} not valid`, ...commenting]);
      this.#warnings.set(`${table} ${name}`, {
        level: "warning",
        table,
        code: "destination.foreign-key-invalid",
        message: `the foreign key ${name} of ${table} does not hold for the source's rows, so it is ${added ? "NOT VALID" : "missing"}.`,
        fix: `Mend the rows, then: ${added ? `ALTER TABLE ${table} VALIDATE CONSTRAINT ${identifier(name)}` : add};`,
      });
    }
  }

  async #harmfulCascades(): Promise<readonly HarmfulCascade[]> {
    if (!this.#cascades || performance.now() - this.#cascades.at > CASCADES_KEPT_MS) {
      const list = await this.connection.query<HarmfulCascade>(HARMFUL_CASCADES, [this.instance]);
      this.#cascades = { at: performance.now(), list };
    }
    return this.#cascades.list;
  }

  async #liftUntilCommit(tables: readonly number[]): Promise<boolean> {
    const lifted = await this.#lift(`${TOUCHES_TABLES} and ${MIRRORED}`, tables);
    this.liftedUntilCommit ||= lifted;
    return lifted;
  }

  /** False if there was none to lift, or if a deferred check of those tables is still open. */
  async #lift(which: string, tables: readonly number[]): Promise<boolean> {
    const drops = await this.connection.column(
      `with chosen as (
         select k.oid, conrelid, conname, confrelid from pg_constraint k join pg_class c on c.oid = conrelid
         where contype = 'f' and conparentid = 0 and pg_has_role(relowner, 'usage') and ${which}),
       listed as (
         insert into syncflow.lifted_keys select $1, conrelid, conname, confrelid,
           concat_ws(e'\\n-- ', pg_get_constraintdef(oid), to_json(obj_description(oid, 'pg_constraint'))) from chosen
         on conflict do nothing)
       select format('alter table %s drop constraint %I', conrelid::regclass, conname) from chosen`,
      [this.instance, tables],
    );
    return drops.length > 0 && this.#attempt(drops);
  }

  #attempt(statements: readonly string[]): Promise<boolean> {
    return this.locks.attempt(withChecksRun(statements), isRefusal);
  }
}

/** Runs the deferred checks ahead of `statements`, because a table that has some still to run cannot be altered. */
export function withChecksRun(statements: readonly string[]): string[] {
  return ["set constraints all immediate", ...statements, "set constraints all deferred"];
}

function setsOff(write: RowWrite, { deletes, moves, updates }: HarmfulCascade): boolean {
  if (write.kind === "delete") return deletes;
  const changesKey = write.kind === "update" && write.columns.some((place) => write.target.key.includes(place));
  return updates || (moves && changesKey);
}
