import type { StructureItem } from "../../../../domain/structure.ts";
import { type Entry, holdsRows } from "../read/structure.ts";
import type { Comparison } from "./comparison.ts";
import { amendment, removal } from "./statements.ts";
import { type Alterations, alterDomain, alterTable, isEmpty, ownersAdditions } from "./table-changes.ts";

/** One entry in which the ends differ. `entry` is the source's, unless only the destination has it. */
export type Difference = { readonly entry: Entry } & (
  | { readonly mend: "create" }
  | { readonly mend: "drop" }
  | { readonly mend: "replace"; readonly present: Entry }
  | { readonly mend: "amend"; readonly statements: readonly string[] }
  | { readonly mend: "alter"; readonly present: Entry; readonly alterations: Alterations }
  /** Mending it would drop something that the destination's owner has made. `sql` is for that person. */
  | { readonly mend: "none"; readonly state: StructureItem["state"]; readonly sql: string }
);

export function stateOf(difference: Difference): StructureItem["state"] {
  if (difference.mend === "none") return difference.state;
  return difference.mend === "create" ? "missing" : difference.mend === "drop" ? "extra" : "different";
}

export function differencesOf(comparison: Comparison): Difference[] {
  const { destination } = comparison;
  // The defaults and checks of a table that both ends have are compared with that table.
  const isCompared = ({ kind, host }: Entry): boolean =>
    !((kind === "DEFAULT" || kind === "CHECK CONSTRAINT") && host && host.kind !== "VIEW") ||
    !(comparison.wantedAs(host) && destination.get(host.key));
  const extras = comparison.extra.filter(isCompared).map((entry): Difference => {
    return comparison.mayDrop(entry)
      ? { entry, mend: "drop" }
      : { entry, mend: "none", state: "extra", sql: removal(entry, destination).replace(/(?<=[^;])$/, ";") };
  });
  const others = comparison.wanted.filter(isCompared).flatMap((entry): Difference[] => {
    const present = destination.get(entry.key);
    return present ? compare(comparison, entry, present) : [{ entry, mend: "create" }];
  });
  // A part of the owner's object, such as its comment, is no difference of its own.
  const isListed = ({ kind, host, parentIndex }: Entry): boolean =>
    !host || (comparison.wantedAs(host) !== undefined && !parentIndex && kind !== "INDEX ATTACH");
  return [...extras.filter((extra) => extra.mend === "drop" || isListed(extra.entry)), ...others];
}

function compare(comparison: Comparison, entry: Entry, present: Entry): Difference[] {
  const altered = (alterations: Alterations | null): Difference[] => {
    if (!alterations) return [{ entry, mend: "replace", present }];
    return isEmpty(alterations) ? [] : [{ entry, mend: "alter", present, alterations }];
  };
  if (holdsRows(entry) && entry.relation && present.relation) {
    const alterations = alterTable(comparison, entry.relation, present.relation);
    const sql = ownersAdditions(comparison, entry.relation, present.relation).join("\n");
    if (!sql) return altered(alterations);
    if (!alterations) return [{ entry, mend: "none", state: "different", sql }];
    return isEmpty(alterations) ? [{ entry, mend: "none", state: "extra", sql }] : altered(alterations);
  }
  if (entry.kind === "DOMAIN" && entry.type && present.type)
    return altered(alterDomain(entry.type, present.type, comparison.same));
  // A partition's bound is compared with the partition.
  if (entry.kind === "TABLE ATTACH" || comparison.same(entry.create, present.create)) return [];
  const statements = amendment(entry, present);
  return [statements ? { entry, mend: "amend", statements } : { entry, mend: "replace", present }];
}
