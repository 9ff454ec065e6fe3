import { formatRow, tombstoneOf } from "./layout.ts";
import type { Versions } from "./storage-tables.ts";
import type { Transaction } from "./transaction.ts";

/** Adds to the transaction a new version of each row whose stored fields `change` alters. `from` is what follows FROM. */
export async function rewriteEach(
  transaction: Transaction,
  versions: Versions,
  from: string,
  change: (fields: readonly string[]) => readonly string[],
): Promise<void> {
  const { layout } = versions;
  const key = layout.columns.flatMap(({ stored }, at) => (layout.key.includes(stored) ? at : []));
  // Where two rows swap their keys, one row's tombstone must not hide the other row.
  const [removed, version] = [versions.draw(), versions.draw()];
  for await (const rows of transaction.rows(layout, from)) {
    let text = "";
    for (const row of rows) {
      const fields = change(row.fields);
      if (key.some((at) => fields[at] !== row.fields[at])) text += formatRow(tombstoneOf(layout, row, removed));
      if (fields.some((field, at) => field !== row.fields[at])) text += formatRow({ ...row, fields, version });
    }
    if (text !== "") transaction.add(layout, Buffer.from(text));
    await transaction.send();
  }
  versions.save();
}
