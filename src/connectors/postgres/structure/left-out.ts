import { FlowError } from "../../../domain/errors.ts";
import { formatTableName } from "../../../domain/table-name.ts";
import type { Relation } from "./read/facts.ts";
import { type Entry, holdsRows, reachable, type Structure } from "./read/structure.ts";

/**
 * The entries that stay behind with the tables that are not chosen: those tables, all that is built on them, and
 * whatever else their schemas hold, if no table there is chosen and nothing that is carried needs it.
 */
export function leftOutEntries(structure: Structure, isChosen: (root: Relation) => boolean): Set<Entry> {
  const tables = structure.entries.filter((entry) => holdsRows(entry) && entry.relation);
  const chosen = new Set(tables.filter(({ relation }) => isChosen(structure.rootOf(relation!))));
  const others = tables.filter((table) => !chosen.has(table));
  const leftOut = reachable(others, ({ neededBy }) => neededBy);
  const needy = [...chosen].find((table) => leftOut.has(table));
  if (needy)
    throw needsLeftOut(
      needy,
      [...reachable([needy], ({ needs }) => needs)].find((each) => others.includes(each))!,
    );

  const inUse = new Set(Array.from(chosen, ({ schema }) => schema));
  const unused = new Set(others.flatMap(({ schema }) => (inUse.has(schema) ? [] : schema)));
  const ownedSequences = [...leftOut].flatMap(({ kind, needs }) =>
    kind === "SEQUENCE OWNED BY" ? needs.filter((needed) => needed.kind === "SEQUENCE") : [],
  );
  const inUnused = structure.entries.filter(({ kind, schema, tag }) => unused.has(kind === "SCHEMA" ? tag : schema));
  const optional = new Set([...ownedSequences, ...inUnused]);
  const isWanted = (entry: Entry): boolean => !leftOut.has(entry) && !optional.has(entry);
  const wanted = structure.entries.filter((entry) => isWanted(entry) && (!entry.host || isWanted(entry.host)));
  const needed = reachable(wanted, ({ needs }) => needs);
  const isUnneeded = (entry: Entry): boolean => !needed.has(entry.host ?? entry);
  return reachable([...leftOut, ...[...optional].filter(isUnneeded)], ({ neededBy }) => neededBy);
}

function needsLeftOut(table: Entry, other: Entry): FlowError {
  const [name, otherName] = [table, other].map(({ relation }) => formatTableName(relation!));
  return new FlowError(
    "pipeline.structure-unsupported",
    `${name} cannot be made without ${otherName}, which is left out.`,
    "Choose both tables or neither.",
  );
}
