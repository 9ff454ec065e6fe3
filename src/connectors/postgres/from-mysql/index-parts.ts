import type { MysqlIndex } from "../../../domain/mysql-structure.ts";
import { lengthOf, parseType } from "../../../values/type.ts";
import { identifier, qualified } from "../quote.ts";
import { collationIgnoresCase, ignoresCase } from "./caseless.ts";
import { commentForm } from "./column-parts.ts";
import { type Form, type Part, type Parts, UNTRANSLATABLE } from "./part.ts";
import type { TableContext } from "./table-context.ts";
import { columnsIn, ifTranslatable, translate } from "./translate.ts";
import { refuse, typeOfColumn } from "./values.ts";

/** An entry of Postgres's B-tree holds 2,704 bytes, and a character takes up to four. */
const MOST_BYTES = 2600;
const CHARACTER_BYTES = 4;
const NOT_UNIQUE = "It is not unique, since Postgres takes two of the source's values for the same.";

/** One part of an index, as SQL. */
interface Key {
  /** What a query compares. */
  readonly whole: string;
  /** What must be distinct in a unique index: a prefix, or a form that ignores case. */
  readonly distinct: string;
  /** As `distinct`, but telling case apart. */
  readonly exact: string;
  /** As `distinct`, but short however long the value is. */
  readonly hashed: string;
  /** The first so many bytes of it. */
  readonly start: (bytes: number) => string;
  /** The most that `whole` and `distinct` take. Zero for a type of fixed size. */
  readonly bytes: number;
  readonly distinctBytes: number;
  readonly order: string;
}

/** The indexes that Postgres's primary key does not stand for. */
export function otherIndexes(context: TableContext, onlyPlain: boolean): MysqlIndex[] {
  const { indexes, source, target } = context.table;
  const key = source.primaryKey.map((place) => source.columns[place]!.name).join("\0");
  const own = indexes.find(
    ({ unique, parts }) => unique && parts.flatMap(({ value }) => columnsIn(value)).join("\0") === key,
  );
  if (!own || target.primaryKey.length === 0) return [...indexes];
  const keys = onlyPlain ? null : keysOf(context, own);
  const isStricter = isUnique(context, own) && keys?.some(({ whole, distinct }) => whole !== distinct);
  return indexes.filter((index) => index !== own || isStricter);
}

/** `sharesName` says that another index of the schema has this one's name, as MySQL allows. */
export function addIndexParts(
  context: TableContext,
  origin: MysqlIndex,
  { onlyPlain, sharesName }: { readonly onlyPlain: boolean; readonly sharesName: boolean },
  parts: Parts,
): void {
  const { table, names } = context;
  const keys = keysOf(context, origin);
  if (!keys) return parts.leaveOut("index", table, origin, UNTRANSLATABLE);
  const unique = !onlyPlain && isUnique(context, origin);
  if (origin.unique && !unique && !onlyPlain)
    parts.leaveOut(
      "index",
      table,
      origin,
      "It is not unique, since a mapping changes its columns or its table's rows.",
    );

  const isTaken = sharesName || origin.primary || names.relations.has(origin.name);
  const name = names.relations.take(origin.name, isTaken ? table.target.name : undefined);
  parts.add({ kind: "index", table, name, origin, forms: (unique ? uniqueForms : plainForms)(name, keys) });
  if (origin.comment && !onlyPlain) {
    const form = commentForm(() => `index ${qualified({ schema: table.target.schema, name })}`, origin.comment);
    parts.add({ kind: "index comment", table, name, origin, forms: [form] });
  }

  // An index on expressions or hashes serves no look-up by the columns, and no foreign key.
  const isIndirect = keys.some(
    ({ whole, distinct, distinctBytes }) => whole !== distinct || distinctBytes === Infinity,
  );
  if (!unique || !isIndirect || origin.primary) return;
  const lookup = names.relations.take("lookup", name);
  const plain = plainForms(lookup, keys);
  const forms: Part["forms"] = fits(keys)
    ? [indexForm(lookup, "unique index", keys, (key) => key.whole), { ...plain[0], shortfall: NOT_UNIQUE }]
    : plain;
  parts.add({ kind: "index", table, name: lookup, origin, forms });
}

function isUnique(context: TableContext, { unique, parts }: MysqlIndex): boolean {
  return unique && context.isMirror && parts.flatMap(({ value }) => columnsIn(value)).every(context.unchanged);
}

function uniqueForms(name: string, keys: readonly Key[]): Part["forms"] {
  const form = (sql: (key: Key) => string): Form => indexForm(name, "unique index", keys, sql);
  const hashed = form((key) => key.hashed);
  const isBounded = keys.every(({ distinctBytes }) => distinctBytes < Infinity);
  const whole = isBounded ? form((key) => key.distinct) : hashed;
  const weaker = [
    { ...hashed, shortfall: "Some values are too long for a B-tree, so it is on their hashes, and serves no query." },
    {
      ...form((key) => (key.distinctBytes < Infinity ? key.exact : `(md5(${key.exact}))`)),
      shortfall: "It tells case apart, since Postgres takes two of the source's values for the same.",
    },
    { ...plainForms(name, keys).at(-1)!, shortfall: NOT_UNIQUE },
  ];
  return [whole, ...weaker.filter(({ sql }) => sql("") !== whole.sql(""))];
}

/** Queries compare whole columns, so those are indexed wherever they fit, whatever prefix MySQL has. */
function plainForms(name: string, keys: readonly Key[]): Part["forms"] {
  const whole = indexForm(name, "index", keys, (key) => key.whole);
  if (fits(keys)) return [whole];
  const share = MOST_BYTES / keys.filter(({ bytes }) => bytes > 0).length;
  const long: Form =
    keys.length === 1
      ? { sql: (table) => `create index ${identifier(name)} on ${table} using hash (${keys[0]!.whole})` }
      : indexForm(name, "index", keys, (key) => (key.bytes > share ? key.start(share) : key.whole));
  // Where MySQL indexes whole values, they have at most 3,072 bytes, and nearly always fit.
  if (keys.some(({ bytes, distinctBytes }) => bytes > distinctBytes || bytes === Infinity)) return [long];
  return [whole, { ...long, shortfall: "Some values are too long for a B-tree, so it does not serve every query." }];
}

function fits(keys: readonly Key[]): boolean {
  return keys.reduce((sum, { bytes }) => sum + bytes, 0) <= MOST_BYTES;
}

function indexForm(name: string, what: string, keys: readonly Key[], sql: (key: Key) => string): Form {
  const list = keys.map((key) => sql(key) + key.order).join(", ");
  return { sql: (table) => `create ${what} ${identifier(name)} on ${table} (${list})` };
}

function keysOf(context: TableContext, { parts }: MysqlIndex): Key[] | null {
  return ifTranslatable(() =>
    parts.map(({ value, prefix, descending }): Key => {
      const order = descending ? " desc" : "";
      if (value.kind === "column") return { ...columnKey(context, value.name, prefix), order };
      const { sql, collation } = translate(value, context.asTyped);
      const whole = `(${sql})`;
      const lowers =
        collationIgnoresCase(collation) && !(value.kind === "call" && /^(?:lower|upper)$/.test(value.name));
      const distinct = lowers ? `(lower(${sql}))` : whole;
      return { whole, distinct, exact: whole, hashed: distinct, start: () => whole, bytes: 0, distinctBytes: 0, order };
    }),
  );
}

function columnKey(context: TableContext, sourceName: string, prefix: number | undefined): Omit<Key, "order"> {
  const column = context.shown(sourceName) ?? refuse();
  const name = identifier(column.name);
  const type = context.asTyped(sourceName) || !column.native ? typeOfColumn(column) : "other";
  if (type !== "text" && type !== "json" && type !== "bytes")
    return { whole: name, distinct: name, exact: name, hashed: name, start: () => name, bytes: 0, distinctBytes: 0 };

  const width = type === "bytes" ? 1 : CHARACTER_BYTES;
  const declared = lengthOf(parseType(column.type)) ?? /^(?:var)?binary\((\d+)/.exec(column.native?.type ?? "")?.[1];
  const bytes = column.native?.type.startsWith("enum") ? 255 : Number(declared ?? Infinity) * width;
  const first = (length: number): string => `(substr(${name}${type === "bytes" ? "" : "::text"}, 1, ${length}))`;
  const whole = type === "json" ? `(${name}::text)` : name;
  const isCitext = context.becomesCitext(sourceName);
  const exact = prefix ? first(prefix) : isCitext ? `(${name}::text collate "C")` : whole;
  const folded = ignoresCase(column) ? `(lower(${prefix ? first(prefix) : `${name}::text`}))` : exact;
  return {
    whole,
    distinct: isCitext && !prefix ? whole : folded,
    exact,
    hashed: `(md5(${folded}))`,
    start: (most) => first(Math.floor(most / width)),
    bytes,
    distinctBytes: prefix ? prefix * width : bytes,
  };
}
