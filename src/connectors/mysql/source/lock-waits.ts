import { formatTableName, type TableName } from "../../../domain/table-name.ts";
import { Wait } from "../../../domain/waits.ts";
import { tableLockWait } from "../activity.ts";
import type { Connection } from "../connection.ts";
import { ER, hasErrno } from "../errors.ts";

/** Longer than the pause between two tries. A table that is not tried again was dropped or left out. */
const FORGET_AFTER_MS = 30_000;

interface Refused {
  readonly wait: Wait;
  readonly timer: NodeJS.Timeout;
}

/** By each run's control connection, the tables that its cuts could not lock. */
const refused = new WeakMap<Connection, Map<string, Refused>>();

/** Awaits a cut's attempt to lock `tables`. From a refusal until a later attempt succeeds, that is a named wait. */
export async function namingLock<Result>(
  control: Connection,
  tables: readonly TableName[],
  attempt: Promise<Result>,
): Promise<Result> {
  const waits = refused.get(control) ?? new Map<string, Refused>();
  refused.set(control, waits);
  const end = (key: string): void => {
    waits.get(key)?.wait.end();
    clearTimeout(waits.get(key)?.timer);
    waits.delete(key);
  };
  try {
    const result = await attempt;
    if (waits.size > 0) for (const table of tables) end(formatTableName(table));
    return result;
  } catch (error) {
    // Tables that could not be locked together are then tried one by one, which shows the one at fault.
    if (tables.length === 1 && hasErrno(error, ER.lockWaitTimeout)) {
      const key = formatTableName(tables[0]!);
      const { wait = new Wait(control.signal), timer } = waits.get(key) ?? {};
      clearTimeout(timer);
      waits.set(key, { wait, timer: setTimeout(end, FORGET_AFTER_MS, key).unref() });
      wait.name(await tableLockWait(control, "source", tables[0]!));
    }
    throw error;
  }
}
