import type { ColumnMapping, Mapping } from "../domain/pipeline.ts";
import { decodeValue, UNFIT_MARK } from "../domain/row.ts";
import type { Column, Shape } from "../domain/table.ts";
import { parseType } from "../values/type.ts";
import { columnIndex, mappingError } from "./errors.ts";
import { shownAfter } from "./shown.ts";
import { applyTransform, type Stage } from "./transform.ts";

export interface KeptColumn {
  /** The column's index in the source's row. */
  readonly index: number;
  readonly source: Column;
  /** The result of its transforms, or null if the value is copied as it is. */
  readonly result: Stage | null;
}

/** The columns that reach the destination, in the source's order. */
export function keptColumns(shape: Shape, mapping: Mapping, markUnfit: () => void): KeptColumn[] {
  // This is a Map because a column may be named `constructor`.
  const listed = new Map(Object.entries(mapping.columns ?? {}));
  for (const name of listed.keys()) columnIndex(shape, name, "columns");
  const stageOf = stageCompiler(shape, listed, markUnfit);
  const hidden = hiddenColumnIds(shape, mapping, listed);

  const kept = shape.columns.flatMap((source, index) => {
    const entry = listed.get(source.name);
    if (entry === undefined && mapping.unlisted === "fail") {
      const fix = "Add it to columns: with {} to copy it, or with drop: true to leave it out.";
      const message = `has unlisted: fail, and does not list the column "${source.name}"`;
      throw mappingError(shape, "unlisted-column", message, fix);
    }
    const result = entry?.transforms?.length ? stageOf(source.name) : null;
    const dropped = entry === undefined ? hidden.has(source.id) : entry.drop === true;
    if (shape.key.includes(index)) checkKeyColumn(shape, source.name, dropped, result);
    return dropped ? [] : [{ index, source, result }];
  });
  if (kept.length === 0)
    throw mappingError(shape, "no-columns", "drops every column", "Keep a column, or put the table in source.exclude.");
  return kept;
}

/** The ids of the columns whose values must not be seen. An unlisted column that is computed from one is hidden too. */
function hiddenColumnIds(shape: Shape, mapping: Mapping, listed: ReadonlyMap<string, ColumnMapping>): Set<number> {
  const hides = ({ name }: Column): boolean => {
    const { drop = false, transforms = [] } = listed.get(name) ?? { drop: mapping.unlisted === "drop" };
    return drop || shownAfter(transforms) < Infinity;
  };
  const hidden = new Set(shape.columns.filter(hides).map(({ id }) => id));
  // The loop also visits the ids that it adds, since a generated column can be computed from another.
  for (const id of hidden)
    for (const column of shape.columns)
      if (column.computedFrom?.includes(id) && !listed.has(column.name)) hidden.add(column.id);
  return hidden;
}

/** Compiles each column's transforms once. `readers` are the columns whose concats led to this one. */
function stageCompiler(
  shape: Shape,
  listed: ReadonlyMap<string, ColumnMapping>,
  markUnfit: () => void,
): (name: string) => Stage {
  const compiled = new Map<string, Stage>();
  const compile = (column: string, readers: readonly string[]): Stage => {
    if (readers.includes(column)) {
      const circle = [...readers.slice(readers.indexOf(column)), column].map((name) => `"${name}"`).join(" reads ");
      throw mappingError(shape, "concat-cycle", `has concats in a circle: ${circle}`, "Take one of those concats out.");
    }
    const known = compiled.get(column);
    if (known !== undefined) return known;
    const index = columnIndex(shape, column, "concat");
    const { type, unlogged = false } = shape.columns[index]!;
    const read: Stage["read"] = (row) => {
      const field = row[index]!;
      if (field.startsWith(UNFIT_MARK)) markUnfit();
      return decodeValue(field);
    };
    const context = { shape, column, markUnfit, stageOf: (name: string) => compile(name, [...readers, column]) };
    const stage = (listed.get(column)?.transforms ?? []).reduce<Stage>(
      (input, transform) => applyTransform(input, transform, context),
      { type: parseType(type, shape.types), read, mergedBy: undefined, unlogged },
    );
    compiled.set(column, stage);
    return stage;
  };
  return (name) => compile(name, []);
}

function checkKeyColumn(shape: Shape, name: string, dropped: boolean, result: Stage | null): void {
  if (dropped) {
    const fix = "List it in columns, without drop. To hide its values, give it a hash transform.";
    throw mappingError(shape, "key-dropped", `drops the column "${name}", by which changes find their rows`, fix);
  }
  if (result?.mergedBy !== undefined) {
    const message = `uses ${result.mergedBy} on the key column "${name}", which could give two rows one key`;
    const fix = "On a key, use only hash, or a cast that loses nothing, as to text.";
    throw mappingError(shape, "key-merged", message, fix);
  }
}
