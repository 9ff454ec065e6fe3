import type { Subject } from "../../../../domain/shortfall.ts";
import { formatTableName } from "../../../../domain/table-name.ts";
import type { Claim } from "../ledger.ts";
import type { Comparison } from "../plan/comparison.ts";
import { differencesOf } from "../plan/differences.ts";
import { subjectOf } from "../plan/report.ts";
import { columnIn } from "../plan/table-changes.ts";
import type { CheckFacts, Relation } from "../read/facts.ts";
import { type Entry, holdsRows, keyOf } from "../read/structure.ts";
import type { IsRecent } from "./recent-changes.ts";

const CASTS_AND_BRACKETS = /('(?:[^']|'')*')|::(?:character varying|text|bpchar)(?:\[\])?|[()\s]/g;

/**
 * Picks, among the differences between the ends, what the source has gained since the pipeline began and the prepared
 * tables lack. An older difference is their owner's choice. So is the form that an object has there: an index may have
 * another name, and a table another name or no partitions.
 */
export class Gains {
  readonly #claims: ReadonlyMap<string, Claim>;

  constructor(
    private readonly comparison: Comparison,
    claims: readonly Claim[],
    private readonly isRecent: IsRecent,
  ) {
    this.#claims = new Map(
      claims.flatMap((claim) => (claim.isOurs && !claim.retired ? [[claim.sourceId, claim]] : [])),
    );
  }

  lacking(): Subject[] {
    return differencesOf(this.comparison).flatMap(({ entry }) => {
      if (!this.comparison.source.get(entry.key) || !this.#concernsPreparedTables(entry)) return [];
      const present = this.#counterpartOf(entry);
      if (present && holdsRows(entry)) return this.#lackingInTable(entry, present.relation!);
      if (present && entry.kind === "DOMAIN") return this.#lackingInDomain(entry, present);
      const isThere = present ? alike(entry.create, present.create) : this.#isThereInAnotherForm(entry);
      return !isThere && this.#isRecent(entry) ? subjectOf(entry) : [];
    });
  }

  /** False for the parts of a table that SyncFlow made, and of partitions that the destination is not meant to have. */
  #concernsPreparedTables(entry: Entry): boolean {
    const { source } = this.comparison;
    const owner = entry.kind === "SEQUENCE" ? entry.neededBy.find(({ kind }) => kind === "SEQUENCE OWNED BY") : null;
    const host = entry.host ?? owner?.host;
    if (!holdsRows(entry) || !entry.relation) return !host || this.#concernsPreparedTables(host);
    const root = source.rootOf(entry.relation);
    if (this.#claims.get(String(root.oid))?.created) return false;
    const present = this.#counterpartOf(source.entryOf(root) ?? entry)?.relation;
    return root === entry.relation || !present || present.partitionKey === root.partitionKey;
  }

  #counterpartOf(entry: Entry): Entry | undefined {
    const claim = holdsRows(entry) ? this.#claims.get(String(entry.oid)) : undefined;
    return this.comparison.destination.get(claim ? keyOf(entry.kind, claim) : entry.key);
  }

  /** These kinds have no row of their own in the catalog. */
  #isRecent(entry: Entry): boolean {
    const { kind, host } = entry;
    if (kind === "COMMENT") return host !== undefined && this.isRecent(host, "comment");
    if (kind === "TABLE ATTACH" || kind === "ROW SECURITY") return host !== undefined && this.isRecent(host);
    return this.isRecent(entry);
  }

  #isThereInAnotherForm({ kind, host, part, neededBy }: Entry): boolean {
    const table = host && holdsRows(host) ? this.#counterpartOf(host) : undefined;
    // These are compared with their table.
    if (table && (kind === "DEFAULT" || kind === "CHECK CONSTRAINT")) return true;
    // A written table's types are made with it, under the names that `destination.names` gives them.
    if (kind === "TYPE") return neededBy.some((each) => holdsRows(each) && this.#claims.has(String(each.oid)));
    const wanted = essenceOf(part);
    return (
      wanted !== null &&
      (table?.neededBy ?? []).some((each) => each.host === table && alike(wanted, essenceOf(each.part)))
    );
  }

  #lackingInTable(entry: Entry, present: Relation): Subject[] {
    const table = entry.relation!;
    const name = formatTableName(table);
    const inColumns = table.columns.flatMap((column) => {
      const twin = columnIn(present, column.name);
      if (!twin || column.generated || !this.isRecent(entry, `column ${column.name}`)) return [];
      const kinds = {
        default: column.expression !== null && !alike(column.expression, twin.expression),
        "not null": column.notNull && !twin.notNull,
        collation: column.collation !== null && column.collation !== twin.collation,
      };
      return Object.entries(kinds).flatMap(([kind, lacks]) => (lacks ? { kind, name: `${name}.${column.name}` } : []));
    });
    const ofTable = {
      "forced row security": table.forcesRowSecurity && !present.forcesRowSecurity,
      partition: table.bound !== null && present.bound !== null && table.bound !== present.bound,
    };
    return [
      ...inColumns,
      ...this.#lackingChecks(entry, name, table.checks, present.checks),
      ...Object.entries(ofTable).flatMap(([kind, lacks]) => (lacks && this.isRecent(entry) ? { kind, name } : [])),
    ];
  }

  #lackingInDomain(entry: Entry, present: Entry): Subject[] {
    const [wanted, type] = [entry.type!, present.type!];
    const lacksRule =
      (wanted.notNull && !type.notNull) || (wanted.default !== null && !alike(wanted.default, type.default));
    return [
      ...(lacksRule && this.isRecent(entry) ? [subjectOf(entry)] : []),
      ...this.#lackingChecks(entry, wanted.name, wanted.checks, type.checks),
    ];
  }

  #lackingChecks(
    entry: Entry,
    holder: string,
    wanted: readonly CheckFacts[],
    present: readonly CheckFacts[],
  ): Subject[] {
    return wanted
      .filter(({ name, local }) => local && this.isRecent(entry, `check ${name}`))
      .filter(({ definition }) => !present.some((check) => alike(definition, check.definition)))
      .map(({ name }) => ({ kind: "check", name: `${holder}.${name}` }));
  }
}

/** What a constraint or an index is, without its name and its table's. Null for any other part. */
function essenceOf(part: Entry["part"]): string | null {
  return part?.definition ?? part?.indexSql?.replace(/INDEX .*? USING /s, "") ?? null;
}

/** A server that is given its own print of an expression may print it with other brackets and casts of text. */
function alike(wanted: string, present: string | null): boolean {
  return wanted.replace(CASTS_AND_BRACKETS, "$1") === present?.replace(CASTS_AND_BRACKETS, "$1");
}
