import { asPending, type DeadLetter, type DeadLetterMarks } from "../../domain/dead-letter.ts";
import { FlowError, type Problem } from "../../domain/errors.ts";
import type { DeadLetterTally } from "../../domain/pipeline-flow.ts";
import { formatPosition } from "../../domain/position.ts";
import { encodeRow } from "../../domain/row.ts";
import type { StateStore } from "../../domain/state-store.ts";
import { formatTableName } from "../../domain/table-name.ts";
import type { Target } from "../../domain/table.ts";
import type { RoutedChange } from "../delivery/write-path.ts";
import type { UnreadableStep } from "../frames/format.ts";
import { PendingIndex } from "./pending-index.ts";
import { keysOf, rowsOf } from "./rows.ts";

/** The table id of a dead letter whose record could not be read. */
export const UNREADABLE = "(unreadable)";

type NewDeadLetter = Omit<DeadLetter, "version" | "id" | "revision" | "replayCount" | "status" | "createdAt">;

/** A pipeline's dead letters. Every write goes into the open transaction. */
export class DeadLetters {
  #marks: DeadLetterMarks = { id: 0, revision: 0 };
  #pending = new PendingIndex();
  readonly #tallies = new Map<string, DeadLetterTally>();

  constructor(
    private readonly store: Pick<StateStore, "pendingDeadLetters" | "deadLetter" | "saveDeadLetter">,
    /** The most that may be pending. */
    private readonly limit: number,
  ) {}

  get revision(): number {
    return this.#marks.revision;
  }

  get lastId(): number {
    return this.#marks.id;
  }

  get pending(): PendingIndex {
    return this.#pending;
  }

  /** Takes the marks that a transaction begins with. They differ from ours at first, and after a rollback. */
  async refresh(marks: DeadLetterMarks): Promise<void> {
    if (marks.revision === this.#marks.revision) return;
    this.#tallies.clear();
    const index = new PendingIndex();
    for (const pending of await this.store.pendingDeadLetters()) index.add(pending);
    [this.#marks, this.#pending] = [marks, index];
  }

  async add(change: RoutedChange, error: FlowError, attempts: number): Promise<void> {
    const { operation, moment, ordinal, copy, before, after } = change;
    const { table, target } = change.table;
    if (operation === "truncate") throw truncateRejected(table, error);
    await this.#add(`another row of ${table} was rejected`, error.message, {
      tableId: target.id,
      table,
      operation,
      position: formatPosition(moment, ordinal),
      origin: { moment, ordinal, copy },
      columns: target.columns.map(({ id, name }) => ({ id, name })),
      before: before?.toString() ?? null,
      after: after?.toString() ?? null,
      ...keysOf(change, target),
      error: causeOf(error),
      attempts,
    });
  }

  /** Such a dead letter has no row, so nothing supersedes it and no replay can write it. */
  async addUnreadable({ table, entry: { position, row, problem } }: UnreadableStep): Promise<void> {
    await this.#add("another record could not be read", problem.message, {
      tableId: UNREADABLE,
      table: formatTableName(table),
      operation: "insert",
      position,
      columns: Object.keys(row).map((name, place) => ({ id: place + 1, name })),
      before: null,
      after: encodeRow(Object.values(row)).toString(),
      key: null,
      formerKey: null,
      error: problem,
      attempts: 1,
    });
  }

  /** Counts those that were added since the last call. */
  takeTallies(): DeadLetterTally[] {
    const tallies = [...this.#tallies.values()];
    this.#tallies.clear();
    return tallies;
  }

  get(id: number): Promise<DeadLetter> {
    return this.store.deadLetter(id);
  }

  async save(deadLetter: DeadLetter): Promise<void> {
    this.#marks = { ...this.#marks, revision: this.#marks.revision + 1 };
    await this.store.saveDeadLetter({ ...deadLetter, revision: this.#marks.revision });
    this.#pending.remove(deadLetter.id);
    if (deadLetter.status === "pending") this.#pending.add(asPending(deadLetter));
  }

  /** For a truncate or a new copy, after which no earlier change to the table may be written. */
  async supersedeTable(tableId: string): Promise<void> {
    for (const { id } of this.#pending.ofTable(tableId))
      await this.save({ ...(await this.get(id)), status: "superseded" });
  }

  /** After a schema change, later changes spell a row's key in the new columns. The dead letters must do so too. */
  async rekey(target: Target): Promise<void> {
    for (const { id } of this.#pending.ofTable(target.id)) {
      const deadLetter = await this.get(id);
      const keys = keysOf(rowsOf(deadLetter, target), target);
      if (keys.key !== deadLetter.key || keys.formerKey !== deadLetter.formerKey)
        await this.save({ ...deadLetter, ...keys });
    }
  }

  async #add(what: string, why: string, fields: NewDeadLetter): Promise<void> {
    if (this.#pending.size >= this.limit) {
      throw new FlowError(
        "destination.too-many-dead-letters",
        `${what}, which would make more than ${this.limit} dead letters: ${why}`,
        "Mend the cause, discard dead letters, or raise max-dead-letters. Then start the pipeline and replay the rest.",
      );
    }
    const id = this.#marks.id + 1;
    this.#marks = { ...this.#marks, id };
    const createdAt = new Date().toISOString();
    await this.save({ version: 1, id, revision: 0, ...fields, replayCount: 0, status: "pending", createdAt });
    const [{ table }, { code }] = [fields, fields.error];
    const key = `${code} ${table}`;
    this.#tallies.set(key, { table, code, count: (this.#tallies.get(key)?.count ?? 0) + 1 });
  }
}

/** A dead letter holds its row anyway, so its error can have the server's own words. */
export function causeOf(error: FlowError): Problem {
  return { ...error.problem, message: error.detail ?? error.message };
}

function truncateRejected(table: string, error: FlowError): FlowError {
  return new FlowError(
    "destination.truncate-rejected",
    `${table} was truncated, and cannot be emptied: ${error.message}`,
    "Remove what is in the way at the destination, or ignore truncates in the table's mapping.",
  );
}
