import {
  asPending,
  DEAD_LETTER_PAGE_BYTES,
  type DeadLetter,
  type DeadLetterIds,
  type DeadLetterMarks,
  type DeadLetterSize,
  sizeOf,
} from "../../domain/dead-letter.ts";
import { readable } from "../../domain/stored-format.ts";
import type { Client } from "./client.ts";
import type { Journal } from "./journal.ts";
import { randomId } from "./layout.ts";
import { listOf } from "./quote.ts";
import type { Transaction } from "./transaction.ts";

export const PENDING_DEAD_LETTER = "pending:";
const LISTING = "listing:";
const BODY = "letter:";

/** Stored as JSON. `body` is the key of the entry that holds the dead letter, and is new each time it is saved. */
interface Listing extends DeadLetterSize {
  readonly revision: number;
  readonly settled: boolean;
  readonly body: string;
}

/** Only a dead letter's listing has to wait for the commit. So its body can be written early, which bounds the memory. */
export class JournalDeadLetters {
  /** Both by id. Null is for one that the open transaction removes. */
  readonly #committed = new Map<number, Listing>();
  readonly #changed = new Map<number, Listing | null>();
  #marks = { committed: { id: 0, revision: 0 }, open: { id: 0, revision: 0 } };
  #unwritten: string[] = [];
  #unwrittenBytes = 0;

  constructor(
    private readonly client: Client,
    private readonly journal: Journal,
    private readonly transaction: Transaction,
  ) {}

  get marks(): DeadLetterMarks {
    return this.#marks.committed;
  }

  /** Also removes the bodies that were written for a transaction which never committed. */
  async load(): Promise<void> {
    const { client, journal } = this;
    const marks = await journal.get<DeadLetterMarks>("marks");
    if (marks) this.#marks = { committed: marks, open: marks };
    for (const listing of (await journal.read<Listing>(LISTING)).values()) this.#committed.set(listing.id, listing);
    const listed = new Set(Array.from(this.#committed.values(), ({ body }) => body));
    const bodies = await client.rows<{ key: string }>(
      `select key from ${journal.entries} and startsWith(key, '${BODY}')`,
    );
    for (const { key } of bodies) if (!listed.has(key)) journal.forget(key);
  }

  async get(id: number): Promise<DeadLetter> {
    return readable(
      (await this.transaction.get<DeadLetter>(this.#listingOf(id)!.body))!,
      "destination",
      "a dead letter",
    );
  }

  async save(deadLetter: DeadLetter): Promise<void> {
    const { transaction } = this;
    const { id, revision, status } = deadLetter;
    const listing = { id, revision, settled: status !== "pending", bytes: sizeOf(deadLetter), body: BODY + randomId() };
    this.#list(id, listing);
    this.#marks.open = { id: Math.max(this.#marks.open.id, id), revision };
    transaction.set("marks", this.#marks.open);
    transaction.set(PENDING_DEAD_LETTER + id, listing.settled ? null : asPending(deadLetter));
    transaction.set(listing.body, deadLetter);
    this.#unwritten.push(listing.body);
    if ((this.#unwrittenBytes += listing.bytes) < DEAD_LETTER_PAGE_BYTES) return;
    await this.journal.write(new Map(this.#unwritten.map((key) => [key, transaction.entries.get(key)!])));
    for (const key of this.#unwritten.splice(0)) transaction.entries.delete(key);
    this.#unwrittenBytes = 0;
  }

  remove(id: number): void {
    this.#list(id, null);
    this.transaction.set(PENDING_DEAD_LETTER + id, null);
  }

  settled(): DeadLetterSize[] {
    const all = [...new Map([...this.#committed, ...this.#changed]).values()];
    return all.flatMap((listing) => (listing?.settled ? listing : [])).toSorted((a, b) => b.revision - a.revision);
  }

  transactionEnded(committed: boolean): void {
    for (const [id, listing] of this.#changed) {
      if (committed && listing) this.#committed.set(id, listing);
      else if (committed) this.#committed.delete(id);
      else if (listing) this.journal.forget(listing.body);
    }
    const marks = committed ? this.#marks.open : this.#marks.committed;
    this.#marks = { committed: marks, open: marks };
    this.#changed.clear();
    [this.#unwritten, this.#unwrittenBytes] = [[], 0];
  }

  /** One that is saved again meanwhile has lost its body, and has its turn on a later page. */
  async *committedAbove(revision: number): AsyncIterable<DeadLetter[] | DeadLetterIds> {
    for (let after = revision; ;) {
      const later = [...this.#committed.values()].filter((listing) => listing.revision > after);
      if (later.length === 0) break;
      let bytes = 0;
      const page = later
        .toSorted((a, b) => a.revision - b.revision)
        .filter((listing, at) => (bytes += listing.bytes) <= DEAD_LETTER_PAGE_BYTES || at === 0);
      const rows = await this.client.rows<{ value: string }>(
        `select value from ${this.journal.entries} and key in ${listOf(page.map(({ body }) => body))}`,
      );
      const read = rows.map(({ value }) => readable(JSON.parse(value) as DeadLetter, "destination", "a dead letter"));
      if (read.length > 0) yield read.toSorted((a, b) => a.revision - b.revision);
      after = page.at(-1)!.revision;
    }
    const revisions = Array.from(this.#committed.values(), (listing) => listing.revision);
    yield { ids: [...this.#committed.keys()], revision: revisions.reduce((a, b) => Math.max(a, b), 0) };
  }

  #listingOf(id: number): Listing | null | undefined {
    return this.#changed.has(id) ? this.#changed.get(id) : this.#committed.get(id);
  }

  #list(id: number, listing: Listing | null): void {
    const before = this.#listingOf(id);
    if (before) this.transaction.set(before.body, null);
    this.transaction.set(LISTING + id, listing);
    this.#changed.set(id, listing);
  }
}
