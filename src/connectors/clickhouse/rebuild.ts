import { FlowError } from "../../domain/errors.ts";
import { NULL_FIELD } from "../../domain/row.ts";
import type { TableName } from "../../domain/table-name.ts";
import { valueUnfit } from "../../domain/unfit.ts";
import { codecOf } from "./codecs.ts";
import { columnType, formatRow, insertRows, type Layout, liveRows, PENDING, readRows } from "./layout.ts";
import { literal } from "./quote.ts";
import type { Versions } from "./storage-tables.ts";
import type { Transaction } from "./transaction.ts";

const BYTES_PER_INSERT = 16 * 1024 * 1024;

/**
 * Fills the empty storage table of `next` from that of `versions`, and resolves to `next` with its fills converted. The
 * values pass through the codecs, since the server's own casts would change some of them in silence.
 *
 * A value that does not convert means that the source has rewritten its rows, and a copy follows. Where no copy would
 * bring it back, as in a history, the table is given as `lossless`, and any loss is refused.
 */
export async function moveRows(
  { client, pending }: Transaction,
  versions: Versions,
  next: Layout,
  lossless: TableName | null,
): Promise<Layout> {
  const { layout } = versions;
  const converters = next.columns.map((column) => {
    const at = layout.columns.findIndex(({ stored }) => stored === column.stored);
    if (at < 0) return (): string => column.fill;
    const [from, to] = [codecOf(layout.columns[at]!.type), codecOf(column.type)];
    return (fields: readonly string[], strict = lossless): string => {
      const field = fields[at]!;
      const converted = field === NULL_FIELD || from === to ? field : to.encode(from.print(field));
      if (converted === undefined && strict) throw valueUnfit(strict, { name: column.name, type: columnType(column) });
      return converted ?? NULL_FIELD;
    };
  });

  const copy = async (from: string, partition: string, renumbers: boolean): Promise<number> => {
    let [data, bytes, count] = [[] as Buffer[], 0, 0];
    for await (const read of readRows(client, layout, from)) {
      const rows = read.map((row) => {
        const fields = converters.map((convert) => convert(row.fields));
        const version = renumbers ? versions.draw() : null;
        return formatRow({ ...row, fields, ...(version && { version, origin: version }) });
      });
      data.push(Buffer.from(rows.join("")));
      count += rows.length;
      if ((bytes += data.at(-1)!.length) < BYTES_PER_INSERT) continue;
      await client.run(insertRows(next, partition), data);
      [data, bytes] = [[], 0];
    }
    if (data.length > 0) await client.run(insertRows(next, partition), data);
    return count;
  };

  if (next.key.join() === layout.key.join()) {
    // Tombstones go along in the open transaction's partition, where they still hide committed rows.
    await copy(liveRows(layout), "", false);
    await copy(`${layout.storage} where ${PENDING} = ${literal(pending)}`, pending, false);
  } else {
    // A tombstone means nothing under another key, so the open transaction's rows become visible now.
    const count = await copy(liveRows(layout, pending), "", next.key.length === 0);
    const [kept] = lossless
      ? await client.rows<{ count: number }>(`select count() as count from ${liveRows(next)}`)
      : [];
    if (kept && kept.count < count) throw KEYS_EQUAL;
  }
  versions.save();
  const fills = layout.columns.map(({ fill }) => fill);
  return { ...next, columns: next.columns.map((column, at) => ({ ...column, fill: converters[at]!(fills, null) })) };
}

const KEYS_EQUAL = new FlowError(
  "destination.schema-change",
  "some of the rows that it keeps have equal values in the new key.",
  "Send the table to a new name with a mapping's `to`.",
);
