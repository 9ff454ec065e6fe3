import type { Change } from "../../domain/change.ts";
import { type Finding, FlowError } from "../../domain/errors.ts";
import { decodeValue, mapFields, NULL_FIELD, type Row, splitFields, UNFIT_MARK } from "../../domain/row.ts";
import type { Shape } from "../../domain/table.ts";
import { ChangedValueCounter, type UnfitPolicy, valueUnfit } from "../../domain/unfit.ts";
import { isTooPreciseTime } from "../../values/fit.ts";
import { isJson } from "../../values/json.ts";
import { isText, parseType } from "../../values/type.ts";
import { type RoutedChange, rowByRow } from "./write-path.ts";

/**
 * Deals with the values that a source or a cast has marked as unfit for their column's type. No such value may reach a
 * writer: the destination would reject it at best, and at worst guess at it.
 */
export class UnfitValues {
  readonly #replaced = new ChangedValueCounter();

  constructor(private readonly policy: UnfitPolicy = "reject") {}

  /** Rejects a single row that has such a value, or passes it to `write` with the value replaced. */
  async tryWrite(
    change: RoutedChange,
    write: (change: RoutedChange) => Promise<FlowError | null>,
  ): Promise<FlowError | null> {
    const { target } = change.table;
    const places = unfitPlaces(change, target.key);
    if (places.length > 0 && this.policy === "reject") return valueUnfit(target, target.columns[places[0]!]!);
    const rejection = await write(withReplacements(change, target));
    if (!rejection) for (const place of places) this.#replaced.add(target, target.columns[place]!.name, 1);
    return rejection;
  }

  /** The changes as the destination gets them, for the change topic. A row that becomes a dead letter is left out. */
  asWritten(changes: readonly Change<Shape>[]): readonly Change<Shape>[] {
    if (!changes.some(mayBeUnfit)) return changes;
    return rowByRow(changes)
      .filter((change) => this.policy === "replace" || unfitPlaces(change, change.table.key).length === 0)
      .map((change) => withReplacements(change, change.table));
  }

  warnings(): Finding[] {
    return this.#replaced.warnings();
  }
}

/** A quick test, which looks at the rows only if their frame has the mark somewhere. */
export function mayBeUnfit({ markedUnfit, before, after }: Change<unknown>): boolean {
  return markedUnfit === true && Boolean(after?.includes(UNFIT_MARK) || before?.includes(UNFIT_MARK));
}

/**
 * Replaces the unfit values in rows that have the shape's columns. Text and JSON keep their nearest spelling, a time in
 * nanoseconds is left for the destination to round, and the rest is NULL.
 */
export function replaceUnfit(rows: Buffer, { columns, types }: Shape): Buffer {
  if (!rows.includes(UNFIT_MARK)) return rows;
  const replace = (field: string, place: number): string => {
    if (!field.startsWith(UNFIT_MARK)) return field;
    const type = parseType(columns[place]!.type, types);
    const text = decodeValue(field)!;
    const keeps =
      isText(type) || (type.kind === "json" || type.kind === "jsonb" ? isJson(text) : isTooPreciseTime(text, type));
    return keeps ? field.slice(UNFIT_MARK.length) : NULL_FIELD;
  };
  return mapFields(rows, replace);
}

/** Of an old row, only the values count by which the row is found. */
function unfitPlaces({ before, after }: Change<unknown>, key: readonly number[]): number[] {
  const marked = (row: Row | null): number[] =>
    row?.includes(UNFIT_MARK)
      ? splitFields(row).flatMap((field, place) => (field.startsWith(UNFIT_MARK) ? place : []))
      : [];
  return [...new Set([...marked(after), ...marked(before).filter((place) => key.length === 0 || key.includes(place))])];
}

function withReplacements<Table>(change: Change<Table>, shape: Shape): Change<Table> {
  const { before, after } = change;
  return { ...change, before: before && replaceUnfit(before, shape), after: after && replaceUnfit(after, shape) };
}
