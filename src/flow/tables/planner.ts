import { createHash, scryptSync } from "node:crypto";
import type { RuledNames } from "../../domain/checkpoint.ts";
import type { Capabilities } from "../../domain/destination.ts";
import { type Finding, FlowError } from "../../domain/errors.ts";
import type { HiddenColumn } from "../../domain/hidden-column.ts";
import { type Naming, spell } from "../../domain/naming.ts";
import type { Mapping, PipelineDefinition, Transform } from "../../domain/pipeline.ts";
import type { ColumnReference } from "../../domain/source.ts";
import { formatTableName, parseTableName, type TableName, tableSelector } from "../../domain/table-name.ts";
import { MODE_COLUMNS, type Shape, type Target } from "../../domain/table.ts";
import { compileMapping, type RowMapping } from "../../mapping/compile.ts";
import { checkColumnNames, checkTypeNames, columnName, withNewNames } from "../../mapping/names.ts";
import { changesValues, checkRuling, Rules, type Ruling, withRuling } from "../../mapping/rules.ts";
import { asTenant, checkTenantColumn } from "../merge/tenant-target.ts";
import { findParents, type ParentsByTable, type RuledTable } from "./foreign-keys.ts";
import { hiddenColumns, withoutGoneColumns } from "./hidden-columns.ts";
import { OutboxColumns } from "./outbox-columns.ts";

/** How one shape of a source table gets into the queue. */
export interface TablePlan {
  /** The table's own mapping, with what the rules add to it. */
  readonly mapping: Mapping | undefined;
  readonly ruling: Ruling;
  /** The names of the columns outside the key that a rule applies to. */
  readonly ruledBesideKey?: readonly string[];
  /** Null where rows pass as they are. */
  readonly rows: RowMapping | null;
  /** The shape of the rows in the queue. */
  readonly shape: Shape;
  /** The log lacks a value that the destination cannot compute, so each changed row is read again. */
  readonly needsRereads: boolean;
  /** Even so, the change itself is written first, with NULL for that value. A history must not lose it. */
  readonly writesBeforeReread: boolean;
  readonly hidden: readonly HiddenColumn[];
}

/** Applies a pipeline's mappings and rules to the shapes of its tables. */
export class Planner {
  readonly #mappings = new Map<string, Mapping>();
  readonly #outboxes = new Map<Mapping | undefined, OutboxColumns>();
  readonly #stretchedKeys = new Map<string, string>();
  #parents: ParentsByTable = new Map();
  readonly selects: (table: TableName) => boolean;
  readonly naming: Naming;
  readonly rules: Rules;

  constructor(
    private readonly definition: PipelineDefinition,
    readonly capabilities: Capabilities,
  ) {
    this.selects = tableSelector(definition.source);
    this.naming = definition.destination.names ?? "keep";
    this.rules = new Rules(definition.rules);
    for (const mapping of definition.mappings ?? [])
      this.#mappings.set(formatTableName(nameIn(mapping.table)), mapping);
    for (const mapping of this.#mappings.values())
      if (mapping.mode === "outbox") this.#outboxes.set(mapping, new OutboxColumns(mapping));
  }

  mappingOf(table: TableName): Mapping | undefined {
    return this.#mappings.get(formatTableName(table));
  }

  /** Undefined unless the table's mapping has the mode `outbox`. */
  outboxOf(table: TableName): OutboxColumns | undefined {
    return this.#outboxes.get(this.mappingOf(table));
  }

  outboxWarnings(): Finding[] {
    return [...this.#outboxes.values()].flatMap((outbox) => outbox.warnings());
  }

  get hasOutbox(): boolean {
    return this.#outboxes.size > 0;
  }

  /** The destination's name for a column of a source's table. */
  columnName(table: TableName, column: string): string {
    return columnName(column, this.mappingOf(table), this.naming);
  }

  /** See `NeedsEveryChange`. */
  needsEveryChange(table: TableName): boolean {
    return this.capabilities.hasChangeTopic ?? !this.holdsRows(table);
  }

  /** Whether the destination keeps the table's current rows. With a change topic, it needs every change as well. */
  holdsRows(table: TableName): boolean {
    return this.capabilities.takes === "sets" && this.mappingOf(table)?.mode !== "append";
  }

  /** Whether the table goes to a feed whose records hold whole rows, and mark each copy. */
  sendsWholeRows(table: TableName): boolean {
    return this.capabilities.wholeRows === true && (this.mappingOf(table)?.mode ?? "mirror") === "mirror";
  }

  /** Whether a new copy also removes the rows that are gone, in the destination or at a feed's readers. */
  copyRemovesRows(table: TableName): boolean {
    return this.holdsRows(table) || this.sendsWholeRows(table);
  }

  /** Whether what becomes of the table's values depends on the names of its columns. */
  mapsColumns(table: TableName): boolean {
    const { columns, where, unlisted } = this.mappingOf(table) ?? {};
    return (columns ?? where ?? unlisted) !== undefined;
  }

  /** Changes with any edit that changes the table's rows, or the place that they go to. */
  digest(table: TableName): string {
    // Which columns make an event is left out, since a new copy would send an outbox's events again.
    const { table: _, outbox: _outbox, ...mapping } = this.mappingOf(table) ?? { table: "" };
    // Stored digests know no naming, and must still match.
    const naming = this.naming === "keep" ? [] : [this.naming];
    const { schema = null, merge } = this.definition.destination;
    return this.#digestOf([schema, mapping, ...naming, ...(merge ? [merge] : [])]);
  }

  ruling(source: Shape, names: RuledNames | undefined): Ruling {
    return this.rules.apply(source, this.mappingOf(source), names, this.#parents.get(formatTableName(source)));
  }

  /** From now on, a rule that hides a column also applies to those that reference it. */
  followForeignKeys(references: readonly ColumnReference[], tables: readonly RuledTable[]): void {
    this.#parents = findParents(references, tables, ({ shape, names }, parents) =>
      this.rules.apply(shape, this.mappingOf(shape), names, parents),
    );
  }

  /** Changes with what the rules do to the table's columns, and so not with a rule that concerns other tables. */
  rulesDigest({ columns }: Ruling): string | undefined {
    const changed = [...columns].filter(([, ruled]) => changesValues(ruled)).toSorted(([a], [b]) => a - b);
    return changed.length > 0 ? this.#digestOf(changed.map(([id, { treatment }]) => [id, treatment])) : undefined;
  }

  /** Whether a column of this name arrives with other values than the source has. */
  transforms(table: TableName, column: string): boolean {
    const mapping = this.mappingOf(table);
    const own = new Map(Object.entries(mapping?.columns ?? {})).get(column)?.transforms ?? [];
    const inherits = this.#parents
      .get(formatTableName(table))
      ?.some(({ child, matched }) => matched && child === column);
    return own.length > 0 || inherits === true || this.rules.changes(table, column, mapping);
  }

  /** The mapping may go on naming the `gone` columns, which it left out until the source dropped them. */
  plan(logged: Shape, gone: readonly HiddenColumn[] = [], names?: RuledNames): TablePlan {
    // See `SourceDefinition.wholeRows`.
    const source: Shape = this.sendsWholeRows(logged)
      ? { ...logged, columns: logged.columns.map(({ unlogged: _unlogged, ...column }) => column) }
      : logged;
    const { mapping: own, omitted } = withoutGoneColumns(this.mappingOf(source), source, gone);
    const ruling = this.ruling(source, names);
    checkRuling(source, own, ruling);
    const mapping = withRuling(source, own, ruling);
    const { takes } = this.capabilities;
    const unloggedColumns = this.sendsWholeRows(source) ? "reread" : this.capabilities.unloggedColumns;
    if (takes === "changes" && (mapping?.mode === "append" || mapping?.mode === "soft-delete"))
      throw needlessMode(source, mapping);
    if (!mapping) checkColumnNames(source, source.columns, mapping, this.naming);
    const rows = mapping ? compileMapping(source, mapping, this.naming) : null;
    // A cascade only updates and deletes, so no rows of an outbox need to be kept for it.
    const { cascades: _cascades, ...withoutCascades } = rows?.shape ?? source;
    const mapped: Shape = mapping?.mode === "outbox" ? withoutCascades : (rows?.shape ?? source);
    // An expression names the source's columns, and a row of history keeps values rather than computing them.
    const computes = unloggedColumns !== "reread" && !mapping?.columns && !rows && mapping?.mode !== "append";
    const shape: Shape = computes
      ? mapped
      : { ...mapped, columns: mapped.columns.map(({ generated: _generated, ...column }) => column) };
    const wanted = unloggedColumns === "omit" ? [] : shape.columns.filter((column) => !column.generated);
    const used = new Set([...wanted.map((column) => column.name), ...inputColumns(mapping)]);
    const needsRereads = source.columns.some(({ unlogged, name }) => unlogged && used.has(name));
    const inputsLogged = !source.columns.some(({ unlogged, name }) => unlogged && inputColumns(mapping).includes(name));
    const writesBeforeReread = mapping?.mode === "append" && inputsLogged;
    const hidden = [...hiddenColumns(source, shape, mapping), ...omitted];
    if (this.merges) checkTenantColumn(this.target(shape), source);
    const ruledBesideKey = source.columns.flatMap(({ id, name }, place) =>
      ruling.columns.has(id) && !source.key.includes(place) ? name : [],
    );
    return { mapping, ruling, ruledBesideKey, rows, shape, needsRereads, writesBeforeReread, hidden };
  }

  /** `shape` is one from the queue. */
  target(shape: Shape): Target {
    const mapping = this.mappingOf(shape);
    // A replay may write an outbox's kept inserts into a table, and a later copy must not remove them.
    const mode = mapping?.mode === "outbox" ? "mirror" : (mapping?.mode ?? "mirror");
    const outbox = this.capabilities.takes === "changes" && this.outboxOf(shape)?.placesIn(shape);
    const { columns, types } = withNewNames(shape, mapping, this.naming);
    const schema = this.definition.destination.schema ?? spell(shape.schema, this.naming);
    const name = mapping?.to ? nameIn(mapping.to) : { schema, name: spell(shape.name, this.naming) };
    const target: Target = {
      ...shape,
      ...(this.capabilities.tableName?.(name) ?? name),
      types,
      ...(mode === "append" && { key: [], primaryKey: [] }),
      columns: [...columns, ...MODE_COLUMNS[mode]],
      mode,
      ...(outbox && { outbox }),
      keepsRows: (mapping?.ignore?.length ?? 0) > 0 || (mapping?.mode === "outbox" && !outbox),
    };
    const { merge } = this.definition.destination;
    return merge ? asTenant(target, merge, shape) : target;
  }

  get merges(): boolean {
    return this.definition.destination.merge !== undefined;
  }

  /** Fails unless every mapping has its table, and every table a destination of its own. */
  checkTables(sources: readonly Shape[], isExcused?: (mapped: string) => boolean): void {
    const missing = this.unmetMappings(sources).find((name) => !isExcused?.(name));
    if (missing)
      throw new FlowError(
        "pipeline.mapping-table-missing",
        `a mapping names ${missing}, which is not among the captured tables.`,
        "Correct the mapping's table or remove the mapping. If the table was renamed, give the mapping its new name.",
      );
    this.checkTargets(sources);
  }

  /** The tables that a mapping names and that are not among `sources`. */
  unmetMappings(sources: readonly Shape[]): string[] {
    const present = new Set(sources.map(formatTableName));
    return [...this.#mappings.keys()].filter((name) => !present.has(name));
  }

  /** Whether any value or row must be kept from the destination. */
  get hidesValues(): boolean {
    return (
      this.rules.count > 0 ||
      [...this.#mappings.values()].some(({ columns, where, unlisted }) => columns ?? where ?? unlisted)
    );
  }

  checkTargets(sources: readonly Shape[]): void {
    const writers = new Map<string, string>();
    for (const source of sources) {
      // Events have no tombstones, so outboxes may share their topics.
      if (this.capabilities.takes === "changes" && this.outboxOf(source)) continue;
      const { tenant, ...table } = this.target(source);
      const target = (this.capabilities.topicOf ?? formatTableName)(table) + (tenant ? ` as "${tenant.value}"` : "");
      const other = writers.get(target);
      if (other) {
        throw new FlowError(
          "pipeline.target-shared",
          `${other} and ${formatTableName(source)} would both be written to ${target}.`,
          "Give one of them another name with a mapping's `to`, or exclude it.",
        );
      }
      writers.set(target, formatTableName(source));
    }
    if (this.naming !== "keep" && !this.merges)
      checkTypeNames(
        sources.flatMap(({ types }) => types),
        writers,
        this.naming,
      );
  }

  /** For a destination in the source's own database. Writing to a captured table would feed the pipeline its own changes. */
  refuseOwnSource(sources: readonly Shape[]): void {
    const source = sources.find((shape) => this.selects(this.target(shape)));
    if (!source) return;
    throw new FlowError(
      "pipeline.own-source",
      `the source and the destination are one database, and ${formatTableName(source)} would be written to ${formatTableName(this.target(source))}, which the pipeline reads.`,
      "Correct one of the URLs; or set destination.schema, and leave that schema out of source.tables.",
    );
  }

  /** Fails if a mapped table or column was renamed, since its values would then pass unmapped. */
  checkRenames(known: Shape, current: Shape, ruling?: Ruling): void {
    const mapping = this.mappingOf(known);
    if (!mapping) return;
    const table = formatTableName(known);
    if (this.mappingOf(current) !== mapping) throw renamed(`the mapped table ${table}`, formatTableName(current));
    this.outboxOf(known)?.checkChange(known, current);
    const names = new Map(current.columns.map(({ id, name }) => [id, name]));
    for (const { id, name } of known.columns) {
      const now = names.get(id) ?? name;
      if (now !== name && Object.hasOwn(mapping.columns ?? {}, name))
        throw renamed(`the mapped column ${name} of ${table}`, now);
      // Under that name, the mapping's entry would take the place of the rule.
      const ruled = now === name ? undefined : ruling?.columns.get(id);
      if (ruled && changesValues(ruled) && !this.ruling(current, ruling!.names).columns.has(id))
        throw renamed(`the column ${name} of ${table}, which a rule covers,`, now);
    }
  }

  #digestOf(parts: unknown): string {
    const text = JSON.stringify(parts, (name, value: unknown) =>
      name === "key" && typeof value === "string" ? this.#stretched(value) : sortKeys(value),
    );
    return createHash("sha256").update(text).digest("hex").slice(0, 16);
  }

  // The destination stores the digest. A slow hash keeps its readers from testing guesses at a hash transform's key.
  #stretched(key: string): string {
    if (!this.#stretchedKeys.has(key))
      this.#stretchedKeys.set(key, scryptSync(key, `syncflow ${this.definition.id}`, 16).toString("hex"));
    return this.#stretchedKeys.get(key)!;
  }
}

export function transformsOf(mapping: Mapping | undefined): Transform[] {
  return Object.values(mapping?.columns ?? {}).flatMap(({ transforms = [] }) => transforms);
}

/** The columns whose values the filter tests, or a `concat` puts into another column. */
export function inputColumns(mapping: Mapping | undefined): string[] {
  const joined = transformsOf(mapping).flatMap((transform) => (transform.type === "concat" ? transform.columns : []));
  return [...(mapping?.where ?? []).map(({ column }) => column), ...joined];
}

function needlessMode(table: TableName, { mode }: Mapping): Error {
  return new FlowError(
    "pipeline.mapping-mode",
    `the mapping of ${formatTableName(table)} has the mode ${mode}, but the destination takes a record per change and keeps no table.`,
    "Remove the mode. Each record has its operation, position and time already.",
  );
}

function renamed(what: string, name: string): Error {
  return new FlowError(
    "pipeline.mapping-renamed",
    `${what} was renamed to ${name}, so its mapping no longer covers it.`,
    "Stop the pipeline, change the mapping to cover the new name, and start it again.",
  );
}

function nameIn(text: string): TableName {
  const name = parseTableName(text);
  if (!name)
    throw new FlowError("pipeline.mapping-table-name", `${text} is not a table's name.`, "Write it as schema.table.");
  return name;
}

function sortKeys(value: unknown): unknown {
  if (typeof value !== "object" || value === null || Array.isArray(value)) return value;
  return Object.fromEntries(Object.entries(value).toSorted(([a], [b]) => (a < b ? -1 : 1)));
}
