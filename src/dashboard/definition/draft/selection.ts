import type { SourceDefinition } from "../../../domain/pipeline.ts";
import type { SourceListing } from "../../../domain/source-listing.ts";
import { formatTableName, matchesPattern, parseTableName, tableMatcher } from "../../../domain/table-name.ts";
import type { Draft } from "./draft.ts";
import { unlessEmpty, withValue } from "./paths.ts";

/** What a definition's names and patterns make of the items of a listing. */
export interface Selection {
  readonly isChosen: (name: string) => boolean;
  /** The pattern in `source.exclude` that leaves the table out, and that a tick cannot overrule. */
  readonly barredBy: (name: string) => string | undefined;
}

/** A table's name in the one spelling that a listing has. Other text is returned as it is. */
export function canonical(text: string): string {
  return isOneTable(text) ? formatTableName(parseTableName(text)!) : text;
}

/** A search may spell a name as the list does, with its quotes, or as the database does. */
export function isFound(name: string, search: string): boolean {
  const table = parseTableName(name);
  const spellings = table ? [name, `${table.schema}.${table.name}`] : [name];
  return spellings.some((each) => each.toLowerCase().includes(search.trim().toLowerCase()));
}

export function selectionOf(source: SourceDefinition, listing: SourceListing): Selection {
  if (listing.kind === "topics") {
    const [names, patterns] = [new Set(source.topics), source.topics?.filter(hasStar) ?? []];
    const isChosen = (name: string) => names.has(name) || patterns.some((each) => matchesPattern(name, each));
    return { isChosen, barredBy: () => undefined };
  }
  const [included, excluded] = [includedBy(source, listing), matcherOf(source.exclude ?? [])];
  const barriers = (source.exclude ?? []).filter((each) => !isOneTable(each));
  return {
    isChosen: (name) => included(name) && !excluded(name),
    barredBy: (name) => barriers.find((pattern) => matcherOf([pattern])(name)),
  };
}

/** The patterns that will take in later tables or topics. */
export function openPatterns(source: SourceDefinition, kind: SourceListing["kind"]): string[] {
  return (kind === "topics" ? (source.topics ?? []) : (source.tables ?? ["*"])).filter(hasStar);
}

/** Ticks or unticks these items, and leaves the patterns as they are where it can. */
export function withChosen(draft: Draft, listing: SourceListing, names: readonly string[], chosen: boolean): Draft {
  const { source, mappings = [] } = draft.definition;
  const { barredBy, isChosen } = selectionOf(source, listing);
  const changing = new Set(names.filter((name) => isChosen(name) !== chosen && !barredBy(name)));
  if (changing.size === 0) return draft;
  const edited = (listing.kind === "topics" ? withTopics : withTables)(source, listing, changing, chosen);
  const definition = { ...draft.definition, source: edited };

  // The check refuses a mapping for a table that is not captured.
  const moves = ({ table }: { table: string }): boolean => changing.has(canonical(table));
  const { setAside = [] } = draft;
  const isMapped = new Set(mappings.map(({ table }) => canonical(table)));
  const back = setAside.filter((each) => moves(each) && !isMapped.has(canonical(each.table)));
  const kept = chosen ? [...mappings, ...back] : mappings.filter((each) => !moves(each));
  return {
    ...draft,
    definition: kept.length === mappings.length ? definition : withValue(definition, ["mappings"], unlessEmpty(kept)),
    setAside: [...setAside.filter((each) => !moves(each)), ...(chosen ? [] : mappings.filter(moves))],
  };
}

/** Changes whether all later tables are included, and keeps the ticks of the present ones. */
export function withLaterTables(source: SourceDefinition, listing: SourceListing, later: boolean): SourceDefinition {
  const names = listing.items.map(({ name }) => name);
  const included = includedBy(source, listing);
  const listed = new Set(names);
  if (!later) {
    const unlisted = (source.tables ?? []).filter((each) => isOneTable(each) && !listed.has(canonical(each)));
    return { ...source, tables: [...names.filter(selectionOf(source, listing).isChosen), ...unlisted] };
  }
  // In MySQL, `*` does not reach into other databases, so what is chosen there stays named.
  const elsewhere = (source.tables ?? []).filter(
    (each) => listing.schema !== null && (parseTableName(each)?.schema ?? listing.schema) !== listing.schema,
  );
  const excluded = matcherOf(source.exclude ?? []);
  const exclude = [...(source.exclude ?? []), ...names.filter((name) => !included(name) && !excluded(name))];
  const opened = withValue(source, ["tables"], elsewhere.length > 0 ? ["*", ...elsewhere] : undefined);
  return withValue(opened, ["exclude"], unlessEmpty(exclude));
}

function withTables(source: SourceDefinition, listing: SourceListing, names: Set<string>, chosen: boolean) {
  const others = (list: readonly string[] | undefined) => list?.filter((each) => !names.has(canonical(each)));
  if (chosen) {
    const included = includedBy(source, listing);
    const tables = source.tables && [...source.tables, ...[...names].filter((name) => !included(name))];
    return withValue(withValue(source, ["tables"], tables), ["exclude"], unlessEmpty(others(source.exclude)));
  }
  // An emptied list stays, and is refused. Without it, the pipeline would capture every table.
  const narrowed = withValue(source, ["tables"], others(source.tables));
  const exclude = [...(source.exclude ?? []), ...[...names].filter(includedBy(narrowed, listing))];
  return withValue(narrowed, ["exclude"], unlessEmpty(exclude));
}

/** Topics have no `exclude`, so a pattern that matches an unticked one gives way to the names of its other topics. */
function withTopics(source: SourceDefinition, { items }: SourceListing, names: Set<string>, chosen: boolean) {
  const { topics = [] } = source;
  const remaining = (pattern: string): string[] => {
    const matched = items.map(({ name }) => name).filter((name) => matchesPattern(name, pattern));
    return matched.some((name) => names.has(name)) ? matched.filter((name) => !names.has(name)) : [pattern];
  };
  const edited = chosen
    ? [...topics, ...names]
    : topics.flatMap((each) => (hasStar(each) ? remaining(each) : names.has(each) ? [] : each));
  return withValue(source, ["topics"], unlessEmpty([...new Set(edited)]));
}

function includedBy({ tables = ["*"] }: SourceDefinition, { schema }: SourceListing): (name: string) => boolean {
  const prefix = schema === null ? "" : `"${schema.replaceAll('"', '""')}".`;
  return matcherOf(tables.map((pattern) => (parseTableName(pattern) ? pattern : prefix + pattern)));
}

/** Plain names are looked up, since both lists may have thousands. */
function matcherOf(patterns: readonly string[]): (name: string) => boolean {
  const names = new Set(patterns.filter(isOneTable).map(canonical));
  const matches = tableMatcher(patterns.filter((each) => !isOneTable(each)));
  return (name) => names.has(name) || matches(parseTableName(name)!);
}

function isOneTable(pattern: string): boolean {
  return !hasStar(pattern) && parseTableName(pattern) !== null;
}

function hasStar(pattern: string): boolean {
  return pattern.replace(/"[^"]*"/g, "").includes("*");
}
