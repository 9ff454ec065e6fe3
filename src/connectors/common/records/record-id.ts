import { hash } from "node:crypto";
import type { Change, CopyBound } from "../../../domain/change.ts";
import { formatPosition } from "../../../domain/position.ts";
import type { Shape } from "../../../domain/table.ts";

interface RowPlace {
  readonly position: string;
  readonly ordinal: number;
  readonly row: string;
}

/**
 * The id of a change from the log is its position. A row read at a cut gets another position when a later run reads it
 * again, so its id is made from its copy and its content. Either way, one id never stands for two different rows.
 */
export function recordId(
  instance: string,
  table: Shape,
  { moment, copy, derived }: Change<unknown>,
  { position, ordinal, row }: RowPlace,
): string {
  // A cascade's rows are found in no fixed order, so a retry may number them differently.
  if (derived)
    return `${instance}-${formatPosition(moment, ordinal)}-${digest(`${table.id} ${table.key.length > 0 ? "" : position} ${row}`)}`;
  if (!moment.atCut) return `${instance}-${position}`;
  // A row that is read again by its key may have returned to earlier values. The position keeps that from looking like
  // a duplicate.
  const occasion = copy ? `${moment.generation} ${copy.round}` : position;
  // A table without a key can hold equal rows. It is copied at one cut, so their order within the copy tells them
  // apart.
  const rowNumber = copy && table.key.length === 0 ? ordinal - copy.firstOrdinal : "";
  return `${instance}-r-${digest(`${occasion} ${table.id} ${rowNumber} ${row}`)}`;
}

/**
 * The id of a row read at a cut, in a format that marks where a copy begins. A copy that starts over begins again, and a
 * reader that dropped its rows as repeats would remove them at its end. So each reading has an id of its own.
 */
export function readingId(instance: string, table: Shape, { moment }: Change<unknown>, { position }: RowPlace): string {
  return `${instance}-r-${digest(`${moment.committedAt} ${table.id} ${position}`)}`;
}

/** The two ends of one copy differ only in their last word. */
export function boundId(instance: string, table: Shape, { operation, begunAt }: CopyBound): string {
  return `${instance}-${digest(`${begunAt} ${table.id}`)}-${operation}`;
}

function digest(text: string): string {
  return hash("sha256", text).slice(0, 32);
}
