import type { DeadLetter } from "../../domain/dead-letter.ts";
import type { DestinationTransaction, LetterMarks, PendingLetter } from "../../domain/destination.ts";
import { fatal, type FlowError, type Problem } from "../../domain/errors.ts";
import { formatPosition } from "../../domain/position.ts";
import {
  ABSENT_FIELD,
  eachRow,
  encodeValue,
  fillAbsent,
  hasAbsent,
  joinFields,
  keyOf,
  type Row,
  splitFields,
} from "../../domain/row.ts";
import type { Target } from "../../domain/table.ts";
import type { RoutedChange } from "./router.ts";

/** The pending dead letters, by the rows that they are about. Every write goes into the caller's transaction. */
export class Letters {
  #marks: LetterMarks = { id: 0, revision: 0 };
  readonly #pending = new Map<number, PendingLetter>();
  // Table id, then key or former key, then the letters.
  readonly #byKey = new Map<string, Map<string, PendingLetter[]>>();

  constructor(private readonly limit: number) {}

  get revision(): number {
    return this.#marks.revision;
  }

  pending(): PendingLetter[] {
    return [...this.#pending.values()];
  }

  /** Someone else may have replayed or discarded letters since the last transaction. */
  async refresh(transaction: DestinationTransaction): Promise<void> {
    if (transaction.letterMarks.revision === this.#marks.revision) return;
    this.#marks = transaction.letterMarks;
    this.#pending.clear();
    this.#byKey.clear();
    for (const letter of await transaction.pendingLetters()) this.#index(letter);
  }

  /** Whether the change is to a row that has a pending letter, or truncates a table that has one. */
  concerns({ table: { target }, operation, before, after }: RoutedChange): boolean {
    const keys = this.#byKey.size > 0 ? this.#byKey.get(target.id) : undefined;
    if (!keys) return false;
    if (operation === "truncate" || (before && keys.has(keyOf(before, target.key)))) return true;
    if (!after || target.key.length === 0) return false;
    for (const row of eachRow(after)) if (keys.has(keyOf(row, target.key))) return true;
    return false;
  }

  /**
   * Supersedes the letters that a single change overtakes. The change comes back as it must be written to a
   * destination that never got them; null if nothing is left of it.
   */
  async absorb(transaction: DestinationTransaction, change: RoutedChange): Promise<RoutedChange | null> {
    const {
      table: { target },
      operation,
      before,
      after,
    } = change;
    if (operation === "truncate") {
      await this.supersedeTable(transaction, target);
      return change;
    }
    const keyed = target.key.length > 0;
    const startKey = operation === "update" || operation === "delete" ? keyOf(before ?? after!, target.key) : null;
    let merged: RoutedChange | null = change;

    const earlier = startKey === null ? undefined : this.#about(target, startKey).find(({ key }) => key === startKey);
    if (earlier) {
      const letter = await transaction.letter(earlier.id);
      await this.save(transaction, { ...letter, status: "superseded" });
      merged = merge(letterRows(letter, target), change, keyed);
    }
    if (!keyed || !after) return merged;

    const endKey = keyOf(after, target.key);
    for (const { id, key } of this.#about(target, endKey)) {
      const letter = await transaction.letter(id);
      // A newer row now has the key that the letter's row left, so replay must not move it.
      await this.save(
        transaction,
        key === endKey ? { ...letter, status: "superseded" } : { ...letter, before: null, formerKey: null },
      );
    }
    return merged && { ...merged, unsure: merged.unsure || !merged.partial };
  }

  async supersedeTable(transaction: DestinationTransaction, { id }: Pick<Target, "id">): Promise<void> {
    if (!this.#byKey.has(id)) return;
    for (const letter of this.pending()) {
      if (letter.tableId !== id || letter.key === null) continue;
      await this.save(transaction, { ...(await transaction.letter(letter.id)), status: "superseded" });
    }
  }

  /** After a schema change, later changes spell a row's key in the new columns. */
  async rekey(transaction: DestinationTransaction, target: Target): Promise<void> {
    if (!this.#byKey.has(target.id)) return;
    for (const { id } of this.pending().filter(({ tableId }) => tableId === target.id)) {
      const letter = await transaction.letter(id);
      const keys = keysOf(letterRows(letter, target), target);
      if (keys.key !== letter.key || keys.formerKey !== letter.formerKey)
        await this.save(transaction, { ...letter, ...keys });
    }
  }

  async add(
    transaction: DestinationTransaction,
    change: RoutedChange,
    error: FlowError,
    attempts: number,
  ): Promise<void> {
    const {
      table: { table, target },
      operation,
      before,
      after,
    } = change;
    if (this.#pending.size >= this.limit || operation === "truncate") throw refusal(change, error, this.limit);
    this.#marks = { ...this.#marks, id: this.#marks.id + 1 };
    await this.save(transaction, {
      version: 1,
      id: this.#marks.id,
      revision: 0,
      tableId: target.id,
      table,
      operation,
      position: formatPosition(change.moment, change.ordinal),
      origin: { moment: change.moment, ordinal: change.ordinal, copy: change.copy },
      columns: target.columns.map(({ id, name }) => ({ id, name })),
      before: before?.toString() ?? null,
      after: after?.toString() ?? null,
      ...keysOf(change, target),
      error: cause(error),
      attempts,
      replayCount: 0,
      status: "pending",
      createdAt: new Date().toISOString(),
    });
  }

  async save(transaction: DestinationTransaction, letter: DeadLetter): Promise<DeadLetter> {
    this.#marks = { ...this.#marks, revision: this.#marks.revision + 1 };
    const saved = { ...letter, revision: this.#marks.revision };
    await transaction.saveLetter(saved);
    this.#unindex(letter.id);
    const { id, tableId, table, key, formerKey } = saved;
    if (saved.status === "pending") this.#index({ id, tableId, table, key, formerKey });
    return saved;
  }

  #about(target: Target, key: string): readonly PendingLetter[] {
    return this.#byKey.get(target.id)?.get(key) ?? [];
  }

  #index(letter: PendingLetter): void {
    this.#pending.set(letter.id, letter);
    for (const key of [letter.key, letter.formerKey]) {
      if (key === null) continue;
      const keys = this.#byKey.get(letter.tableId) ?? new Map<string, PendingLetter[]>();
      this.#byKey.set(letter.tableId, keys.set(key, [...(keys.get(key) ?? []), letter]));
    }
  }

  #unindex(id: number): void {
    const letter = this.#pending.get(id);
    this.#pending.delete(id);
    const keys = letter && this.#byKey.get(letter.tableId);
    if (!keys) return;
    for (const key of [letter.key, letter.formerKey]) {
      if (key === null) continue;
      const others = keys.get(key)?.filter((other) => other !== letter) ?? [];
      if (others.length > 0) keys.set(key, others);
      else keys.delete(key);
    }
    if (keys.size === 0) this.#byKey.delete(letter.tableId);
  }
}

export interface LetterRows {
  readonly operation: DeadLetter["operation"];
  readonly before: Row | null;
  readonly after: Row | null;
}

/** The letter's rows in the table's present columns. */
export function letterRows(letter: DeadLetter, target: Target): LetterRows {
  const places = new Map(letter.columns.map(({ id }, place) => [id, place]));
  const reshape = (text: string | null): Row | null => {
    if (text === null) return null;
    const fields = splitFields(Buffer.from(text));
    return joinFields(target.columns.map(({ id, fill }) => fields[places.get(id) ?? -1] ?? encodeValue(fill ?? null)));
  };
  return { operation: letter.operation, before: reshape(letter.before), after: reshape(letter.after) };
}

function keysOf({ before, after }: LetterRows, { key, mode }: Target): Pick<DeadLetter, "key" | "formerKey"> {
  // A row of history stays true whatever comes after it.
  if (mode === "append") return { key: null, formerKey: null };
  // Without a key, no later change can be about a deleted row, and no row reads as this.
  if (key.length === 0) return { key: after ? keyOf(after, key) : ABSENT_FIELD, formerKey: null };
  const [last, first] = [keyOf(after ?? before!, key), keyOf(before ?? after!, key)];
  return { key: last, formerKey: first === last ? null : first };
}

export function cause(error: FlowError): Problem {
  return { ...error.problem, message: error.detail ?? error.message };
}

/** One change with the effect of a letter's and of the one after it. */
function merge(letter: LetterRows, change: RoutedChange, keyed: boolean): RoutedChange | null {
  // Where the destination still has the row, if it has it at all.
  const before = keyed ? (letter.before ?? change.before) : letter.before;
  if (!change.after) return before && { ...change, before };
  const after = change.partial && letter.after ? fillAbsent(change.after, letter.after) : change.after;
  const operation = before || keyed ? "update" : "insert";
  return { ...change, operation, before, after, partial: after.includes(ABSENT_FIELD) && hasAbsent(after) };
}

function refusal({ table: { table }, operation }: RoutedChange, error: FlowError, limit: number): FlowError {
  if (operation === "truncate") {
    return fatal(
      "destination",
      "truncate-rejected",
      `${table} was truncated, and cannot be emptied: ${error.message}`,
      "Remove what is in the way at the destination, or ignore truncates in the table's mapping; then start the pipeline.",
    );
  }
  return fatal(
    "destination",
    "too-many-dead-letters",
    `another row of ${table} was rejected, which would make more than ${limit} dead letters: ${error.message}`,
    "Mend the cause at the destination, or raise max-dead-letters; then start the pipeline and replay the letters.",
  );
}
