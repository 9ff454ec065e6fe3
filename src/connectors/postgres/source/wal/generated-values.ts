import type { RowImage } from "../../../../domain/change-stream.ts";
import { ABSENT_FIELD, decodeValue, encodeValue, joinFields, splitFields, UNFIT_MARK } from "../../../../domain/row.ts";
import type { Column, Shape } from "../../../../domain/table.ts";
import type { Connection } from "../../connection.ts";
import { hasState } from "../../errors.ts";
import { identifier } from "../../quote.ts";
import { FIRST_USER_OID } from "../catalog/relations.ts";

/** The classes of SQLSTATE with which an expression itself can fail. */
const EXPRESSION_FAILS = ["0A", "22", "23", "25", "2F", "38", "39", "3F", "42", "54", "P0", "XX"];

// An expression runs with our role's rights, so it may use only the code of roles that have those rights anyway.
const USES_FOREIGN_CODE = `exists (
  select from pg_depend
    left join pg_proc p on refclassid = 'pg_proc'::regclass and p.oid = refobjid
    left join pg_operator o on refclassid = 'pg_operator'::regclass and o.oid = refobjid
  where ((classid, objid) = ('pg_attrdef'::regclass, d.oid) or (classid, objid, objsubid) = ('pg_class'::regclass, adrelid, adnum))
    and refobjid >= ${FIRST_USER_OID} and not pg_has_role(coalesce(proowner, oprowner), current_user, 'member'))`;

const DIFFERS_IN_A_PARTITION = `exists (
  select from pg_partition_tree(d.adrelid) join pg_attribute own on own.attrelid = relid and own.attname = a.attname
    join pg_attrdef e on (e.adrelid, e.adnum) = (own.attrelid, own.attnum)
  where pg_get_expr(e.adbin, e.adrelid) <> pg_get_expr(d.adbin, d.adrelid))`;

const COLUMNS = `
  select attnum as id, attname as name, format_type(atttypid, atttypmod) as type,
    nullif(attcollation, 0)::regcollation::text as collation,
    (select pg_get_expr(adbin, adrelid) from pg_attrdef d where (adrelid, adnum) = (a.attrelid, a.attnum)
       and a.attgenerated <> '' and not ${USES_FOREIGN_CODE} and not ${DIFFERS_IN_A_PARTITION}) as expression
  from pg_attribute a where attrelid = $1 and attnum > 0 and not attisdropped`;

interface PresentColumn {
  readonly id: number;
  readonly name: string;
  readonly type: string;
  readonly collation: string | null;
  readonly expression: string | null;
}

/**
 * Gives a table's logged rows the generated values that the log lacks. The source computes them from each row's other
 * values. An expression is immutable, so that is what the row had then. A value that cannot be computed is absent.
 */
export class GeneratedValues {
  /** The places of the columns that are computed, and of those that their expressions read. */
  readonly #outputs: readonly number[];
  readonly #inputs: readonly number[];
  readonly #absent: readonly string[];
  /** The outputs' fields, by the inputs' fields joined with tabs. */
  readonly #known = new Map<string, readonly string[]>();
  readonly #wanted = new Set<string>();
  /** Null if the values cannot be computed. */
  #query: string | null | undefined;

  constructor(
    private readonly control: Connection,
    private readonly shape: Shape,
  ) {
    const { columns } = shape;
    const read = new Set(columns.flatMap(({ unlogged, computedFrom = [] }) => (unlogged ? computedFrom : [])));
    this.#outputs = [...columns.keys()].filter((place) => columns[place]!.unlogged);
    this.#inputs = [...columns.keys()].filter((place) => read.has(columns[place]!.id));
    this.#absent = this.#outputs.map(() => ABSENT_FIELD);
  }

  /**
   * The change with its generated values. It is "wanted" if `compute` must be called first, and "lost" for a row that
   * lacks them and has no key by which it could be read again.
   */
  fill({ bytes, beforeEnd, afterEnd, partial }: RowImage): RowImage | "wanted" | "lost" {
    const before = beforeEnd > 0 ? this.#filled(bytes.subarray(0, beforeEnd)) : [];
    const after = afterEnd > beforeEnd ? this.#filled(bytes.subarray(beforeEnd, afterEnd)) : [];
    if (!before || !after) return "wanted";
    const lacks = (fields: string[]): boolean => this.#outputs.some((place) => fields[place] === ABSENT_FIELD);
    if (this.shape.key.length === 0 && (lacks(before) || lacks(after))) return "lost";
    const rows = [before, after].map((fields) => (fields.length > 0 ? joinFields(fields) : Buffer.alloc(0)));
    const both = Buffer.concat(rows);
    return { bytes: both, beforeEnd: rows[0]!.length, afterEnd: both.length, partial: partial || lacks(after) };
  }

  /** Computes all that `fill` has wanted, in one round trip. */
  async compute(): Promise<void> {
    const wanted = [...this.#wanted];
    if (wanted.length === 0) return;
    const results = await this.#ask(wanted).catch((error: unknown) =>
      hasState(error, ...EXPRESSION_FAILS) ? [] : Promise.reject(error),
    );
    for (const [index, inputs] of wanted.entries())
      this.#known.set(inputs, results[index]?.map(encodeValue) ?? this.#absent);
    this.#wanted.clear();
  }

  forget(): void {
    this.#known.clear();
  }

  #filled(row: Buffer): string[] | null {
    const fields = splitFields(row);
    const inputs = this.#inputs.map((place) => fields[place]!);
    const isHopeless =
      this.#query === null || inputs.some((each) => each === ABSENT_FIELD || each.startsWith(UNFIT_MARK));
    const outputs = isHopeless ? this.#absent : this.#known.get(inputs.join("\t"));
    if (!outputs) {
      this.#wanted.add(inputs.join("\t"));
      return null;
    }
    for (const [index, place] of this.#outputs.entries()) fields[place] = outputs[index]!;
    return fields;
  }

  async #ask(rows: readonly string[]): Promise<(string | null)[][]> {
    this.#query ??= await this.#readQuery();
    if (this.#query === null) return [];
    return this.control.column(this.#query, [JSON.stringify(rows.map((row) => row.split("\t").map(decodeValue)))]);
  }

  /** Columns are found by their ids, since an expression has the names that they have today. */
  async #readQuery(): Promise<string | null> {
    const present = await this.control.query<PresentColumn>(COLUMNS, [this.shape.id]);
    const find = ({ id, type }: Column) => present.find((column) => column.id === id && column.type === type);
    const [inputs, outputs] = [this.#inputs, this.#outputs].map((places) =>
      places.map((place) => find(this.shape.columns[place]!)),
    );
    // Text that the server does not check could come back with other bytes.
    if (this.control.sendsRawBytes || inputs!.includes(undefined) || outputs!.some((column) => !column?.expression))
      return null;
    return computingQuery(inputs as PresentColumn[], outputs as PresentColumn[]);
  }
}

/** Takes a JSON array of the rows' inputs, and gives an array of text for each. */
function computingQuery(inputs: readonly PresentColumn[], outputs: readonly PresentColumn[]): string {
  const typed = inputs.map(
    ({ name, type, collation }, index) =>
      `cast(texts ->> ${index} as ${type})${collation ? ` collate ${collation}` : ""} as ${identifier(name)}`,
  );
  // `format` prints a value as the log does. A cast to text would not, as for a boolean.
  const printed = outputs.map(
    ({ expression, type }) => `(select case when num_nulls(value) = 0 then format('%s', value) end
      from (select cast(${expression!} as ${type}) as value offset 0) computed)`,
  );
  return `select to_json(array[${printed.join()}])
    from (select ${typed.join()} from json_array_elements($1) texts offset 0) inputs`;
}
