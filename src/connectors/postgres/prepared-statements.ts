import { randomBytes } from "node:crypto";

/** A prepared statement takes tens of kilobytes of the server's memory, and more the longer its text is. */
const MAX_STATEMENTS = 1500;
const MAX_TEXT_LENGTH = 1024 * 1024;

/** The names of the statements that one session has prepared, by their text. Those unused for longest make room. */
export class PreparedStatements {
  /** A session pooler may hand over a session that still has another client's statements. */
  readonly prefix = `${randomBytes(6).toString("base64url")}_`;
  readonly #known = new Map<string, { readonly name: string; lastUse: number }>();
  #uses = 0;
  #textLength = 0;
  #prepared = 0;
  /** The names that the server must still be told to close. */
  readonly obsolete: string[] = [];

  nameOf(text: string): string | undefined {
    const known = this.#known.get(text);
    if (known) known.lastUse = ++this.#uses;
    return known?.name;
  }

  /** Returns the name under which the caller must prepare it. */
  add(text: string): string {
    const isFull = (): boolean =>
      this.#known.size >= MAX_STATEMENTS || this.#textLength + text.length > MAX_TEXT_LENGTH;
    while (this.#known.size > 0 && isFull()) this.forget(this.#longestUnused());
    const name = `${this.prefix}${++this.#prepared}`;
    this.#known.set(text, { name, lastUse: ++this.#uses });
    this.#textLength += text.length;
    return name;
  }

  forget(text: string): void {
    const name = this.#known.get(text)?.name;
    if (!name) return;
    this.#known.delete(text);
    this.#textLength -= text.length;
    this.obsolete.push(name);
  }

  #longestUnused(): string {
    let [oldest, oldestUse] = ["", Infinity];
    this.#known.forEach(({ lastUse }, text) => {
      if (lastUse >= oldestUse) return;
      oldest = text;
      oldestUse = lastUse;
    });
    return oldest;
  }
}
