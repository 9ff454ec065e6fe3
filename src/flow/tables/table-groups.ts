import type { GroupOwnership, OwnedTable, TableRecord, TableUse } from "../../domain/ownership.ts";
import type { ExistingRows } from "../../domain/pipeline.ts";
import type { GroupWriter, TableDescription } from "../../domain/table-writer.ts";
import type { Target } from "../../domain/table.ts";
import { shortDigest } from "../../lib/digest.ts";
import type { StepGroup } from "./step-groups.ts";
import { whyNotAdoptable } from "./table-checks.ts";
import type { TableOwnership } from "./table-ownership.ts";

export interface TableGroupsParts {
  readonly writer: GroupWriter;
  readonly store: GroupOwnership;
  readonly owner: TableOwnership;
  /** The keeper's own records, by table id. */
  readonly uses: Map<string, TableUse>;
  readonly existing: ExistingRows;
  readonly tableOf: (target: Target) => OwnedTable;
  readonly mayDeferKey: () => boolean;
}

/** One table's step in a group. */
export interface GroupMember {
  readonly target: Target;
  /** The caller knows of nothing that the step must do for this table alone. */
  readonly isPlain: boolean;
  /** Carries the step out for this table alone. */
  alone(): Promise<void>;
}

/**
 * Carries out the usual steps of a first copy for many tables at once, in the round trips that one would take. A table
 * that needs more goes to the `TableKeeper` alone. So does each table of a group that fails, to find the one at fault.
 */
export class TableGroups {
  constructor(private readonly parts: TableGroupsParts) {}

  carryOut(phase: StepGroup["phase"], members: readonly GroupMember[]): Promise<void> {
    if (phase === "define") return this.#define(members);
    return phase === "start" ? this.#startCopies(members) : this.#finishCopies(members);
  }

  async #define(members: readonly GroupMember[]): Promise<void> {
    const { owner, uses } = this.parts;
    const waiting: GroupMember[] = [];
    const definedTypes = new Set<string>();
    for (const member of members) {
      const { id, types, detachedFrom } = member.target;
      const typeTexts = types.map((type) => JSON.stringify(type));
      const isNew =
        member.isPlain && !detachedFrom && !uses.has(id) && !owner.of(id) && !owner.wasRenamedAway(member.target);
      if (isNew && typeTexts.every((text) => definedTypes.has(text))) {
        waiting.push(member);
        continue;
      }
      // It may need the name, or the row type, of a table before it.
      if (!isNew || types.some((type) => "table" in type)) await this.#take(waiting.splice(0));
      await member.alone();
      if (isNew) for (const text of typeTexts) definedTypes.add(text);
    }
    await this.#take(waiting);
  }

  async #take(members: readonly GroupMember[]): Promise<void> {
    const records = members.length > 1 ? await this.#createOrAdopt(members.map(({ target }) => target)) : [];
    await this.#save(records, "new");
    for (const { ownership } of records) this.parts.owner.remember(ownership);
    const taken = new Set(records.map(({ use }) => use.target));
    for (const member of members) if (!taken.has(member.target)) await member.alone();
  }

  async #createOrAdopt(targets: readonly Target[]): Promise<TableRecord[]> {
    const { writer, store, mayDeferKey } = this.parts;
    const found = await writer.survey(await store.reserveUnowned(targets));
    const keyPending = mayDeferKey();
    const absent = targets.filter((target) => found.get(target) === null);
    if (absent.length > 0 && !(await writer.create(absent, keyPending))) return [];
    const records: TableRecord[] = [];
    for (const [target, description] of found) {
      if (!description) records.push(firstRecord(target, true, keyPending));
      else if (await this.#isEmptyAndFit(target, description)) records.push(firstRecord(target, false, false));
    }
    return records;
  }

  async #isEmptyAndFit(target: Target, description: TableDescription): Promise<boolean> {
    return this.parts.existing !== "replace" && (await whyNotAdoptable(target, description, "fail")) === null;
  }

  async #startCopies(members: readonly GroupMember[]): Promise<void> {
    const together = await this.#withoutOthers(members);
    if (together.length > 0)
      await this.parts.writer.startCopies(together.map(({ target }) => this.parts.tableOf(target)));
  }

  async #finishCopies(members: readonly GroupMember[]): Promise<void> {
    const { writer, owner, uses, tableOf } = this.parts;
    const together = await this.#withoutOthers(members);
    if (together.length === 0) return;
    if (!(await writer.buildKeys(together.map(({ target }) => tableOf(target))))) {
      for (const member of together) await member.alone();
      return;
    }
    const records = together.map(({ target: { id } }) => ({
      ownership: owner.of(id)!,
      use: { ...uses.get(id)!, copying: false, keyPending: false },
    }));
    await this.#save(records, "known");
    await writer.copiesFinished();
  }

  /** Carries out the steps of the tables that had rows before their copy, and resolves to the rest. */
  async #withoutOthers(members: readonly GroupMember[]): Promise<GroupMember[]> {
    const { owner, uses } = this.parts;
    const rest: GroupMember[] = [];
    for (const member of members) {
      const { id } = member.target;
      const use = uses.get(id);
      const isFirstCopy = use?.copying && !use.retired && !use.stale && !use.sweeping && !use.keptRows;
      if (member.isPlain && isFirstCopy && owner.of(id)) rest.push(member);
      else await member.alone();
    }
    return rest;
  }

  async #save(records: readonly TableRecord[], tables: "new" | "known"): Promise<void> {
    if (records.length > 0) await this.parts.store.saveAll(records, tables);
    for (const { use } of records) this.parts.uses.set(use.target.id, use);
  }
}

function firstRecord(target: Target, created: boolean, keyPending: boolean): TableRecord {
  return {
    ownership: { target, created, stale: false, leftovers: [], definitions: [shortDigest(target)] },
    use: { target, definition: 0, retired: false, copying: true, stale: false, sweeping: false, keyPending },
  };
}
