import { formatTableName, type TableName } from "../../../../domain/table-name.ts";
import type { ArchiveEntry } from "./archive.ts";
import type { Facts, Part, Relation, TypeFacts } from "./facts.ts";

/** An object of a database, joined to the catalog's facts about it and to its neighbours. */
export interface Entry extends ArchiveEntry {
  /** The same at both ends. */
  readonly key: string;
  readonly relation: Relation | undefined;
  readonly type: TypeFacts | undefined;
  readonly part: Part | undefined;
  /** What it belongs to, and goes with: an index's table, or a comment's object. */
  host: Entry | undefined;
  /** For a partition's index, the partitioned index that it is attached to. */
  parentIndex: Entry | undefined;
  readonly needs: Entry[];
  readonly neededBy: Entry[];
}

const RELATION_KINDS = new Set(["TABLE", "FOREIGN TABLE", "VIEW", "MATERIALIZED VIEW"]);
const REMARKS = new Set(["COMMENT", "SECURITY LABEL", "ACL"]);
/** These say how the archive is to be restored, or which database it is of. */
const SETTINGS = new Set(["ENCODING", "STDSTRINGS", "SEARCHPATH", "DATABASE", "DATABASE PROPERTIES"]);

export function holdsRows({ kind }: Entry): boolean {
  return kind === "TABLE" || kind === "FOREIGN TABLE";
}

/** A comment, a label or a grant. It goes when its object does. */
export function isRemark({ kind }: Pick<Entry, "kind">): boolean {
  return REMARKS.has(kind);
}

export function isIndex({ kind, part }: Entry): boolean {
  return kind === "INDEX" || (kind === "CONSTRAINT" && part?.index !== null);
}

/** An identity's sequence is made by altering its column. */
export function isIdentity({ kind, create }: Entry): boolean {
  return kind === "SEQUENCE" && create.startsWith("ALTER ");
}

export function keyOf(kind: string, { schema, name }: TableName): string {
  return `${kind} ${formatTableName({ schema, name })}`;
}

/** One database's structure. Its entries are in an order in which they can be made. */
export class Structure {
  readonly entries: readonly Entry[];
  readonly #byKey = new Map<string, Entry>();
  readonly #relations: ReadonlyMap<number, Relation>;
  readonly #children = new Map<number, Relation[]>();
  readonly #byOid = new Map<number, Entry>();

  constructor(archive: readonly ArchiveEntry[], facts: Facts) {
    this.#relations = new Map(facts.relations.map((relation) => [relation.oid, relation]));
    for (const relation of facts.relations)
      for (const parent of relation.parents)
        this.#children.set(parent, [...this.childrenOf({ oid: parent }), relation]);
    const types = new Map(facts.types.map((type) => [type.oid, type]));
    const parts = new Map(facts.parts.map((part) => [`${part.catalog} ${part.oid}`, part]));
    this.entries = archive.filter(isObject).map((archived) => {
      const { kind, oid, catalog } = archived;
      const entry: Entry = {
        ...archived,
        key: this.#freeKey(archived),
        relation: RELATION_KINDS.has(kind) ? this.#relations.get(oid) : undefined,
        type: kind === "TYPE" || kind === "DOMAIN" ? types.get(oid) : undefined,
        part: parts.get(`${catalog} ${oid}`),
        host: undefined,
        parentIndex: undefined,
        needs: [],
        neededBy: [],
      };
      this.#byKey.set(entry.key, entry);
      if (entry.relation ?? entry.type) this.#byOid.set(oid, entry);
      return entry;
    });
    this.#link();
  }

  get(key: string): Entry | undefined {
    return this.#byKey.get(key);
  }

  /** These include the tables that the archive leaves out, such as an extension's. */
  get relations(): Relation[] {
    return [...this.#relations.values()];
  }

  relation(oid: number): Relation | undefined {
    return this.#relations.get(oid);
  }

  entryOf({ oid }: Pick<Relation, "oid">): Entry | undefined {
    return this.#byOid.get(oid);
  }

  childrenOf({ oid }: Pick<Relation, "oid">): readonly Relation[] {
    return this.#children.get(oid) ?? [];
  }

  /** The table with all its partitions, or all that inherit from it. */
  treeOf(relation: Relation): Relation[] {
    return [relation, ...this.childrenOf(relation).flatMap((child) => this.treeOf(child))];
  }

  /** The table that a partition's rows are written through. Any other table is its own root. */
  rootOf(relation: Relation): Relation {
    const parent = relation.bound === null ? undefined : this.relation(relation.parents[0]!);
    return parent ? this.rootOf(parent) : relation;
  }

  /** An operator's tag lacks its arguments, which only its DROP has. */
  #freeKey({ kind, schema, tag, drop }: ArchiveEntry): string {
    const key = keyOf(kind, { schema, name: kind.startsWith("OPERATOR") ? drop : tag });
    let free = key;
    for (let number = 2; this.#byKey.has(free); number++) free = `${key} ${number}`;
    return free;
  }

  #link(): void {
    const byId = new Map(this.entries.map((entry) => [entry.id, entry]));
    const indexes = new Map(this.entries.flatMap((entry) => (entry.part?.index ? [[entry.part.index, entry]] : [])));
    const indexNames = new Map(
      Array.from(indexes.values(), (entry) => [keyOf("", { schema: entry.schema, name: entry.part!.name! }), entry]),
    );
    for (const entry of this.entries) {
      const needs = entry.dependencies.flatMap((id) => byId.get(id) ?? []);
      const name = { schema: entry.schema, name: entry.tag };
      const index = entry.kind === "INDEX ATTACH" ? indexNames.get(keyOf("", name)) : undefined;
      entry.host = REMARKS.has(entry.kind) ? needs[0] : this.#hostOf(index ?? entry, name);
      entry.parentIndex = indexes.get(entry.part?.parentIndex ?? 0);
      const parents = entry.relation?.parents.map((oid) => this.entryOf({ oid })) ?? [];
      for (const needed of new Set([...needs, ...parents, entry.host, entry.parentIndex, index])) {
        if (!needed || !this.#reallyNeeds(entry, needed)) continue;
        entry.needs.push(needed);
        needed.neededBy.push(entry);
      }
    }
  }

  #hostOf(entry: Entry, name: TableName): Entry | undefined {
    const { kind } = entry;
    if (kind === "TABLE ATTACH" || kind === "ROW SECURITY")
      return this.get(keyOf("TABLE", name)) ?? this.get(keyOf("FOREIGN TABLE", name));
    if (kind === "SEQUENCE" && !isIdentity(entry)) return undefined;
    const part = kind === "SEQUENCE OWNED BY" ? this.get(keyOf("SEQUENCE", name))?.part : entry.part;
    return part && this.entryOf({ oid: part.host });
  }

  /** A sequence can outlive the table that owns it, and other tables may use it. */
  #reallyNeeds(entry: Entry, needed: Entry): boolean {
    return needed !== entry && !(entry.kind === "SEQUENCE" && !isIdentity(entry) && holdsRows(needed));
  }
}

function isObject({ kind, tag }: ArchiveEntry): boolean {
  // Every database has the schema `public`. pg_dump lists it only for its owner.
  if (SETTINGS.has(kind) || (kind === "SCHEMA" && tag === "public")) return false;
  if (REMARKS.has(kind) && /^(DATABASE |PUBLICATION syncflow_)/.test(tag)) return false;
  return !(kind.startsWith("PUBLICATION") && tag.startsWith("syncflow_"));
}

/** `start`, and all that `next` leads to from there. */
export function reachable(start: Iterable<Entry>, next: (entry: Entry) => readonly Entry[]): Set<Entry> {
  const found = new Set(start);
  for (const entry of found) for (const other of next(entry)) found.add(other);
  return found;
}
