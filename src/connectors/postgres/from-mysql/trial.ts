import type { Connection } from "../connection.ts";
import { qualified } from "../quote.ts";
import { refusalOf } from "../structure/build/workers.ts";
import type { Part } from "./part.ts";
import { readPresent } from "./present.ts";

const TRIAL = "pg_temp.syncflow_trial";

/** Postgres prints an expression in its own way. To learn how, this gives the parts of one table to an empty copy of it. */
export async function printedByTrial(connection: Connection, parts: readonly Part[]): Promise<Map<Part, string>> {
  await connection.script(`create temp table ${TRIAL} (like ${qualified(parts[0]!.table.target)})`);
  const statements = parts.map(({ forms }) => forms[0].sql(TRIAL));
  if (await refusalOf(connection.runAll(statements)))
    for (const statement of statements) await refusalOf(connection.script(statement));
  const made = await readPresent(connection, [await connection.value<number>(`select '${TRIAL}'::regclass::oid`)]);
  await connection.script(`drop table ${TRIAL}`);
  return new Map(
    parts.flatMap((part) => {
      const found = made.find(({ kind, name }) => kind === part.kind && name === part.name);
      return found ? [[part, found.printed] as const] : [];
    }),
  );
}
