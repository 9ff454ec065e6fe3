import type { Duplex } from "node:stream";
import type pg from "pg";
import type { CopyParts } from "./copy.ts";
import type { Messages, Parameter } from "./messages.ts";
import type { PreparedStatements } from "./prepared-statements.ts";
import { messageHeader } from "./wire.ts";

/** The server starts on the first statements while the later ones are still being encoded. */
const SEND_BYTES = 64 * 1024;
const SYNC = messageHeader("S", 0);
const STALE_PLAN = "0A000";

/** One SQL statement whose result nobody reads. Whatever it checks, it must raise an error about. */
export interface Statement {
  readonly text: string;
  /** The session keeps it parsed and planned. */
  readonly prepared?: boolean | undefined;
  /** It must be a SELECT. The server locks its tables and checks that it is still valid, but does not plan or run it. */
  readonly onlyDescribed?: boolean;
  /** Follows it whenever it has just been prepared. If that fails, it does not stay prepared. */
  readonly oncePrepared?: Statement;
  /** Called when the statement's turn has come. The bytes need last only until the next statement's call. */
  readonly values?: () => readonly Parameter[];
  /** The data of a COPY FROM STDIN. */
  readonly copy?: CopyParts;
  /** By SQLSTATE, what an error of this statement means. */
  readonly errors?: Readonly<Record<string, () => Error>> | undefined;
}

/**
 * Sends statements without waiting for their replies. After the first error the server skips all the rest, so a COMMIT
 * at the end runs only if everything before it succeeded. The driver calls the methods named `handle`.
 */
export class RoundTrip implements pg.Submittable {
  readonly #sent: Statement[] = [];
  readonly #newlyPrepared: string[] = [];
  readonly #closed: string[] = [];
  #completed = 0;
  #stream: Duplex | null = null;
  /** The final Sync has been sent, and nothing may follow it. */
  #ended = false;

  constructor(
    private readonly statements: readonly Statement[],
    private readonly prepared: PreparedStatements,
    /** The connection's own, so that its buffer is used again. */
    private readonly messages: Messages,
    private readonly done: (error?: Error) => void,
  ) {}

  submit({ stream }: pg.Connection): void {
    this.#stream = stream;
    this.#send(stream).catch((error: Error) => stream.destroy(error));
  }

  handleCommandComplete(): void {
    this.#completed++;
  }

  /** This is the last reply to a statement that is only described. No other gets one. */
  handleRowDescription(): void {
    this.#completed++;
  }

  handleReadyForQuery(): void {
    this.done();
  }

  handleError(error: Error & { code?: string }): void {
    if (!this.#ended && this.#stream?.writable) this.#stream.write(SYNC);
    this.#ended = true;
    this.messages.take();
    // It is not known which of these the server got to. Closing a statement that does not exist does no harm.
    for (const text of this.#newlyPrepared) this.prepared.forget(text);
    for (const name of this.#closed) this.prepared.obsolete.push(name);
    const failed = this.#sent[this.#completed];
    if (failed && error.code === STALE_PLAN) this.prepared.forget(failed.text);
    this.done(failed?.errors?.[error.code ?? ""]?.() ?? error);
  }

  handleDataRow(): void {}

  handleCopyInResponse(): void {}

  async #send(stream: Duplex): Promise<void> {
    const { messages } = this;
    const stopped = (): boolean => this.#ended || stream.destroyed;
    for (const statement of this.statements) {
      this.#encode(statement);
      for (const part of statement.copy ?? []) {
        await writeAll(stream, [messages.take(), messageHeader("d", part.length), part]);
        if (stopped()) return;
      }
      if (statement.copy) messages.copyDone();
      if (messages.size >= SEND_BYTES) await writeAll(stream, [messages.take()]);
      if (stopped()) return;
    }
    messages.sync();
    this.#ended = true;
    stream.write(messages.take());
  }

  #encode(statement: Statement): void {
    const { text, prepared, onlyDescribed, oncePrepared, values } = statement;
    const known = prepared ? this.prepared.nameOf(text) : undefined;
    const name = known ?? (prepared ? this.prepared.add(text) : "");
    for (let obsolete; (obsolete = this.prepared.obsolete.pop());) {
      this.messages.close(obsolete);
      this.#closed.push(obsolete);
    }
    if (!known) this.messages.parse(name, text);
    if (onlyDescribed) this.messages.describe(name);
    else this.messages.run(name, values?.() ?? []);
    this.#sent.push(statement);
    if (known || !prepared) return;
    this.#newlyPrepared.push(text);
    if (oncePrepared) this.#encode(oncePrepared);
  }
}

/** Resolves once the buffers may be overwritten. */
function writeAll(stream: Duplex, buffers: readonly Buffer[]): Promise<unknown> {
  return new Promise((resolve) => {
    stream.cork();
    for (const [index, bytes] of buffers.entries())
      stream.write(bytes, index === buffers.length - 1 ? resolve : undefined);
    stream.uncork();
  });
}
