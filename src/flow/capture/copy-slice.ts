import type { CopyBound } from "../../domain/change.ts";
import type { Cut, RowReader, Rows, TablesReader } from "../../domain/cut.ts";
import { eachRow, joinFields, keyOf, rowOfKey, splitFields } from "../../domain/row.ts";
import type { SourceTable } from "../../domain/source-table.ts";
import { waiting } from "../../domain/waits.ts";
import { chunksOf } from "../../lib/chunks.ts";
import { binaryFormsOf } from "../../values/binary.ts";
import { crashPoint } from "../crash-point.ts";
import { BINARY, PRESENCE_UNKNOWN } from "../frames/format.ts";
import { type CopyState, isAwaitingCopy } from "../tables/copy-state.ts";
import { blameRead } from "../tables/interrupted-read.ts";
import type { TablePlan } from "../tables/planner.ts";
import { groupSmallTables } from "../tables/small-tables.ts";
import { blame, placeOf } from "../tables/table-fault.ts";
import type { Throttle } from "../throttle.ts";
import type { CapturedTable } from "./captured-table.ts";
import type { CapturedTables } from "./captured-tables.ts";
import type { CopyEdges } from "./copy-edges.ts";
import { openCursor, sealCursor } from "./cursor-seal.ts";
import type { FrameSender } from "./frame-sender.ts";
import { mapRows } from "./row-mapper.ts";
import { streamHeld } from "./table-warnings.ts";

export const KEYS_PER_READ = 1000;
/** A frame that waits to learn whether its row is the last takes in the empty tables that follow, up to so many. */
const MAX_TABLES_WHILE_WAITING = 500;
/** The first look for more rows reads this much, and each further one twice as much as the one before. */
const FIRST_LOOK_BYTES = 64 * 1024;

/** Takes one part of a table's copy. */
interface PartReader extends RowReader {
  /** `next` is the cursor of the following part, or null after the last. */
  end(next: string | null): void;
}

/** The reading that is done at one cut. Listed keys are read again, then tables are copied until the time is up. */
export class CopySlice {
  /** A part has ended, and its frame is left open until the next rows come, or the slice ends. */
  #owesClosing = false;
  readonly #ended = new Set<CapturedTable>();

  constructor(
    private readonly cut: Cut,
    private readonly tables: CapturedTables,
    private readonly sender: FrameSender,
    private readonly edges: CopyEdges,
    private readonly throttle: Throttle,
    /** Ends the frame at a point where the destination may commit. */
    private readonly closeFrame: () => Promise<void>,
    private readonly deliversBinary: (tableId: string) => boolean,
    private ordinal: number,
    private readonly signal: AbortSignal,
  ) {}

  get nextOrdinal(): number {
    return this.ordinal;
  }

  /** Resolves to the tables that could not be read at this cut, because they are locked, forbidden or altered since. */
  async run(milliseconds: number, oneByOne = false): Promise<ReadonlySet<CapturedTable>> {
    const deadline = performance.now() + milliseconds;
    const due = [...this.tables.awaitingCut];
    const unreadable = new Set<CapturedTable>();
    for (const table of due) {
      const read = this.#removeExtraRows(table).then((done) => done && this.#rereadKeys(table));
      if (!(await read.catch(blame(placeOf(table.source.shape))))) unreadable.add(table);
    }
    const owed = due.filter((table) => table.copy.name !== "streaming" && !unreadable.has(table));
    // An outbox is copied whole at one cut. Otherwise newer events would overtake its rows, or these be deleted unsent.
    const outboxes = owed.filter(({ plan }) => plan?.mapping?.mode === "outbox");
    for (const table of outboxes) if (!(await this.#copy(table, Infinity))) unreadable.add(table);
    const uncopied = owed.filter((table) => !outboxes.includes(table));
    const rowsOf = ({ copy, source }: CapturedTable): number =>
      isAwaitingCopy(copy) && !oneByOne ? this.cut.estimateRows(source) : Infinity;
    for (const group of groupSmallTables(uncopied, rowsOf)) {
      if (!(await this.throttle.waitBefore(deadline))) break;
      for (const table of await this.#copyTogether(group))
        if (!(await this.#copy(table, deadline))) unreadable.add(table);
    }
    if (unreadable.size === 0) await this.#lookForEnd(uncopied, deadline + milliseconds);
    return unreadable;
  }

  /**
   * The latest row can be marked as the last only at this cut. So when the time is up, the copies go on as long as they
   * find nothing to send, as in empty pages, empty tables, or rows that a filter removes.
   */
  async #lookForEnd(tables: readonly CapturedTable[], deadline: number): Promise<void> {
    for (const table of tables) {
      // A table without a key would be read whole.
      const isDear = table.source.shape.key.length === 0 && this.cut.estimateRows(table.source) > 0;
      for (let bytes = FIRST_LOOK_BYTES; !this.#ended.has(table); bytes *= 2) {
        if (isDear || !this.#waitsForLastRow || !(await this.throttle.waitBefore(deadline))) return;
        if (!(await this.#copyPart(table, bytes))) return;
      }
    }
  }

  // This comes before the rows that are read again. To the destination, an extra key such as 1.0 may equal the key 1.00
  // of one of those, and deleting it afterwards would remove that row.
  async #removeExtraRows(table: CapturedTable): Promise<boolean> {
    for (const keys of chunksOf(table.extraKeys, KEYS_PER_READ)) {
      const gone = new Set(keys);
      const take = async (rows: Rows): Promise<void> => {
        for (const key of matchingKeys(table, rows)) if (!gone.delete(key)) table.rereads.add(key);
      };
      if ((await this.cut.reread(table.source, keys, { maxRows: KEYS_PER_READ, take })) === "changed") return false;
      for (const key of gone) await this.#delete(table, key);
      this.tables.copies.setExtraKeys(table, table.extraKeys.slice(keys.length));
    }
    return true;
  }

  async #rereadKeys(table: CapturedTable): Promise<boolean> {
    if (table.rereads.size === 0) return true;
    for (const keys of chunksOf([...table.rereads], KEYS_PER_READ)) {
      const gone = new Set(keys);
      const take = async (rows: Rows): Promise<void> => {
        await this.#makeRoom(rows.count);
        for (const key of matchingKeys(table, rows)) gone.delete(key);
        this.throttle.count(rows.bytes.length);
        this.#write(table, PRESENCE_UNKNOWN, mapRows(table.plan!, rows));
        this.#count(table, rows.count);
      };
      const reader = { maxRows: this.sender.credit.frameEvents, take };
      if ((await this.cut.reread(table.source, keys, reader)) === "changed") return false;
      // The stream has the deletes, but it could not tell that a row stopped matching the filter.
      for (const key of table.plan!.rows?.filters ? gone : []) await this.#delete(table, key);
    }
    this.tables.copies.rereadsDone(table);
    await this.closeFrame();
    return true;
  }

  async #delete({ source, plan }: CapturedTable, key: string): Promise<void> {
    const old = rowOfKey(key, source.shape.key, source.shape.columns.length);
    const row = plan!.rows ? joinFields(plan!.rows.projectOld(splitFields(old))) : old;
    await this.#makeRoom(1);
    this.sender.writer.change(plan!.shape, "delete", PRESENCE_UNKNOWN, this.ordinal++, 1, row, row.length, row.length);
  }

  /** Resolves to the tables that are left to be copied one by one. */
  async #copyTogether(group: readonly CapturedTable[]): Promise<readonly CapturedTable[]> {
    if (group.length < 2 || !this.cut.copySmall) return group;
    const left = new Map(group.map((table) => [table.source, this.#partReader(table)]));
    const reader: TablesReader<SourceTable> = {
      maxRows: this.sender.credit.frameEvents,
      takesBinary: (source) => left.get(source)!.takesBinary === true,
      take: (source, rows) => left.get(source)!.take(rows),
      ended: (source) => {
        left.get(source)!.end(null);
        left.delete(source);
        return this.#endPart();
      },
    };
    await this.cut.copySmall([...left.keys()], reader, this.throttle.bytesPerRead);
    return group.filter(({ source }) => left.has(source));
  }

  /** Resolves to false if no part could be read. A table that is altered after some were is not stalled. */
  async #copy(table: CapturedTable, deadline: number): Promise<boolean> {
    for (let parts = 0; await this.throttle.waitBefore(deadline); parts++) {
      if (!(await this.#copyPart(table))) return parts > 0;
      await this.#endPart();
      // A copy that must follow this one waits for a later cut, which shows what this one missed.
      if (table.copy.name !== "copying") break;
    }
    return true;
  }

  /** Resolves to whether the copy got further. With `lookBytes`, a part that has a row to send is left for a later cut. */
  async #copyPart(table: CapturedTable, lookBytes?: number): Promise<boolean> {
    const { cut, tables, throttle } = this;
    const { copy, plan, source } = table;
    const part = this.#partReader(table);
    const hasKey = source.shape.key.length > 0;
    let isLeft = false;
    const take = async (rows: Rows): Promise<void> => {
      // A table without a key is one part, however large. Only a wait between its rows can keep it to the rate.
      if (!hasKey) await throttle.wait();
      isLeft ||= lookBytes !== undefined && mapRows(plan!, rows).count > 0;
      if (isLeft) throttle.count(rows.bytes.length);
      else await part.take(rows);
    };
    const sealed = copy.name === "copying" ? copy.cursor : null;
    const maxBytes = Math.min(throttle.bytesPerRead, lookBytes ?? Infinity);
    // A record's id comes from its place in the copy, so a part that is sent again must have the same order.
    const limits = { maxBytes, anyOrder: tables.planner.capabilities.atomicWrites };
    const holdsStream = !hasKey && (throttle.limits || tables.hasStreaming);
    const readPart = async (): Promise<boolean> => {
      const cursor = sealed === null ? null : openCursor(plan!, sealed);
      const reading = cut.copy(source, cursor, { ...part, take }, limits);
      const read = await (holdsStream
        ? waiting(this.signal, streamHeld(source.shape, throttle.limits), reading)
        : reading);
      if (read === "changed" || isLeft) return false;
      part.end(read.next);
      return true;
    };
    return readPart().catch(blameRead({ ...placeOf(source.shape), cursor: sealed }));
  }

  #partReader(table: CapturedTable): PartReader {
    const { tables, sender, edges, cut } = this;
    const copy = table.copy as Exclude<CopyState, { name: "streaming" }>;
    const plan = table.plan!;
    const resumed = copy.name === "copying" ? copy : null;
    const begunAt = resumed ? resumed.begunAt : cut.takenAt;
    let begun = resumed !== null;
    let awaitsFirstRow = !resumed || resumed.awaitsFirstRow === true;
    /** Rows that the filter has removed while a frame stays open. They must not count in that frame. */
    let passedOver = 0;
    const count = (rows: number): void => {
      tables.copies.countCopied(table, table.copied + rows, table.estimated);
      this.#count(table, rows);
    };
    // Not before the source has locked the table, since beginning empties a table that has no key.
    const begin = (): void => {
      if (!begun) {
        const step = copy.name === "awaitingRecopy" ? "start-sweep" : "start-copy";
        sender.writer.table(step, plan.shape, this.#bound("copy-begin", begunAt));
        tables.copies.countCopied(table, 0, cut.estimateRows(table.source));
      }
      if (passedOver > 0) count(passedOver);
      [begun, passedOver] = [true, 0];
    };
    const overlaps = copy.name === "awaitingRecopy" || copy.overlaps;
    return {
      maxRows: sender.credit.frameEvents,
      takesBinary: !overlaps && this.deliversBinary(plan.shape.id) && isPlainCopy(plan),
      take: async (rows) => {
        const mapped = mapRows(plan, rows);
        if (mapped.count === 0 && this.#waitsForLastRow) {
          passedOver += rows.count;
          return this.throttle.count(rows.bytes.length);
        }
        if (this.#owesClosing) await this.#close();
        await this.#makeRoom(rows.count);
        this.throttle.count(rows.bytes.length);
        begin();
        sender.markCopy({ round: copy.round, firstOrdinal: this.ordinal - table.copied });
        this.#write(table, overlaps ? PRESENCE_UNKNOWN : 0, mapped);
        if (mapped.count > 0) edges.rowsWritten(table, this.ordinal, mapped.count, awaitsFirstRow);
        awaitsFirstRow &&= mapped.count === 0;
        count(rows.count);
      },
      end: (next) => {
        begin();
        // Finishing would remove the rows that the copy has missed, and tell a feed's readers to do so.
        const finishes = next === null && !resumed?.missesRows;
        if (next === null) tables.copies.countCopied(table, table.copied, table.copied);
        if (finishes) sender.writer.table("finish-copy", plan.shape, this.#bound("copy-end", begunAt));
        const sealed = next === null ? null : sealCursor(plan, next);
        tables.copies.advance(table, { type: "partCopied", next: sealed, now: Date.now(), begunAt, awaitsFirstRow });
        if (next !== null) return;
        this.#ended.add(table);
        edges.copyEnded(table, finishes && begunAt !== undefined);
      },
    };
  }

  #bound(operation: CopyBound["operation"], begunAt: number | undefined): CopyBound | undefined {
    const { writer, generation } = this.sender;
    if (begunAt === undefined) return undefined;
    return { operation, position: writer.position(generation, this.ordinal - 1), at: this.cut.takenAt, begunAt };
  }

  /** Only a feed that tells its readers of a copy's last row is worth a later commit. */
  get #waitsForLastRow(): boolean {
    const { takes, wholeRows } = this.tables.planner.capabilities;
    const hasRoom = this.sender.writer.tables < MAX_TABLES_WHILE_WAITING;
    return takes === "changes" && !wholeRows && this.edges.holdsRow && hasRoom;
  }

  async #endPart(): Promise<void> {
    if (this.#waitsForLastRow) this.#owesClosing = true;
    else await this.#close();
  }

  #close(): Promise<void> {
    this.#owesClosing = false;
    return this.closeFrame();
  }

  #write({ plan }: CapturedTable, flags: number, { bytes, count, binary }: Rows): void {
    if (count > 0)
      this.sender.writer.change(
        plan!.shape,
        "snapshot",
        flags | (binary ? BINARY : 0),
        this.ordinal,
        count,
        bytes,
        0,
        bytes.length,
      );
  }

  /** `rows` includes those that the filter has removed. */
  #count({ plan }: CapturedTable, rows: number): void {
    this.sender.count(plan!.shape.id, rows, this.cut.takenAt);
    this.ordinal += rows;
    crashPoint("inside-copy");
  }

  async #makeRoom(events: number): Promise<void> {
    const { sender } = this;
    if (sender.full || sender.writer.events + events > sender.credit.frameEvents) sender.send();
    await sender.credit.wait();
  }
}

/** Whether nothing on the way to the destination looks into the rows, and they have a binary form. */
function isPlainCopy({ rows, mapping, shape }: TablePlan): boolean {
  return !rows && (mapping?.mode ?? "mirror") === "mirror" && binaryFormsOf(shape) !== null;
}

/** The keys of those rows that the table's filter lets through. */
function* matchingKeys({ plan, source }: CapturedTable, { bytes }: Rows): Generator<string> {
  for (const row of eachRow(bytes))
    if (plan!.rows?.matches(splitFields(row)) ?? true) yield keyOf(row, source.shape.key);
}
