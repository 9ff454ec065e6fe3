import type { ValueFilter } from "../../domain/cascade.ts";
import { type PendingDeadLetter, shortKey } from "../../domain/dead-letter.ts";
import { decodeValue, hasAbsent, joinFields, keyOf, NULL_FIELD, type Row, splitFields } from "../../domain/row.ts";
import type { Shape, Target } from "../../domain/table.ts";
import type { DeadLetters } from "../dead-letters/dead-letters.ts";
import { rowsOf } from "../dead-letters/rows.ts";
import { loosely } from "./foreign-key.ts";

/** What a dead letter says of its row: by column id, the values that were asked for. Null if it does not tell. */
type References = Map<number, string | null> | null;

/**
 * A row with a pending dead letter is, at the source, as that dead letter has it. A cascade must see it so. Otherwise its
 * own children would be missed, and a replay would bring back a row that is gone.
 */
export class RejectedRows {
  /** This saves reading every dead letter for every cascade. A dead letter gets a new entry whenever it is saved. */
  readonly #references = new WeakMap<PendingDeadLetter, References>();

  constructor(private readonly deadLetters: DeadLetters) {}

  /** Corrects what `find` gives from the destination's table. */
  async among(
    shape: Shape,
    target: Target,
    filters: readonly ValueFilter[],
    limit: number,
    find: (limit: number) => Promise<Row[]>,
  ): Promise<Row[]> {
    const pending = this.deadLetters.pending.ofTable(shape.id);
    if (pending.length === 0) return find(limit);
    const wanted = filters.map(({ place, values }) => ({
      id: shape.columns[place]!.id,
      values: new Set(values.map(loosely)),
    }));
    const ids = wanted.map(({ id }) => id);
    const staleKeys = new Set<string | null>();
    const rejected: Row[] = [];
    for (const each of pending) {
      const references = await this.#referencesOf(each, shape, target, ids);
      if (!references) continue;
      if (shape.key.length > 0) staleKeys.add(each.key).add(each.formerKey);
      const meets = ({ id, values }: (typeof wanted)[number]): boolean => values.has(references.get(id)!);
      if (rejected.length < limit && wanted.every(meets))
        rejected.push(joinFields((await this.#fieldsOf(each, shape, target))!));
    }
    const stored = (await find(limit + staleKeys.size)).filter(
      (row) => !staleKeys.has(shortKey(keyOf(row, shape.key))),
    );
    return [...rejected, ...stored].slice(0, limit);
  }

  async #referencesOf(
    pending: PendingDeadLetter,
    shape: Shape,
    target: Target,
    ids: readonly number[],
  ): Promise<References> {
    const known = this.#references.get(pending);
    if (known === null || (known && ids.every((id) => known.has(id)))) return known;
    const fields = await this.#fieldsOf(pending, shape, target);
    const references = fields && new Map(known);
    for (const id of ids) {
      const value = decodeValue(fields?.[shape.columns.findIndex((column) => column.id === id)] ?? NULL_FIELD);
      references?.set(id, typeof value === "string" ? loosely(value) : null);
    }
    this.#references.set(pending, references);
    return references;
  }

  /** Empty for a row that was deleted. Null if the dead letter does not show the whole row, or cannot tell which it is. */
  async #fieldsOf({ id }: PendingDeadLetter, { columns, key }: Shape, target: Target): Promise<string[] | null> {
    const { before, after } = rowsOf(await this.deadLetters.get(id), target);
    if ((key.length === 0 && before) || (after && hasAbsent(after))) return null;
    const fields = after ? splitFields(after) : [];
    // A soft delete sets a column that follows the source's.
    return fields.splice(columns.length).every((field) => field === NULL_FIELD) ? fields : [];
  }
}
