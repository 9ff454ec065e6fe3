import type { TableName } from "../../../../domain/table-name.ts";

export interface Token {
  readonly kind: "word" | "name" | "string" | "number" | "symbol";
  /** Without quotes and escapes. */
  readonly text: string;
}

/** The server and session settings that affect how a statement is parsed. */
export interface Dialect {
  readonly database: string;
  /** The bits of sql_mode. */
  readonly mode: number;
  /** Gives a table's name as the catalog spells it, on a server that ignores case. */
  readonly spell: (table: TableName) => TableName;
  readonly mariadb: boolean;
  defaultCollation(charset: string): string | undefined;
}

export const MODE = {
  realAsFloat: 1,
  ansiQuotes: 4,
  oracle: 1 << 9,
  noBackslashEscapes: 1 << 20,
  strict: 3 << 21,
  padsChar: 1 << 31,
};

export function isStrict({ mode }: Dialect): boolean {
  return (mode & MODE.strict) !== 0;
}

/** MariaDB's EMPTY_STRING_IS_NULL. It is bit 32, which JavaScript's `&` cannot reach. */
export function takesEmptyForNull({ mariadb, mode }: Dialect): boolean {
  return mariadb && Math.floor(mode / 2 ** 32) % 2 === 1;
}

// The contents of a versioned comment such as /*!50100 … */ are read as SQL. The server logs those that it did not
// execute as plain comments.
const SPACE = /\s+|\/\*!\d*|\*\/|\/\*.*?\*\/|(?:--\s|#)[^\n]*/sy;
const ONLY_FOR_MARIADB = /\/\*M!\d*/y;
const NUMBER = /(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?(?![\w$\u0080-\uffff])/iy;
const WORD = /[\w$\u0080-\uffff]+/y;
const AT_QUALIFIED = /[\w$`"\u0080-\uffff]\.\w?$/;
const ESCAPED: Readonly<Record<string, string>> = {
  0: "\0",
  b: "\b",
  n: "\n",
  r: "\r",
  t: "\t",
  Z: "\x1a",
  "%": "\\%",
  _: "\\_",
};

/** A cursor over a statement's tokens. */
export class Tokens {
  #at = 0;

  constructor(
    private readonly tokens: readonly Token[],
    readonly dialect: Dialect,
  ) {}

  static of(sql: string, dialect: Dialect): Tokens {
    const tokens: Token[] = [];
    let at = 0;
    const match = (pattern: RegExp): string | undefined => {
      pattern.lastIndex = at;
      const found = pattern.exec(sql)?.[0];
      at += found?.length ?? 0;
      return found;
    };
    const quoted = (quote: string): Token => {
      const isName = quote === "`" || (quote === '"' && (dialect.mode & MODE.ansiQuotes) !== 0);
      const escapes = !isName && (dialect.mode & MODE.noBackslashEscapes) === 0;
      let text = "";
      for (at++; at < sql.length && (sql[at] !== quote || sql[++at] === quote); at++)
        text += escapes && sql[at] === "\\" ? (ESCAPED[sql[++at]!] ?? sql[at]) : sql[at];
      return { kind: isName ? "name" : "string", text };
    };
    while (at < sql.length) {
      if ((dialect.mariadb && match(ONLY_FOR_MARIADB)) || match(SPACE)) continue;
      const first = sql[at]!;
      // In shop.2024, what follows the dot is a name.
      const number = AT_QUALIFIED.test(sql.slice(Math.max(at - 2, 0), at + 1)) ? undefined : match(NUMBER);
      const word = number ?? match(WORD);
      if (word) tokens.push({ kind: number ? "number" : "word", text: word });
      else if ("'\"`".includes(first)) tokens.push(quoted(first));
      else if (sql[at++] !== ";") tokens.push({ kind: "symbol", text: first });
    }
    return new Tokens(tokens, dialect);
  }

  get done(): boolean {
    return this.#at >= this.tokens.length;
  }

  peek(ahead = 0): Token | undefined {
    return this.tokens[this.#at + ahead];
  }

  next(): Token | undefined {
    return this.tokens[this.#at++];
  }

  /** Whether one of these phrases of keywords and symbols, in lower case, comes next. */
  sees(...phrases: string[]): boolean {
    return phrases.some((phrase) => this.#length(phrase, 0) > 0);
  }

  /** Consumes and returns the first of these phrases that comes next, if any does. */
  take(...phrases: string[]): string | undefined {
    const found = phrases.find((phrase) => this.sees(phrase));
    if (found) this.#at += this.#length(found, 0);
    return found;
  }

  /** Whether one of the phrases is anywhere in the rest. */
  has(...phrases: string[]): boolean {
    for (let ahead = 0; this.peek(ahead); ahead++)
      if (phrases.some((phrase) => this.#length(phrase, ahead))) return true;
    return false;
  }

  mentions(names: readonly string[]): boolean {
    return this.tokens.some(({ text }) => names.some((name) => name.toLowerCase() === text.toLowerCase()));
  }

  /** Every token that could be the name of a column. */
  words(): string[] {
    return this.tokens.filter(({ kind }) => kind === "name" || kind === "word").map(({ text }) => text);
  }

  skipPast(...phrases: string[]): boolean {
    for (; !this.done; this.#at++) if (this.take(...phrases)) return true;
    return false;
  }

  name(): string {
    return this.next()?.text ?? "";
  }

  /** A cursor of its own over what is left. */
  rest(): Tokens {
    return new Tokens(this.tokens.slice(this.#at), this.dialect);
  }

  table(database = this.dialect.database): TableName {
    const first = this.name();
    const { spell } = this.dialect;
    return spell(this.take(".") ? { schema: first, name: this.name() } : { schema: database, name: first });
  }

  database(): string {
    return this.dialect.spell({ schema: this.name(), name: "" }).schema;
  }

  /** Consumes a part in parentheses, if one comes next, and returns what is inside. */
  group(): Tokens | null {
    if (!this.take("(")) return null;
    const start = this.#at;
    while (!this.done && !this.sees(")")) if (!this.group()) this.#at++;
    return new Tokens(this.tokens.slice(start, this.#at++), this.dialect);
  }

  /** Skips to the next part in parentheses, and consumes it as a list. */
  groupItems(): Tokens[] {
    while (!this.done && !this.sees("(")) this.#at++;
    return this.group()!.list();
  }

  /** Consumes the rest, and splits it at the commas outside parentheses. */
  list(): Tokens[] {
    const items: Tokens[] = [];
    while (!this.done) {
      const start = this.#at;
      while (!this.done && !this.sees(",")) if (!this.group()) this.#at++;
      items.push(new Tokens(this.tokens.slice(start, this.#at++), this.dialect));
    }
    return items;
  }

  #length(phrase: string, ahead: number): number {
    const first = this.peek(ahead);
    // Comparing the first letter is cheap, and rules out nearly every phrase.
    if (!first || (first.text.charCodeAt(0) | 32) !== (phrase.charCodeAt(0) | 32)) return 0;
    const words = phrase.split(" ");
    const fits = words.every((word, index) => {
      const token = this.peek(ahead + index);
      return (token?.kind === "word" || token?.kind === "symbol") && token.text.toLowerCase() === word;
    });
    return fits ? words.length : 0;
  }
}
