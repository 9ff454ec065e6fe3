import { addAbortListener } from "node:events";
import { finding } from "../../domain/errors.ts";
import { type KeyRange, leadingColumns } from "../../domain/key-range.ts";
import type { PipelineIdentity } from "../../domain/pipeline.ts";
import { mapFields } from "../../domain/row.ts";
import type { ComparedTable, SnapshotReader, StoredRows } from "../../domain/snapshot-reader.ts";
import { waiting } from "../../domain/waits.ts";
import { chunksOf } from "../../lib/chunks.ts";
import { orAborted } from "../../lib/signals.ts";
import { Wakeup } from "../../lib/wakeup.ts";
import { parseType } from "../../values/type.ts";
import { readOwners, readTable } from "./catalog.ts";
import type { Client } from "./client.ts";
import { storedType } from "./codecs.ts";
import { readEntries } from "./journal.ts";
import { ORIGIN, readRows } from "./layout.ts";
import { readMergedOwners } from "./merge-records.ts";
import { OpenTable, printField, type Slot } from "./open-table.ts";
import { fieldLiteral } from "./quote.ts";
import { KEPT } from "./writer.ts";

const HELD = finding(
  "warning",
  "destination.held-for-verify",
  null,
  "delivery is waiting while a verify reads ClickHouse, which has no snapshot that outlasts a query.",
  "None is needed. A table without a key is read in one piece, so leave a large one out of frequent verifies.",
);

/** ClickHouse has no snapshot that outlasts a query. So while one is open, no transaction begins. */
export class SnapshotGate {
  #readers = 0;
  /** Set while a transaction is open. It ends that one with its session. */
  #writing: Disposable | null = null;
  readonly #changed = new Wakeup();

  async holdUntilAborted(signal: AbortSignal): Promise<void> {
    this.#readers++;
    addAbortListener(signal, () => {
      this.#readers--;
      this.#changed.notify();
    });
    await orAborted(
      this.#changed.until(() => !this.#writing),
      signal,
    );
  }

  async beginWriting(signal: AbortSignal): Promise<void> {
    this.endWriting();
    while (this.#readers > 0) await waiting(signal, HELD, orAborted(this.#changed.wait(), signal));
    this.#writing = addAbortListener(signal, () => this.endWriting());
  }

  endWriting(): void {
    this.#writing?.[Symbol.dispose]();
    this.#writing = null;
    this.#changed.notify();
  }
}

export class ClickHouseSnapshot implements SnapshotReader {
  constructor(
    private readonly client: Client,
    private readonly pipeline: PipelineIdentity,
  ) {}

  async open({ target, key, mayRound }: ComparedTable): Promise<StoredRows | null> {
    const { client, pipeline } = this;
    const { view, layout } = (await readTable(client, target.name)) ?? {};
    if (!layout || !target.columns.every(({ name }) => layout.columns.some((each) => each.name === name))) return null;
    const table = new OpenTable({ target, current: target }, layout, mayRound ? "replace" : "reject");
    const owner = target.tenant
      ? (await readMergedOwners(client, pipeline, [target]))(target)
      : (await readOwners(client, pipeline, [view])).get(target.name);
    const listId = owner?.ownership.keptRows;
    const keptBelow = listId && (await readEntries(client, [KEPT + listId]))(pipeline.instance, KEPT + listId);
    const [slots, { sourceSlots }] = [table.slotsAt(key), table];
    const neverNull = (place: number): boolean => target.columns[place]!.notNull ?? target.primaryKey.includes(place);
    // A NULL falls into no range. A number without a Decimal of its own size is text here, or may not fit as a bound.
    // In a merged table, another tenant may have turned any key into text.
    const sortsAlike = (slot: Slot, at: number): boolean => {
      const type = parseType(target.columns[key[at]!]!.type, target.types);
      const keepsOrder =
        type.kind === "numeric"
          ? slot.type.startsWith("numeric(")
          : slot.type !== "text" || storedType(type) === "text";
      return keepsOrder && !slot.codec.viaText && neverNull(key[at]!);
    };
    const asStored = (field: string, place: number): string => {
      const encoded = table.encode(sourceSlots[place]!, field);
      return encoded === undefined ? field : printField(sourceSlots[place]!, encoded);
    };
    return {
      retyped: [],
      boundColumns: leadingColumns(slots.map(sortsAlike)),
      sumMethod: null,
      sum: () => Promise.reject(new TypeError("ClickHouse has no sums that a source could match")),
      async scan(range, reader) {
        const from = table.currentRows(key, "", `${inRange(slots, range)} and ${ORIGIN} >= ${Number(keptBelow ?? 0)}`);
        for await (const rows of readRows(client, layout, from))
          for (const some of chunksOf(rows, reader.maxRows)) {
            const text = some.map(({ fields }) => table.print(fields, sourceSlots)).join("");
            await reader.take({ bytes: Buffer.from(text), count: some.length });
          }
        return "done";
      },
      asStored: async ({ bytes, count }) => ({ bytes: mapFields(bytes, asStored), count }),
    };
  }
}

/** It is spelled out column by column, which lets the server use the key's index. */
function inRange(key: readonly Slot[], { after, through }: KeyRange): string {
  const isAbove = (bound: string): string =>
    bound.split("\t").reduceRight((rest, field, at) => {
      const { stored, type, codec } = key[at]!;
      // The server sorts a UUID by its second half first.
      const column = type === "uuid" ? `toString(${stored})` : stored;
      const exact = codec.encode(field);
      // A bound beyond the type's range is above all of the column's values, or below them all.
      if (exact === undefined) return String(codec.nearest(field).startsWith("1900"));
      return `(${column} > ${fieldLiteral(exact)} or (${column} = ${fieldLiteral(exact)} and ${rest}))`;
    }, "false");
  return `${after === null ? "true" : isAbove(after)} and ${through === null ? "true" : `not ${isAbove(through)}`}`;
}
