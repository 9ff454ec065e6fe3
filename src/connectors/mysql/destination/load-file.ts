import { decodeValue, NEWLINE, NULL_FIELD } from "../../../domain/row.ts";
import { RunCopier, viewOf } from "../../../lib/word-copy.ts";
import type { Field, OpenTable } from "./open-table.ts";

const PART_BYTES = 64 * 1024;
/** A value that has one of these bytes must be decoded. */
const SPECIAL = /[\\\x80-\xff]/g;
/** COPY text also has `\f` and `\v`, which the server would read as letters. */
const ESCAPES: Readonly<Record<string, string>> = { "\\": "\\\\", "\t": "\\t", "\n": "\\n", "\0": "\\0" };

/** Turns rows into the file that LOAD DATA reads. Its format is nearly ours, so most values are only copied. */
export class LoadFile {
  /** By place; null for a value that is left out. */
  readonly #fields: readonly (Field | null)[];
  #bytes = Buffer.allocUnsafe(2 * PART_BYTES);
  #words = viewOf(this.#bytes);
  #size = 0;
  /** Where the run has its next `SPECIAL` byte. */
  #special = -1;
  readonly #copier = new RunCopier();

  constructor({ fields, written }: OpenTable) {
    this.#fields = fields.map((field) => (field && written.includes(field) ? field : null));
  }

  /** Each part is valid until the next. The file ends early, before a row with a value that does not fit its column. */
  *parts(runs: readonly Buffer[]): Generator<Buffer> {
    rows: for (const run of runs) {
      const text = run.toString("latin1");
      this.#special = -1;
      for (let at = 0; at < run.length;) {
        at = this.#addRow(run, text, at);
        if (at < 0) break rows;
        if (this.#size >= PART_BYTES) yield this.#take();
      }
    }
    yield this.#take();
  }

  #take(): Buffer {
    const part = this.#bytes.subarray(0, this.#size);
    this.#size = 0;
    return part;
  }

  /** Gives the next row's start, or -1 if this one does not fit. `text` is `run`, a character to a byte. */
  #addRow(run: Buffer, text: string, at: number): number {
    const fields = this.#fields;
    const rowEnd = text.indexOf("\n", at) + 1;
    const rowBytes = rowEnd - at;
    let out = this.#size;
    this.#reserve(out, rowBytes);
    /** The bytes from here on are yet to be copied. */
    let kept = at;
    for (let place = 0; place < fields.length; place++) {
      const [field, from] = [fields[place], at];
      const end = place + 1 < fields.length ? text.indexOf("\t", from) : rowEnd - 1;
      at = end + 1;
      if (this.#special < from) this.#special = nextSpecial(text, from);
      const plain = this.#special >= end;
      let loaded: string | null = "";
      if (field) {
        const own = plain ? text.slice(from, end) : run.toString("utf8", from, end);
        loaded = plain ? field.codec.store(own) : storeEscaped(field, own);
        if (loaded === null) return -1;
        if (loaded === own) continue;
      }
      this.#reserve(out, 3 * loaded.length + rowBytes);
      this.#copier.copy(run, kept, from, this.#bytes, this.#words, out);
      out += from - kept;
      out += plain ? writeAscii(loaded, this.#bytes, out) : this.#bytes.write(loaded, out);
      kept = field ? end : at;
    }
    this.#copier.copy(run, kept, rowEnd, this.#bytes, this.#words, out);
    this.#size = out + rowEnd - kept;
    this.#bytes[this.#size - 1] = NEWLINE;
    return rowEnd;
  }

  #reserve(used: number, more: number): void {
    if (used + more <= this.#bytes.length) return;
    this.#bytes = Buffer.concat([this.#bytes.subarray(0, used)], 2 * (used + more));
    this.#words = viewOf(this.#bytes);
  }
}

function nextSpecial(text: string, from: number): number {
  SPECIAL.lastIndex = from;
  return SPECIAL.test(text) ? SPECIAL.lastIndex - 1 : text.length;
}

function storeEscaped({ codec, column }: Field, escaped: string): string | null {
  const value = decodeValue(escaped);
  if (typeof value !== "string") return column.nullable ? NULL_FIELD : null;
  return codec.store(value)?.replace(/[\\\t\n\0]/g, (character) => ESCAPES[character]!) ?? null;
}

// Several times as fast as `write`, for the short numbers and times that come here.
function writeAscii(text: string, bytes: Buffer, at: number): number {
  for (let index = 0; index < text.length; index++) bytes[at + index] = text.charCodeAt(index);
  return text.length;
}
