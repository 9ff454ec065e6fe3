import type { ValueFilter } from "../../domain/cascade.ts";
import { columnGone } from "../../domain/destination-errors.ts";
import type { OwnedTable } from "../../domain/ownership.ts";
import { encodeValue, NULL_FIELD } from "../../domain/row.ts";
import { MODE_COLUMN_IDS, type Target } from "../../domain/table.ts";
import type { UnfitPolicy } from "../../domain/unfit.ts";
import { type Codec, codecOf } from "./codecs.ts";
import { isAmong, type Layout, liveRows, type StoredColumn } from "./layout.ts";

/** A stored column, with its index in the layout. */
export interface Slot extends StoredColumn {
  readonly at: number;
  readonly codec: Codec;
  readonly inKey: boolean;
}

/** Joins the shape of some rows to the layout of their table, which may be that of a later definition. */
export class OpenTable {
  readonly target: Target;
  /** One for each of the target's columns. It is null for a column that a later definition has dropped. */
  readonly slots: readonly (Slot | null)[];

  constructor(
    { target, current }: Pick<OwnedTable, "target" | "current">,
    readonly layout: Layout,
    private readonly unfit: UnfitPolicy,
  ) {
    const names = new Map(current.columns.map(({ id, name }) => [id, name]));
    const places = new Map(layout.columns.map(({ name }, at) => [name, at]));
    this.target = target;
    this.slots = target.columns.map(({ id }) => {
      const name = names.get(id);
      if (name === undefined) return null;
      const at = places.get(name);
      if (at === undefined) throw columnGone(current, name);
      const column = layout.columns[at]!;
      return { ...column, at, codec: codecOf(column.type), inKey: layout.key.includes(column.stored) };
    });
  }

  slotsAt(places: readonly number[]): Slot[] {
    return places.flatMap((place) => this.slots[place] ?? []);
  }

  modeColumn(name: keyof typeof MODE_COLUMN_IDS): Slot {
    return this.slots[this.target.columns.findIndex(({ id }) => id === MODE_COLUMN_IDS[name])]!;
  }

  /** Undefined if the row must be rejected. A key is never replaced, since two rows would fall together. */
  encode(slot: Slot, field: string, replaced?: (slot: Slot) => void): string | undefined {
    if (field === NULL_FIELD) return slot.nullable ? field : undefined;
    const exact = slot.codec.encode(field);
    if (exact !== undefined || this.unfit === "reject" || slot.inKey) return exact;
    replaced?.(slot);
    return slot.codec.nearest(field);
  }

  /** The row as its source would spell it. `slots` chooses among the target's columns. */
  print(fields: readonly string[], slots = this.slots): string {
    let line = "";
    for (let place = 0; place < slots.length; place++) {
      const slot = slots[place];
      line += `${place > 0 ? "\t" : ""}${slot ? printField(slot, fields[slot.at]!) : NULL_FIELD}`;
    }
    return `${line}\n`;
  }

  /** Without the tenant's column, and without those of the mode. */
  get sourceSlots(): readonly (Slot | null)[] {
    return this.slots.filter((_, place) => this.target.columns[place]!.id >= 0);
  }

  /** As `liveRows` of the layout. In a merged table, they are the tenant's alone. */
  liveRows(pending: string): string {
    return liveRows(this.layout, pending, this.target.tenant);
  }

  /** What follows FROM, for those of the rows that `StoredRows` describes whose keys meet `condition`. */
  currentRows(key: readonly number[], pending: string, condition = "true"): string {
    const { mode } = this.target;
    const live = this.liveRows(pending);
    if (mode === "mirror") return `${live} and ${condition}`;
    if (mode === "soft-delete") return `${live} and ${condition} and ${this.modeColumn("deletedAt").stored} is null`;
    const [operation, position] = [this.modeColumn("operation").stored, this.modeColumn("position").stored];
    const history = `${live} and ${condition} and ${position} > (select ifNull(max(${position}), '') from ${live} and ${operation} = 'truncate')`;
    if (key.length === 0) return `${history} and ${operation} != 'delete'`;
    const byKey = this.slotsAt(key).map(({ stored }) => stored);
    return `(select * from ${history} order by ${position} desc, ${operation} = 'delete' limit 1 by ${byKey.join()}) where ${operation} != 'delete'`;
  }

  conditionFor({ place, loose, values }: ValueFilter): string {
    const slot = this.slots[place];
    if (!slot) return "false";
    const fields = values.flatMap((value) => this.encode(slot, encodeValue(value)) ?? []).map((field) => [field]);
    return isAmong([slot], fields, loose && slot.type === "text" ? (sql) => `lowerUTF8(trimRight(${sql}))` : undefined);
  }
}

/** Equal values give equal text, whether the field was encoded or read. */
export function printField({ codec }: Slot, field: string): string {
  return field === NULL_FIELD ? field : codec.print(field);
}
