import { formatTableName } from "../../../../domain/table-name.ts";
import { identifier, qualified } from "../../quote.ts";
import type { Entry, Structure } from "../read/structure.ts";
import type { Comparison } from "./comparison.ts";
import { keyFromIndex } from "./statements.ts";

/**
 * Finds the indexes, constraints and partitions that the destination has under another name, which saves building them
 * again. Among them is the index that the writer makes when a change arrives before its table has a key.
 */
export function renames(comparison: Comparison): string[] {
  const { source, destination } = comparison;
  const spare = new Map<string, Entry[]>();
  for (const entry of comparison.extra) {
    const form = formOf(entry, destination);
    if (form && comparison.mayDrop(entry)) spare.set(form, [...(spare.get(form) ?? []), entry]);
  }
  return comparison.missing.flatMap((wanted) => {
    const present = spare.get(formOf(wanted, source) ?? "")?.shift();
    if (present) return rename(present, wanted);
    const indexes = (keyFromIndex(wanted, "") && spare.get(indexForm(wanted))) || [];
    // One that has the key's name already would be in the way of any other.
    const named = indexes.findIndex(({ tag }) => tag === wanted.part!.name);
    const [index] = indexes.splice(Math.max(named, 0), 1);
    return index && !index.parentIndex ? keyFromIndex(wanted, index.tag)! : [];
  });
}

/** All about it but its name. */
function formOf(entry: Entry, structure: Structure): string | null {
  const { kind, host, part, relation, schema } = entry;
  if (kind === "INDEX" && part) return indexForm(entry);
  if ((kind === "CONSTRAINT" || kind === "FK CONSTRAINT") && part) return `${host?.key} ${part.definition}`;
  const parent = kind === "TABLE" && relation?.bound && structure.relation(relation.parents[0]!);
  return parent ? `${schema} ${formatTableName(parent)} ${relation.bound}` : null;
}

function indexForm({ part }: Entry): string {
  return part!.indexSql!.replace(/ INDEX ("(?:[^"]|"")+"|\S+) ON /, " INDEX ON ");
}

function rename(present: Entry, wanted: Entry): string {
  if (present.relation) return `ALTER TABLE ${qualified(present.relation)} RENAME TO ${identifier(wanted.tag)}`;
  const [from, to] = [present.part!.name!, identifier(wanted.part!.name!)];
  return present.kind === "INDEX"
    ? `ALTER INDEX ${qualified({ schema: present.schema, name: from })} RENAME TO ${to}`
    : `ALTER TABLE ${qualified(present.host!.relation!)} RENAME CONSTRAINT ${identifier(from)} TO ${to}`;
}
