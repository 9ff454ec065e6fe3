import { isKind } from "../../../../domain/errors.ts";
import type { RulesAtSource, TableRules } from "../../../../domain/table-rules.ts";
import { targetsOf, type Write } from "../../../../domain/table-writer.ts";
import type { Target } from "../../../../domain/table.ts";
import type { Connection } from "../../connection.ts";
import { hasState, INTERNAL_ERROR, PostgresError } from "../../errors.ts";
import type { DdlLocks } from "../ddl/ddl-locks.ts";
import { addExtensionRows } from "../ddl/extension-rows.ts";
import { MissingPartitions } from "../ddl/partitions.ts";
import { SharedChecks } from "./shared-checks.ts";

export interface AdmissionParts {
  readonly connection: Connection;
  readonly instance: string;
  readonly locks: DdlLocks;
  readonly rulesAtSource: RulesAtSource;
  /** Runs DDL that adds tables. */
  readonly altering: (ddl: () => Promise<boolean>) => Promise<boolean>;
}

/** The source's rows are valid by definition. This clears the way for those that a prepared table rejects all the same. */
export class Admission {
  readonly checks: SharedChecks;
  readonly #partitions: MissingPartitions;
  /** By table id. A rejected batch is split, and so asks many times. */
  readonly #rules = new Map<string, TableRules | null>();

  constructor(private readonly parts: AdmissionParts) {
    const { connection, instance, locks, rulesAtSource } = parts;
    const remembered: RulesAtSource = async (tableId) => {
      if (!this.#rules.has(tableId)) this.#rules.set(tableId, await rulesAtSource(tableId));
      return this.#rules.get(tableId)!;
    };
    this.checks = new SharedChecks(connection, instance, locks, remembered);
    this.#partitions = new MissingPartitions(connection, instance, locks, remembered);
  }

  /** Runs `write` until it succeeds, or is rejected by a rule that only the destination has. */
  async around(
    writes: readonly Write[],
    oidOf: (target: Target) => Promise<number>,
    write: () => Promise<void>,
  ): Promise<void> {
    for (;;) {
      try {
        return await write();
      } catch (error) {
        if (hasState(error, INTERNAL_ERROR) && (await this.#addExtensionRows(writes))) continue;
        const isRejection = error instanceof PostgresError && isKind(error, "rejected");
        if (!isRejection || !(await this.#clearWay(error, writes, oidOf))) throw error;
      }
    }
  }

  async beforeCommit(): Promise<void> {
    this.#forget();
    await this.checks.beforeCommit();
  }

  rolledBack(): void {
    this.#forget();
    this.checks.rolledBack();
  }

  #forget(): void {
    this.#rules.clear();
    this.#partitions.transactionEnded();
  }

  /** PostGIS, for one, fails on a value whose spatial reference it does not know. */
  async #addExtensionRows(writes: readonly Write[]): Promise<boolean> {
    const target = targetsOf(writes).find(({ types }) => types.some(({ kind }) => kind === "extension"));
    const rules = target && (await this.parts.rulesAtSource(target.id));
    return addExtensionRows(this.parts.connection, rules?.extensionRows ?? []);
  }

  async #clearWay(
    rejection: PostgresError,
    writes: readonly Write[],
    oidOf: (target: Target) => Promise<number>,
  ): Promise<boolean> {
    const tableIds = new Map<number, string>();
    for (const target of targetsOf(writes)) tableIds.set(await oidOf(target), target.id);
    if (MissingPartitions.explain(rejection))
      return this.parts.altering(() => this.#partitions.add(rejection, tableIds));
    const isOneRow = tableIds.size === 1 && writes.every((write) => write.kind === "truncate" || write.count === 1);
    return this.checks.lift(rejection, tableIds, isOneRow);
  }
}
