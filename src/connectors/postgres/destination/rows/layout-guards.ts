import { FlowError } from "../../../../domain/errors.ts";
import { formatTableName, type TableName } from "../../../../domain/table-name.ts";
import { FAULTS } from "../../../common/sql/error-policy.ts";
import { qualified } from "../../quote.ts";
import type { Statement } from "../../round-trip.ts";
import { type Layout, STAMP } from "../layout.ts";

/** How long a change that leaves the columns alone, such as a dropped index, may go unnoticed. */
const RECHECK_MS = 5000;

const CHECK_STAMP = `select 1 / count(*) from pg_class c where c.oid = $1::regclass and ${STAMP} = $2`;

/** A table is no longer what its layout says. Nothing was written. */
export class LayoutOutdated extends FlowError {
  constructor(table: TableName) {
    const message = `${formatTableName(table)} was altered at the destination while SyncFlow wrote to it.`;
    super("destination.contention", message, FAULTS.contention.fix);
  }
}

/** Makes a batch fail if a table's owner has altered it, so that layouts need not be read again to find that out. */
export class LayoutGuards {
  readonly #guards = new WeakMap<Layout, { readonly guard: Statement; readonly check: Statement; checkedAt: number }>();

  /** The statements that must come before any write to the table. They lock it against changes until the commit. */
  of(table: TableName, layout: Layout): Statement[] {
    const now = performance.now();
    let known = this.#guards.get(layout);
    if (!known) this.#guards.set(layout, (known = { ...guardOf(table, layout), checkedAt: now }));
    if (now - known.checkedAt < RECHECK_MS) return [known.guard];
    known.checkedAt = now;
    return [known.guard, known.check];
  }
}

// Postgres refuses to describe a prepared `select *` once the table's columns have changed, and that costs next to
// nothing. So the catalog must be compared with the layout only when the statement is prepared.
function guardOf(table: TableName, { stamp }: Layout): { guard: Statement; check: Statement } {
  const name = qualified(table);
  const outdated = (): Error => new LayoutOutdated(table);
  const check = { text: CHECK_STAMP, prepared: true, values: () => [name, stamp], errors: { "22012": outdated } };
  const text = `select * from only ${name} where false -- ${stamp}`;
  return {
    check,
    guard: { text, prepared: true, onlyDescribed: true, oncePrepared: check, errors: { "0A000": outdated } },
  };
}
