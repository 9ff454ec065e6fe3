// The WAL has only the low 32 bits of a transaction's id. The queries here take the high ones from the next id.

import type { Connection } from "../../connection.ts";
import { undecodable } from "./pgoutput.ts";

/** Which transactions had ended at some moment. */
export class EndedTransactions {
  readonly #next: number;
  readonly #open: ReadonlySet<number>;

  /** Takes the text of a `pg_snapshot`. */
  constructor(snapshot: string) {
    const [, next = "", open = ""] = snapshot.split(":");
    this.#next = low32(next);
    this.#open = new Set(open === "" ? [] : open.split(",").map(low32));
  }

  has(xid: number): boolean {
    return ((this.#next - xid) | 0) > 0 && !this.#open.has(xid);
  }
}

function low32(id: string): number {
  return Number(BigInt.asUintN(32, BigInt(id)));
}

/**
 * Those of a committed transaction's subtransactions that were rolled back. The server notes a rollback before the
 * transaction goes on, and the slot keeps it from forgetting that.
 */
export async function findAborted(connection: Connection, xids: readonly number[]): Promise<number[]> {
  const rows = await connection.query<{ xid: string; status: string | null }>(
    `select xid, status
     from cast(pg_snapshot_xmax(pg_current_snapshot())::text as bigint) next, unnest($1::bigint[]) xid,
       pg_xact_status((next + ((xid - next + 2147483648) & 4294967295) - 2147483648)::text::xid8) status
     where status = 'aborted' or status is null`,
    [xids],
  );
  if (rows.some(({ status }) => status === null)) throw undecodable("a subtransaction whose outcome it has forgotten");
  return rows.map(({ xid }) => Number(xid));
}
