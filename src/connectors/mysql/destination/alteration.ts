import { freeFormerName } from "../../../domain/former-name.ts";
import type { TableChange } from "../../../domain/table-writer.ts";
import type { Column, Target } from "../../../domain/table.ts";
import { parseType } from "../../../values/type.ts";
import { columnList, identifier, literal, qualified } from "../quote.ts";
import { keepingTimes } from "./auto-update.ts";
import { codecFor } from "./codecs.ts";
import { allowingNull, type ColumnAttributes, withDefaultAsExpression } from "./column-attributes.ts";
import { definitions, type Dialect, EXACT_COLLATION, tableKey } from "./column-types.ts";
import { columnOf, type Layout, type LayoutColumn, PRIMARY, uniqueIndexOn } from "./layout.ts";
import { outlastsChange } from "./own-type.ts";

/** Ways to depart from the plain ALTER TABLE, after the server has refused it. */
export interface Fallbacks {
  /** Text is kept outside the row, which would otherwise be too wide. */
  readonly compact: boolean;
  /** A retyped column starts empty, since the server cannot convert its values. The table's next copy fills it. */
  readonly emptyColumns: boolean;
}

/** The one ALTER TABLE that carries out a change. */
interface Alteration {
  readonly clauses: string[];
  /** Statements to follow it. They may be run more than once. */
  readonly afterwards: string[];
  /** The new key has a column whose values the source is about to send again. */
  readonly keyIsNew: boolean;
}

const NO_LITERAL_DEFAULT = /text|blob|json|geom|point|line|polygon|vector/;
const NO_COLUMN = { name: "", collation: null, nullable: true, required: false, generated: false, counts: false };

export function createTable(target: Target, dialect: Dialect, compact: boolean): string {
  const types = definitions(target, dialect, compact);
  const items = target.columns.map(({ name }, place) => `${identifier(name)} ${types[place]}`);
  if (tableKey(target).length > 0) items.push(primaryKey(target));
  else if (target.tenant) items.push(`key (${identifier(target.tenant.column)})`);
  return `create table ${qualified(target)} (${items.join(", ")})
    engine = InnoDB row_format = dynamic collate ${EXACT_COLLATION[dialect.flavor]}`;
}

/** The plan leaves out whatever the table's owner has already done. */
export function planAlteration(
  change: TableChange,
  layout: Layout,
  dialect: Dialect,
  fallbacks: Fallbacks,
  ownAttributes: ColumnAttributes,
): Alteration {
  const { previous, target, created, kept, dropped, leftovers, displaced } = change;
  const [before, now] = [definitions(previous, dialect), definitions(target, dialect)];
  const wanted = definitions(target, dialect, fallbacks.compact);
  const key = keyColumns(target);
  const keyIsNew = key.some(({ id, type }) => previous.columns.find((old) => old.id === id)?.type !== type);
  const clauses = dropped.map(({ name }) => `drop ${identifier(name)}`);
  const plan: Alteration = { clauses, afterwards: [], keyIsNew };

  for (const { name } of displaced) clauses.push(setAside(layout, columnOf(layout, name)!));
  for (const { name } of leftovers) {
    const present = columnOf(layout, name)!;
    if (present.required) clauses.push(nullable(present, name));
  }
  const ours = [...dropped, ...displaced, ...kept.map(({ old }) => old)].map(({ name }) => columnOf(layout, name));
  const staying = kept.flatMap(({ old, column }) => {
    const present = columnOf(layout, old.name);
    return present ? { ...present, name: column.name } : [];
  });
  const times = keepingTimes(qualified(target), staying);
  for (const [place, column] of target.columns.entries()) {
    const old = kept.find((pair) => pair.column === column)?.old;
    const present = columnOf(layout, (old ?? column).name);
    if (!old && (!present || ours.includes(present))) addColumn(plan, target, column, wanted[place]!, dialect, times);
    if (!old || !present) continue;
    const [from, to] = [identifier(present.name), identifier(column.name)];
    const oldDefinition = before[previous.columns.indexOf(old)]!;
    // A new key must fit an index, which the owner's types may not.
    const mayStay = !key.includes(column) || hasSameKey(change);
    // In a table that someone else made, whether a column allows NULL is their choice, and so is a type that suffices.
    const retyped = created
      ? oldDefinition !== now[place]
      : withoutNull(oldDefinition) !== withoutNull(now[place]!) &&
        !(mayStay && outlastsChange(present, [oldDefinition, now[place]!], column.type, dialect));
    const allowsNullNow = !present.nullable && old.notNull && !column.notNull && !key.includes(column);
    // A column that joins the key cannot go on allowing NULL.
    const attributes = present.nullable && key.includes(column) ? undefined : ownAttributes.get(present.name);
    if (retyped && fallbacks.emptyColumns && old.type !== column.type && !key.includes(column)) {
      clauses.push(target.mode === "mirror" ? `drop ${from}` : setAside(layout, present), `add ${to} ${wanted[place]}`);
    } else if (retyped && !present.generated) {
      const ownDefinition =
        attributes !== undefined &&
        withAttributes(wanted[place]!, allowsNullNow ? allowingNull(attributes) : attributes, dialect);
      clauses.push(
        `change ${from} ${to} ${ownDefinition || wanted[place] + (present.counts ? " auto_increment" : "")}`,
      );
    } else if (allowsNullNow) {
      clauses.push(nullable(present, column.name, attributes));
    } else if (old.name !== column.name) {
      clauses.push(`rename column ${from} to ${to}`);
    }
  }
  followKey(plan, change, layout);
  return plan;
}

/** `times` are the assignments that an UPDATE needs to leave the other columns as they are. */
function addColumn(
  plan: Alteration,
  target: Target,
  column: Column,
  definition: string,
  { flavor }: Dialect,
  times: readonly string[],
): void {
  const [table, name] = [qualified(target), identifier(column.name)];
  if (column.fill === undefined) return void plan.clauses.push(`add ${name} ${definition}`);
  const kind = /^\w+/.exec(definition)![0];
  const length = Number(/^\w+\((\d+)/.exec(definition)?.[1] ?? 0);
  const scale = /int|year/.test(kind) ? 0 : /float|double/.test(kind) ? null : 30;
  const codec = codecFor(parseType(column.type, target.types), { ...NO_COLUMN, kind, type: definition, length, scale });
  // A value that the codec cannot store is passed as it is, for the server to refuse.
  const stored = codec.store(column.fill);
  const value = stored === null ? literal(column.fill) : codec.sql(stored);
  // MySQL takes such a default only as an expression, and refuses that while it logs rows.
  if (flavor === "mysql" && NO_LITERAL_DEFAULT.test(kind)) {
    plan.clauses.push(`add ${name} ${definition}`);
    plan.afterwards.push(`update ${table} set ${[`${name} = ${value}`, ...times].join()}`);
  } else {
    const removal = definition.endsWith("not null") ? "drop default" : "set default null";
    plan.clauses.push(`add ${name} ${definition} default ${value}`);
    plan.afterwards.push(`alter table ${table} alter ${name} ${removal}`);
  }
}

/** Changes the primary key to the source's new one, unless the table's owner chose it. */
function followKey({ clauses }: Alteration, change: TableChange, layout: Layout): void {
  if (hasSameKey(change)) return;
  const { previous, target } = change;
  const [before, now] = [keyColumns(previous), keyColumns(target)];
  const hasKey = layout.indexes.some(({ name }) => name === PRIMARY);
  if (hasKey && uniqueIndexOn(layout, before)?.name !== PRIMARY) return;
  if (hasKey) clauses.unshift("drop primary key");
  if (now.length > 0) clauses.push(`add ${primaryKey(target)}`);
}

function hasSameKey({ previous, target }: TableChange): boolean {
  const [before, now] = [previous, target].map((each) => keyColumns(each).map(({ id }) => id));
  return before!.join() === now!.join();
}

function keyColumns(target: Target): Column[] {
  return tableKey(target).map((place) => target.columns[place]!);
}

function primaryKey(target: Target): string {
  return `primary key (${columnList(keyColumns(target).map(({ name }) => name))})`;
}

function withoutNull(definition: string): string {
  return definition.replace(/( not)? null$/, "");
}

function withAttributes(definition: string, attributes: string, { flavor }: Dialect): string {
  const needsExpression = flavor === "mysql" && NO_LITERAL_DEFAULT.test(/^\w+/.exec(definition)![0]);
  return `${withoutNull(definition)} ${needsExpression ? withDefaultAsExpression(attributes) : attributes}`;
}

function setAside(layout: Layout, present: LayoutColumn): string {
  return nullable(
    present,
    freeFormerName(present.name, (name) => columnOf(layout, name)),
  );
}

export function nullable({ name, type, collation }: LayoutColumn, newName: string, attributes = "null"): string {
  return `change ${identifier(name)} ${identifier(newName)} ${type}${collation ? ` collate ${collation}` : ""} ${allowingNull(attributes)}`;
}
