import { counted } from "../lib/counts.ts";
import type { Finding } from "./errors.ts";
import { parseTableName } from "./table-name.ts";

const MOST_TABLES_IN_MESSAGE = 30;

/** All the tables that a finding is about. */
export function tablesOf({ table, tables }: Finding): readonly string[] {
  return tables ?? (table === null ? [] : [table]);
}

/** Joins reports, the oldest first. What a report says under a code about a table replaces what earlier ones said. */
export function latestFindings(...reports: readonly (readonly Finding[])[]): Finding[] {
  const latest = new Map<string, Finding[]>();
  for (const report of reports)
    for (const [subject, findings] of groupBy(report, ({ code, table }) => `${code} ${table}`))
      latest.set(subject, [...new Map(findings.map((each) => [each.message, each])).values()]);
  return [...latest.values()].flat();
}

/** Makes one finding of all that say the same about different tables. */
export function groupFindings(findings: readonly Finding[]): Finding[] {
  const causeOf = (each: Finding): string =>
    JSON.stringify([each.level, each.code, each.table === null, withoutTable(each.message, each.table)]);
  return Array.from(groupBy(findings, causeOf).values(), merge);
}

/** The first finding's own words stay, so that the sentence is right whatever part the table's name plays in it. */
function merge(findings: readonly Finding[]): Finding {
  const first = findings[0]!;
  const tables = [...new Set(findings.flatMap(tablesOf))];
  const others = tables.slice(1);
  if (findings.length === 1 || others.length === 0) return first;
  const named = `${others.slice(0, MOST_TABLES_IN_MESSAGE).join(", ")}${others.length > MOST_TABLES_IN_MESSAGE ? ", …" : "."}`;
  const message = `${first.message} The same goes for ${counted(others.length, "more table")}: ${named}`;
  return { ...first, tables, message, fix: mergeFixes(findings) };
}

/** Advice is given once. Statements are all kept, so that they can be pasted. */
function mergeFixes(findings: readonly Finding[]): string {
  const [first = "", ...rest] = new Set(findings.map(({ fix }) => fix));
  if (rest.length === 0) return first;
  const alike = new Set(findings.map(({ fix, table }) => withoutTable(fix, table))).size === 1;
  if (alike && !/\b[A-Z]{4,} [^;]*;/.test(first)) return `${first} Do the same for the other tables.`;
  const leads = Array.from(first.matchAll(/[:.] /g), ({ index }) => first.slice(0, index + 2));
  const lead = leads.findLast((each) => rest.every((fix) => fix.startsWith(each))) ?? "";
  return [first, ...rest.map((fix) => fix.slice(lead.length))].join("\n");
}

/** A text may also name the table in quotes, or in the destination's schema. */
function withoutTable(text: string, table: string | null): string {
  if (table === null) return text;
  const name = parseTableName(table)?.name;
  const qualified = /(?:"[^"]+"|`[^`]+`|[\p{L}\d_$]+)\.(?:"([^"]+)"|`([^`]+)`|([\p{L}\d_$]+))/gu;
  return text
    .replace(qualified, (whole, ...names: unknown[]) => (name && names.slice(0, 3).includes(name) ? "\0" : whole))
    .replaceAll(table, "\0");
}

function groupBy(findings: readonly Finding[], keyOf: (finding: Finding) => string): Map<string, Finding[]> {
  const groups = new Map<string, Finding[]>();
  for (const finding of findings) {
    const key = keyOf(finding);
    if (!groups.get(key)?.push(finding)) groups.set(key, [finding]);
  }
  return groups;
}
