/** A value for `$n`. A string is in its type's text form. */
export type Parameter = string | null | { readonly bytes: Buffer; readonly binary: boolean };

const INITIAL_BYTES = 16 * 1024;
const KEPT_BYTES = 256 * 1024;
/** Runs the unnamed portal to its end. */
const EXECUTE = Buffer.from("E\0\0\0\x09\0\0\0\0\0", "latin1");

/** Packs messages of the extended query protocol into one buffer, so that many statements take one system call. */
export class Messages {
  size = 0;
  #bytes = Buffer.alloc(0);

  parse(name: string, text: string): void {
    const start = this.#begin("P");
    this.#text(`${name}\0${text}\0\0\0`);
    this.#end(start);
  }

  /** Binds the statement to the unnamed portal, and executes that. */
  run(name: string, values: readonly Parameter[]): void {
    const start = this.#begin("B");
    this.#name("");
    this.#name(name);
    this.#int16(values.length);
    for (const value of values) this.#int16(typeof value === "object" && value?.binary ? 1 : 0);
    this.#int16(values.length);
    for (const value of values) this.#value(value);
    this.#int16(0);
    this.#end(start);
    this.#append(EXECUTE);
  }

  describe(name: string): void {
    const start = this.#begin("D");
    this.#name(`S${name}`);
    this.#end(start);
  }

  close(name: string): void {
    const start = this.#begin("C");
    this.#name(`S${name}`);
    this.#end(start);
  }

  copyDone(): void {
    this.#end(this.#begin("c"));
  }

  sync(): void {
    this.#end(this.#begin("S"));
  }

  /** Returns the messages so far. Later ones overwrite them. */
  take(): Buffer {
    const taken = this.#bytes.subarray(0, this.size);
    this.size = 0;
    if (this.#bytes.length > KEPT_BYTES) this.#bytes = Buffer.alloc(0);
    return taken;
  }

  #value(value: Parameter): void {
    const start = this.#claim(4);
    if (typeof value === "string") this.#text(value);
    else if (value) this.#append(value.bytes);
    this.#bytes.writeInt32BE(value === null ? -1 : this.size - start - 4, start);
  }

  /** Returns where the message's length goes. */
  #begin(type: string): number {
    const start = this.#claim(5);
    this.#bytes[start] = type.charCodeAt(0);
    return start + 1;
  }

  #end(start: number): void {
    this.#bytes.writeInt32BE(this.size - start, start);
  }

  #int16(value: number): void {
    const start = this.#claim(2);
    this.#bytes.writeUInt16BE(value, start);
  }

  /** A statement's name is short and ASCII, so a loop writes it in less time than a native call takes. */
  #name(name: string): void {
    const start = this.#claim(name.length + 1);
    for (let at = 0; at < name.length; at++) this.#bytes[start + at] = name.charCodeAt(at);
    this.#bytes[start + name.length] = 0;
  }

  #text(text: string): void {
    const start = this.#claim(Buffer.byteLength(text));
    this.#bytes.write(text, start);
  }

  #append(bytes: Buffer): void {
    const start = this.#claim(bytes.length);
    this.#bytes.set(bytes, start);
  }

  /** Makes room for so many bytes, and returns where they go. */
  #claim(length: number): number {
    const start = this.size;
    this.size += length;
    if (this.size > this.#bytes.length) {
      const grown = Buffer.allocUnsafe(Math.max(this.size, 2 * this.#bytes.length, INITIAL_BYTES));
      this.#bytes.copy(grown, 0, 0, start);
      this.#bytes = grown;
    }
    return start;
  }
}
