/** A prepared statement takes tens of kilobytes of the server's memory, and more the longer its text is. */
const MAX_STATEMENTS = 1500;
const MAX_TEXT_LENGTH = 1024 * 1024;

/** The names of the statements that one session has prepared, by their text. Those unused for longest make room. */
export class PreparedStatements {
  /** In the order of their last use. */
  readonly #names = new Map<string, string>();
  #textLength = 0;
  #prepared = 0;
  /** The names that the server must still be told to close. */
  readonly obsolete: string[] = [];

  nameOf(text: string): string | undefined {
    const name = this.#names.get(text);
    if (name && this.#names.delete(text)) this.#names.set(text, name);
    return name;
  }

  /** Returns the name under which the caller must prepare it. */
  add(text: string): string {
    for (const oldest of this.#names.keys()) {
      if (this.#names.size < MAX_STATEMENTS && this.#textLength + text.length <= MAX_TEXT_LENGTH) break;
      this.forget(oldest);
    }
    const name = `s${++this.#prepared}`;
    this.#names.set(text, name);
    this.#textLength += text.length;
    return name;
  }

  forget(text: string): void {
    const name = this.#names.get(text);
    if (!name) return;
    this.#names.delete(text);
    this.#textLength -= text.length;
    this.obsolete.push(name);
  }
}
