import type { RowReader } from "../../../../domain/cut.ts";
import type { FlowError } from "../../../../domain/errors.ts";
import type { Shape } from "../../../../domain/table.ts";
import { Mutex } from "../../../../lib/mutex.ts";
import type { Connection, ConnectionOptions } from "../../connection.ts";
import { openSpareConnections } from "../../copy-connections.ts";
import { hasState, LOCK_NOT_AVAILABLE } from "../../errors.ts";
import { columnList, literal, qualified } from "../../quote.ts";
import type { Relation } from "../catalog/relations.ts";
import { lockStatements, UNLOCK } from "./table-locks.ts";

/** Fewer are not worth a connection's round trip. */
const LEAST_PAGES_EACH = 128;
const SNAPSHOT_UNKNOWN = ["22023", "42704", "55000"];

export function copyStatement({ columns }: Shape, leaf: Relation, where = "true", binary = false): string {
  const names = columnList(columns.map(({ name }) => name));
  return `copy (select ${names} from only ${qualified(leaf)} where ${where}) to stdout${binary ? " (format binary)" : ""}`;
}

/** Text that the server does not check must be searched for invalid bytes, which only lines of text can be. */
export function sendsBinary({ sendsRawBytes }: Connection, takesBinary = false): boolean {
  return takesBinary && !sendsRawBytes;
}

/** How further connections join a cut. */
export interface SharedSnapshot {
  readonly options: ConnectionOptions;
  /** The name that `pg_export_snapshot` gave it. */
  readonly name: string;
  readonly connections: number;
}

/** Reads ranges of pages in a cut's snapshot. A long range is shared among several connections. */
export class PageReader {
  /** They are opened for the first long range. */
  #further: Connection[] | null = null;
  readonly #closed = new AbortController();

  constructor(
    private readonly connection: Connection,
    private readonly control: Connection,
    private readonly shared: SharedSnapshot | null,
  ) {}

  /** The cut's own connection must hold the relation's lock, and have found it unchanged. */
  async read(
    shape: Shape,
    leaf: Relation,
    [first, end]: readonly [number, number],
    reader: RowReader,
    anyOrder: boolean,
  ): Promise<void> {
    const most = anyOrder ? Math.floor((end - first) / LEAST_PAGES_EACH) : 1;
    const further = most > 1 ? (this.#further ??= await this.#join()).slice(0, most - 1) : [];
    const statement = (share: number): string => {
      const page = (nth: number): number => first + Math.floor(((end - first) * nth) / (further.length + 1));
      const pages = `ctid >= '(${page(share)},0)' and ctid < '(${page(share + 1)},0)'`;
      return copyStatement(shape, leaf, pages, sendsBinary(this.connection, reader.takesBinary));
    };
    const turns = new Mutex();
    const inTurns: RowReader = { maxRows: reader.maxRows, take: (rows) => turns.run(() => reader.take(rows)) };
    const reads = further.map(async (connection, index) => {
      try {
        await connection.copyOut(`${lockStatements([leaf], false)}; ${statement(index + 1)}; ${UNLOCK}`, inTurns);
      } catch (error) {
        if (!hasState(error, LOCK_NOT_AVAILABLE)) throw error;
        // An ALTER is waiting for the lock that the first connection holds, so only that one can still read.
        await connection.script(UNLOCK);
        await this.connection.copyOut(statement(index + 1), inTurns);
      }
    });
    await Promise.all([this.connection.copyOut(statement(0), inTurns), ...reads]);
  }

  /** Reads that are under way fail with `error`. */
  close(error?: FlowError): void {
    if (error) for (const connection of this.#further ?? []) connection.fail(error);
    this.#closed.abort();
  }

  async #join(): Promise<Connection[]> {
    if (!this.shared) return [];
    const { options, name, connections } = this.shared;
    const signal = AbortSignal.any([this.#closed.signal, ...(options.signal ? [options.signal] : [])]);
    const further = await openSpareConnections(this.control, { ...options, signal }, connections - 1);
    const begin = `begin read only isolation level repeatable read; set transaction snapshot ${literal(name)}; savepoint unlocked`;
    // A host name may lead to another server by now, which does not know the snapshot.
    const joined = await Promise.all(further.map((connection) => connection.attempt(begin, ...SNAPSHOT_UNKNOWN)));
    for (const [place, connection] of further.entries()) if (!joined[place]) connection.close();
    return further.filter((_, place) => joined[place]);
  }
}
