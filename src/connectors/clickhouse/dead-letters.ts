import {
  asPending,
  DEAD_LETTER_PAGE_BYTES,
  type DeadLetter,
  type DeadLetterIds,
  type DeadLetterMarks,
  type DeadLetterSize,
  type PendingDeadLetter,
  sizeOf,
} from "../../domain/dead-letter.ts";
import { readable } from "../../domain/stored-format.ts";
import { chunksByWeight } from "../../lib/chunks.ts";
import { BODY } from "./journal.ts";
import { randomId } from "./layout.ts";
import type { Transaction } from "./transaction.ts";

const PENDING = "pending:";
const LISTING = "listing:";

/** Stored as JSON. `body` is the key of the entry that holds the dead letter, and is new each time it is saved. */
interface Listing extends DeadLetterSize {
  readonly revision: number;
  readonly settled: boolean;
  readonly body: string;
}

/** Only a dead letter's listing has to wait for the commit. So its body can be written early, which bounds the memory. */
export class JournalDeadLetters {
  #unwrittenBytes = 0;

  constructor(protected readonly transaction: Transaction) {
    this.forgetUnlisted();
  }

  async pendingDeadLetters(): Promise<PendingDeadLetter[]> {
    return [...this.transaction.read<PendingDeadLetter>(PENDING).values()];
  }

  async settledDeadLetters(): Promise<DeadLetterSize[]> {
    const all = [...this.transaction.read<Listing>(LISTING).values()];
    return all.filter(({ settled }) => settled).toSorted((a, b) => b.revision - a.revision);
  }

  async deadLetter(id: number): Promise<DeadLetter> {
    const listing = this.transaction.get<Listing>(LISTING + id)!;
    return this.transaction.get<DeadLetter>(listing.body) ?? (await this.#fetch([listing]))[0]!;
  }

  async saveDeadLetter(deadLetter: DeadLetter): Promise<void> {
    const { transaction } = this;
    const { id, revision, status } = deadLetter;
    const listing = { id, revision, settled: status !== "pending", bytes: sizeOf(deadLetter), body: BODY + randomId() };
    await this.removeDeadLetter(id);
    transaction.set(LISTING + id, listing);
    transaction.set(listing.body, deadLetter);
    transaction.set("marks", { id: Math.max(this.marks.id, id), revision });
    if (!listing.settled) transaction.set(PENDING + id, asPending(deadLetter));
    if ((this.#unwrittenBytes += listing.bytes) < DEAD_LETTER_PAGE_BYTES) return;
    this.#unwrittenBytes = 0;
    await transaction.writeEarly(BODY);
  }

  async removeDeadLetter(id: number): Promise<void> {
    const listing = this.transaction.get<Listing>(LISTING + id);
    for (const key of listing ? [listing.body, LISTING + id, PENDING + id] : []) this.transaction.set(key, null);
  }

  /** One that is saved again meanwhile has lost its body, and has its turn on a later page. */
  async *committedDeadLetters(revision: number): AsyncIterable<DeadLetter[] | DeadLetterIds> {
    for (let after = revision; ;) {
      const all = this.#committed().toSorted((a, b) => a.revision - b.revision);
      const later = all.filter((listing) => listing.revision > after);
      const [page] = chunksByWeight(later, DEAD_LETTER_PAGE_BYTES, ({ bytes }) => bytes);
      if (!page) {
        yield { ids: all.map(({ id }) => id), revision: all.at(-1)?.revision ?? 0 };
        return;
      }
      const read = await this.#fetch(page);
      if (read.length > 0) yield read.toSorted((a, b) => a.revision - b.revision);
      after = page.at(-1)!.revision;
    }
  }

  protected get marks(): DeadLetterMarks {
    return this.transaction.get<DeadLetterMarks>("marks") ?? { id: 0, revision: 0 };
  }

  /** Removes the bodies that were written for a transaction which never committed. */
  protected forgetUnlisted(): void {
    const { journal } = this.transaction;
    const listed = new Set(this.#committed().map(({ body }) => body));
    for (const id of journal.read(BODY).keys()) if (!listed.has(BODY + id)) journal.forget(BODY + id);
  }

  #committed(): Listing[] {
    return [...this.transaction.journal.read<Listing>(LISTING).values()];
  }

  async #fetch(listings: readonly Listing[]): Promise<DeadLetter[]> {
    const fetched = await this.transaction.journal.fetch<DeadLetter>(listings.map(({ body }) => body));
    return fetched.map((deadLetter) => readable(deadLetter, "destination", "a dead letter"));
  }
}
