import { formatTableName } from "../../../../domain/table-name.ts";
import { carriedNote, type Claim, type Knowledge, matchNote } from "../ledger.ts";
import type { Relation } from "../read/facts.ts";
import type { Entry, Structure } from "../read/structure.ts";
import { Origins } from "./origins.ts";

/** The kinds that name roles or replication, which belong to a server rather than to an application. */
export function isNeverCarried({ kind, host }: Entry): boolean {
  return kind.endsWith("ACL") || kind.startsWith("PUBLICATION") || (host !== undefined && isNeverCarried(host));
}

/** The two ends side by side. */
export class Comparison {
  /** The source's entries that the destination is to have. */
  readonly wanted: readonly Entry[];
  /** The destination's entries that the source lacks. */
  readonly extra: readonly Entry[];
  readonly origins: Origins;
  readonly #wanted: ReadonlyMap<string, Entry>;
  readonly #claims: ReadonlyMap<string, Claim>;

  constructor(
    readonly source: Structure,
    readonly leftOut: ReadonlySet<Entry>,
    readonly destination: Structure,
    private readonly knowledge: Knowledge,
  ) {
    this.wanted = source.entries.filter((entry) => !leftOut.has(entry) && !isNeverCarried(entry));
    this.#wanted = new Map(this.wanted.map((entry) => [entry.key, entry]));
    this.#claims = new Map(knowledge.claims.map((claim) => [formatTableName(claim), claim]));
    const unreadable = new Set(source.relations.flatMap((each) => (each.readable ? [] : formatTableName(each))));
    const staysBehind = ({ key, relation, host }: Entry): boolean =>
      leftOut.has(source.get(key)!) ||
      (relation !== undefined && unreadable.has(formatTableName(relation))) ||
      (host !== undefined && staysBehind(host));
    this.extra = destination.entries.filter(
      (entry) => !source.get(entry.key) && !isNeverCarried(entry) && !staysBehind(entry),
    );
    this.origins = new Origins(this, knowledge);
  }

  get missing(): Entry[] {
    return this.wanted.filter(({ key }) => !this.destination.get(key));
  }

  wantedAs({ key }: Entry): Entry | undefined {
    return this.#wanted.get(key);
  }

  /** Whether the source's text and the destination's mean the same. */
  readonly same = (wanted: string | null, present: string | null): boolean =>
    wanted === present ||
    (wanted !== null && present !== null && this.knowledge.matches.has(matchNote(wanted, present)));

  claimOf(table: Relation): Claim | undefined {
    return this.#claims.get(formatTableName(table));
  }

  wasCarried({ key }: Entry): boolean {
    return this.knowledge.carried.has(carriedNote(key));
  }

  /** Whether an entry that the source lacks came from there, or from SyncFlow, and nothing of the owner's needs it. */
  mayDrop(entry: Entry): boolean {
    return !isNeverCarried(entry) && this.origins.mayDrop(entry);
  }
}
