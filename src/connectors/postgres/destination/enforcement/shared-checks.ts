import type { Finding } from "../../../../domain/errors.ts";
import type { RulesAtSource } from "../../../../domain/table-rules.ts";
import type { Connection } from "../../connection.ts";
import { hasState, type PostgresError } from "../../errors.ts";
import { identifier, literal } from "../../quote.ts";
import { type CheckRow, checksOf } from "../../rule-queries.ts";
import { type DdlLocks, isRefusal } from "../ddl/ddl-locks.ts";
import { lookQualified } from "../dialect.ts";
import { ensureLiftedChecksTable, hasLiftedChecksTable } from "../own-tables.ts";
import { OWNED_TABLES, withChecksRun } from "./foreign-keys.ts";

const CHECK_VIOLATION = "23514";
/** A NOT NULL, and the errors of a check that cannot even be computed, do not name their constraint. */
const NAMELESS_VIOLATIONS = ["23502", "22", "P0"];

const ANY_COPYING = `exists (select from (${OWNED_TABLES}) owned where copying)`;

const NOTE = `insert into syncflow.lifted_checks
  select $1, nullif(conrelid, 0), nullif(contypid, 0), conname from pg_constraint where oid = $2`;

const STILL_INVALID = `exists (select from pg_constraint
  where (conrelid, contypid, conname) = (coalesce(relation::oid, 0), coalesce(domain::oid, 0), name) and not convalidated)`;

const AWAITING_VALIDATION = `
  select distinct case when domain is null then 'TABLE' else 'DOMAIN' end as kind, coalesce(relation::text, domain::text) as holder, name
  from syncflow.lifted_checks where instance = $1 and ${STILL_INVALID}`;

const FORGET_VALID = `delete from syncflow.lifted_checks where instance = $1 and not ${STILL_INVALID}`;

/**
 * Lets the source's rows past a check that the source has too. Such a check can reject them if it is NOT VALID, or reads
 * the clock or other tables. It is dropped and added again within one transaction, so nobody ever finds it missing.
 * One that was valid is validated again once no table is being copied.
 */
export class SharedChecks {
  /** The statements that put back what the open transaction has dropped. */
  #restoring: string[] = [];
  /** The OIDs of the checks that the open transaction has found the source to lack. */
  readonly #own = new Set<number>();
  /** The kinds of rejection that no shared check explains. A batch full of them must not ask the catalog for each row. */
  readonly #rightful = new Set<string>();
  /** An earlier run may have left some. */
  #validationDue = true;
  #warnings: Finding[] = [];

  constructor(
    private readonly connection: Connection,
    private readonly instance: string,
    private readonly locks: DdlLocks,
    private readonly rulesAtSource: RulesAtSource,
  ) {}

  warnings(): Finding[] {
    return this.#warnings;
  }

  /**
   * Drops the shared checks that may have caused `rejection`, and resolves to whether there were any. `tableIds` is by
   * OID. Unless `isOneRow`, a valid check may only have met the rows in another order than the source's.
   */
  async lift(rejection: PostgresError, tableIds: ReadonlyMap<number, string>, isOneRow: boolean): Promise<boolean> {
    if (!hasState(rejection, CHECK_VIOLATION, ...NAMELESS_VIOLATIONS)) return false;
    const kind = JSON.stringify([rejection.sqlState, rejection.subject, [...tableIds.keys()], isOneRow]);
    if (this.#rightful.has(kind)) return false;
    const checks = await lookQualified<CheckRow>(this.connection, checksOf([...tableIds.keys()]));
    let lifted = false;
    for (const check of new Map(checks.map((each) => [each.oid, each])).values()) {
      if (!check.owned || this.#own.has(check.oid) || !mayHaveCaused(check, rejection)) continue;
      if (check.validated && !isOneRow && !(await this.#isCopying())) continue;
      if (await this.#isShared(check, tableIds.get(check.table)!)) lifted = (await this.#drop(check)) || lifted;
      else this.#own.add(check.oid);
    }
    const isUndecided = (check: CheckRow): boolean =>
      check.owned && !this.#own.has(check.oid) && mayHaveCaused(check, rejection);
    if (!checks.some(isUndecided)) this.#rightful.add(kind);
    return lifted;
  }

  /** Call it before a commit or any DDL. */
  async putBack(): Promise<void> {
    const statements = this.#restoring.splice(0);
    if (statements.length > 0) await this.connection.runAll(withChecksRun(statements));
  }

  copyFinished(): void {
    this.#validationDue = true;
  }

  async beforeCommit(): Promise<void> {
    await this.putBack();
    this.#own.clear();
    this.#rightful.clear();
    if (!this.#validationDue) return;
    this.#validationDue = false;
    if ((await hasLiftedChecksTable(this.connection)) && !(await this.#isCopying())) await this.#validate();
  }

  rolledBack(): void {
    this.#restoring = [];
    this.#own.clear();
    this.#rightful.clear();
  }

  /** For a pipeline that is being deleted. */
  async leave(): Promise<void> {
    if (!(await hasLiftedChecksTable(this.connection))) return;
    await this.#validate();
    await this.connection.query("delete from syncflow.lifted_checks where instance = $1", [this.instance]);
  }

  /** One that fails stays noted, and is tried again after the next copy, and by the next run. */
  async #validate(): Promise<void> {
    type Waiting = { kind: "TABLE" | "DOMAIN"; holder: string; name: string };
    const warnings: Finding[] = [];
    for (const { kind, holder, name } of await this.connection.query<Waiting>(AWAITING_VALIDATION, [this.instance])) {
      const validate = `ALTER ${kind} ${holder} VALIDATE CONSTRAINT ${identifier(name)}`;
      if (await this.locks.attempt(withChecksRun([validate]), isRefusal)) continue;
      warnings.push({
        level: "warning",
        table: kind === "TABLE" ? holder : null,
        code: "destination.check-invalid",
        message: `the check ${name} of ${holder} does not hold for the source's rows, so it is NOT VALID. It still applies to new rows.`,
        fix: `Mend the rows, then: ${validate};`,
      });
    }
    await this.connection.query(FORGET_VALID, [this.instance]);
    this.#warnings = warnings;
  }

  #isCopying(): Promise<boolean> {
    return this.connection.value(`select ${ANY_COPYING}`, [this.instance]);
  }

  async #isShared(check: CheckRow, tableId: string): Promise<boolean> {
    const { checks = [] } = (await this.rulesAtSource(tableId)) ?? {};
    if (checks.some(({ definition }) => definition === check.definition)) return true;
    for (const { name, definition } of checks)
      if (name === check.name && (await this.#asPrintedHere(definition, check)) === check.definition) return true;
    return false;
  }

  /** An expression is often printed in another way once it has been through a dump. Null if it means nothing here. */
  async #asPrintedHere(definition: string, { kind, holder, domainBase }: CheckRow): Promise<string | null> {
    const probe = "pg_temp.syncflow_probe";
    const body = domainBase ? `as ${domainBase}` : `(like ${holder})`;
    const printing = `create ${kind} ${probe} ${body}; alter ${kind} ${probe} add constraint probe ${definition};
      select pg_get_constraintdef(oid) as text from pg_constraint where conname = 'probe' and connamespace = pg_my_temp_schema()`;
    return lookQualified<{ text: string }>(this.connection, printing).then(
      ([printed]) => printed!.text,
      (error: unknown) => (isRefusal(error) ? null : Promise.reject(error)),
    );
  }

  async #drop({ oid, kind, holder, name, definition, validated, comment }: CheckRow): Promise<boolean> {
    const constraint = `constraint ${identifier(name)}`;
    if (validated) {
      await ensureLiftedChecksTable(this.connection);
      await this.connection.query(NOTE, [this.instance, oid]);
      this.#validationDue = true;
    }
    if (!(await this.locks.attempt(withChecksRun([`alter ${kind} ${holder} drop ${constraint}`]), isRefusal)))
      return false;
    // A table's own copy of an inherited check is dropped last, and must be back first.
    this.#restoring.unshift(
      `alter ${kind} ${holder} add ${constraint} ${definition} not valid`,
      ...(comment === null
        ? []
        : [`comment on ${constraint} on ${kind === "domain" ? "domain " : ""}${holder} is ${literal(comment)}`]),
    );
    return true;
  }
}

function mayHaveCaused({ name, validated, callsUsersFunction }: CheckRow, rejection: PostgresError): boolean {
  return hasState(rejection, CHECK_VIOLATION)
    ? name === rejection.subject.constraint
    : !validated || callsUsersFunction;
}
