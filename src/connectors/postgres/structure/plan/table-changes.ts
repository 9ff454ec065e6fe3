import { isFormer } from "../../../../domain/former-name.ts";
import { formatTableName } from "../../../../domain/table-name.ts";
import { identifier, literal, qualified } from "../../quote.ts";
import type { CheckFacts, ColumnFacts, Relation, TypeFacts } from "../read/facts.ts";
import type { Structure } from "../read/structure.ts";
import type { Comparison } from "./comparison.ts";

/** The statements that alter a table or a domain where it stands. */
export interface Alterations {
  /** Ahead of all that is made. */
  readonly first: string[];
  /** At the object's own place in the order. */
  readonly inPlace: string[];
  /** Once the sequences and functions exist that they may name. */
  readonly last: string[];
  /** These read every row, so they run beside each other. */
  readonly validations: string[];
  /** A column's type changes, which no view, rule, trigger or policy on the table may see. */
  retypes: boolean;
}

type Same = Comparison["same"];

const STORAGE = { p: "PLAIN", e: "EXTERNAL", m: "MAIN", x: "EXTENDED" };
const COMPRESSION = { "": "default", p: "pglz", l: "lz4" };
const IDENTITY: Readonly<Record<string, string>> = { d: "DEFAULT", f: "FULL", n: "NOTHING" };

function none(): Alterations {
  return { first: [], inPlace: [], last: [], validations: [], retypes: false };
}

export function isEmpty({ first, inPlace, last, validations }: Alterations): boolean {
  return first.length + inPlace.length + last.length + validations.length === 0;
}

export function columnIn({ columns }: Relation, name: string): ColumnFacts | undefined {
  return columns.find((column) => column.name === name);
}

function ownersColumns(comparison: Comparison, wanted: Relation, present: Relation): ColumnFacts[] {
  const leftovers = comparison.claimOf(comparison.destination.rootOf(present))?.leftovers ?? [];
  return present.columns.filter(
    ({ name, inherited }) =>
      !inherited && !columnIn(wanted, name) && !isFormer(name) && !leftovers.some((each) => each.name === name),
  );
}

function ownersChecks(comparison: Comparison, wanted: Relation, present: Relation): CheckFacts[] {
  return present.checks.filter(
    (check) =>
      check.local &&
      !wanted.checks.some(({ name, definition }) => name === check.name || definition === check.definition) &&
      !comparison.origins.hasCarriedCheck(present, check),
  );
}

/** The statements that would drop the columns and checks that the destination's owner has added. They are never run. */
export function ownersAdditions(comparison: Comparison, wanted: Relation, present: Relation): string[] {
  const drop = (what: string, name: string): string =>
    `ALTER TABLE ${qualified(present)} DROP ${what} ${identifier(name)};`;
  return [
    ...ownersChecks(comparison, wanted, present).map(({ name }) => drop("CONSTRAINT", name)),
    ...ownersColumns(comparison, wanted, present).map(({ name }) => drop("COLUMN", name)),
  ];
}

/** Null if no ALTER TABLE can do it, so that the table must be made again and its rows moved. */
export function alterTable(comparison: Comparison, wanted: Relation, present: Relation): Alterations | null {
  if (!hasSameFrame(comparison, wanted, present)) return null;
  const changes = none();
  const table = `ALTER TABLE ${qualified(wanted)}`;
  const only = `ALTER TABLE ONLY ${qualified(wanted)}`;
  const kept = ownersChecks(comparison, wanted, present);
  const checks = present.checks.filter((check) => !kept.includes(check));
  alterChecks(changes, table, wanted.checks, checks, comparison.same);
  const owners = ownersColumns(comparison, wanted, present);
  for (const column of present.columns) {
    const twin = columnIn(wanted, column.name);
    if (twin) alterColumn(changes, wanted, twin, column, comparison.same);
    else if (!column.inherited && !owners.includes(column))
      changes.first.push(`${table} DROP COLUMN ${identifier(column.name)}`);
  }
  changes.inPlace.push(...alterOptions(only, wanted.options, present.options));
  if (wanted.unlogged !== present.unlogged && wanted.kind === "r")
    changes.inPlace.push(`${table} SET ${wanted.unlogged ? "UNLOGGED" : "LOGGED"}`);
  // An identity that is an index comes with that index's statement.
  if (wanted.identity !== present.identity && wanted.identity !== "i")
    changes.inPlace.push(`${only} REPLICA IDENTITY ${IDENTITY[wanted.identity]}`);
  if (wanted.forcesRowSecurity !== present.forcesRowSecurity)
    changes.last.push(`${only} ${wanted.forcesRowSecurity ? "" : "NO "}FORCE ROW LEVEL SECURITY`);
  return changes;
}

/** Null if the domain must be made again. */
export function alterDomain(wanted: TypeFacts, present: TypeFacts, same: Same): Alterations | null {
  if (wanted.base !== present.base) return null;
  const changes = none();
  const domain = `ALTER DOMAIN ${wanted.name}`;
  alterChecks(changes, domain, wanted.checks, present.checks, same);
  alterDefault(changes, domain, wanted.default, present.default, same);
  if (wanted.notNull !== present.notNull) changes.last.push(`${domain} ${wanted.notNull ? "SET" : "DROP"} NOT NULL`);
  return changes;
}

/** Whether all is the same that a table is given when it is created, and keeps. */
function hasSameFrame({ source, destination, same }: Comparison, wanted: Relation, present: Relation): boolean {
  const parents = (structure: Structure, { parents: oids }: Relation): string =>
    oids.map((oid) => formatTableName(structure.relation(oid) ?? wanted)).join();
  // pg_dump lists every column of a partition. Any other table gets those that it inherits in its parents' order.
  const isOrdered = (name: string): boolean =>
    [wanted, present].every((table) => {
      const column = columnIn(table, name);
      return column && (wanted.bound !== null || !column.inherited);
    });
  const order = ({ columns }: Relation): string => JSON.stringify(columns.map(({ name }) => name).filter(isOrdered));
  return (
    wanted.kind === present.kind &&
    wanted.fixed === present.fixed &&
    same(wanted.partitionKey, present.partitionKey) &&
    same(wanted.bound, present.bound) &&
    parents(source, wanted) === parents(destination, present) &&
    order(wanted) === order(present) &&
    wanted.columns.every(({ name, generated, expression, inherited }) => {
      const twin = columnIn(present, name);
      if (!twin) return inherited;
      return twin.generated === generated && (generated === "" || same(expression, twin.expression));
    })
  );
}

function alterColumn(
  changes: Alterations,
  table: Relation,
  wanted: ColumnFacts,
  present: ColumnFacts,
  same: Same,
): void {
  const name = identifier(wanted.name);
  const everywhere = `ALTER TABLE ${qualified(table)} ALTER COLUMN ${name}`;
  const here = `ALTER TABLE ONLY ${qualified(table)} ALTER COLUMN ${name}`;
  if ((wanted.type !== present.type || wanted.collation !== present.collation) && !present.inherited) {
    const collation = wanted.collation ? ` COLLATE ${wanted.collation}` : "";
    const using = wanted.type === present.type || wanted.generated ? "" : ` USING ${name}::text::${wanted.type}`;
    changes.inPlace.push(`${everywhere} TYPE ${wanted.type}${collation}${using}`);
    changes.retypes = true;
  }
  if (!wanted.generated) alterDefault(changes, here, wanted.expression, present.expression, same);
  if (wanted.notNull !== present.notNull)
    changes.inPlace.push(`${everywhere} ${wanted.notNull ? "SET" : "DROP"} NOT NULL`);
  else if (wanted.notNullName && present.notNullName && wanted.notNullName !== present.notNullName) {
    const names = [present, wanted].map(({ notNullName }) => identifier(notNullName!));
    changes.inPlace.push(`ALTER TABLE ${qualified(table)} RENAME CONSTRAINT ${names.join(" TO ")}`);
  }
  if (wanted.statistics !== present.statistics) changes.inPlace.push(`${here} SET STATISTICS ${wanted.statistics}`);
  if (wanted.storage !== present.storage) changes.inPlace.push(`${here} SET STORAGE ${STORAGE[wanted.storage]}`);
  if (wanted.compression !== present.compression)
    changes.inPlace.push(`${here} SET COMPRESSION ${COMPRESSION[wanted.compression]}`);
  changes.inPlace.push(...alterOptions(here, wanted.options, present.options));
}

function alterDefault(
  changes: Alterations,
  alter: string,
  wanted: string | null,
  present: string | null,
  same: Same,
): void {
  if (same(wanted, present)) return;
  if (present !== null) changes.first.push(`${alter} DROP DEFAULT`);
  if (wanted !== null) changes.last.push(`${alter} SET DEFAULT ${wanted}`);
}

/** A check that a table only inherits comes and goes with its parent's. */
function alterChecks(
  changes: Alterations,
  alter: string,
  wanted: readonly CheckFacts[],
  present: readonly CheckFacts[],
  same: Same,
): void {
  const fits = (want: CheckFacts, have: CheckFacts): boolean =>
    want.name === have.name && same(want.definition, have.definition) && (want.valid || !have.valid);
  for (const have of present)
    if (have.local && !wanted.some((want) => fits(want, have)))
      changes.first.push(`${alter} DROP CONSTRAINT ${identifier(have.name)}`);
  for (const want of wanted.filter(({ local }) => local)) {
    const have = present.find((each) => fits(want, each));
    if (!have) changes.last.push(`${alter} ADD CONSTRAINT ${identifier(want.name)} ${want.definition} NOT VALID`);
    if (want.valid && !have?.valid) changes.validations.push(`${alter} VALIDATE CONSTRAINT ${identifier(want.name)}`);
  }
}

/** Each option is `name=value`. pg_dump prints them in the order in which they were set, so all are set again. */
function alterOptions(alter: string, wanted: readonly string[], present: readonly string[]): string[] {
  if (wanted.join("\0") === present.join("\0")) return [];
  const nameOf = (option: string): string => option.slice(0, option.indexOf("="));
  const settings = wanted.map((option) => `${nameOf(option)} = ${literal(option.slice(option.indexOf("=") + 1))}`);
  return [
    ...(present.length > 0 ? [`${alter} RESET (${present.map(nameOf).join(", ")})`] : []),
    ...(wanted.length > 0 ? [`${alter} SET (${settings.join(", ")})`] : []),
  ];
}
