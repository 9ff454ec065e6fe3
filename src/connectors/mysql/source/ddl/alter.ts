import { type Definition, type Field, fieldKeepsValues, sameName, typeOf } from "../definition.ts";
import { type ColumnClause, type Defaults, readColumn, readTextOption, TEXT_OPTIONS, withDefaults } from "./column.ts";
import { fillOf } from "./fill.ts";
import { type Dialect, isStrict, MODE, type Tokens } from "./tokens.ts";

export interface Altered {
  readonly definition: Definition;
  readonly nextId: number;
  /** By the id of each added field, its value in the rows that already existed. */
  readonly fills: ReadonlyMap<number, string>;
  /** The existing rows are unchanged, apart from the fills. If false, only the fields' names and ids can be trusted. */
  readonly exact: boolean;
}

export const NOT_A_COLUMN = [
  "index",
  "key",
  "unique",
  "fulltext",
  "spatial",
  "vector index",
  "constraint",
  "foreign key",
  "check",
  "partition",
];
/** Clauses that leave columns and rows alone. */
const HARMLESS = [
  "algorithm",
  "lock",
  "force",
  "comment",
  "auto_increment",
  "row_format",
  "key_block_size",
  "order by",
  "stats_persistent",
  "stats_auto_recalc",
  "stats_sample_pages",
  "compression",
  "encryption",
  "page_compressed",
  "enable keys",
  "disable keys",
  "with validation",
  "without validation",
  "rename",
  "remove partitioning",
  "partition by",
  "coalesce",
  "rebuild",
  "optimize",
  "analyze",
  "check partition",
  "tablespace",
];

/** Applies the clauses of an ALTER TABLE to a definition. Renaming the table is left to the caller. */
export function alterTable(before: Definition, nextId: number, clauses: readonly Tokens[]): Altered {
  const alteration = new Alteration(before, nextId);
  // Options come first, because a new default character set also applies to the columns of the same statement.
  const options = clauses.filter((clause) => clause.sees("default", "engine", ...TEXT_OPTIONS));
  for (const clause of options) alteration.options(clause);
  for (const clause of clauses) if (!options.includes(clause)) alteration.clause(clause);
  return alteration.finish();
}

/** As on the server, each clause finds a column by its name before the statement, so two columns can swap names. */
class Alteration {
  #exact = true;
  #defaults: Defaults;
  readonly #fills = new Map<number, string>();
  /** The new form of each changed field, by id. Null means that it is dropped. */
  readonly #changed = new Map<number, Field | null>();
  readonly #placed: { readonly field: Field; readonly after: ColumnClause["after"] }[] = [];

  constructor(
    private readonly before: Definition,
    private nextId: number,
  ) {
    this.#defaults = { charset: before.charset, collation: before.collation };
  }

  options(tokens: Tokens): void {
    let text: Partial<Defaults> = {};
    while (!tokens.done) {
      if (tokens.sees(...TEXT_OPTIONS)) text = readTextOption(tokens, text);
      else if (tokens.take("engine =", "engine")) this.#require(sameName(tokens.name(), this.before.engine));
      else tokens.next();
    }
    this.#defaults = withDefaults(text, this.#defaults, tokens);
  }

  clause(tokens: Tokens): void {
    if (tokens.take("add")) this.#add(tokens);
    else if (tokens.take("drop")) this.#drop(tokens);
    else if (tokens.sees("modify", "change")) this.#change(tokens);
    else if (tokens.take("rename column")) this.#rename(tokens);
    else if (tokens.take("alter column", "alter")) this.#changeDefault(tokens);
    // Reorganizing LIST partitions drops the rows of any value that is left out. RANGE partitions cannot lose rows.
    else if (tokens.take("reorganize")) this.#require(tokens.has("values less than"));
    else this.#require(tokens.sees(...HARMLESS) && !tokens.has("engine", "system versioning", ...TEXT_OPTIONS));
  }

  finish(): Altered {
    const { before } = this;
    let fields = before.fields.flatMap((field) =>
      this.#changed.has(field.id) ? (this.#changed.get(field.id) ?? []) : field,
    );
    for (const { field, after } of this.#placed) {
      fields = fields.filter(({ id }) => id !== field.id);
      const previous = after ? fields.findIndex(({ name }) => sameName(name, after)) : -1;
      fields.splice(after === undefined ? fields.length : previous + 1, 0, field);
    }
    const key = before.key.filter((id) => fields.some((field) => field.id === id));
    const names = new Set(fields.map(({ name }) => name.toLowerCase()));
    this.#require(key.length === before.key.length && names.size === fields.length);
    const definition = { ...before, ...this.#defaults, fields, key };
    return { definition, nextId: this.nextId, fills: this.#fills, exact: this.#exact };
  }

  /** Marks the result as inexact unless `condition` holds. */
  #require(condition: boolean): void {
    this.#exact &&= condition;
  }

  /** Looks up the column named next. If it does not exist, the result is inexact, unless the clause says IF EXISTS. */
  #existing(tokens: Tokens, take: boolean): Field | undefined {
    const optional = tokens.take("if exists");
    const name = (take ? tokens.next() : tokens.peek())?.text ?? "";
    const field = this.before.fields.find((each) => sameName(each.name, name));
    this.#require(field !== undefined || optional !== undefined);
    return field;
  }

  #add(tokens: Tokens): void {
    if (tokens.sees("primary key", "system versioning", "period for", ...NOT_A_COLUMN))
      return this.#require(!tokens.has("primary key", "system versioning", "period for"));
    tokens.take("column");
    const optional = tokens.take("if not exists");
    for (const item of tokens.group()?.list() ?? [tokens]) {
      if (item.sees("primary key", ...NOT_A_COLUMN)) {
        this.#add(item);
        continue;
      }
      const column = readColumn(item, this.#defaults);
      const sameNamed = this.before.fields.find(({ name }) => sameName(name, column.field.name));
      if (sameNamed && optional) continue;
      const field = { id: this.nextId++, ...column.field };
      const fill = fillOf(column);
      // If it replaces a column of the same name, the fill would bypass any transform that a mapping has for it.
      this.#require(!column.unrecognized && fill !== undefined && !sameNamed);
      if (typeof fill === "string") this.#fills.set(field.id, fill);
      this.#placed.push({ field, after: column.after });
    }
  }

  #drop(tokens: Tokens): void {
    if (tokens.sees("primary key", "system versioning", "period for", "partition")) return this.#require(false);
    if (tokens.take(...NOT_A_COLUMN)) return this.#require(!sameName(tokens.name(), "primary"));
    tokens.take("column");
    const field = this.#existing(tokens, true);
    if (field) this.#changed.set(field.id, null);
  }

  /** In MariaDB this can name a column that the same statement adds, and change its fill. That result is inexact. */
  #changeDefault(tokens: Tokens): void {
    tokens.take("if exists");
    if (tokens.has("default")) this.#existing(tokens, true);
  }

  #rename(tokens: Tokens): void {
    const field = this.#existing(tokens, true);
    tokens.take("to");
    if (field) this.#changed.set(field.id, { ...field, name: tokens.name() });
  }

  #change(tokens: Tokens): void {
    const renames = tokens.take("modify", "change") === "change";
    tokens.take("column");
    const old = this.#existing(tokens, renames);
    if (!old) return;
    const column = readColumn(tokens, this.#defaults);
    const inKey = this.before.key.includes(old.id);
    const field = { id: old.id, ...column.field, ...(inKey && { nullable: false }) };
    // A new type can change a generated value: an expression can tell 1.5 from 1.500, or use an ENUM's number.
    const recomputes = field.type !== old.type && this.before.fields.some(({ generated }) => generated);
    const rewritten = recomputes || mayRewrite(old, column, tokens.dialect);
    this.#require(!column.unrecognized && !rewritten && fieldKeepsValues(old, field, inKey));
    this.#changed.set(old.id, field);
    if (column.after !== undefined) this.#placed.push({ field, after: column.after });
  }
}

/** Whether the server may change values although the new type could hold them. */
function mayRewrite(old: Field, { field, implicitNotNull }: ColumnClause, dialect: Dialect): boolean {
  // Generated values may be computed again, and a column that becomes AUTO_INCREMENT has its zeros replaced by numbers.
  if (field.generated || old.generated || (field.counts && !old.counts)) return true;
  const { name, family } = typeOf(old);
  // A strict mode refuses NOT NULL if there are NULLs. A non-strict one replaces them, as any does in a TIMESTAMP.
  if (old.nullable && (!field.nullable || implicitNotNull) && (!isStrict(dialect) || family === "timestamp"))
    return true;
  if (field.type === old.type) return false;
  // PAD_CHAR_TO_FULL_LENGTH keeps a CHAR's padding, and a non-strict mode turns the dates that it disallows into zeros.
  return name === "char" ? (dialect.mode & MODE.padsChar) !== 0 : family === "datetime" && !isStrict(dialect);
}
