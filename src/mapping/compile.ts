import type { Naming } from "../domain/naming.ts";
import type { Mapping } from "../domain/pipeline.ts";
import { ABSENT_FIELD, decodeValue, encodeValue, UNFIT_MARK } from "../domain/row.ts";
import type { Shape } from "../domain/table.ts";
import { type KeptColumn, keptColumns } from "./columns.ts";
import { mappingError } from "./errors.ts";
import { compileFilter } from "./filter.ts";
import { mappedShape } from "./mapped-shape.ts";
import { checkColumnNames } from "./names.ts";
import { UNKNOWN } from "./transform.ts";

// Testing for these costs much less than a replacement that finds nothing.
const MAY_NEED_ESCAPES = /[\\\b\f\n\r\t\v]/;

/** Its functions take a source row's fields, still escaped, as `splitFields` gives them. */
export interface RowMapping {
  /** The shape of the rows that `project` returns. It keeps the source's names, since delivery does the renaming. */
  readonly shape: Shape;
  /** Whether the mapping has a `where`. */
  readonly filters: boolean;
  /** Whether a column of the key is transformed. */
  readonly hidesKey: boolean;
  /** Returns undefined if a value that it needs is absent, or is an enum label that is newer than the shape. */
  matches(fields: readonly string[]): boolean | undefined;
  /**
   * An absent value stays absent, unless a constant replaces it. Returns null if a concat has only some of its values.
   */
  project(fields: readonly string[]): string[] | null;
  /** Projects an old row, which often holds only its key. A value that cannot be computed is absent. */
  projectOld(fields: readonly string[]): string[];
}

/**
 * Checks the mapping against the table, and throws a fatal FlowError if it does not fit. Returns null if the mapping
 * leaves rows as they are, so that they need not be parsed.
 */
export function compileMapping(shape: Shape, mapping: Mapping, naming: Naming = "keep"): RowMapping | null {
  const reading = { unfit: false };
  const kept = keptColumns(shape, mapping, () => (reading.unfit = true));
  checkColumnNames(
    shape,
    kept.map(({ source }) => source),
    mapping,
    naming,
  );
  const where = mapping.where ?? [];
  if (mapping.mode === "soft-delete" && shape.key.length === 0) {
    const message = "has the mode soft-delete, and the table has no key by which to mark a row";
    throw mappingError(shape, "no-key", message, "Give the table a primary key, or use the mode mirror or append.");
  }
  const untouched = kept.length === shape.columns.length && kept.every((column) => column.result === null);
  if (untouched && where.length === 0) return null;

  const outputs = kept.map((column) => outputOf(column, reading));
  const olderRow = shape.columns.map(({ fill }) => encodeValue(fill ?? null));
  const fillOf = (column: KeptColumn): string | undefined => {
    const field = outputOf(
      column,
      reading,
    )(olderRow.map((each, index) => (index === column.index ? each : ABSENT_FIELD)));
    return field === null || field.startsWith(UNFIT_MARK) ? undefined : (decodeValue(field) ?? undefined);
  };
  return {
    shape: mappedShape(shape, kept, fillOf),
    filters: where.length > 0,
    hidesKey: kept.some(({ index, result }) => result !== null && shape.key.includes(index)),
    matches: compileFilter(shape, where),
    project(fields) {
      const projected: string[] = [];
      for (const output of outputs) {
        const field = output(fields);
        if (field === null) return null;
        projected.push(field);
      }
      return projected;
    },
    projectOld: (fields) => outputs.map((output) => output(fields) ?? ABSENT_FIELD),
  };
}

/** `reading.unfit` is set while a value is read that is unfit, or comes from one that is. */
function outputOf(
  { index, result }: KeptColumn,
  reading: { unfit: boolean },
): (fields: readonly string[]) => string | null {
  if (result === null) return (fields) => fields[index]!;
  const { read } = result;
  return (fields) => {
    reading.unfit = false;
    const value = read(fields);
    if (reading.unfit && typeof value === "string") return UNFIT_MARK + encodeValue(value);
    if (typeof value === "string" && !MAY_NEED_ESCAPES.test(value)) return value;
    return value === UNKNOWN ? null : encodeValue(value);
  };
}
