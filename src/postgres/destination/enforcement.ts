import { type Finding, isKind } from "../../domain/errors.ts";
import type { Connection } from "../connection.ts";
import { hasState } from "../errors.ts";
import { identifier } from "../quote.ts";

const CLAIMED = `
  select c.oid, (claim::json ->> 'copying')::bool and not (claim::json ->> 'retired')::bool as copying
  from syncflow.table_claims join pg_namespace n on nspname = schema_name
  join pg_class c on relnamespace = n.oid and relname = table_name where instance = $1`;
const TRIGGERS_KEPT_MS = 5000;

/** Stops triggers and foreign keys from acting on this session's writes, where the role may. */
export async function becomeReplica(connection: Connection): Promise<boolean> {
  return connection.script("set session_replication_role = replica").then(
    () => true,
    (error: unknown) => (hasState(error, "42501") ? false : Promise.reject(error)),
  );
}

/**
 * What a role that only owns the tables can do instead: switch their triggers off within its own transactions, and
 * lift their foreign keys for as long as a copy leaves them incomplete.
 */
export class Enforcement {
  readonly warnings: Finding[] = [];
  #triggers: { readonly at: number; readonly list: readonly { table: string; name: string }[] } | null = null;
  readonly #muted = new Map<string, string>();

  constructor(
    private readonly connection: Connection,
    private readonly instance: string,
  ) {}

  /** The statements that switch off those triggers which are still on in this transaction. */
  async mute(): Promise<string[]> {
    if (!this.#triggers || (this.#muted.size === 0 && performance.now() - this.#triggers.at > TRIGGERS_KEPT_MS)) {
      const list = await this.connection.query<{ table: string; name: string }>(
        `select tgrelid::regclass::text as table, tgname as name from pg_trigger join pg_class on pg_class.oid = tgrelid
         where not tgisinternal and tgenabled = 'O' and pg_has_role(relowner, 'usage')
           and coalesce(pg_partition_root(tgrelid)::oid, tgrelid) in (select oid from (${CLAIMED}) claimed)`,
        [this.instance],
      );
      this.#triggers = { at: performance.now(), list };
    }
    return this.#triggers.list.flatMap(({ table, name }) => {
      const alter = (verb: string): string => `alter table only ${table} ${verb} trigger ${identifier(name)}`;
      if (this.#muted.has(alter("disable"))) return [];
      this.#muted.set(alter("disable"), alter("enable"));
      return [alter("disable")];
    });
  }

  /** The statements that switch them on again, before a commit or a change of the tables. */
  unmute(): string[] {
    const statements = [...this.#muted.values()];
    this.#muted.clear();
    // A table with checks still to run cannot be altered.
    return statements.length > 0
      ? ["set constraints all immediate", ...statements, "set constraints all deferred"]
      : [];
  }

  tablesChanged(): void {
    this.#triggers = null;
  }

  async liftKeys(table: number): Promise<void> {
    const drops = await this.connection.query<{ statement: string }>(
      `with lifted as (
         insert into syncflow.lifted_keys
         select $1, conrelid, conname, confrelid, pg_get_constraintdef(k.oid) from pg_constraint k join pg_class c on c.oid = conrelid
         where contype = 'f' and conparentid = 0 and $2 in (conrelid, confrelid) and pg_has_role(relowner, 'usage')
         returning referencing, name)
       select format('alter table %s drop constraint %I', referencing, name) as statement from lifted`,
      [this.instance, table],
    );
    if (drops.length === 0) return;
    await this.connection.script(
      [
        "set constraints all immediate",
        ...drops.map(({ statement }) => statement),
        "set constraints all deferred",
      ].join("; "),
    );
  }

  /** Puts back the keys between tables that are complete; with `all`, every one. */
  async restoreKeys(all: boolean): Promise<void> {
    const keys = await this.connection.query<{ table: string; name: string; definition: string; present: boolean }>(
      `delete from syncflow.lifted_keys
       where instance = $1 and ($2 or not exists (select from (${CLAIMED}) claimed where copying and oid in (referencing, referenced)))
       returning referencing::text as table, name, definition,
         (select count(*) from unnest(array[referencing, referenced]) one join pg_class on oid = one) = 2 as present`,
      [this.instance, all],
    );
    for (const { table, name, definition } of keys.filter(({ present }) => present)) {
      const add = `alter table ${table} add constraint ${identifier(name)} ${definition}`;
      if (await this.#attempt(add)) continue;
      const added = await this.#attempt(`${add} not valid`);
      this.warnings.push({
        level: "warning",
        table,
        code: "destination.foreign-key-invalid",
        message: `the foreign key ${name} of ${table} does not hold after the copy, so it is ${added ? "NOT VALID" : "missing"}.`,
        fix: `Mend the rows, then: ${added ? `ALTER TABLE ${table} VALIDATE CONSTRAINT ${identifier(name)}` : add};`,
      });
    }
  }

  async #attempt(statement: string): Promise<boolean> {
    try {
      await this.connection.script(
        `savepoint key; set constraints all immediate; ${statement}; set constraints all deferred; release key`,
      );
      return true;
    } catch (error) {
      if (!isKind(error, "rejected") && !isKind(error, "fatal")) throw error;
      await this.connection.script("rollback to key; release key");
      return false;
    }
  }
}
