import type { Rows } from "../../../../domain/cut.ts";
import { decodeRow, decodeValue, eachRow, type Row, splitFields } from "../../../../domain/row.ts";
import { placesIn, type RowWrite } from "../../../../domain/table-writer.ts";
import type { Target } from "../../../../domain/table.ts";
import { type FitTest, fitTest } from "../../../../values/fit.ts";
import { parseType } from "../../../../values/type.ts";
import { columnOf, type Layout, type LayoutColumn } from "../layout.ts";

interface NarrowColumn {
  readonly place: number;
  readonly column: LayoutColumn;
  readonly fits: FitTest;
}

/** How many values of one column a batch would have rounded. */
export interface Rounding {
  readonly target: Target;
  readonly column: LayoutColumn;
  readonly count: number;
}

/** Finds the values that Postgres would round or cut without a word, in a table whose types are not the source's. */
export class NarrowColumns {
  readonly #known = new WeakMap<Layout, { readonly target: Target; readonly columns: readonly NarrowColumn[] }>();

  hasAny(target: Target, layout: Layout): boolean {
    return this.#columnsOf(target, layout).length > 0;
  }

  /** A delete is tested too, since a rounded key would find another row. */
  roundings(write: RowWrite, layout: Layout): Rounding[] {
    const { target } = write;
    const narrow = this.#columnsOf(target, layout);
    if (narrow.length === 0) return [];
    const places = placesIn(write);
    const counts = narrow.map(() => 0);
    for (const rows of write.rows) {
      for (const row of eachRow(rows)) {
        const fields = splitFields(row);
        for (const [index, { place, fits }] of narrow.entries()) {
          const unfit = fields.some((field, at) => {
            const value = places[at] === place ? decodeValue(field) : null;
            return typeof value === "string" && !fits(value);
          });
          if (unfit) counts[index]!++;
        }
      }
    }
    return narrow.flatMap(({ column }, index) => (counts[index] ? { target, column, count: counts[index] } : []));
  }

  #columnsOf(target: Target, layout: Layout): readonly NarrowColumn[] {
    const known = this.#known.get(layout);
    if (known?.target === target) return known.columns;
    const columns = narrowColumns(target, layout);
    this.#known.set(layout, { target, columns });
    return columns;
  }
}

/** Makes `convert` leave a row as it is if it would round one of its values. A stored row that is rounded then differs. */
export function withoutRounding(
  target: Target,
  layout: Layout,
  convert: (rows: Rows) => Promise<Rows>,
): (rows: Rows) => Promise<Rows> {
  const narrow = narrowColumns(target, layout);
  if (narrow.length === 0) return convert;
  const isRounded = (row: Row): boolean => {
    const values = decodeRow(row);
    return narrow.some(({ place, fits }) => typeof values[place] === "string" && !fits(values[place]));
  };
  return async (rows) => {
    const converted = [...eachRow((await convert(rows)).bytes)];
    const kept = Array.from(eachRow(rows.bytes), (row, index) => (isRounded(row) ? row : converted[index]!));
    return { bytes: Buffer.concat(kept), count: rows.count };
  };
}

function narrowColumns(target: Target, layout: Layout): NarrowColumn[] {
  return target.columns.flatMap(({ id, name, type }, place) => {
    const column = columnOf(layout, name);
    const fits =
      column && id > 0 && !column.generated && fitTest(parseType(type, target.types), parseType(column.baseType));
    return fits ? { place, column, fits } : [];
  });
}
