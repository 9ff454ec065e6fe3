import type { StructureItem, StructureReport } from "../../../../domain/structure.ts";
import { formatTableName } from "../../../../domain/table-name.ts";
import { identifier, literal } from "../../quote.ts";
import { type Entry, isIdentity, isRemark } from "../read/structure.ts";
import { type Comparison, isNeverCarried } from "./comparison.ts";
import { stateOf } from "./differences.ts";
import type { Plan, Step } from "./plan.ts";

/** A function may name a table that is made after it. */
const PREAMBLE = "SET check_function_bodies = false;";

const KINDS: Readonly<Record<string, string>> = {
  "FK CONSTRAINT": "foreign key",
  "CHECK CONSTRAINT": "check",
  "TABLE ATTACH": "partition",
  "INDEX ATTACH": "index partition",
  "SEQUENCE OWNED BY": "sequence owner",
  ACL: "grant",
  "DEFAULT ACL": "grant",
};

/** The kinds that have an owner of their own. */
const OWNED =
  /^DROP (?:TABLE|FOREIGN TABLE|(?:MATERIALIZED )?VIEW|SEQUENCE|TYPE|DOMAIN|FUNCTION|PROCEDURE|AGGREGATE|SCHEMA|COLLATION|CONVERSION|OPERATOR|STATISTICS|SERVER|TEXT SEARCH (?:CONFIGURATION|DICTIONARY)) /;

/** The database's settings at each end, as `name=value`. */
export interface Settings {
  readonly wanted: readonly string[];
  readonly present: readonly string[];
}

export function subjectOf({ kind, schema, tag, host }: Entry): Pick<StructureItem, "kind" | "name"> {
  const table = host?.relation ?? (host?.type && { schema, name: host.tag });
  const own = table && tag.startsWith(`${table.name} `) ? tag.slice(table.name.length + 1) : null;
  const isSignature = /[ (]/.test(tag) && !/^(TABLE|VIEW|INDEX|SEQUENCE)/.test(kind);
  const plain = !schema ? tag : isSignature ? `${schema}.${tag}` : formatTableName({ schema, name: tag });
  const remark = tag.replace(/^(?:[A-Z]+ )+(?:.* ON (?:DOMAIN )?)?/, (what) => (schema ? `${what}${schema}.` : what));
  return {
    kind: KINDS[kind] ?? kind.toLowerCase(),
    name: isRemark({ kind }) ? remark : table && own ? `${formatTableName(table)}.${own}` : plain,
  };
}

export function reportOf(comparison: Comparison, plan: Plan, settings: Settings): Omit<StructureReport, "ok"> {
  const steps = [...plan.labels, ...plan.reshaping, ...plan.building];
  const byCause = new Map<string, Step[]>();
  for (const step of steps) if (!byCause.get(step.cause.key)?.push(step)) byCause.set(step.cause.key, [step]);
  // What goes with another difference, such as a dropped table's index, has its statements there.
  const items = plan.differences.map((difference): StructureItem => {
    const own = byCause.get(difference.entry.key) ?? [];
    byCause.delete(difference.entry.key);
    const sql = difference.mend === "none" ? difference.sql.trim() : scriptOf(own);
    return { ...subjectOf(difference.entry), state: stateOf(difference), sql };
  });
  for (const own of byCause.values())
    items.push({ ...subjectOf(own[0]!.cause), state: "different", sql: scriptOf(own) });
  const notCarried = notCarriedItems(comparison, settings);
  const manual = plan.differences.flatMap(({ mend }, place) => (mend === "none" ? items[place]! : []));
  const script = [
    ...(steps.length > 0 ? [PREAMBLE, scriptOf(plan.labels)] : []),
    ...(plan.reshaping.length > 0 ? ["BEGIN;", scriptOf(plan.reshaping), "COMMIT;"] : []),
    scriptOf(plan.building),
    ...[...manual, ...notCarried].map(({ state, kind, name, sql }) =>
      `${state}: ${kind} ${name}\n${sql}`.replace(/^/gm, "-- "),
    ),
  ];
  return { items: [...items, ...notCarried], script: script.map((part) => part && `${part}\n\n`).join("") };
}

function scriptOf(steps: readonly Step[]): string {
  return steps.map(({ sql, entry }) => withoutSecrets(entry, sql.endsWith(";") ? sql : `${sql};`)).join("\n\n");
}

/** The options of a foreign server's user hold its password. */
function withoutSecrets({ kind }: Entry, sql: string): string {
  return kind === "USER MAPPING" ? sql.replace(/(?<=^ {4}(?!"user" )\S+ )E?'(?:[^']|'')*'/gm, "'***'") : sql;
}

function notCarriedItems(comparison: Comparison, settings: Settings): StructureItem[] {
  const { source, destination, leftOut } = comparison;
  const item = (subject: Pick<StructureItem, "kind" | "name">, sql: string): StructureItem => ({
    ...subject,
    state: "not-carried",
    sql: sql.trim(),
  });
  const entries = source.entries.filter((entry) =>
    leftOut.has(entry)
      ? !entry.host || !leftOut.has(entry.host)
      : isNeverCarried(entry) && destination.get(entry.key)?.create !== entry.create,
  );
  const owners = new Map<string, string[]>();
  for (const entry of comparison.wanted) {
    const { key, owner, drop } = entry;
    if (!owner || destination.get(key)?.owner === owner || !OWNED.test(drop) || isIdentity(entry)) continue;
    const statement = `ALTER${drop.trim().slice("DROP".length, -1)} OWNER TO ${identifier(owner)};`;
    if (!owners.get(owner)?.push(statement)) owners.set(owner, [statement]);
  }
  // A freeze sets the first, and it must not follow the application.
  const unset = settings.wanted.filter(
    (setting) => !setting.startsWith("default_transaction_read_only=") && !settings.present.includes(setting),
  );
  return [
    ...Array.from(owners, ([name, statements]) => item({ kind: "owner", name }, statements.join("\n"))),
    ...entries.map((entry) => item(subjectOf(entry), withoutSecrets(entry, entry.create))),
    ...unset.map((setting) => {
      const [name, value] = [setting.slice(0, setting.indexOf("=")), setting.slice(setting.indexOf("=") + 1)];
      // An application's own setting, whose name has a dot, may be a key.
      const shown = name.includes(".") ? "'***'" : name.endsWith("search_path") ? value : literal(value);
      return item({ kind: "setting", name }, `ALTER DATABASE :"DBNAME" SET ${name} = ${shown};`);
    }),
  ];
}
