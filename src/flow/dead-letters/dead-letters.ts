import {
  asPending,
  type DeadLetter,
  type DeadLetterMarks,
  EXAMPLE_REVISION,
  sizeOf,
} from "../../domain/dead-letter.ts";
import { type Finding, FlowError, type Problem } from "../../domain/errors.ts";
import type { DeadLetterTally } from "../../domain/pipeline-flow.ts";
import { formatPosition } from "../../domain/position.ts";
import { encodeRow } from "../../domain/row.ts";
import type { StateStore } from "../../domain/state-store.ts";
import { formatTableName } from "../../domain/table-name.ts";
import type { Target } from "../../domain/table.ts";
import type { RoutedChange } from "../delivery/write-path.ts";
import type { UnreadableStep } from "../frames/format.ts";
import { NewDeadLetters } from "./new-dead-letters.ts";
import { PendingIndex } from "./pending-index.ts";
import { Pruning } from "./pruning.ts";
import { keysOf, rowsOf } from "./rows.ts";

/** The table id of a dead letter whose record could not be read. */
export const UNREADABLE = "(unreadable)";

type NewDeadLetter = Omit<DeadLetter, "version" | "id" | "revision" | "replayCount" | "status" | "createdAt">;

/** A pipeline's dead letters. Every write goes into the open transaction. */
export class DeadLetters {
  #marks: DeadLetterMarks = { id: 0, revision: 0 };
  #pending = new PendingIndex();
  #added = new NewDeadLetters();
  readonly #pruning = new Pruning();

  constructor(
    private readonly store: Pick<
      StateStore,
      "pendingDeadLetters" | "settledDeadLetters" | "deadLetter" | "saveDeadLetter" | "removeDeadLetter"
    >,
    /** The most that may be pending. */
    private readonly limit: number,
    /** Stores dead letters outside the transaction, whose commit is far off or will not come. */
    private readonly keepExamples?: (examples: readonly DeadLetter[]) => Promise<void>,
  ) {}

  get revision(): number {
    return this.#marks.revision;
  }

  get pending(): PendingIndex {
    return this.#pending;
  }

  /** Takes the marks that a transaction begins with. They differ from ours at first, and after a rollback. */
  async refresh(marks: DeadLetterMarks): Promise<void> {
    if (marks.revision === this.#marks.revision) return;
    this.#added = new NewDeadLetters();
    const index = new PendingIndex();
    for (const pending of await this.store.pendingDeadLetters()) index.add(pending);
    [this.#marks, this.#pending] = [marks, index];
  }

  /** `replaces` is the dead letter that the change has superseded. */
  async add(change: RoutedChange, error: FlowError, attempts: number, replaces?: number): Promise<void> {
    const { operation, moment, ordinal, copy, before, after } = change;
    const { table, target } = change.table;
    if (operation === "truncate") throw truncateRejected(table, error);
    // Only the last superseded dead letter of a row is kept, however often the row is rejected.
    const older = replaces === undefined ? undefined : (await this.get(replaces)).replaces;
    if (older !== undefined) await this.store.removeDeadLetter(older);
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
      ...(replaces !== undefined && { replaces }),
      ...(error.byForeignKey && { byForeignKey: true }),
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
    const tallies = this.#added.tallies();
    if (tallies.length > 0) this.#added = new NewDeadLetters();
    return tallies;
  }

  /** Whether the open transaction has had so many of these rejections that they are no chance events. */
  isFlood(table: string, code: string): boolean {
    return this.#added.isFlood(table, code);
  }

  floodWarnings(): Finding[] {
    return this.#added.warnings();
  }

  /** Of every status. */
  async ids(): Promise<number[]> {
    return [...this.#pending.all(), ...(await this.store.settledDeadLetters())].map(({ id }) => id);
  }

  async supersede(deadLetter: DeadLetter): Promise<void> {
    await this.save({ ...deadLetter, status: "superseded" });
  }

  get(id: number): Promise<DeadLetter> {
    return this.store.deadLetter(id);
  }

  async save(deadLetter: DeadLetter): Promise<void> {
    // The revision and the index change together, because the next batch may be folded against them during the write.
    this.#marks = { ...this.#marks, revision: this.#marks.revision + 1 };
    this.#pending.remove(deadLetter.id);
    if (deadLetter.status === "pending") this.#pending.add(asPending(deadLetter));
    await this.store.saveDeadLetter({ ...deadLetter, revision: this.#marks.revision });
  }

  /** For a truncate or a new copy, after which no earlier change to the table may be written. */
  async supersedeTable(tableId: string): Promise<void> {
    for (const { id } of this.#pending.ofTable(tableId)) await this.supersede(await this.get(id));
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
    const id = this.#marks.id + 1;
    const createdAt = new Date().toISOString();
    const deadLetter: DeadLetter = {
      version: 1,
      id,
      revision: 0,
      ...fields,
      replayCount: 0,
      status: "pending",
      createdAt,
    };
    const startsFlood = this.#added.note(deadLetter, why);
    const isTooMany = this.#pending.size >= this.limit;
    // Examples are only for reading, so nothing fails if the control database does not take them.
    if (startsFlood || isTooMany) await this.keepExamples?.(this.#added.examples.map(asExample)).catch(() => {});
    if (isTooMany) throw tooMany(what, why, this.limit);
    this.#marks = { ...this.#marks, id };
    await this.save(deadLetter);
    // Only new dead letters make room, so the reply to a bulk replay can list all that it settled.
    if (!this.#pruning.isDueAfter(sizeOf(deadLetter))) return;
    for (const old of this.#pruning.excess(await this.store.settledDeadLetters()))
      await this.store.removeDeadLetter(old);
  }
}

/** Its change is not committed, so nothing may replay it. A commit puts the real one in its place. */
function asExample(deadLetter: DeadLetter): DeadLetter {
  return { ...deadLetter, revision: EXAMPLE_REVISION, status: "superseded" };
}

function tooMany(what: string, why: string, limit: number): FlowError {
  return new FlowError(
    "destination.too-many-dead-letters",
    `${what}, which would make more than ${limit} dead letters: ${why}`,
    "The list of dead letters shows the first rows of the batch that was not written, as superseded. Mend the cause, discard dead letters, or raise max-dead-letters. Then start the pipeline and replay the rest.",
  );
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
