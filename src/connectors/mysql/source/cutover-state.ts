import { setTimeout as sleep } from "node:timers/promises";
import type { SourceCounter } from "../../../domain/counter.ts";
import type { SourceTable } from "../../../domain/source-table.ts";
import type { Handover } from "../../../domain/source.ts";
import { sameTable } from "../../../domain/table-name.ts";
import { ER, ignoreErrno } from "../errors.ts";
import type { SourceContext } from "./context.ts";

/** InnoDB refreshes `innodb_trx` only once nobody has read it for 100 ms. */
const LIST_RENEWED_MS = 150;
const WRITERS = `select db from information_schema.innodb_trx
  left join information_schema.processlist on id = trx_mysql_thread_id where trx_rows_modified > 0`;

export async function readCutoverState(context: SourceContext, tables: readonly SourceTable[]): Promise<Handover> {
  await sleep(LIST_RENEWED_MS);
  // InnoDB does not say which tables a transaction wrote. So any writer counts that uses a captured database, or none.
  const writers = await context.control.query(WRITERS).catch(ignoreErrno(ER.needsPrivilege));
  const writing = (writers ?? []).some(({ db }) => db === null || tables.some(({ shape }) => shape.schema === db));

  const catalog = await context.catalogReader.read();
  const counters = catalog.tables.flatMap(({ definition, counter }): SourceCounter[] => {
    const field = definition.fields.find(({ counts }) => counts);
    const table = tables.find(({ shape }) => sameTable(shape, definition));
    if (!field || !table) return [];
    const used = BigInt(counter) > 1n;
    const value = used ? String(BigInt(counter) - 1n) : counter;
    return [{ name: null, columns: [{ tableId: table.shape.id, column: field.name }], value, used, descending: false }];
  });
  return { gaps: catalog.gaps, writing, counters };
}
