import { type Finding, finding } from "../../domain/errors.ts";
import type { SourceDefinition } from "../../domain/pipeline.ts";
import { formatTableName, parseTableName, type TableName, tableMatcher } from "../../domain/table-name.ts";
import { shortDigest } from "../../lib/digest.ts";

/** How many names are remembered that no table has any longer. */
const MAX_VACATED = 100;

export type Verdict = "chosen" | "excluded" | "unlisted";

/** What a table has brought along from an earlier name. */
interface Origin {
  /** The name that the patterns are matched against. */
  readonly judgedAs: TableName;
  /** The table had the mapping of this name. */
  readonly mapping?: string;
  /** Another table has taken that name, and the mapping with it. */
  readonly replaced?: true;
}

/** A table that has a name which it did not have before. Without `from`, it is new. */
export interface Arrival {
  readonly table: TableName;
  readonly from?: TableName;
}

/** Stored as JSON. */
export interface StoredChoice {
  /** A digest of `source.tables` and `source.exclude`. */
  readonly patterns: string;
  readonly origins: Readonly<Record<string, Origin>>;
  readonly vacated: readonly string[];
}

/**
 * Decides which of a database's tables are captured. A table that was chosen or excluded stays so under a new name,
 * unless the definition spells that name out. The exception is a swap: a table that takes the name of a chosen or
 * excluded one takes its place.
 */
export class TableChoice {
  readonly #listed: (table: TableName) => boolean;
  readonly #excluded: (table: TableName) => boolean;
  readonly #spelledOut: (table: TableName) => boolean;
  readonly #mapped: ReadonlySet<string>;
  readonly #patterns: string;
  /** By the table's present name. Only tables that the patterns alone would misjudge have one. */
  #origins = new Map<string, Origin>();
  /** The names that chosen or excluded tables have left, oldest first. */
  #vacated = new Set<string>();

  constructor(
    private readonly definition: SourceDefinition,
    /** Knows the tables that online rebuilds make, whose rows no mapping would cover. */
    private readonly looksLikeWorkingTable: (table: TableName) => boolean,
    listed = tableMatcher(definition.tables ?? ["*"]),
  ) {
    const { tables = ["*"], exclude = [], mapped = [] } = definition;
    this.#listed = listed;
    this.#excluded = tableMatcher(exclude);
    this.#spelledOut = tableMatcher([...tables, ...exclude].filter((pattern) => !pattern.includes("*")));
    this.#mapped = new Set(mapped.flatMap((name) => parseTableName(name) ?? []).map(formatTableName));
    this.#patterns = shortDigest([tables, exclude]);
  }

  /** Whether any table is judged by an earlier name. */
  get hasRenamedTables(): boolean {
    return this.#origins.size > 0;
  }

  includes(table: TableName): boolean {
    return this.verdict(table) === "chosen" && !this.isWorkingTable(table);
  }

  isWorkingTable(table: TableName): boolean {
    return this.looksLikeWorkingTable(table) && !this.#spelledOut(table);
  }

  verdict(table: TableName): Verdict {
    const own = this.#byPatterns(table);
    const origin = this.#originOf(table);
    if (!origin) return own;
    if (origin.replaced) return own === "chosen" && this.#mapped.has(origin.mapping!) ? "excluded" : own;
    const inherited = this.#byPatterns(origin.judgedAs);
    return inherited === "unlisted" ? own : inherited;
  }

  /** The name by which the patterns chose the table. */
  chosenAs(table: TableName): TableName {
    return this.#byPatterns(table) === "chosen" ? table : (this.#originOf(table)?.judgedAs ?? table);
  }

  /** Whether a table that took this name would take another's place. */
  isVacated(table: TableName): boolean {
    return this.#vacated.has(formatTableName(table));
  }

  /** Follows one step of DDL, in which tables may have traded names. `left` has every name that a table gave up. */
  follow(left: readonly TableName[], arrivals: readonly Arrival[]): void {
    const freed = new Set(left.filter((table) => this.verdict(table) !== "unlisted").map(formatTableName));
    const taken = new Set(arrivals.map(({ table }) => formatTableName(table)));
    const moves = arrivals.flatMap(({ table, from }) =>
      from ? { table, from: formatTableName(from), verdict: this.verdict(from), origin: this.#originFor(from) } : [],
    );
    // Any other name is judged the same whichever table comes to have it.
    for (const name of freed) if (this.definition.exclude?.length || this.#origins.has(name)) this.#vacated.add(name);

    for (const { table, from, verdict, origin } of moves) {
      const name = formatTableName(table);
      const takesOver = freed.has(name) || this.#vacated.has(name);
      const staysChosen = verdict === "chosen" && !taken.has(from);
      const misjudged = (staysChosen || verdict === "excluded") && verdict !== this.#byPatterns(table);
      const leavesMapping = origin.mapping !== undefined && origin.mapping !== name;
      if (!takesOver && (misjudged || leavesMapping)) this.#origins.set(name, origin);
      // A name that a table only passed through means nothing for the next one.
      if (!this.#origins.has(name) && !taken.has(from) && this.#origins.delete(from)) this.#vacated.delete(from);
    }

    for (const [name, origin] of this.#origins)
      if (origin.mapping && taken.has(origin.mapping)) this.#origins.set(name, { ...origin, replaced: true });
    for (const name of taken) this.#vacated.delete(name);
    for (const name of [...this.#vacated].slice(0, -MAX_VACATED)) {
      this.#vacated.delete(name);
      this.#origins.delete(name);
    }
  }

  /** Warns of each of the tables that is left out although the patterns match its name. */
  warnings(present: readonly TableName[]): Finding[] {
    return present.flatMap((table) => {
      const origin = this.#originOf(table);
      if (!origin || this.#byPatterns(table) !== "chosen" || this.includes(table)) return [];
      const cause = origin.replaced
        ? `it was the mapped table ${origin.mapping}, until another took that name`
        : `its rows were those of ${formatTableName(origin.judgedAs)}, which is excluded`;
      const fix = "To capture it, name it in source.tables or give it a mapping; to silence this, exclude it.";
      const message = `${formatTableName(table)} is not captured: ${cause}.`;
      return finding("warning", "source.renamed-table-left-out", table, message, fix);
    });
  }

  /** Warns of each pattern of `source.exclude` that leaves nothing out. A typo there lets a table through. */
  idleExclusions(present: readonly TableName[]): Finding[] {
    const names = [...present, ...[...this.#origins.values()].map(({ judgedAs }) => judgedAs)];
    const fix = "Check its spelling. No action is needed if it is meant for tables that are made later.";
    return (this.definition.exclude ?? [])
      .filter((pattern) => !names.some(tableMatcher([pattern])))
      .map((pattern) =>
        finding("warning", "source.nothing-excluded", null, `${pattern} in source.exclude matches no table.`, fix),
      );
  }

  /** Undefined while there is nothing to remember. */
  stored(): StoredChoice | undefined {
    if (this.#origins.size + this.#vacated.size === 0) return undefined;
    return { patterns: this.#patterns, origins: Object.fromEntries(this.#origins), vacated: [...this.#vacated] };
  }

  recall(stored: StoredChoice | undefined): void {
    // Whoever edits the patterns means the tables' present names too.
    const edited = stored?.patterns !== this.#patterns;
    const origins = Object.entries(stored?.origins ?? {});
    this.#origins = new Map(origins.filter(([name]) => !(edited && this.#excluded(parseTableName(name)!))));
    this.#vacated = new Set(stored?.vacated);
  }

  #byPatterns(table: TableName): Verdict {
    if (this.#excluded(table)) return "excluded";
    return this.#listed(table) && !this.isWorkingTable(table) ? "chosen" : "unlisted";
  }

  #originOf(table: TableName): Origin | undefined {
    if (this.#origins.size === 0) return undefined;
    const name = formatTableName(table);
    const origin = this.#origins.get(name);
    if (!origin || this.#spelledOut(table)) return undefined;
    return this.#mapped.has(name) && this.#byPatterns(table) === "chosen" ? undefined : origin;
  }

  /** What the table of this name takes along to its next one. */
  #originFor({ schema, name }: TableName): Origin {
    const origin = this.#originOf({ schema, name }) ?? { judgedAs: { schema, name } };
    const mapping = formatTableName({ schema, name });
    return this.#mapped.has(mapping) ? { judgedAs: origin.judgedAs, mapping } : origin;
  }
}
