import type { Expression, MysqlColumn } from "../../../domain/mysql-structure.ts";
import type { Column } from "../../../domain/table.ts";
import { isInteger, lengthOf, parseType } from "../../../values/type.ts";
import { identifier, literal, qualified } from "../quote.ts";
import { ignoresCase } from "./caseless.ts";
import { clauseForm, failIfAny, type Form, type Part, type PartKind, type Parts, UNTRANSLATABLE } from "./part.ts";
import type { TableContext } from "./table-context.ts";
import { defaultValue, ifTranslatable } from "./translate.ts";
import { typeOfColumn } from "./values.ts";

const HIGHEST = { smallint: 2n ** 15n - 1n, integer: 2n ** 31n - 1n, bigint: 2n ** 63n - 1n };

/** What one column's definition becomes, apart from its triggers. */
export function addColumnParts(context: TableContext, origin: MysqlColumn, parts: Parts): void {
  const { table } = context;
  const column = context.unchanged(origin.name);
  if (!column || !context.isMirror) {
    const { nullable, counts, onUpdate, generated, labels, range } = origin;
    const hasRules = !nullable || counts || (origin.default ?? onUpdate ?? generated ?? labels ?? range) !== undefined;
    if (hasRules) parts.leaveOut("column", table, origin, "A mapping changes the column or its table's rows.");
    return;
  }
  const name = identifier(column.name);
  const add = (kind: PartKind, form: Form, lacking?: string): void =>
    parts.add({ kind, table, name: column.name, origin, forms: [form] }, lacking);

  if (context.becomesCitext(origin.name)) {
    const form = clauseForm(`alter ${name} type ${context.citext}`, { printed: "" });
    add("column type", form, "The key stays case-sensitive, since Postgres takes two of its values for the same.");
  } else if (ignoresCase(column) && context.citext === null) {
    parts.leaveOut("column type", table, origin, "Look-ups do not ignore case, since the destination lacks citext.");
  }

  if (!origin.nullable) {
    const forms = [clauseForm(`alter ${name} set not null`, { printed: "" })] as const;
    const mend = mendNotNull(qualified(table.target), column, isZeroDate(origin.default, column));
    parts.add(
      { kind: "not null", table, name: column.name, origin, forms, mend },
      "Some rows hold NULL for a date that Postgres lacks.",
    );
  }
  const { default: written } = origin;
  if (!isZeroDate(written, column)) {
    const value = written && context.asTyped(origin.name) && ifTranslatable(() => defaultValue(written, column));
    if (value) add("default", clauseForm(`alter ${name} set default ${value}`));
    else if (written) parts.leaveOut("default", table, origin, UNTRANSLATABLE);
  } else if (!origin.nullable) {
    add("default", zeroDefaultForm(column), "The column holds NULL for the zero date, so an insert gets NULL too.");
  }

  if (origin.counts) add("counter", counterForm(context, column));
  addTypeCheck(context, origin, parts);
  if (origin.comment)
    add(
      "column comment",
      commentForm((on) => `column ${on}.${name}`, origin.comment),
    );
}

export function commentForm(subject: (table: string) => string, comment: string): Form {
  const text = comment.replaceAll("\0", "");
  return { sql: (table) => `comment on ${subject(table)} is ${literal(text)}`, printed: text };
}

/** The second form holds for new rows only. MySQL can be made to let in rows that break a rule. */
export function constraintForms(clause: string, printed?: string): Part["forms"] {
  const shortfall = "Some of the source's rows break it, so it is NOT VALID. It holds for new rows.";
  return [
    clauseForm(clause, printed === undefined ? {} : { printed }),
    clauseForm(`${clause} not valid`, { shortfall }),
  ];
}

function isDate(column: Column): boolean {
  return ["date", "datetime"].includes(typeOfColumn(column));
}

/** Postgres lacks a date whose year, month or day alone is zero too. */
function isZeroDate(value: Expression | undefined, column: Column): boolean {
  return isDate(column) && value?.kind === "string" && /^(0000-|\d{4}-00-|\d{4}-\d\d-00)/.test(value.value);
}

/** It stands for the zero date. It is the earliest that MySQL's type holds, so that a reverse pipeline can write it. */
function earliestDate(column: Column): string {
  return parseType(column.type).kind === "timestamptz" ? "1970-01-01 00:00:01+00" : "0001-01-01";
}

/** Without the default, an insert that leaves the column out would fail from then on. */
function mendNotNull(table: string, column: Column, hasZeroDefault: boolean): string {
  const [name, earliest] = [identifier(column.name), literal(earliestDate(column))];
  const filling = isDate(column) ? `update ${table} set ${name} = ${earliest} where ${name} is null; ` : "";
  const withDefault = hasZeroDefault ? `, alter ${name} set default ${earliest}` : "";
  return `${filling}alter table ${table} alter ${name} set not null${withDefault};`;
}

/** A column that refuses NULL needs a real date. The statement fails where it has NULLs for zero dates already. */
function zeroDefaultForm(column: Column): Form {
  const name = identifier(column.name);
  const earliest = earliestDate(column);
  return {
    sql: (table) =>
      `${failIfAny(table, `${name} is null`)}; alter table ${table} alter ${name} set default ${literal(earliest)}`,
    shortfall: `Postgres has no zero date, so the default is ${earliest}.`,
  };
}

/** What MySQL's type demands, and Postgres's does not. */
function addTypeCheck(context: TableContext, origin: MysqlColumn, parts: Parts): void {
  const { table, names } = context;
  const { labels, range } = origin;
  const column = context.asTyped(origin.name);
  if (labels?.values === null) parts.leaveOut("check", table, origin, "The catalog does not show its labels exactly.");
  if (!column) return;
  const name = identifier(column.name);
  const add = (suffix: string, condition: string): void => {
    const constraint = names.constraints.take(`${origin.name}_${suffix}`, table.target.name);
    const forms = constraintForms(`add constraint ${identifier(constraint)} check (${condition})`);
    parts.add({ kind: "check", table, name: constraint, origin, forms });
  };

  const list = labels?.values?.map(literal).join(", ");
  if (list) add("labels", labels!.several ? `string_to_array(${name}, ',') <@ array[${list}]` : `${name} in (${list})`);
  if (range)
    add("range", range.most ? `${name} between ${range.least} and ${range.most}` : `${name} >= ${range.least}`);
  // citext has no length of its own.
  const length = lengthOf(parseType(column.type));
  if (length !== undefined && context.becomesCitext(origin.name)) add("length", `length(${name}::text) <= ${length}`);
}

/** An identity can only be an integer, so a BIGINT UNSIGNED takes its values from a sequence. */
function counterForm(context: TableContext, column: Column): Form {
  const { target, nextValue } = context.table;
  const name = identifier(column.name);
  const type = parseType(context.typeOf(column));
  const sequence = qualified({
    schema: target.schema,
    name: context.names.relations.take("seq", `${target.name}_${column.name}`),
  });
  const highest = HIGHEST[isInteger(type) ? type.kind : "bigint"];
  const next = `least(greatest(${nextValue}, max(${name})::numeric + 1), ${highest})::bigint`;
  const statements = (table: string): string[] => [
    ...(isInteger(type)
      ? [`alter table ${table} alter ${name} add generated by default as identity (sequence name ${sequence})`]
      : [
          `create sequence ${sequence} owned by ${table}.${name}`,
          `alter table ${table} alter ${name} set default nextval(${literal(sequence)})`,
        ]),
    `select setval(${literal(sequence)}, ${next}, false) from ${table}`,
  ];
  return { sql: (table) => statements(table).join("; "), printed: "" };
}
