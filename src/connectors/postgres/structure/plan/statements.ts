// The statements for one entry, made from the text that pg_dump gave for it.

import { identifier, literal, qualified } from "../../quote.ts";
import type { Relation } from "../read/facts.ts";
import { type Entry, isIdentity, type Structure } from "../read/structure.ts";

/** Matches text up to a keyword, which must not be inside a quoted name. */
const UP_TO = String.raw`((?:"[^"]*"|[^"])*?)`;
const REMARK = new RegExp(`^${UP_TO} IS E?'`);
const IDENTITY = new RegExp(`^${UP_TO} ADD GENERATED `);
const OWNED_BY = new RegExp(`^${UP_TO} OWNED BY `);

export function creation({ create, tablespace, accessMethod }: Entry): string {
  const settings = Object.entries({
    // A server that lacks the tablespace uses its default one.
    default_tablespace:
      tablespace &&
      `SELECT set_config('default_tablespace', spcname, false) FROM pg_tablespace WHERE spcname = ${literal(tablespace)} AND has_tablespace_privilege(oid, 'CREATE')`,
    default_table_access_method:
      accessMethod && accessMethod !== "heap" && `SET default_table_access_method = ${identifier(accessMethod)}`,
  }).filter(([, statement]) => statement);
  const resets = settings.map(([name]) => `RESET ${name};`);
  return [...settings.map(([, statement]) => `${statement};`), create.trim(), ...resets].join("\n");
}

/** Empty for what goes with another object. */
export function removal(entry: Entry, structure: Structure): string {
  const { kind, create, drop, host } = entry;
  if (entry.parentIndex) return "";
  if (kind === "COMMENT" || kind === "SECURITY LABEL") return `${REMARK.exec(create)![1]} IS NULL`;
  if (isIdentity(entry)) return `${IDENTITY.exec(create)![1]} DROP IDENTITY`;
  if (kind === "SEQUENCE OWNED BY") return `${OWNED_BY.exec(create)![1]} OWNED BY NONE`;
  const table = host?.relation;
  if (kind === "ROW SECURITY" && table) return `ALTER TABLE ${qualified(table)} DISABLE ROW LEVEL SECURITY`;
  const parent = kind === "TABLE ATTACH" && table && structure.relation(table.parents[0]!);
  return parent ? `ALTER TABLE ${qualified(parent)} DETACH PARTITION ${qualified(table)}` : drop.trim();
}

/** The statements that change an object without dropping it. Null if there are none. */
export function amendment(wanted: Entry, present: Entry): string[] | null {
  const create = wanted.create.trim();
  const had = present.create.trim();
  // More statements follow the one that makes it, such as CLUSTER ON or DISABLE TRIGGER.
  if (create.startsWith(had) && had.endsWith(";")) return [create.slice(had.length).trim()];
  switch (wanted.kind) {
    case "COMMENT":
    case "SECURITY LABEL":
    case "DEFAULT":
    case "SEQUENCE OWNED BY":
      return [create];
    case "FUNCTION":
    case "PROCEDURE":
      return create.split("\n    LANGUAGE ")[0] === had.split("\n    LANGUAGE ")[0] ? [orReplace(create)] : null;
    case "VIEW":
      return extendsColumns(wanted.relation, present.relation) ? [orReplace(create)] : null;
    case "RULE":
      return create.startsWith("CREATE OR REPLACE VIEW") ? [create] : null;
    case "SEQUENCE":
      return isIdentity(wanted) || isIdentity(present) ? null : alterSequence(wanted, had);
    case "TYPE":
      return wanted.type?.labels && present.type?.labels
        ? alterLabels(wanted.type.name, wanted.type.labels, present.type.labels)
        : null;
    case "EXTENSION":
      return [create.replace(/^CREATE EXTENSION IF NOT EXISTS (.*) WITH SCHEMA /, "ALTER EXTENSION $1 SET SCHEMA ")];
    case "FK CONSTRAINT":
      return had === withoutValidation(create) ? [validation(wanted)] : null;
    default:
      return null;
  }
}

export function withoutValidation(foreignKey: string): string {
  return foreignKey.trim().replace(/;$/, " NOT VALID;");
}

export function validation({ host, part }: Entry): string {
  return `ALTER TABLE ${qualified(host!.relation!)} VALIDATE CONSTRAINT ${identifier(part!.name!)}`;
}

/** For a primary key or a unique constraint: makes it of an index that exists. Null if Postgres cannot. */
export function keyFromIndex({ kind, host, part, create }: Entry, index: string): string | null {
  const [, type, deferral = ""] =
    /^(PRIMARY KEY|UNIQUE) .*?( DEFERRABLE(?: INITIALLY DEFERRED)?)?$/s.exec(part?.definition ?? "") ?? [];
  if (kind !== "CONSTRAINT" || !type || host?.relation?.kind !== "r" || !part!.indexSql!.includes(" USING btree ("))
    return null;
  const add = `ALTER TABLE ONLY ${qualified(host.relation)} ADD CONSTRAINT ${identifier(part!.name!)}`;
  const further = create.slice(create.indexOf(";\n") + 1).trimEnd();
  return `${add} ${type} USING INDEX ${identifier(index)}${deferral};${further}`;
}

function orReplace(create: string): string {
  return create.replace("CREATE ", "CREATE OR REPLACE ");
}

function extendsColumns(wanted: Relation | undefined, present: Relation | undefined): boolean {
  if (!wanted || !present) return false;
  return present.columns.every(({ name, type, collation }, place) => {
    const twin = wanted.columns[place];
    return twin?.name === name && twin.type === type && twin.collation === collation;
  });
}

/** The value may be outside the new limits, so it starts again. A cutover sets it. */
function alterSequence({ create, schema, tag }: Entry, had: string): string[] {
  const alter = `ALTER SEQUENCE ${qualified({ schema, name: tag })}`;
  const options = create.slice(create.indexOf("\n    ")).trim().replace(/;$/, "");
  const defaults = [options.startsWith("AS ") ? "" : "AS bigint", options.endsWith("CYCLE") ? "" : "NO CYCLE"];
  const [unlogged, wasUnlogged] = [create, had].map((text) => text.startsWith("CREATE UNLOGGED"));
  return [
    [alter, ...defaults, options, "RESTART"].filter(Boolean).join(" "),
    ...(unlogged === wasUnlogged ? [] : [`${alter} SET ${unlogged ? "UNLOGGED" : "LOGGED"}`]),
  ];
}

/** Only additions. The definer follows a renamed label by its id, so any other difference is another type. */
function alterLabels(type: string, wanted: readonly string[], present: readonly string[]): string[] | null {
  if (wanted.filter((label) => present.includes(label)).join("\0") !== present.join("\0")) return null;
  return wanted.flatMap((label, place) => {
    if (present.includes(label)) return [];
    const next = wanted.slice(place).find((other) => present.includes(other));
    return `ALTER TYPE ${type} ADD VALUE ${literal(label)}${next === undefined ? "" : ` BEFORE ${literal(next)}`}`;
  });
}
