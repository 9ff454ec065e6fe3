import { ddlRefused, ownedByOther, tableImpossible, tableMissing } from "../../domain/destination-errors.ts";
import { formerName } from "../../domain/former-name.ts";
import type { Ddl, OwnedTable, Ownership, OwnershipStore, TableOwner } from "../../domain/ownership.ts";
import type { ExistingRows } from "../../domain/pipeline.ts";
import { formatTableName, parseTableName, sameTable, type TableName } from "../../domain/table-name.ts";
import { type DdlOutcome, KEY_BUILT, type TableChange, type TableDefiner } from "../../domain/table-writer.ts";
import type { Target, UserType } from "../../domain/table.ts";
import { shortDigest } from "../../lib/digest.ts";
import { compareColumns } from "./compare-columns.ts";
import { whyNotAdoptable } from "./table-checks.ts";

/** Gets the keeper its tables. See `TableOwnership` for the members that have no comment. */
export interface Ownerships extends Pick<
  TableOwnership,
  "of" | "forgetRenames" | "replaceAll" | "take" | "follow" | "restore"
> {
  /** Told of each of a batch's definitions before any of its rows. `follow` then comes only in its turn. */
  prepare?(target: Target, isWritten: boolean): Promise<void>;
  /** For tables that cannot be renamed. If the target is in another place, gives up the old one and resolves to true. */
  leaveFor?(target: Target): Promise<boolean>;
  noteRename?(former: Target): void;
  fillInherited?(table: OwnedTable): Promise<void>;
}

/**
 * Decides whether a table is created, adopted, taken back, renamed or altered, and has each step recorded with its DDL.
 * The definitions of a table are numbered. One that the table was given before a crash is not applied again.
 */
export class TableOwnership {
  readonly #byId: Map<string, Ownership>;
  /** By their former names, the ids of the tables that this batch has renamed. */
  readonly #renamed = new Map<string, string>();
  /** By table id, the owner's columns that a swap in this batch has copied, and the id of the table that had them. */
  readonly #inherited = new Map<string, { readonly fromId: string; readonly columns: readonly string[] }>();

  constructor(
    private readonly definer: TableDefiner,
    private readonly store: OwnershipStore,
    ownerships: readonly Ownership[],
  ) {
    this.#byId = new Map(ownerships.map((ownership) => [ownership.target.id, ownership]));
  }

  of(tableId: string): Ownership | undefined {
    return this.#byId.get(tableId);
  }

  /** Whether another table has given up this name in the present batch. */
  wasRenamedAway(name: TableName): boolean {
    return this.#renamed.has(formatTableName(name));
  }

  /** A table that takes a name long after another gave it up is no swap. */
  forgetRenames(): void {
    this.#renamed.clear();
    this.#inherited.clear();
  }

  /** `former` is the table as it was before the batch. Its rename may have been made before a crash. */
  noteRename(former: Target): void {
    this.#renamed.set(formatTableName(former), former.id);
  }

  /** The rename came ahead of the batch's rows, so those that precede it in the batch lack the owner's values. */
  async fillInherited(table: OwnedTable): Promise<void> {
    const inherited = this.#inherited.get(table.target.id);
    const from = inherited && this.of(inherited.fromId);
    if (from) await this.definer.additions!.fill(inherited.columns, from.target, table).catch(ddlRefused(table.target));
  }

  /** After a rollback. */
  replaceAll(ownerships: readonly Ownership[]): void {
    this.forgetRenames();
    this.#byId.clear();
    for (const ownership of ownerships) this.remember(ownership);
  }

  /** For a table that was taken, and recorded, together with others. */
  remember(ownership: Ownership): void {
    this.#byId.set(ownership.target.id, ownership);
  }

  /** For a table that the pipeline does not write at present. */
  async take(target: Target, number: number, existing: ExistingRows, mayDeferKey: boolean): Promise<DdlOutcome> {
    const definitions = await this.#withDefinition(target, number);
    if (!definitions) return KEY_BUILT;
    return this.#take(target, definitions, (await this.#detach(target)) ?? existing, mayDeferKey);
  }

  /** For a new definition of a table that the pipeline writes. */
  async follow(target: Target, number: number): Promise<DdlOutcome> {
    const definitions = await this.#withDefinition(target, number);
    if (!definitions) return KEY_BUILT;
    const known = this.of(target.id);
    if (!known) throw tableMissing(target);
    const own = sameTable(known.target, target) ? known : await this.#giveName(known, target);
    await this.#defineTypes(target, own.target.types);
    const description = await this.definer.describe(target);
    if (!description) throw tableMissing(target);
    const change = compareColumns(own, target, description, { addsMissing: false });
    return this.#alter(own, { ...own, target, definitions }, change);
  }

  /** Makes again the table, or those of its columns that are missing. */
  async restore(target: Target, mayDeferKey: boolean): Promise<DdlOutcome> {
    const own = this.of(target.id);
    const description = own && (await this.definer.describe(own.target));
    if (!description) return this.#take(target, own?.definitions ?? [], "replace", mayDeferKey);
    await this.definer.defineTypes?.(own.target, []);
    return this.#alter(own, own, compareColumns(own, own.target, description, { addsMissing: true }));
  }

  /** The table's definitions with `target` at the place `number`. Null if the table has had that one already. */
  async #withDefinition(target: Target, number: number): Promise<string[] | null> {
    const cause = await this.definer.whyImpossible(target);
    if (cause) throw tableImpossible(target, cause);
    const known = this.of(target.id)?.definitions ?? [];
    const digest = shortDigest(target);
    return known[number] === digest ? null : [...Array.from({ length: number }, (_, at) => known[at] ?? ""), digest];
  }

  /** Says what becomes of the rows of a detached partition, which were written through its root. Null for any other table. */
  async #detach(target: Target): Promise<ExistingRows | null> {
    const root = target.detachedFrom === undefined ? undefined : this.of(target.detachedFrom);
    if (!root || !(await this.definer.detach?.(root.target, target).catch(ddlRefused(root.target)))) return null;
    return root.target.mode === "mirror" && !root.target.keepsRows && !root.keptRows ? "replace" : "keep";
  }

  async #take(
    target: Target,
    definitions: readonly string[],
    existing: ExistingRows,
    mayDeferKey: boolean,
  ): Promise<DdlOutcome> {
    const elsewhere = this.of(target.id);
    if (elsewhere && !sameTable(elsewhere.target, target))
      await this.#change(elsewhere, { ...elsewhere, target: { ...elsewhere.target, id: "" } }, async () => {});
    if (this.wasRenamedAway(target) && !(await this.store.ownerOf(target)))
      await (this.definer.swaps ? this.#keepInPlace(target) : this.#clonePredecessor(target));
    const earlier = await this.#reserve(target);
    await this.#defineTypes(target, earlier?.target.types ?? []);
    const description = await this.definer.describe(target);
    const fresh = { target, created: !description, stale: false, leftovers: [], definitions };
    if (!description) return this.#change(earlier, fresh, () => this.definer.create(target, mayDeferKey));
    if (earlier) {
      // This pipeline wrote the table before: under another mapping, or for a source table of the same name.
      const sameSource = earlier.target.id === target.id;
      const previous = sameSource ? earlier : withIdsByName(earlier, target);
      // At a first definition, a crash left the record before any row was committed. Rows that were to be kept still are.
      const stale = earlier.stale || !sameSource || definitions.length > 1;
      const change = compareColumns(previous, target, description, { addsMissing: true });
      const { keyPending } = await this.#alter(earlier, { ...earlier, target, stale, definitions }, change);
      // It may have been left in its first copy, before its key was built.
      return { keyPending: keyPending || earlier.created };
    }
    const refusal = await whyNotAdoptable(target, description, existing);
    if (refusal) throw refusal;
    const change = compareColumns(fresh, target, description, { addsMissing: true });
    const keptRows = existing === "keep" && (await description.holdsRows()) ? keptRowsId(target) : undefined;
    return this.#alter(null, { ...fresh, stale: existing === "replace", keptRows }, change);
  }

  #alter(before: Ownership | null, after: Ownership, change: TableChange): Promise<DdlOutcome> {
    return this.#change(before, { ...after, leftovers: change.leftovers }, (owe) =>
      this.definer.alter(change, owe).catch(ddlRefused(change.target)),
    );
  }

  async #giveName(own: Ownership, target: Target): Promise<Ownership> {
    const host = own.keptRows ? null : await this.#keepInPlace(target);
    if (host) return this.#moveInto(host, own, target);
    await this.#inheritAdditions(own, target);
    this.noteRename(own.target);
    return this.#rename(own, target);
  }

  /** In a swap, the table that has the target's name, or had it a moment ago. `owner` is set if it still has it. */
  async #predecessor(target: Target): Promise<{ host: Ownership; owner: TableOwner | undefined } | null> {
    if (target.mode === "append") return null;
    const owner = await this.store.ownerOf(target);
    const renamedId = this.#renamed.get(formatTableName(target));
    const host = owner ? owner.isThisPipeline && owner.ownership : renamedId && this.of(renamedId);
    if (!host || host.target.id === target.id || host.target.mode !== target.mode || host.keptRows) return null;
    return { host, owner };
  }

  /** Before `own` takes the target's name, it gets the columns and indexes that were added under that name. */
  async #inheritAdditions(own: Ownership, target: Target): Promise<void> {
    const { additions } = this.definer;
    const host = additions && (await this.#predecessor(target))?.host;
    if (!host) return;
    const columns: string[] = [];
    for (const addition of await additions.list(host, own.target)) {
      const added = await this.#change(own, own, (owe) => additions.add(addition, host.target, own.target, owe));
      if (added && addition.kind === "column") columns.push(addition.name);
    }
    if (host.target.id) this.#inherited.set(target.id, { fromId: host.target.id, columns });
  }

  /** A new table starts as a copy of the one that had its name, if that has additions. Its own copy then mends the rows. */
  async #clonePredecessor(target: Target): Promise<void> {
    const { additions } = this.definer;
    const host = additions && (await this.#predecessor(target))?.host;
    if (!host || (await additions.list(host)).length === 0) return;
    const clone = { ...host, target: { ...host.target, id: "", schema: target.schema, name: target.name } };
    await this.#change(null, clone, (owe) => additions.clone(host.target, target, owe).catch(ddlRefused(target)));
  }

  /**
   * In a swap, the table that had the target's name keeps it if its owner has built on it, so that their views and
   * indexes serve the new rows. Resolves to that table, which then has no source. Null if there is none to keep.
   */
  async #keepInPlace(target: Target): Promise<Ownership | null> {
    const { definer } = this;
    const { swaps } = definer;
    const predecessor = swaps && (await this.#predecessor(target));
    if (!predecessor || !(await swaps.hasAdditions(predecessor.host.target))) return null;
    const { host, owner } = predecessor;
    if (owner?.retired) return host;

    // Its source table lives on under another name, so its rows go to a new table.
    const { schema, name } = target;
    const kept = { ...host, target: { ...host.target, id: "", schema, name } };
    const successor = owner ? { ...host.target, ...asideName(host.target) } : host.target;
    await this.#change(host, kept, async () => {
      if (!owner) await definer.rename(host.target, kept.target).catch(ddlRefused(host.target));
    });
    await this.#change(null, { ...host, target: successor, created: true, leftovers: [] }, async () => {
      await definer.create(successor, false);
      await swaps.moveRows(kept.target, successor).catch(ddlRefused(successor));
    });
    return kept;
  }

  /** Stands in for a rename: `host` has the name already, and gets the columns and rows of `own`. */
  async #moveInto(host: Ownership, own: Ownership, { schema, name }: TableName): Promise<Ownership> {
    const swaps = this.definer.swaps!;
    const target = { ...own.target, schema, name };
    const description = (await this.definer.describe(target))!;
    const change = compareColumns(withIdsByName(host, target), target, description, { addsMissing: true });
    const moved = { ...own, target, created: host.created, leftovers: change.leftovers };
    await this.#change(own, { ...own, target: { ...own.target, id: "" } }, async () => {});
    await this.#alter(host, moved, change);
    await swaps
      .moveRows(own.target, target)
      .catch(ddlRefused(target, "cannot take the rows of the table that replaces it"));
    if (own.created && !(await swaps.hasAdditions(own.target))) await swaps.drop(own.target);
    return moved;
  }

  async #rename(own: Ownership, { schema, name }: TableName): Promise<Ownership> {
    // The table that has the name was dropped at the source, or is renamed in a moment.
    const inTheWay = await this.#reserve({ schema, name });
    if (inTheWay) await this.#setAside(inTheWay);
    const renamed = { ...own, target: { ...own.target, schema, name } };
    await this.#change(own, renamed, () =>
      this.definer.rename(own.target, renamed.target).catch(ddlRefused(own.target)),
    );
    return renamed;
  }

  async #setAside(own: Ownership): Promise<void> {
    await this.#rename(own, asideName(own.target));
  }

  // Types and tables share their names, so a new type can need the name of a table that the source has dropped.
  async #defineTypes(target: Target, previous: readonly UserType[]): Promise<void> {
    if (!this.definer.defineTypes) return;
    for (const type of target.types) {
      const name = "table" in type ? null : parseTableName(type.name);
      const owner = name && (await this.store.ownerOf(name));
      if (owner?.isThisPipeline) await this.#setAside(owner.ownership);
    }
    await this.definer.defineTypes(target, previous);
  }

  /** This pipeline's record for the table of that name, if it has one. Fails if another pipeline writes the table. */
  async #reserve(table: TableName): Promise<Ownership | null> {
    const owner = await this.store.reserve(table);
    if (owner && !owner.isThisPipeline) throw ownedByOther(table, owner);
    return owner?.ownership ?? null;
  }

  async #change<Outcome>(before: Ownership | null, after: Ownership, ddl: Ddl<Outcome>): Promise<Outcome> {
    const outcome = await this.store.change(before, after, ddl);
    if (before) this.#byId.delete(before.target.id);
    this.#byId.set(after.target.id, after);
    return outcome;
  }
}

function asideName({ id, schema, name }: Target): TableName {
  return { schema, name: formerName(name, id.replace(/\W/g, "") || Date.now()) };
}

function keptRowsId({ id, schema, name }: Target): string {
  return shortDigest([id, schema, name]);
}

/** Another source table's column ids mean nothing for `target`, so columns of the same name count as the same. */
function withIdsByName(earlier: Ownership, target: Target): Ownership {
  let unusedId = -100;
  const columns = earlier.target.columns.map((column) => ({
    ...column,
    id: target.columns.find(({ name }) => name === column.name)?.id ?? unusedId--,
  }));
  const leftovers = earlier.leftovers.map(({ name }) => ({ id: unusedId--, name }));
  return { ...earlier, target: { ...earlier.target, columns }, leftovers };
}
