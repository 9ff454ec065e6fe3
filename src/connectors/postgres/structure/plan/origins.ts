// SyncFlow drops only what came from the source or from itself. What the destination's owner has made stays, and so does
// all that it needs.

import { isFormer } from "../../../../domain/former-name.ts";
import { formatTableName } from "../../../../domain/table-name.ts";
import { bodyOf } from "../indexes/read.ts";
import { carriedNote, type Claim, type Knowledge, partNote } from "../ledger.ts";
import type { CheckFacts, Relation } from "../read/facts.ts";
import { type Entry, holdsRows, isIndex, isRemark, reachable, type Structure } from "../read/structure.ts";

/** The two ends side by side. See `Comparison`. */
interface Sides {
  readonly source: Structure;
  readonly destination: Structure;
  readonly wanted: readonly Entry[];
  readonly extra: readonly Entry[];
  wantedAs(entry: Entry): Entry | undefined;
  claimOf(table: Relation): Claim | undefined;
}

/** Tells whose each of the destination's entries is. */
export class Origins {
  /** The source's indexes, by schema and name. */
  readonly #indexNames: ReadonlySet<string>;
  readonly #inOwnersUse: ReadonlySet<Entry>;

  constructor(
    private readonly sides: Sides,
    private readonly knowledge: Knowledge,
  ) {
    this.#indexNames = new Set(sides.wanted.filter(isIndex).map(indexName));
    const isExtra = ({ key }: Entry): boolean => !sides.source.get(key);
    const owners = sides.extra.filter((entry) => !isRemark(entry) && !this.#isOurs(entry));
    this.#inOwnersUse = reachable(owners, (entry) => {
      const members = entry.neededBy.filter((each) =>
        each.host ? each.host === entry && !this.#isInTheWay(each) : each.relation?.parents.includes(entry.oid),
      );
      return [...entry.needs, ...members].filter((each) => isExtra(each) && !this.#showsInCarriedTable(each.relation));
    });
  }

  /** For an entry that the source lacks. */
  mayDrop(entry: Entry): boolean {
    const { host } = entry;
    if (!this.#isOurs(entry) || this.#inOwnersUse.has(entry)) return false;
    if (!host || this.sides.wantedAs(host)) return true;
    return !this.sides.source.get(host.key) && (this.#isInTheWay(entry) || this.mayDrop(host));
  }

  hasCarriedCheck({ oid }: Relation, { name }: CheckFacts): boolean {
    return this.knowledge.carried.has(partNote(oid, name));
  }

  /** The ledger's `carried` notes as of now. They include the parts that are still to be made, in case of a crash. */
  notes(): string[] {
    const { wanted, destination } = this.sides;
    const ofSource = wanted.flatMap((entry) => {
      const [present, host] = [destination.get(entry.key), entry.host && destination.get(entry.host.key)];
      // A table that could not be made again must still count as lost.
      const hasKey = present ?? entry.host ?? (holdsRows(entry) && this.#isNoted(entry));
      // A partition that is detached keeps a copy of its table's foreign keys.
      const isShared = entry.kind === "FK CONSTRAINT" && host?.relation?.kind === "p";
      const hosts = isShared ? destination.treeOf(host.relation!) : host ? [host] : [];
      return [
        ...(hasKey ? [carriedNote(entry.key)] : []),
        ...hosts.map(({ oid }) => partNote(oid, nameInHost(entry))),
        ...(present ? (entry.relation?.checks ?? []).map(({ name }) => partNote(present.oid, name)) : []),
        ...(present && /^(FUNCTION|PROCEDURE)$/.test(entry.kind) ? [partNote(present.oid, "")] : []),
      ];
    });
    const earlier = destination.entries.flatMap((entry) => [
      ...(this.#isNoted(entry) ? notesOf(entry) : []),
      ...["", ...(entry.relation?.checks ?? []).map(({ name }) => name)]
        .map((name) => partNote(entry.oid, name))
        .filter((note) => this.knowledge.carried.has(note)),
    ]);
    return [...ofSource, ...earlier];
  }

  #isNoted(entry: Entry): boolean {
    return notesOf(entry).some((note) => this.knowledge.carried.has(note));
  }

  #isOurs(entry: Entry): boolean {
    if (entry.host) return this.#isOurPart(entry);
    if (entry.kind === "TABLE" && entry.relation) return this.#isOurTable(entry, entry.relation);
    const isAnothers = ({ relation }: Entry): boolean =>
      relation !== undefined && this.sides.claimOf(relation)?.isOurs === false;
    return this.#isNoted(entry) || (entry.neededBy.some(isDefinersMark) && !entry.neededBy.some(isAnothers));
  }

  #isOurPart(entry: Entry): boolean {
    const { kind, part, parentIndex, needs } = entry;
    if (kind === "INDEX ATTACH") return needs.filter(isIndex).every((index) => this.#isOurPart(index));
    if (parentIndex) return this.#isOurPart(parentIndex);
    // These say what the table is, and there can be only one of each.
    if (kind === "TABLE ATTACH" || kind === "DEFAULT" || part?.definition?.startsWith("PRIMARY KEY")) return true;
    return this.#isNoted(entry) || isDefinersMark(entry) || this.#isWritersIndex(entry);
  }

  /** The writer makes it when a change arrives before its table has a key. */
  #isWritersIndex({ kind, host, part }: Entry): boolean {
    const claim = kind === "INDEX" && host?.relation && this.sides.claimOf(host.relation);
    if (!claim || !claim.isOurs || !part?.indexSql?.startsWith("CREATE UNIQUE ")) return false;
    const key = claim.key.map((place) => claim.columns[place]!.name);
    return bodyOf(part.indexSql).replaceAll('"', "") === `btree (${key.join(", ")})`.replaceAll('"', "");
  }

  #isOurTable(entry: Entry, table: Relation): boolean {
    const claim = this.sides.claimOf(table);
    // A table that is only left out has its source still.
    const isLeftOut = this.sides.source.relation(Number(claim?.sourceId))?.bound === null;
    if (claim ? !claim.isOurs || !claim.retired || isLeftOut : !this.#isNoted(entry)) return false;
    if (table.bound !== null || this.#showsInCarriedTable(table)) return true;
    const isMade = this.knowledge.made.has(String(table.oid));
    if (!claim) return isMade;
    const known = new Set([...claim.columns, ...claim.leftovers].map(({ name }) => name));
    const hasAdditions =
      table.columns.some(({ name }) => !known.has(name) && !isFormer(name)) ||
      table.checks.some((check) => check.local && !this.hasCarriedCheck(table, check));
    return (isMade || claim.created) && !claim.keepsRows && !hasAdditions;
  }

  /** If such a partition or child stayed, its table would show rows that the source has lost. */
  #showsInCarriedTable(table: Relation | undefined): boolean {
    const { destination } = this.sides;
    return (table?.parents ?? []).some((oid) => {
      const parent = destination.entryOf({ oid });
      return parent && (this.sides.wantedAs(parent) ?? this.#showsInCarriedTable(parent.relation));
    });
  }

  /** For a part of a table that stays behind: it would reject other tables' changes, or it has a name that is needed. */
  #isInTheWay(entry: Entry): boolean {
    return entry.kind === "FK CONSTRAINT" || (isIndex(entry) && this.#indexNames.has(indexName(entry)));
  }
}

function notesOf(entry: Entry): string[] {
  return [carriedNote(entry.key), ...(entry.host ? [partNote(entry.host.oid, nameInHost(entry))] : [])];
}

/** A comment goes by its text, since its column may get a new name too. */
function nameInHost(entry: Entry): string {
  const { kind, tag, host, part, create } = entry;
  if (isRemark(entry)) return create.slice(create.indexOf(" IS "));
  if (part?.name) return part.name;
  return tag === host!.tag ? kind : tag.startsWith(`${host!.tag} `) ? tag.slice(host!.tag.length + 1) : tag;
}

function indexName({ schema, tag, part }: Entry): string {
  return formatTableName({ schema, name: part?.name ?? tag });
}

function isDefinersMark({ kind, create }: Entry): boolean {
  return kind === "COMMENT" && create.includes("'Made by SyncFlow ");
}
