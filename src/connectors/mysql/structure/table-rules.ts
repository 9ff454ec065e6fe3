import type {
  Expression,
  KeyAction,
  MysqlCheck,
  MysqlColumn,
  MysqlForeignKey,
  MysqlIndex,
  MysqlTableRules,
} from "../../../domain/mysql-structure.ts";
import type { ColumnType } from "../source/column-type.ts";
import { type Dialect, Tokens } from "../source/ddl/tokens.ts";
import { type Definition, type Field, mayMaskCharacters, typeOf } from "../source/definition.ts";
import { readExpression, readOperand } from "./expression.ts";

type Rules = { -readonly [Name in Exclude<keyof MysqlTableRules, "comment">]: MysqlTableRules[Name][number][] };

/** A name or a string may hold a line break, so those are matched first. */
const LINE = /(?:`[^`]*`|'(?:[^'\\]|\\.)*'|[^\n])+/gs;

/** `sql` is the table's SHOW CREATE TABLE, which has a line for each column, index and constraint. */
export function readTableRules(definition: Definition, sql: string, server: Dialect): MysqlTableRules {
  const dialect = { ...server, database: definition.schema, mode: 0 };
  const lines = sql.match(LINE)!.slice(1);
  const end = lines.findIndex((line) => line.startsWith(")"));
  const rules: Rules = { columns: [], indexes: [], checks: [], foreignKeys: [], others: [] };
  for (const line of lines.slice(0, end)) {
    const text = line.trim().replace(/,$/, "");
    const tokens = Tokens.of(text, dialect);
    if (tokens.peek()?.kind === "name") addColumn(rules, definition.fields[rules.columns.length]!, tokens, text);
    else if (tokens.take("constraint")) addConstraint(rules, tokens, text);
    else addIndex(rules, tokens, text);
  }
  const partitions = lines.slice(end + 1).join("\n");
  if (partitions) rules.others.push({ kind: "partitioning", name: "partitions", text: partitions.trim() });
  const options = Tokens.of(lines[end]!, dialect);
  return { ...rules, comment: options.skipPast("comment =") ? options.name() : "" };
}

function addColumn(rules: Rules, field: Field, tokens: Tokens, text: string): void {
  const { name, nullable } = field;
  const type = typeOf(field);
  const clauses: { -readonly [Name in keyof MysqlColumn]?: MysqlColumn[Name] } = {};
  while (!tokens.done) {
    if (tokens.take("default")) clauses.default = readOperand(tokens);
    else if (tokens.take("on update")) clauses.onUpdate = readOperand(tokens);
    else if (tokens.take("generated always as")) clauses.generated = certain(readOperand(tokens), tokens.dialect);
    else if (tokens.take("comment")) clauses.comment = tokens.name();
    else if (tokens.take("check")) {
      const condition = certain(readOperand(tokens), tokens.dialect);
      // That of MariaDB's JSON type is part of the column's type in the table's shape.
      if (!field.checkedJson) rules.checks.push({ name: `${name}_check`, text, condition });
    } else if (!tokens.group()) tokens.next();
  }
  if (clauses.default?.kind === "call") clauses.default = certain(clauses.default, tokens.dialect);
  if (clauses.default?.kind === "null") delete clauses.default;

  if (type.family === "enum" || type.family === "set") {
    const isMasked = mayMaskCharacters(field) && type.labels.some((label) => label.includes("?"));
    clauses.labels = { several: type.family === "set", values: isMasked ? null : type.labels };
    // Even in a strict mode, such a column defaults to its first label.
    if (type.family === "enum" && !nullable && !field.generated)
      clauses.default ??= isMasked ? { kind: "unknown" } : { kind: "string", value: type.labels[0]! };
  }
  rules.columns.push({
    name,
    text,
    nullable,
    counts: field.counts ?? false,
    comment: "",
    ...clauses,
    ...rangeOf(type),
  });
}

function rangeOf({ family, size, unsigned }: ColumnType): Pick<MysqlColumn, "range"> {
  if (family !== "integer") return unsigned && family !== "year" ? { range: { least: "0", most: null } } : {};
  const values = 2n ** BigInt(8 * size);
  if (unsigned) return { range: { least: "0", most: String(values - 1n) } };
  // TINYINT and MEDIUMINT get wider types.
  return size % 2 === 1 ? { range: { least: String(-values / 2n), most: String(values / 2n - 1n) } } : {};
}

function addConstraint(rules: Rules, tokens: Tokens, text: string): void {
  const name = tokens.name();
  if (tokens.take("foreign key")) return void rules.foreignKeys.push({ name, text, ...readReference(tokens) });
  const check: MysqlCheck | null = tokens.take("check")
    ? { name, text, condition: certain(readOperand(tokens), tokens.dialect) }
    : null;
  // What follows a check is NOT ENFORCED.
  if (check && tokens.done) rules.checks.push(check);
  else rules.others.push({ kind: "check", name, text });
}

function readReference(tokens: Tokens): Omit<MysqlForeignKey, "name" | "text"> {
  const names = (): string[] => tokens.groupItems().map((part) => part.name());
  const columns = names();
  tokens.take("references");
  const [parent, parentColumns] = [tokens.table(), names()];
  // InnoDB checks at once under NO ACTION too, and has no SET DEFAULT.
  const action = (event: string): KeyAction =>
    (["cascade", "set null"] as const).find((each) => tokens.has(`on ${event} ${each}`)) ?? "restrict";
  return { columns, parent, parentColumns, onDelete: action("delete"), onUpdate: action("update") };
}

function addIndex(rules: Rules, tokens: Tokens, text: string): void {
  const kind = tokens.take("primary key", "unique key", "key");
  if (!kind) {
    const first = tokens.name().toLowerCase();
    const isIndex = tokens.take("key", "for") === "key";
    return void rules.others.push({ kind: isIndex ? `${first} index` : first, name: tokens.name(), text });
  }
  const primary = kind === "primary key";
  const name = primary ? "primary" : tokens.name();
  const parts = tokens.groupItems().map(readIndexPart);
  const comment = tokens.skipPast("comment") ? tokens.name() : "";
  rules.indexes.push({ name, text, primary, unique: kind !== "key", comment, parts });
}

function readIndexPart(tokens: Tokens): MysqlIndex["parts"][number] {
  const value = tokens.sees("(") ? readExpression(tokens.group()) : readOperand(tokens);
  const prefix = Number(tokens.group()?.name());
  const descending = tokens.take("desc") !== undefined;
  // MariaDB's WITHOUT OVERLAPS would follow.
  return { value: tokens.done ? value : { kind: "unknown" }, descending, ...(prefix > 0 && { prefix }) };
}

/** MariaDB prints an emoji as a question mark. In a regular expression, one is taken to be the quantifier. */
function certain(expression: Expression, dialect: Dialect): Expression {
  if (!dialect.mariadb) return expression;
  if (expression.kind === "string" && expression.value.includes("?")) return { kind: "unknown" };
  if (expression.kind !== "call" || expression.name === "regexp") return expression;
  return { ...expression, args: expression.args.map((arg) => certain(arg, dialect)) };
}
