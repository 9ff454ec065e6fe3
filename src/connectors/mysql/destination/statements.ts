import { rowMissing } from "../../../domain/destination-errors.ts";
import { FlowError } from "../../../domain/errors.ts";
import { fieldsOf } from "../../../domain/row.ts";
import { formatTableName } from "../../../domain/table-name.ts";
import type { RowWrite } from "../../../domain/table-writer.ts";
import { MODE_COLUMN_IDS } from "../../../domain/table.ts";
import type { Server } from "../server.ts";
import type { Loader } from "./loader.ts";
import { among, comparable, equalTo, ofTenant, type OpenTable, tuple } from "./open-table.ts";
import { type Check, lists, type Script } from "./script.ts";
import type { Sweep } from "./sweep.ts";

/** A longer list makes the planner give up on the index, and scan. */
const KEYS_PER_LIST = 900;
/** With fewer rows than this, a scan for each costs no more than looking for duplicates first. */
const FEW_ROWS = 3;

/** Turns the writes to one table into statements. */
export class Statements {
  readonly #columns: string;
  readonly #fills: string;

  constructor(
    private readonly script: Script,
    private readonly loader: Loader,
    private readonly table: OpenTable,
    private readonly flavor: Server["flavor"],
    /** Where to note the keys written, during a sweep. */
    private readonly sweep: Sweep | null,
    /** The list of kept rows, which the keys written must leave. */
    private readonly kept: Sweep | null,
  ) {
    this.#columns = [...table.written, ...table.fills].map(({ name }) => name).join();
    this.#fills = table.fills.map(({ value }) => `,${value}`).join("");
  }

  async add(write: RowWrite): Promise<void> {
    const { key, upserts, target } = this.table;
    // A column of the key has been dropped. The copy that follows such a change brings these rows.
    if (key.length < target.key.length) return;
    const rows = fieldsOf(write.rows);
    if (write.kind === "update") return this.#update(rows, write.columns, write.presenceUnknown);
    if (write.kind === "delete") return key.length > 0 ? this.#delete(rows) : this.#deleteEqual(rows);
    const tracksKeys = this.sweep !== null || this.kept !== null;
    if (key.length === 0 || (write.kind === "insert" && upserts !== "unusable" && !tracksKeys))
      return (await this.loader.load(this.script, this.table, write)) ? undefined : this.#insert(rows, "");
    if (upserts === "exact" && !tracksKeys) return this.#insert(rows, this.#onDuplicate());
    for (const some of this.#keyLists(rows)) await this.#upsert(some);
  }

  async #insert(rows: Iterable<string[]>, ending: string): Promise<void> {
    const opening = `insert into ${this.table.name} (${this.#columns}) values `;
    for (const some of lists(this.#tuples(rows), this.script.listLength, ({ length }) => length))
      await this.script.add(opening + some.join() + ending, this.#requireNoWarning);
  }

  *#tuples(rows: Iterable<string[]>): Generator<string> {
    const { table } = this;
    for (const row of rows) {
      let text = "";
      for (const field of table.written) text += (text ? "," : "") + table.value(field, row[field.place]!);
      yield `(${text}${this.#fills})`;
    }
  }

  #onDuplicate(): string {
    const { written, key } = this.table;
    const others = written.filter((field) => !key.includes(field));
    const [alias, fresh] =
      this.flavor === "mysql"
        ? [" as syncflow_new", (name: string) => `syncflow_new.${name}`]
        : ["", (name: string) => `values(${name})`];
    const assignments = others.map(({ name }) => `${name} = ${fresh(name)}`);
    return `${alias} on duplicate key update ${[...assignments, ...this.#keeping(others)].join()}`;
  }

  /** As `OpenTable.keeping`. If nothing changes, the key is assigned to itself, since a statement needs one assignment. */
  #keeping(changed: OpenTable["written"]): string[] {
    const { name: table, key } = this.table;
    const times = this.table.keeping(changed);
    return times.length + changed.length > 0 ? times : [`${key[0]!.name} = ${table}.${key[0]!.name}`];
  }

  async #upsert(rows: readonly string[][]): Promise<void> {
    const { table, script } = this;
    const keys = rows.map((row) => table.key.map((field) => table.value(field, row[field.place]!)));
    const written = among(table.key, keys.map(tuple));
    if (table.upserts === "unusable") {
      for (const [index, row] of rows.entries()) await this.#upsertOne(row, equalTo(table.key, keys[index]!));
    } else {
      await this.#insert(rows, this.#onDuplicate());
    }
    if (table.upserts === "may-collide") {
      const count = `select count(*) as found from ${table.name} where ${written}`;
      await script.add(`set @syncflow_found = (${count})`);
      await script.add("select @syncflow_found as found", {
        verify({ rows: [counted] }) {
          if (Number(counted!["found"]) < rows.length) throw collision(table);
        },
        sql: `@syncflow_found >= ${rows.length}`,
      });
    }
    if (this.sweep) await script.add(this.sweep.note(table, written));
    if (this.kept) await script.add(this.kept.forget(table, written));
  }

  async #upsertOne(row: string[], match: string): Promise<void> {
    const { table, script } = this;
    const values = table.written.map((field) => table.value(field, row[field.place]!));
    const assignments = table.written.map(({ name }, index) => `${name} = ${values[index]}`);
    await script.add(`update ${table.name} set ${assignments.join()} where ${match}`, this.#requireNoWarning);
    await script.add(
      `insert into ${table.name} (${this.#columns}) select ${values.join()}${this.#fills} from dual
       where not exists (select 1 from ${table.name} where ${match})`,
      this.#requireNoWarning,
    );
  }

  async #update(rows: Iterable<string[]>, places: readonly number[], presenceUnknown: boolean): Promise<void> {
    const { table } = this;
    const changed = table.at(places).filter((field) => table.written.includes(field));
    const kept = this.#keeping(changed);
    const check: Check = presenceUnknown
      ? this.#requireNoWarning
      : {
          verify: (result) => {
            this.#requireNoWarning.verify(result);
            if (result.affected === 0) throw rowMissing(table.target);
          },
          sql: `${this.#requireNoWarning.sql} and row_count() > 0`,
        };
    for (const row of rows) {
      const key = comparable(table.key, row);
      const assignments = changed.map(
        (field) => `${field.name} = ${table.value(field, row[table.key.length + places.indexOf(field.place)]!)}`,
      );
      const set = [...assignments, ...kept].join();
      await this.script.add(`update ${table.name} set ${set} where ${key ? equalTo(table.key, key) : "false"}`, check);
    }
  }

  async #delete(rows: Iterable<string[]>): Promise<void> {
    const { name, key } = this.table;
    for (const some of this.#keyLists(rows)) {
      const keys = some.map((row) => comparable(key, row)).filter((values) => values !== null);
      if (keys.length > 0) await this.script.add(`delete from ${name} where ${among(key, keys.map(tuple))}`);
    }
  }

  // Each statement scans the table. Rows with NULL in the same places go in one, unless the table has one of them twice.
  async #deleteEqual(rows: Iterable<string[]>): Promise<void> {
    const { name, written } = this.table;
    const groups = new Map<string, string[][]>();
    for (const row of rows) {
      const escaped = written.map(({ place }) => row[place]!);
      const values = comparable(written, escaped);
      if (!values) continue;
      const nulls = values.map((value) => Number(value === "null")).join("");
      if (!groups.get(nulls)?.push(values)) groups.set(nulls, [values]);
    }
    for (const group of groups.values()) {
      for (const some of lists(group, this.script.listLength, (values) => values.join().length)) {
        const all = some.length < FEW_ROWS ? null : await this.#matchIfDistinct(some);
        if (all) await this.script.add(`delete from ${name} where ${all}`);
        else
          for (const values of some)
            await this.script.add(`delete from ${name} where ${equalTo(written, values)} limit 1`);
      }
    }
  }

  async #matchIfDistinct(rows: readonly string[][]): Promise<string | null> {
    const { name, written } = this.table;
    const isSet = (_: unknown, index: number): boolean => rows[0]![index] !== "null";
    const present = written.filter(isSet);
    if (present.length === 0 || present.some(({ column }) => /json|geom|point|line|polygon/.test(column.kind)))
      return null;
    const nulls = written.filter((field) => !present.includes(field)).map((field) => ` and ${field.name} is null`);
    const tuples = rows.map((values) => tuple(values.filter(isSet)));
    const match = among(present, tuples) + nulls.join("");
    const columns = present.map(({ exact }) => exact).join();
    await this.script.add(`select 1 from ${name} where ${match} group by ${columns} having count(*) > 1 limit 1`);
    return (await this.script.finish())!.rows.length === 0 ? match : null;
  }

  #keyLists(rows: Iterable<string[]>): Generator<string[][]> {
    const least = this.script.listLength / KEYS_PER_LIST;
    const lengthOf = (row: string[]): number => row.reduce((sum, { length }) => sum + length, 0);
    return lists(rows, this.script.listLength, (row) => Math.max(least, lengthOf(row)));
  }

  // Strict mode lets some changes of a value pass with a note, such as trailing spaces that are cut off.
  readonly #requireNoWarning: Check = {
    verify: ({ warnings }) => {
      if (warnings === 0) return;
      throw new FlowError(
        "destination.row-rejected",
        `${formatTableName(this.table.target)} would round or shorten a value of the row.`,
        "Widen the destination's column, and replay the dead letter.",
      );
    },
    sql: "@@warning_count = 0",
  };
}

/** Deletes the rows for which the condition holds; in a soft-delete table, marks them. DELETE, since TRUNCATE commits. */
export function deleteWhere(table: OpenTable, at: string | null, condition = "true"): string {
  const where = `${ofTenant(table.target, table.layout)} and ${condition}`;
  if (table.target.mode !== "soft-delete") return `delete from ${table.name} where ${where}`;
  const mark = table.own(MODE_COLUMN_IDS.deletedAt);
  const time = at === null ? "now(6)" : table.value(mark, at);
  const set = [`${mark.name} = ${time}`, ...table.keeping([mark])].join();
  return `update ${table.name} set ${set} where ${mark.name} is null and ${where}`;
}

function collision({ target }: OpenTable): FlowError {
  return new FlowError(
    "destination.row-rejected",
    `a unique index of ${formatTableName(target)} takes the row for another one, which has a different key.`,
    "Give the key's columns a binary NO PAD collation, or drop the unique index; then replay the dead letter.",
  );
}
