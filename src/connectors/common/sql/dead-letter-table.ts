import {
  asPending,
  DEAD_LETTER_PAGE_BYTES,
  type DeadLetter,
  type DeadLetterIds,
  type DeadLetterSize,
  type PendingDeadLetter,
  sizeOf,
} from "../../../domain/dead-letter.ts";
import { readable } from "../../../domain/stored-format.ts";
import { chunksByWeight } from "../../../lib/chunks.ts";
import { asciiJson, type OwnTables, type SqlClient } from "./dialect.ts";

const PAGE_LENGTH = 500;

/** One pipeline's dead letters in the destination, as one connection sees them. Writes go out many to a statement. */
export class DeadLetterTable {
  readonly #table: string;
  /** By id. Null is a removal. */
  readonly #unwritten = new Map<number, DeadLetter | null>();
  #unwrittenBytes = 0;

  constructor(
    private readonly own: OwnTables,
    private readonly client: SqlClient,
  ) {
    this.#table = own.dialect.ownTable("dead_letters");
  }

  async get(id: number): Promise<DeadLetter> {
    return this.#unwritten.get(id) ?? (await this.#read(`id = ${id}`))[0]!;
  }

  /** Null removes it. */
  async set(id: number, deadLetter: DeadLetter | null): Promise<void> {
    this.#unwritten.set(id, deadLetter);
    if (deadLetter) this.#unwrittenBytes += sizeOf(deadLetter);
    if (this.#unwritten.size >= PAGE_LENGTH || this.#unwrittenBytes >= DEAD_LETTER_PAGE_BYTES) await this.flush();
  }

  async flush(): Promise<void> {
    if (this.#unwritten.size === 0) return;
    const unwritten = new Map(this.#unwritten);
    this.forgetUnwritten();
    const { ours, dialect } = this.own;
    let removal = `delete from ${this.#table} where ${ours} and id in (${[...unwritten.keys()].join()});`;
    const limit = dialect.deadLetterPartLength ?? DEAD_LETTER_PAGE_BYTES;
    for (const rows of chunksByWeight(this.#rowsOf(unwritten.values()), limit, ({ length }) => length)) {
      await this.client.execute(`${removal} insert into ${this.#table} values ${rows.join()}`);
      removal = "";
    }
    if (removal) await this.client.execute(removal.slice(0, -1));
  }

  forgetUnwritten(): void {
    this.#unwritten.clear();
    this.#unwrittenBytes = 0;
  }

  async pending(): Promise<PendingDeadLetter[]> {
    const rows = await this.#select<"pending">("pending", "pending is not null order by id");
    return rows.map(({ pending }) => asPending(JSON.parse(pending) as PendingDeadLetter));
  }

  /** The one saved last comes first. */
  async settled(): Promise<DeadLetterSize[]> {
    const pending = `select id from ${this.#table} where ${this.own.ours} and pending is not null`;
    const rows = await this.#select<"id" | "bytes">(
      "id, sum(octet_length(letter)) as bytes",
      `pending is null ${this.own.dialect.deadLetterPartLength ? `and id not in (${pending})` : ""}
       group by id order by max(revision) desc`,
    );
    return rows.map(({ id, bytes }) => ({ id: Number(id), bytes: Number(bytes) }));
  }

  /** In the order of their revisions. The sizes are asked for first, so that no page outgrows the memory. */
  async *pagesAbove(revision: number): AsyncIterable<DeadLetter[]> {
    for (let after = revision; ;) {
      const sizes = await this.#select<"revision" | "bytes">(
        "revision, sum(octet_length(letter)) as bytes",
        `revision > ${after} group by revision order by revision limit ${PAGE_LENGTH}`,
      );
      for (const some of chunksByWeight(sizes, DEAD_LETTER_PAGE_BYTES, ({ bytes }) => Number(bytes))) {
        const last = Number(some.at(-1)!.revision);
        const page = await this.#read(`revision > ${after} and revision <= ${last}`);
        // It is empty if they have all been saved again since.
        if (page.length > 0) yield page;
        after = last;
      }
      if (sizes.length === 0) return;
    }
  }

  async ids(): Promise<DeadLetterIds> {
    const rows = await this.#select<"id" | "revision">("distinct id, revision", "true");
    const revision = rows.reduce((highest, row) => Math.max(highest, Number(row.revision)), 0);
    return { ids: rows.map(({ id }) => Number(id)), revision };
  }

  async #select<Column extends string>(columns: string, rest: string): Promise<Record<Column, string>[]> {
    await this.flush();
    return this.client.query(`select ${columns} from ${this.#table} where ${this.own.ours} and ${rest}`);
  }

  async #read(condition: string): Promise<DeadLetter[]> {
    const parts = await this.client.query<{ revision: string; part?: string; letter: string }>(
      `select * from ${this.#table} where ${this.own.ours} and ${condition}`,
    );
    // Sorted here, since a server's sort buffer may be too small for long values.
    parts.sort((a, b) => Number(a.revision) - Number(b.revision) || Number(a.part) - Number(b.part));
    const texts = new Map<string, string>();
    for (const { revision, letter } of parts) texts.set(revision, (texts.get(revision) ?? "") + letter);
    return Array.from(texts.values(), (text) =>
      readable(JSON.parse(text) as DeadLetter, "destination", "a dead letter"),
    );
  }

  *#rowsOf(deadLetters: Iterable<DeadLetter | null>): Generator<string> {
    const { dialect, instance } = this.own;
    for (const deadLetter of deadLetters) {
      if (!deadLetter) continue;
      const text = asciiJson(deadLetter);
      const partLength = dialect.deadLetterPartLength ?? text.length;
      for (let part = 0; part * partLength < text.length; part++) {
        const values = [
          instance,
          deadLetter.id,
          ...(dialect.deadLetterPartLength ? [part] : []),
          deadLetter.revision,
          part === 0 && deadLetter.status === "pending" ? this.own.json(asPending(deadLetter)) : "null",
          dialect.literal(text.slice(part * partLength, (part + 1) * partLength)),
        ];
        yield `(${values.join()})`;
      }
    }
  }
}
