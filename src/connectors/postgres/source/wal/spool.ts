import { createCipheriv, createDecipheriv, randomBytes } from "node:crypto";
import { accessSync, constants } from "node:fs";
import { type FileHandle, open, unlink } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { FlowError } from "../../../../domain/errors.ts";
import { free } from "../../../../lib/free.ts";
import { RunCopier, viewOf } from "../../../../lib/word-copy.ts";
import { uint32At } from "./pgoutput.ts";

const CIPHER = "aes-256-ctr";
const CHUNK_BYTES = 256 * 1024;
/** Each message follows its length. */
export const LENGTH_BYTES = 4;

/** Where spools go, or null if nothing can be written there. `/var/tmp` comes before `/tmp`, which is often memory. */
export function spoolFolder(): string | null {
  const candidates = process.env.TMPDIR || process.platform === "win32" ? [tmpdir()] : ["/var/tmp", tmpdir()];
  return candidates.find(isWritable) ?? null;
}

function isWritable(folder: string): boolean {
  try {
    accessSync(folder, constants.W_OK | constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

/**
 * Messages that are written once and then read once, in order, through a buffer of a fixed size. They hold rows that no
 * mapping has masked yet. So the file loses its name before anything is written, which also removes it at a crash, and
 * is encrypted with a key that only this object has.
 */
export class Spool {
  /** The bytes that were added. */
  size = 0;
  /** After `rewind`, the unread messages are in `bytes` from `start` on. The reader advances `start`. */
  bytes = Buffer.allocUnsafeSlow(CHUNK_BYTES);
  start = 0;
  #end = 0;
  /** For writing, during which `bytes` is never replaced. */
  readonly #words = viewOf(this.bytes);
  readonly #copier = new RunCopier();
  #file: FileHandle | null = null;
  #fileBytes = 0;
  #readBytes = 0;
  #closed = false;
  readonly #secret = [randomBytes(32), randomBytes(16)] as const;
  readonly #cipher = createCipheriv(CIPHER, ...this.#secret);
  readonly #decipher = createDecipheriv(CIPHER, ...this.#secret);

  constructor(private readonly folder: string) {}

  /** Adds a message if the buffer has room for it. Otherwise it returns false, and `add` must be called. */
  tryAdd(source: Buffer, from: number, to: number): boolean {
    const end = this.#end + LENGTH_BYTES + to - from;
    if (end > CHUNK_BYTES) return false;
    this.#words.setUint32(this.#end, to - from);
    this.#copier.copy(source, from, to, this.bytes, this.#words, this.#end + LENGTH_BYTES);
    this.size += end - this.#end;
    this.#end = end;
    return true;
  }

  async add(message: Buffer): Promise<void> {
    await this.#flush();
    if (this.tryAdd(message, 0, message.length)) return;
    this.#end = this.bytes.writeUInt32BE(message.length);
    await this.#flush();
    for (let at = 0; at < message.length; at += CHUNK_BYTES) await this.#write(message.subarray(at, at + CHUNK_BYTES));
    this.size += LENGTH_BYTES + message.length;
  }

  /** Ends the writing. Messages that have all fitted the buffer never reach the disk. */
  async rewind(): Promise<void> {
    if (this.#file) await this.#flush();
  }

  /** The end of the message whose length is at `at`, or 0 if it is not all in the buffer. */
  messageEnd(at = this.start): number {
    if (this.#end - at < LENGTH_BYTES) return 0;
    const end = at + LENGTH_BYTES + uint32At(this.bytes, at);
    return end <= this.#end ? end : 0;
  }

  /** Reads on until the buffer has a whole message. Resolves to false if none is left. */
  async fill(): Promise<boolean> {
    while (this.messageEnd() === 0) {
      const length = Math.min(CHUNK_BYTES, this.#fileBytes - this.#readBytes);
      // This comes first, so that a large last message is freed too.
      if (this.#file) this.#makeRoom();
      if (length === 0) return false;
      const { bytesRead } = await this.#onDisk((file) => file.read(this.bytes, this.#end, length, this.#readBytes));
      if (bytesRead === 0) throw this.#failed("the file is cut short");
      this.#readBytes += bytesRead;
      const encrypted = this.bytes.subarray(this.#end, this.#end + bytesRead);
      const plain = this.#decipher.update(encrypted);
      this.#end += plain.copy(encrypted);
      free(plain);
    }
    return true;
  }

  /** Frees the disk space. It may be called at any time. */
  close(): void {
    this.#closed = true;
    void this.#file?.close().catch(() => {});
  }

  #makeRoom(): void {
    const unread = this.bytes.subarray(this.start, this.#end);
    const message = unread.length >= LENGTH_BYTES ? LENGTH_BYTES + uint32At(unread, 0) : 0;
    const needed = Math.max(message, CHUNK_BYTES) + CHUNK_BYTES;
    const fits = needed <= this.bytes.length && 4 * needed > this.bytes.length;
    const old = this.bytes;
    if (!fits) this.bytes = Buffer.allocUnsafeSlow(needed);
    if (!fits || this.start > 0) unread.copy(this.bytes);
    this.start = 0;
    this.#end = unread.length;
    if (!fits) free(old);
  }

  async #flush(): Promise<void> {
    if (this.#end > 0) await this.#write(this.bytes.subarray(0, this.#end));
    this.#end = 0;
  }

  async #write(plain: Buffer): Promise<void> {
    const encrypted = this.#cipher.update(plain);
    await this.#onDisk((file) => file.writeFile(encrypted));
    free(encrypted);
    this.#fileBytes += plain.length;
  }

  async #onDisk<Result>(work: (file: FileHandle) => Promise<Result>): Promise<Result> {
    try {
      if (!this.#file) {
        const path = join(this.folder, `syncflow-spool-${randomBytes(12).toString("hex")}`);
        this.#file = await open(path, "wx+", 0o600);
        await unlink(path);
        if (this.#closed) await this.#file.close();
      }
      return await work(this.#file);
    } catch (error) {
      throw this.#failed((error as Error).message);
    }
  }

  #failed(reason: string): FlowError {
    return new FlowError(
      "source.spool-failed",
      `a large transaction could not be kept in ${this.folder} until its commit, after ${Math.round(this.size / 2 ** 20)} MB: ${reason}.`,
      "Free space there, or start SyncFlow with TMPDIR set to a folder on a larger disk. It then reads the transaction again.",
    );
  }
}
