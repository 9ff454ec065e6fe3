import type { ChangeSink, SourceTable } from "../../domain/source.ts";
import type { RelationMessage, TupleLayout } from "./pgoutput.ts";
import { identityFits, placeColumns, tableAt } from "./schema-change.ts";
import { basisOf } from "./tables.ts";
import { valuesChanged } from "./types.ts";

/** The source's catalog as it is now, which is later than any change in the stream. */
export interface PresentCatalog {
  table(known: SourceTable): Promise<SourceTable | null>;
  typeFingerprint(typeIds: readonly string[]): Promise<string>;
}

export interface Binding extends TupleLayout {
  readonly tableId: string;
}

/** Ties the stream's relations to the followed tables, and follows their schema changes between cuts. */
export class Bindings {
  /** Null for a relation whose changes are passed over. One that is missing has to be bound first. */
  readonly byOid = new Map<number, Binding | null>();
  /** The enums and composites in use. */
  mutableTypes: string[] = [];
  readonly #messages = new Map<number, RelationMessage>();
  readonly #tables = new Map<string, SourceTable>();
  readonly #tableIds = new Map<number, string>();
  /** Tables whose changes cannot be read until the next cut. */
  readonly #doubtful = new Set<string>();
  #typeFingerprint = "";

  constructor(private readonly catalog: PresentCatalog) {}

  get tables(): ReadonlyMap<string, SourceTable> {
    return this.#tables;
  }

  follow(tables: readonly SourceTable[]): void {
    for (const known of [this.byOid, this.#tables, this.#tableIds, this.#doubtful]) known.clear();
    for (const table of tables) {
      const { id } = table.shape;
      this.#tables.set(id, table);
      this.#tableIds.set(Number(id), id);
      for (const { oid } of basisOf(table).leaves) this.#tableIds.set(oid, id);
    }
    this.#listTypes();
  }

  announce(message: RelationMessage): void {
    this.#messages.set(message.oid, message);
    this.byOid.delete(message.oid);
  }

  async bind(oid: number, sink: ChangeSink): Promise<void> {
    const tableId = this.#tableIds.get(oid);
    const message = this.#messages.get(oid);
    const binding =
      tableId === undefined || !message || this.#doubtful.has(tableId) ? null : await this.#fit(tableId, message, sink);
    if (tableId !== undefined && !binding) sink.invalidate(tableId);
    this.byOid.set(oid, binding);
  }

  truncate(oids: readonly number[], sink: ChangeSink): void {
    const tableIds = new Set(oids.flatMap((oid) => this.#tableIds.get(oid) ?? []));
    for (const id of tableIds) {
      const whole =
        oids.includes(Number(id)) || basisOf(this.#tables.get(id)!).leaves.every(({ oid }) => oids.includes(oid));
      // The destination does not know which of its rows came from which partition.
      if (whole) sink.truncate(id);
      else sink.invalidate(id);
    }
  }

  /** Call it after a transaction has arrived and before it is read: a new label must reach the destination first. */
  async checkTypes(sink: ChangeSink): Promise<void> {
    const fingerprint = await this.catalog.typeFingerprint(this.mutableTypes);
    if (fingerprint === this.#typeFingerprint) return;
    for (const [id, known] of this.#tables) {
      const { types } = known.shape;
      const current = types.some(isMutable) ? await this.catalog.table(known) : null;
      if (!current) continue;
      const updated = types.map((type) => {
        const now = current.shape.types.find((other) => other.id === type.id);
        return type.kind === "enum" && now?.kind === "enum" ? { ...type, labels: now.labels } : type;
      });
      if (valuesChanged(types, current.shape.types)) {
        this.#doubtful.add(id);
        this.byOid.clear();
      } else if (JSON.stringify(updated) !== JSON.stringify(types)) {
        this.#reshape({ ...known, shape: { ...known.shape, types: updated } }, sink);
      }
    }
    this.#typeFingerprint = fingerprint;
  }

  async #fit(tableId: string, message: RelationMessage, sink: ChangeSink): Promise<Binding | null> {
    let table: SourceTable | null = this.#tables.get(tableId)!;
    let places = placeColumns(table, message);
    if (!places) {
      const current: SourceTable | null = await this.catalog.table(table);
      table = current && tableAt(message, table, current);
      places = table && placeColumns(table, message);
      if (table && places) this.#reshape(table, sink);
    }
    if (!table || !places || !identityFits(table.shape, message, places)) {
      this.#doubtful.add(tableId);
      return null;
    }
    return {
      tableId,
      sources: table.shape.columns.map((_, place) => places.indexOf(place)),
      inIdentity: message.columns.map(({ inIdentity }) => inIdentity),
    };
  }

  #reshape(table: SourceTable, sink: ChangeSink): void {
    this.#tables.set(table.shape.id, table);
    for (const { oid } of basisOf(table).leaves) this.byOid.delete(oid);
    this.#listTypes();
    sink.reshape(table);
  }

  #listTypes(): void {
    const types = [...this.#tables.values()].flatMap(({ shape }) => shape.types.filter(isMutable).map(({ id }) => id));
    this.mutableTypes = [...new Set(types)];
    this.#typeFingerprint = "";
  }
}

function isMutable({ kind }: { readonly kind: string }): boolean {
  return kind === "enum" || kind === "composite";
}
