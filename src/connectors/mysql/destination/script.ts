import { FlowError } from "../../../domain/errors.ts";
import type { Connection } from "../connection.ts";
import type { Result } from "../results.ts";

/** Large enough that a statement costs little, and small enough that the server parses it within its caches. */
const LIST_LENGTH = 256 * 1024;
/** A packet holds about ten round trips' worth of the server's work, so a distant server gets a whole batch in one. */
const PACKET_LENGTH_PER_MS = 256 * 1024;
const MAX_PACKET_LENGTH = 8 * 2 ** 20;
/** The server idles from its reply until we get to it. So packets grow, each built while the one before it runs. */
const GROWN_PACKET_LENGTH = 2 ** 20;
const PACKET_OVERHEAD = 1024;

/** Whether a statement did what it should. */
export interface Check {
  /** Throws if it did not. */
  verify(result: Result): void;
  /** The same as a condition, for the statement right after it. */
  readonly sql: string;
}

/** Sends statements several to a packet. The next packet is built while the server works on this one. */
export class Script {
  /** How many characters a list of values may have, so that its statement stays well within a packet. */
  readonly listLength: number;
  /** The first statement has gone to the server. */
  begun = false;
  #packetLength: number;
  #texts: string[] = [];
  #checks: (Check | undefined)[] = [];
  #files: Iterable<Buffer>[] = [];
  #length = 0;
  #sent: Promise<Result[]> = Promise.resolve([]);

  constructor(
    private readonly connection: Connection,
    private readonly maxPacketBytes: number,
    /** Any failure has the batch written again in another way, so none needs to be told from the others. */
    readonly isAttempt = false,
  ) {
    this.listLength = Math.min(LIST_LENGTH, maxPacketBytes / 16);
    const wanted = Math.min(connection.roundTripMs * PACKET_LENGTH_PER_MS, MAX_PACKET_LENGTH);
    this.#packetLength = this.#withinLimit(Math.max(wanted, this.listLength / 2));
  }

  /** `file` is the data of a LOAD DATA LOCAL. It is read when the server asks for it. */
  async add(text: string, check?: Check, file?: Iterable<Buffer>): Promise<void> {
    // A huge row begins a packet, so that no other is blamed for the packet's size.
    if (text.length > 2 * this.listLength) await this.#send();
    this.#texts.push(text);
    this.#checks.push(check);
    if (file) this.#files.push(file);
    this.#length += text.length;
    if (this.#length >= this.#packetLength) await this.#send();
  }

  /** Waits for all, and gives the last statement's result. */
  async finish(): Promise<Result | undefined> {
    await this.#send();
    return (await this.#sent).at(-1);
  }

  /** Sends a COMMIT with the last statements. Their replies would come too late to stop it, so their checks raise in SQL. */
  async commit(): Promise<void> {
    const checks = this.#checks.splice(0);
    this.#texts = this.#texts.flatMap((text, index) => (checks[index] ? [text, raiseUnless(checks[index].sql)] : text));
    this.#texts.push("commit");
    await this.finish();
  }

  /** Waits for what was sent, and gives its error if it failed. */
  async failure(): Promise<unknown> {
    return this.#sent.then(
      () => null,
      (error: unknown) => error,
    );
  }

  #withinLimit(length: number): number {
    return Math.min(length, this.maxPacketBytes / 32);
  }

  async #send(): Promise<void> {
    if (this.#texts.length === 0) return;
    const [packet, checks, files] = [Buffer.from(this.#texts.join(";")), this.#checks, this.#files];
    [this.#texts, this.#checks, this.#files, this.#length] = [[], [], [], 0];
    if (this.#packetLength < GROWN_PACKET_LENGTH) this.#packetLength = this.#withinLimit(2 * this.#packetLength);
    // Nothing may follow a failure: after a deadlock there is no transaction, and a statement would commit.
    await this.#sent;
    // The server closes the connection on a packet that is too large.
    if (packet.length + PACKET_OVERHEAD > this.maxPacketBytes) throw tooLarge(packet.length);
    this.begun = true;
    this.#sent = this.connection.script([packet], files).then((results) => {
      for (const [index, check] of checks.entries()) check?.verify(results[index]!);
      return results;
    });
    this.#sent.catch(() => {});
  }
}

/** SIGNAL needs a stored program to be conditional. This setting is 1 already, and refuses 2 with an error. */
function raiseUnless(condition: string): string {
  return `set sql_big_selects = if(${condition}, 1, 2)`;
}

/** Groups texts into lists of about `length` characters. A longer text is a list of its own. */
export function* lists<Item>(items: Iterable<Item>, length: number, sizeOf: (item: Item) => number): Generator<Item[]> {
  let list: Item[] = [];
  let filled = 0;
  for (const item of items) {
    const size = sizeOf(item) + 1;
    if (filled + size > length && list.length > 0) {
      yield list;
      [list, filled] = [[], 0];
    }
    list.push(item);
    filled += size;
  }
  if (list.length > 0) yield list;
}

function tooLarge(bytes: number): FlowError {
  return new FlowError(
    "destination.row-too-large",
    `the row makes a statement of ${bytes} bytes, which is more than the destination's max_allowed_packet.`,
    "Raise max_allowed_packet, stop and start the pipeline, and replay the dead letter.",
  );
}
