// A rule goes on covering a table or column after a rename. These functions carry the names that it matched along.

import { isDeepStrictEqual } from "node:util";
import type { RuledColumn, RuledNames } from "../../domain/checkpoint.ts";
import { sameTable } from "../../domain/table-name.ts";
import type { Column, Shape } from "../../domain/table.ts";
import { changesValues, type Ruling } from "../../mapping/rules.ts";
import { isInteger, isText, parseType } from "../../values/type.ts";
import type { TablePlan } from "./planner.ts";

/** For a table that may hold the rows of `from`, and numbers its columns anew. */
export function namesForHeir(names: RuledNames | undefined, from: Shape, heir: Shape): RuledNames | undefined {
  const columns = names?.columns.flatMap((matched) => {
    const name = from.columns.find(({ id }) => id === matched.id)?.name;
    return heir.columns.filter((column) => column.name === name).map(({ id }) => ({ ...matched, id }));
  });
  return names && { tables: names.tables, columns: columns! };
}

/** Where the source has lost track of a table, a column that came as a ruled one went may be that one, renamed. */
export function withPossibleRenames(
  names: RuledNames | undefined,
  known: Shape,
  current: Shape,
): RuledNames | undefined {
  if (!names) return names;
  // Such a source also guesses which columns are generated, and a wrong guess must not be remembered.
  const isGenerated = (id: number) => known.columns.some((column) => column.id === id && column.computedFrom);
  const sure = { ...names, columns: names.columns.filter(({ id, derived }) => !(derived && isGenerated(id))) };
  const gone = sure.columns.filter(({ id }) => has(known, id) && !has(current, id));
  const came = current.columns.filter(({ id, name }) => !has(known, id) && !hasName(known, name));
  const guessed = came.flatMap(({ id }) => gone.map((matched) => ({ ...matched, id })));
  return joinNames(sure, namesForHeir(sure, known, current), { tables: [], columns: guessed });
}

/** The names that `known` and its columns will get later in the backlog. Null if they get none. */
export function comingNames(known: Shape, present: Shape): RuledNames | null {
  const table = { schema: present.schema, name: present.name };
  const isRenamed = ({ id, name }: Column): boolean => known.columns.some((old) => old.id === id && old.name !== name);
  const columns = present.columns.filter(isRenamed).map(({ id, name }) => ({ id, name, table }));
  return columns.length > 0 || !sameTable(known, present) ? { tables: [table], columns } : null;
}

/**
 * The names that the columns of `known` get if the backlog turns it into `present`. A new name belongs to a column of
 * its kind that is gone from the same place. A table of another name must have at least half of the columns' names.
 */
export function guessedNames(known: Shape, present: Shape): RuledColumn[] {
  const [table, keepsName] = [{ schema: present.schema, name: present.name }, sameTable(known, present)];
  const staying = known.columns.filter(({ name }) => hasName(present, name));
  if (!keepsName && 2 * staying.length < known.columns.length) return [];
  let next = 0;
  return present.columns.flatMap(({ name, type }) => {
    const stayed = known.columns.findIndex((old) => old.name === name);
    const gone = known.columns
      .slice(next)
      .findIndex((old) => staying.includes(old) || kindOf(old.type) === kindOf(type));
    const place = stayed >= 0 ? stayed : next + gone;
    if (stayed < 0 && (gone < 0 || staying.includes(known.columns[place]!))) return [];
    next = place + 1;
    return stayed >= 0 && keepsName ? [] : { id: known.columns[place]!.id, name, table, guessed: true };
  });
}

function kindOf(text: string): string {
  const type = parseType(text);
  return isText(type) ? "text" : isInteger(type) ? "integer" : type.kind;
}

export function joinNames(...all: readonly (RuledNames | undefined)[]): RuledNames | undefined {
  const given = all.filter((names) => names !== undefined);
  if (given.length < 2) return given[0];
  return { tables: given.flatMap(({ tables }) => tables), columns: given.flatMap(({ columns }) => columns) };
}

/** The columns of both shapes whose values the rules now treat in another way, or no longer on a mere guess. */
export function ruledAnew(known: Shape, current: Shape, before: Ruling, after: Ruling): Column[] {
  const treatment = (ruling: Ruling, id: number) => {
    const ruled = ruling.columns.get(id);
    return ruled && changesValues(ruled) ? [ruled.treatment, ruled.matched.guessed] : undefined;
  };
  return current.columns.filter(
    ({ id }) => has(known, id) && !isDeepStrictEqual(treatment(before, id), treatment(after, id)),
  );
}

/** Whether a new column has a default that its rule cannot cast. Only a copy then tells what becomes of the older rows. */
export function losesDefault(known: Shape, current: Shape, { ruling, shape }: TablePlan): boolean {
  return current.columns.some(({ id, fill }) => {
    const casts = ruling.columns.get(id)?.treatment.transforms?.some(({ type }) => type === "cast");
    const sent = shape.columns.find((column) => column.id === id);
    return casts && fill !== undefined && !has(known, id) && sent?.fill === undefined;
  });
}

function has({ columns }: Shape, id: number): boolean {
  return columns.some((column) => column.id === id);
}

function hasName({ columns }: Shape, name: string): boolean {
  return columns.some((column) => column.name === name);
}
