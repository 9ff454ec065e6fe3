import type { Target } from "../../../../domain/table.ts";
import type { Connection } from "../../connection.ts";
import { identifier } from "../../quote.ts";
import { namesOf } from "../ddl/keys.ts";
import { type Layout, ofTenant, scopeOf } from "../layout.ts";
import { notedKey, sweepTable } from "./sweep.ts";

/** The keys of the rows that a table held at its first copy, and that the source has never written. */
export class KeptRows {
  /** The table that lists them. It exists only if there were any. */
  readonly list: string;

  constructor(
    private readonly instance: string,
    id: string,
  ) {
    this.list = `syncflow.kept_${instance}_${id}`;
  }

  exists(connection: Connection): Promise<boolean> {
    const name = this.list.slice("syncflow.".length);
    const query = "select from pg_class where relnamespace = 'syncflow'::regnamespace and relname = $1";
    return connection.findsRows(query, [name]);
  }

  /** Lists the rows that the table's sweep has not noted, and resolves to whether there are any. */
  async takeUnnoted(connection: Connection, target: Target, layout: Layout): Promise<boolean> {
    const [noted, key] = [sweepTable(this.instance, target.id), keyOfRow(target, "t.")];
    // Unlike a B-tree, a hash index takes a key of any length.
    await connection.script(`drop table if exists ${this.list}; analyze ${noted};
      create table ${this.list} as select ${key} as key from ${scopeOf(target, layout)} t
        where ${ofTenant(target)} and not exists (select from ${noted} s where s.key = ${key});
      create index on ${this.list} using hash (key); analyze ${this.list}`);
    if (await connection.findsRows(`select from ${this.list} limit 1`)) return true;
    await connection.script(`drop table ${this.list}`);
    return false;
  }

  /** A condition that holds for every other row. `prefix` qualifies the table's columns. */
  excludes(target: Target, prefix: string): string {
    return `not exists (select from ${this.list} kept where kept.key = ${keyOfRow(target, prefix)})`;
  }
}

function keyOfRow(target: Target, prefix: string): string {
  return notedKey(namesOf(target, target.key).map((name) => prefix + identifier(name)));
}
