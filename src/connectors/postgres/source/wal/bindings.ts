import type { ChangeSink, RowImage } from "../../../../domain/change-stream.ts";
import type { SourceTable } from "../../../../domain/source-table.ts";
import type { NeedsEveryChange } from "../../../../domain/source.ts";
import { Connection } from "../../connection.ts";
import { catalogStateOf, leafOf } from "../catalog/catalog-state.ts";
import { readTypeFingerprint } from "../catalog/fingerprints.ts";
import { withPartitionSeen } from "../catalog/relation-proof.ts";
import { hasAmbiguousColumnSwap, lostGeneratedExpression, valuesChanged } from "../catalog/schema-change.ts";
import type { KnownTables } from "../catalog/tables.ts";
import { findRoots } from "../publishing/partitions.ts";
import type { Publications } from "../publishing/publications.ts";
import { enumLabelCheck, readLabels, withLabelsOf, withNewLabelsNoted, withNoLabelSeen } from "./enum-labels.ts";
import { GeneratedValues } from "./generated-values.ts";
import { matchAsLogged, readSentTypes } from "./logged-shape.ts";
import type { RelationMessage, TupleLayout } from "./pgoutput.ts";
import { matchBetween, matchExactly, type RelationMatch, withNullsAllowed } from "./relation-match.ts";
import { type Reading, Stamps } from "./stamps.ts";

/** How to turn the changes of one relation into changes of a captured table. */
export interface Binding extends TupleLayout {
  readonly tableId: string;
  /** Tests whether the destination could apply a change. Null if it can apply them all. */
  readonly canDeliver: ((isInsert: boolean, image: RowImage, xid: number) => boolean) | null;
  /** Null unless the rows must be whole, and the log lacks a generated column. */
  readonly generated: GeneratedValues | null;
}

/**
 * Maps the relations in the stream to the captured tables, and follows their schema changes between cuts. Where a
 * change cannot be followed with certainty, the table is invalidated, so that the next cut copies it again. A table
 * that needs every change is copied again too, but its changes are decoded as the log gives them meanwhile.
 */
export class Bindings {
  /** A relation maps to null if its changes are skipped. If it is missing here, call `bind` first. */
  readonly byOid = new Map<number, Binding | null>();
  /** The ids of the enum and composite types in use. They can be altered without any message in the stream. */
  mutableTypes: string[] = [];
  /** Changes came from a partition that no cut has shown. It may be gone again, and then no poll would notice. */
  needsCut = false;
  readonly #messages = new Map<number, RelationMessage>();
  readonly #tables = new Map<string, SourceTable>();
  /** The table's id, by the OID of the table and of each of its partitions. */
  readonly #tableIds = new Map<number, string>();
  /** The ids of the tables whose changes are skipped until the next cut. */
  readonly #invalidated = new Set<string>();
  /** The ids of the tables that the next cut copies again, and whose changes are passed on meanwhile. */
  readonly #outdated = new Set<string>();
  /** The ids of the tables that have left the catalog. Their enums may have gained labels and left it too. */
  readonly #gone = new Set<string>();
  /** The OIDs in the last two Relation messages. */
  #lastDescribed: number[] = [];
  #typeFingerprint = "";
  /** The ids of the tables that got a new shape since the types were checked. */
  readonly #reshaped = new Set<string>();
  /** By table id, the OIDs that have been bound to it. */
  readonly #bound = new Map<string, Set<number>>();
  /** By table id, what `#readTable` gave for `known`, some time after `reading`. It serves all of its partitions. */
  readonly #lastRead = new Map<string, { known: SourceTable; reading: Reading; current: SourceTable | undefined }>();
  readonly #stamps: Stamps;

  constructor(
    private readonly control: Connection,
    private readonly publications: Pick<Publications, "names" | "onlyByRoot" | "isOutbox" | "sendsWholeRows">,
    private readonly needsEveryChange: NeedsEveryChange,
    /** Reads tables as they are now, which may be newer than the change that the stream is reading. By table id. */
    private readonly readTables: (known: readonly SourceTable[]) => Promise<ReadonlyMap<string, SourceTable>>,
    /** Hears of each relation in the stream that belongs to no followed table. */
    private readonly onUnfollowed: (message: RelationMessage) => void,
  ) {
    this.#stamps = new Stamps(control, this.#tableIds);
  }

  readonly known: KnownTables = (id) => this.#tables.get(id);

  followed(): SourceTable[] {
    return [...this.#tables.values()];
  }

  /** Whether these are exactly the followed tables. */
  follows(tables: readonly SourceTable[]): boolean {
    const same = (table: SourceTable): boolean => sameTable(table, this.#tables.get(table.shape.id));
    return tables.length === this.#tables.size && tables.every(same);
  }

  follow(tables: readonly SourceTable[]): void {
    for (const known of [this.byOid, this.#tables, this.#tableIds, this.#invalidated, this.#outdated, this.#gone])
      known.clear();
    for (const cached of [this.#bound, this.#lastRead, this.#reshaped, this.#stamps]) cached.clear();
    this.needsCut = tables.some((table) => catalogStateOf(table).seenInStream);
    for (const table of tables) {
      const { id } = table.shape;
      this.#tables.set(id, table);
      this.#tableIds.set(Number(id), id);
      for (const { oid } of catalogStateOf(table).leaves) this.#tableIds.set(oid, id);
    }
    this.mutableTypes = [...new Set(tables.flatMap(mutableTypesOf))];
    this.#typeFingerprint = "";
  }

  /** The server describes a relation before its first change, and again after it may have been altered. */
  onRelation(message: RelationMessage): void {
    this.#messages.set(message.oid, message);
    this.byOid.delete(message.oid);
    this.#lastDescribed = [...this.#lastDescribed.slice(-1), message.oid];
  }

  async bind(oid: number, xid: number, sink: ChangeSink): Promise<void> {
    const message = this.#messages.get(oid);
    const tableId = await this.#tableIdOf(oid, xid, sink);
    if (tableId === undefined && message) this.onUnfollowed(message);
    if (tableId === undefined) return void this.byOid.set(oid, null);
    if (!message || this.#invalidated.has(tableId)) return this.#invalidate(tableId, oid, sink);
    this.#notePartition(tableId, oid, sink);
    let match = this.#outdated.has(tableId) ? null : await this.#match(tableId, message, xid, sink);
    if (this.#needsEveryChange(tableId)) match ??= await this.#matchAsLogged(tableId, message, sink);
    if (match) this.#set(oid, bindingOf(match, message, this.#outdated.has(tableId) || this.#gone.has(tableId)));
    else this.#invalidate(tableId, oid, sink);
  }

  /** Call it for a change that fails `Binding.canDeliver`, and then decode that change again. */
  async onMisfit(oid: number, sink: ChangeSink): Promise<void> {
    const { tableId } = this.byOid.get(oid)!;
    if (!this.#needsEveryChange(tableId)) return this.#invalidate(tableId, oid, sink);
    // The log has come to a label's new name, so from here on the destination needs that name.
    await this.#takeCurrentLabels(tableId, sink);
    const message = this.#messages.get(oid)!;
    const match = await this.#matchAsLogged(tableId, message, sink);
    this.#set(oid, { ...bindingOf(match, message, false), canDeliver: null });
  }

  async truncate(oids: readonly number[], xid: number, sink: ChangeSink): Promise<void> {
    this.#lastDescribed = [];
    const [truncated, tableIds] = [new Set(oids), new Set<string | undefined>()];
    for (const oid of oids) tableIds.add(await this.#tableIdOf(oid, xid, sink));
    for (const id of tableIds) {
      if (id === undefined || this.publications.isOutbox(this.#tables.get(id)!.shape)) continue;
      // If only some partitions were truncated, the table is copied again, because the destination does not know which
      // rows came from which partition. A copy would not tell a feed which rows are gone, and only repeat the others.
      if (truncated.has(Number(id)) || !(await this.#sparesPartition(id, truncated))) sink.truncate(id);
      else if (this.#needsEveryChange(id) && this.#tables.get(id)!.shape.key.length > 0) sink.gap(id);
      else sink.invalidate(id);
    }
  }

  /**
   * Looks for altered types. Call it after a transaction has arrived and before decoding it, so that a new enum label
   * reaches the destination before the first row that uses it.
   */
  async checkTypes(sink: ChangeSink): Promise<void> {
    const fingerprint = await readTypeFingerprint(this.control, this.mutableTypes);
    const ids = fingerprint === this.#typeFingerprint ? [...this.#reshaped] : [...this.#tables.keys()];
    const affected = ids.map((id) => this.#tables.get(id)!).filter(({ shape }) => shape.types.some(isMutable));
    const together = affected.length > 1 ? await this.readTables(affected) : null;
    for (const known of affected) {
      const { id } = known.shape;
      // A table that has become a partition of another shows only when it is read alone.
      const present = together?.get(id) ?? (await this.#readTable(known));
      if (!present) {
        this.#gone.add(id);
        this.#unbind(id);
      }
      // A dropped table's last rows are still in the log, and may have labels that are new.
      const current = present ?? (await readLabels(this.control, known));
      if (!valuesChanged(known, current)) {
        this.#reshape(withNewLabelsNoted(withLabelsOf(known, current), current), sink);
      } else if (present) {
        if (this.#needsEveryChange(id)) this.#outdate(present, sink);
        else this.#invalidated.add(id);
        this.byOid.clear();
      }
    }
    // A table may have gained a type, which this fingerprint does not cover. The next one then differs.
    this.#typeFingerprint = fingerprint;
    this.#reshaped.clear();
  }

  // A matching message is not proof: it looks the same after a column was dropped and added again. So the catalog's
  // stamp must match too.
  async #match(id: string, message: RelationMessage, xid: number, sink: ChangeSink): Promise<RelationMatch | null> {
    const known = this.#tables.get(id)!;
    const exact = matchExactly(known, message);
    const stamp = await this.#stamps.read(message.oid, xid);
    if (exact && leafOf(known, message.oid)?.stamp === stamp.value) return exact;
    const current = await this.#readAfter(known, xid, stamp.reading);
    if (!current) return exact;
    const ambiguous = hasAmbiguousColumnSwap(known, current) || lostGeneratedExpression(known, current);
    const match = ambiguous ? null : (exact ?? matchBetween(message, known, current));
    if (!match) return null;
    const table = withNewLabelsNoted(withNullsAllowed(match.table, current), current);
    this.#reshape(table, sink);
    return { ...match, table };
  }

  async #readTable(known: SourceTable): Promise<SourceTable | undefined> {
    return (await this.readTables([known])).get(known.shape.id);
  }

  /** Reads the table at some moment at which the transaction `xid` is visible, as it was in `reading`. */
  async #readAfter(known: SourceTable, xid: number, reading: Reading): Promise<SourceTable | undefined> {
    const last = this.#lastRead.get(known.shape.id);
    if (last?.known === known && last.reading.shows(xid)) return last.current;
    const current = await this.#readTable(known);
    this.#lastRead.set(known.shape.id, { known, reading, current });
    return current;
  }

  async #matchAsLogged(id: string, message: RelationMessage, sink: ChangeSink): Promise<RelationMatch> {
    const known = this.#tables.get(id)!;
    const current = (await this.#readTable(known)) ?? known;
    this.#outdate(current, sink);
    const sentTypes = await readSentTypes(this.control, message);
    const hiding = { mapped: sink.mapsColumns(id), followsForeignKeys: sink.followsForeignKeys ?? false };
    const match = matchAsLogged(message, { known, current }, sentTypes, hiding);
    if (!match.complete) sink.gap(id);
    this.#reshape(match.table, sink);
    return match;
  }

  async #takeCurrentLabels(id: string, sink: ChangeSink): Promise<void> {
    const current = await this.#readTable(this.#tables.get(id)!);
    // Tables share their types, and one that kept the old labels would have the destination rename them back.
    for (const other of current ? new Set([id, ...this.#outdated]) : [])
      this.#reshape(withLabelsOf(this.#tables.get(other)!, current!), sink);
  }

  async #sparesPartition(id: string, truncated: ReadonlySet<number>): Promise<boolean> {
    const others = [...this.#tableIds].filter(([oid, of]) => of === id && oid !== Number(id) && !truncated.has(oid));
    if (others.length === 0 || !this.#needsEveryChange(id)) return others.length > 0;
    // The rows of a partition that has left the table since are gone either way.
    const parts = new Set((await this.#readTable(this.#tables.get(id)!))?.parts);
    return others.some(([oid]) => parts.has(String(oid)));
  }

  /** A relation that no cut has shown may be a new partition of a table that needs every change. */
  async #tableIdOf(oid: number, xid: number, sink: ChangeSink): Promise<string | undefined> {
    const message = this.#messages.get(oid);
    if (this.#tableIds.has(oid) || !message) return this.#tableIds.get(oid);
    const partitioned = [...this.#tables.values()].filter(({ parts, shape }) => parts && this.needsEveryChange(shape));
    if (partitioned.length === 0) return undefined;
    const published = { names: this.publications.names, onlyByRoot: this.publications.onlyByRoot(oid) };
    await this.#stamps.read(oid, xid);
    const { ids, certain } = await findRoots(this.control, { message, xid }, partitioned, published);
    if (!certain) for (const id of ids) sink.gap(id);
    const id = certain ? ids[0] : undefined;
    if (id === undefined) return undefined;
    this.#tableIds.set(oid, id);
    this.#notePartitionSeen(id, oid, sink);
    return id;
  }

  /** Before the first change of a partition that is published under its root's name, the server describes the two. */
  #notePartition(id: string, oid: number, sink: ChangeSink): void {
    const [root, partition] = this.#lastDescribed.splice(0);
    if (root === oid && partition !== undefined && this.#tables.get(id)!.parts && id === String(oid))
      this.#notePartitionSeen(id, partition, sink);
  }

  /** If the partition is gone by the next cut, a destination that holds rows must lose those that came from it. */
  #notePartitionSeen(id: string, partition: number, sink: ChangeSink): void {
    const known = this.#tables.get(id)!;
    const table = this.#needsEveryChange(id) && !sink.holdsRows(id) ? known : withPartitionSeen(known, partition);
    this.needsCut ||= table !== known;
    this.#reshape(table, sink);
  }

  #needsEveryChange(id: string): boolean {
    return this.needsEveryChange(this.#tables.get(id)!.shape);
  }

  /** Skips the table's changes until the next cut, which copies it again. */
  #invalidate(id: string, oid: number, sink: ChangeSink): void {
    this.#invalidated.add(id);
    this.#unbind(id);
    this.byOid.set(oid, null);
    sink.invalidate(id);
  }

  #outdate(current: SourceTable, sink: ChangeSink): void {
    this.#outdated.add(current.shape.id);
    sink.outdate(current);
  }

  #set(oid: number, binding: Omit<Binding, "generated">): void {
    const { shape } = this.#tables.get(binding.tableId)!;
    const computes = shape.columns.some(({ unlogged }) => unlogged) && this.publications.sendsWholeRows(shape);
    this.byOid.set(oid, { ...binding, generated: computes ? new GeneratedValues(this.control, shape) : null });
    this.#bound.set(binding.tableId, (this.#bound.get(binding.tableId) ?? new Set<number>()).add(oid));
  }

  #unbind(id: string): void {
    for (const oid of this.#bound.get(id) ?? []) if (this.byOid.get(oid)) this.byOid.delete(oid);
    this.#bound.delete(id);
  }

  #reshape(table: SourceTable, sink: ChangeSink): void {
    const { id } = table.shape;
    if (sameTable(table, this.#tables.get(id))) return;
    this.#tables.set(id, table);
    this.#unbind(id);
    this.#reshaped.add(id);
    this.mutableTypes.push(...mutableTypesOf(table).filter((type) => !this.mutableTypes.includes(type)));
    sink.reshape(table);
  }
}

function bindingOf(
  { table, ids }: RelationMatch,
  message: RelationMessage,
  doubtsLabels: boolean,
): Omit<Binding, "generated"> {
  const { id: tableId, columns, key } = table.shape;
  const places = new Map(ids.map((id, place) => [id, place]));
  const sources = columns.map(({ id }) => places.get(id) ?? -1);
  const inIdentity = message.columns.map((column) => column.inIdentity);
  const identifiesRow = message.fullIdentity || (key.length > 0 && key.every((place) => inIdentity[sources[place]!]));
  const hasKnownLabels = enumLabelCheck(doubtsLabels ? withNoLabelSeen(table) : table);
  const canDeliver = (isInsert: boolean, image: RowImage, xid: number): boolean =>
    (isInsert || identifiesRow) && (hasKnownLabels?.(image, xid) ?? true);
  return { tableId, sources, inIdentity, canDeliver: identifiesRow && !hasKnownLabels ? null : canDeliver };
}

/** The state and the parts grow with the partitions, so they are not turned into text unless they must be. */
function sameTable(a: SourceTable, b: SourceTable | undefined): boolean {
  return a.basis === b?.basis && sameJson(a.parts, b.parts) && sameJson(a.shape, b.shape);
}

function sameJson(a: unknown, b: unknown): boolean {
  return a === b || JSON.stringify(a) === JSON.stringify(b);
}

function mutableTypesOf({ shape }: SourceTable): string[] {
  return shape.types.filter(isMutable).map(({ id }) => id);
}

function isMutable({ kind }: { readonly kind: string }): boolean {
  return kind === "enum" || kind === "composite";
}
