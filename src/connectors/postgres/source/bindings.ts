import type { ChangeSink, NeedsEveryChange, RowImage, SourceTable } from "../../../domain/source.ts";
import { Connection } from "../connection.ts";
import { catalogStateOf } from "./catalog-state.ts";
import { readStamp } from "./catalog.ts";
import { enumLabelCheck, readLabels, withLabelsOf, withNewLabelsNoted, withNoLabelSeen } from "./enum-labels.ts";
import { readTypeFingerprint } from "./fingerprints.ts";
import { matchAsLogged, readSentTypes } from "./logged-shape.ts";
import { findRoots } from "./partitions.ts";
import type { RelationMessage, TupleLayout } from "./pgoutput.ts";
import type { Publications } from "./publications.ts";
import { matchBetween, matchExactly, type RelationMatch, withNullsAllowed } from "./relation-match.ts";
import { withPartitionSeen } from "./relation-proof.ts";
import { hasAmbiguousColumnSwap, lostGeneratedExpression, valuesChanged } from "./schema-change.ts";
import type { KnownTables } from "./tables.ts";

/** How to turn the changes of one relation into changes of a captured table. */
export interface Binding extends TupleLayout {
  readonly tableId: string;
  /** Tests whether the destination could apply a change. Null if it can apply them all. */
  readonly canDeliver: ((isInsert: boolean, image: RowImage, xid: number) => boolean) | null;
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

  constructor(
    private readonly control: Connection,
    private readonly publications: Pick<Publications, "names" | "onlyByRoot">,
    private readonly needsEveryChange: NeedsEveryChange,
    /** Reads a table as it is now, which may be newer than the change that the stream is reading. */
    private readonly readTable: (known: SourceTable) => Promise<SourceTable | undefined>,
    /** Hears of each relation in the stream that belongs to no followed table. */
    private readonly onUnfollowed: (message: RelationMessage) => void,
  ) {}

  readonly known: KnownTables = (id) => this.#tables.get(id);

  /** Whether these are exactly the followed tables. */
  follows(tables: readonly SourceTable[]): boolean {
    const same = (table: SourceTable): boolean => sameJson(table, this.#tables.get(table.shape.id));
    return tables.length === this.#tables.size && tables.every(same);
  }

  follow(tables: readonly SourceTable[]): void {
    for (const known of [this.byOid, this.#tables, this.#tableIds, this.#invalidated, this.#outdated, this.#gone])
      known.clear();
    this.needsCut = tables.some((table) => catalogStateOf(table).seenInStream);
    for (const table of tables) {
      const { id } = table.shape;
      this.#tables.set(id, table);
      this.#tableIds.set(Number(id), id);
      for (const { oid } of catalogStateOf(table).leaves) this.#tableIds.set(oid, id);
    }
    this.#listTypes();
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
    if (match) this.byOid.set(oid, bindingOf(match, message, this.#outdated.has(tableId) || this.#gone.has(tableId)));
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
    this.byOid.set(oid, { ...bindingOf(match, message, false), canDeliver: null });
  }

  async truncate(oids: readonly number[], xid: number, sink: ChangeSink): Promise<void> {
    this.#lastDescribed = [];
    const tableIds = new Set<string | undefined>();
    for (const oid of oids) tableIds.add(await this.#tableIdOf(oid, xid, sink));
    for (const id of tableIds) {
      if (id === undefined) continue;
      // If only some partitions were truncated, the table is copied again, because the destination does not know which
      // rows came from which partition. A copy would not tell a feed which rows are gone, and only repeat the others.
      if (oids.includes(Number(id)) || !(await this.#sparesPartition(id, oids))) sink.truncate(id);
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
    if (fingerprint === this.#typeFingerprint) return;
    for (const [id, known] of this.#tables) {
      const { types } = known.shape;
      if (!types.some(isMutable)) continue;
      const present = await this.readTable(known);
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
    this.#typeFingerprint = fingerprint;
  }

  // A matching message is not proof: it looks the same after a column was dropped and added again. So the catalog's
  // stamp must match too.
  async #match(id: string, message: RelationMessage, xid: number, sink: ChangeSink): Promise<RelationMatch | null> {
    const known = this.#tables.get(id)!;
    const exact = matchExactly(known, message);
    const { stamp } = catalogStateOf(known).leaves.find(({ oid }) => oid === message.oid) ?? {};
    if (stamp === (await readStamp(this.control, message.oid, xid)) && exact) return exact;
    const current = await this.readTable(known);
    if (!current) return exact;
    const ambiguous = hasAmbiguousColumnSwap(known, current) || lostGeneratedExpression(known, current);
    const match = ambiguous ? null : (exact ?? matchBetween(message, known, current));
    if (!match) return null;
    const table = withNewLabelsNoted(withNullsAllowed(match.table, current), current);
    this.#reshape(table, sink);
    return { ...match, table };
  }

  async #matchAsLogged(id: string, message: RelationMessage, sink: ChangeSink): Promise<RelationMatch> {
    const known = this.#tables.get(id)!;
    const current = (await this.readTable(known)) ?? known;
    this.#outdate(current, sink);
    const sentTypes = await readSentTypes(this.control, message);
    const match = matchAsLogged(message, { known, current }, sentTypes, sink.mapsColumns(id));
    if (!match.complete) sink.gap(id);
    this.#reshape(match.table, sink);
    return match;
  }

  async #takeCurrentLabels(id: string, sink: ChangeSink): Promise<void> {
    const current = await this.readTable(this.#tables.get(id)!);
    // Tables share their types, and one that kept the old labels would have the destination rename them back.
    for (const other of current ? new Set([id, ...this.#outdated]) : [])
      this.#reshape(withLabelsOf(this.#tables.get(other)!, current!), sink);
  }

  async #sparesPartition(id: string, truncated: readonly number[]): Promise<boolean> {
    const others = [...this.#tableIds].filter(
      ([oid, of]) => of === id && oid !== Number(id) && !truncated.includes(oid),
    );
    if (others.length === 0 || !this.#needsEveryChange(id)) return others.length > 0;
    // The rows of a partition that has left the table since are gone either way.
    const { parts } = (await this.readTable(this.#tables.get(id)!)) ?? {};
    return others.some(([oid]) => parts?.includes(String(oid)));
  }

  /** A relation that no cut has shown may be a new partition of a table that needs every change. */
  async #tableIdOf(oid: number, xid: number, sink: ChangeSink): Promise<string | undefined> {
    const message = this.#messages.get(oid);
    if (this.#tableIds.has(oid) || !message) return this.#tableIds.get(oid);
    const partitioned = [...this.#tables.values()].filter(({ parts, shape }) => parts && this.needsEveryChange(shape));
    if (partitioned.length === 0) return undefined;
    const published = { names: this.publications.names, onlyByRoot: this.publications.onlyByRoot(oid) };
    const { ids, certain } = await findRoots(this.control, { message, xid }, partitioned, published);
    if (!certain) for (const id of ids) sink.gap(id);
    const id = certain ? ids[0] : undefined;
    if (id !== undefined) this.#tableIds.set(oid, id);
    return id;
  }

  /** Before the first change of a partition that is published under its root's name, the server describes the two. */
  #notePartition(id: string, oid: number, sink: ChangeSink): void {
    const [root, partition] = this.#lastDescribed.splice(0);
    const known = this.#tables.get(id)!;
    if (root !== oid || partition === undefined || !known.parts || id !== String(oid)) return;
    const table = this.#needsEveryChange(id) ? known : withPartitionSeen(known, partition);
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

  #unbind(id: string): void {
    for (const [oid, binding] of this.byOid) if (binding?.tableId === id) this.byOid.delete(oid);
  }

  #reshape(table: SourceTable, sink: ChangeSink): void {
    if (sameJson(table, this.#tables.get(table.shape.id))) return;
    this.#tables.set(table.shape.id, table);
    this.#unbind(table.shape.id);
    this.#listTypes();
    sink.reshape(table);
  }

  #listTypes(): void {
    const types = [...this.#tables.values()].flatMap(({ shape }) => shape.types.filter(isMutable).map(({ id }) => id));
    this.mutableTypes = [...new Set(types)];
    this.#typeFingerprint = "";
  }
}

function bindingOf({ table, ids }: RelationMatch, message: RelationMessage, doubtsLabels: boolean): Binding {
  const { id: tableId, columns, key } = table.shape;
  const sources = columns.map(({ id }) => ids.indexOf(id));
  const inIdentity = message.columns.map((column) => column.inIdentity);
  const identifiesRow = message.fullIdentity || (key.length > 0 && key.every((place) => inIdentity[sources[place]!]));
  const hasKnownLabels = enumLabelCheck(doubtsLabels ? withNoLabelSeen(table) : table);
  const canDeliver = (isInsert: boolean, image: RowImage, xid: number): boolean =>
    (isInsert || identifiesRow) && (hasKnownLabels?.(image, xid) ?? true);
  return { tableId, sources, inIdentity, canDeliver: identifiesRow && !hasKnownLabels ? null : canDeliver };
}

function sameJson(a: unknown, b: unknown): boolean {
  return JSON.stringify(a) === JSON.stringify(b);
}

function isMutable({ kind }: { readonly kind: string }): boolean {
  return kind === "enum" || kind === "composite";
}
