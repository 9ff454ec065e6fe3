import type { RuledColumn, RuledNames } from "../domain/checkpoint.ts";
import { isKind } from "../domain/errors.ts";
import type { ColumnMapping, Mapping, Rule, Transform } from "../domain/pipeline.ts";
import { formatTableName, matchesPattern, type TableName, tableMatcher } from "../domain/table-name.ts";
import type { Column, Shape } from "../domain/table.ts";
import { sortKeyOf } from "../values/sort-key.ts";
import { type DataType, isText, parseType } from "../values/type.ts";
import { mappingError } from "./errors.ts";
import { ALL_BUT_KEYS, keysOf, shownAfter } from "./shown.ts";
import { applyTransform, type Stage } from "./transform.ts";

/** What a rule does with one column. */
export interface ColumnRuling {
  /** The rule's index in the definition. */
  readonly rule: number;
  /** The names that the rule has matched. */
  readonly matched: RuledColumn;
  readonly treatment: Pick<ColumnMapping, "drop" | "transforms">;
  /** The rule's transforms do not fit the column's type, so NULL takes the place of each value. */
  readonly misfits?: true;
}

/** What the rules do with one shape of a table. */
export interface Ruling {
  /** By column id. */
  readonly columns: ReadonlyMap<number, ColumnRuling>;
  /** What to remember for the table's next shape. */
  readonly names: RuledNames | undefined;
}

/** For each column of a table's foreign keys: the name by which a rule hides its parent, or null if that shows. */
export type Parents = readonly {
  readonly child: string;
  readonly parent: string;
  readonly matched: RuledColumn | null;
}[];

interface CompiledRule {
  readonly index: number;
  readonly coversTable: ((table: TableName) => boolean) | undefined;
  readonly patterns: readonly string[];
  readonly treatment: ColumnRuling["treatment"];
  /** How much of a value it shows. Of two rules that a column's names match, the one that shows less applies. */
  readonly shows: number;
}

const NO_RULING: Ruling = { columns: new Map(), names: undefined };
const TO_NULL = { transforms: [{ type: "constant", value: null }] } as const;
/** The types whose values cannot hold a key. */
const KEYLESS =
  /^(?:boolean|smallint|integer|bigint|oid|real|double precision|numeric|money|uuid|inet|date|time.*|interval|enum|bit|varbit)$/;

/** A pipeline's `rules`. They are matched once for each shape, and the result is compiled as a part of the mapping. */
export class Rules {
  readonly #rules: readonly CompiledRule[];

  constructor(rules: readonly Rule[] = []) {
    this.#rules = rules.map(({ tables, columns, drop, transforms = [] }, index) => ({
      index,
      coversTable: tables && tableMatcher(tables),
      patterns: columns.map((pattern) => pattern.toLowerCase()),
      treatment: drop ? { drop } : { transforms },
      shows: drop ? -1 : transforms.length === 0 ? Infinity : Math.min(shownAfter(transforms), ALL_BUT_KEYS + 1),
    }));
  }

  get count(): number {
    return this.#rules.length;
  }

  /** `earlier` has the names by which rules have matched the table and its columns so far. It never throws. */
  apply(shape: Shape, mapping: Mapping | undefined, earlier: RuledNames | undefined, parents: Parents = []): Ruling {
    if (this.#rules.length === 0) return NO_RULING;
    const table = { schema: shape.schema, name: shape.name };
    const tables = this.#tableNames([table, ...(earlier?.tables ?? [])]);
    const listed = new Map(Object.entries(mapping?.columns ?? {}));
    const remembered = (id: number) => earlier?.columns.filter((each) => each.id === id) ?? [];
    const open = shape.columns.filter(({ name }) => isOpenToRules(listed.get(name), mapping));

    const columns = new Map<number, ColumnRuling>();
    for (const column of open) {
      const { id, name, successorOf = [] } = column;
      const names: RuledColumn[] = [
        ...[table, ...tables].map((each) => ({ id, name, table: each })),
        // While a column is generated, its present expression decides.
        ...remembered(id).filter(
          ({ derived, references }) => references ?? (!derived || !(column.computedFrom ?? listed.has(name))),
        ),
        ...successorOf.flatMap((old) => columns.get(old)?.matched ?? []).map((each) => ({ ...each, id })),
      ];
      const own = this.#strictest(
        names.filter(({ references }) => !references),
        column,
        shape,
      );
      const inherited = this.#isNamedBy(own, name) ? [] : namesOfParents(column, parents, names);
      const ruling = this.#strictest(inherited, column, shape) ?? own;
      if (ruling) columns.set(id, ruling);
    }
    this.#dropDerived(
      open.filter(({ name }) => !listed.has(name)),
      columns,
    );

    const matched = [...columns.values()].filter(changesValues).map((ruling) => ruling.matched);
    // A shape that a source had to guess can lack a column which comes back.
    const away = earlier?.columns.filter(({ id }) => !shape.columns.some((column) => column.id === id)) ?? [];
    const remembers = tables.length + matched.length + away.length > 0;
    return { columns, names: remembers ? { tables, columns: [...matched, ...away] } : undefined };
  }

  /** Whether a rule changes the values of a column of this name, whatever its type. */
  changes(table: TableName, name: string, mapping: Mapping | undefined): boolean {
    const entry = new Map(Object.entries(mapping?.columns ?? {})).get(name);
    const rule = this.#rules.find((each) => matches(each, table, name));
    return rule !== undefined && rule.shows !== Infinity && isOpenToRules(entry, mapping);
  }

  /** Those of a table's names, the latest first, that bring it under a rule which no later one does. */
  #tableNames(names: readonly TableName[]): TableName[] {
    const deciding = new Set(this.#rules.map(({ coversTable }) => coversTable && names.find(coversTable)));
    return names.filter((name) => deciding.has(name));
  }

  #strictest(names: readonly RuledColumn[], column: Column, shape: Shape): ColumnRuling | undefined {
    const typeOf = (): DataType => parseType(column.type, shape.types);
    let best: { readonly rule: CompiledRule; readonly matched: RuledColumn } | undefined;
    for (const matched of names) {
      const rule = this.#rules.find(
        (each) => matches(each, matched.table, matched.name) && !(namesOnlyKeys(each) && KEYLESS.test(typeOf().kind)),
      );
      if (!rule || (matched.derived && rule.shows > ALL_BUT_KEYS)) continue;
      const applied = matched.derived ? { ...rule, shows: -1, treatment: { drop: true } } : rule;
      if (!best || applied.shows < best.rule.shows) best = { rule: applied, matched };
    }
    if (!best) return undefined;
    const { index, treatment, shows } = best.rule;
    const misfits = shows <= ALL_BUT_KEYS && !fits(treatment.transforms ?? [], typeOf(), column, shape);
    return { rule: index, matched: best.matched, ...(misfits ? { treatment: TO_NULL, misfits } : { treatment }) };
  }

  /** Whether the rule hides the column whole, or spells its name out. A pattern alone lets no hidden value through. */
  #isNamedBy(ruling: ColumnRuling | undefined, name: string): boolean {
    const rule = ruling && this.#rules[ruling.rule]!;
    return rule !== undefined && (rule.shows < ALL_BUT_KEYS || rule.patterns.includes(name.toLowerCase()));
  }

  /** Drops the columns that are computed from a hidden one, unless a rule names them. */
  #dropDerived(candidates: readonly Column[], columns: Map<number, ColumnRuling>): void {
    const hidden = new Map([...columns].filter(([, ruling]) => hides(ruling)));
    // The loop also visits the entries that it adds, since a generated column can be computed from another.
    for (const [input, { rule, matched }] of hidden)
      for (const { id, name, computedFrom } of candidates) {
        if (!computedFrom?.includes(input)) continue;
        const own = columns.get(id);
        if (this.#isNamedBy(own, name) || own?.matched.derived) continue;
        const derived = { id, name: matched.name, table: matched.table, derived: true } as const;
        const dropped: ColumnRuling = { rule, matched: derived, treatment: { drop: true } };
        columns.set(id, dropped);
        hidden.set(id, dropped);
      }
  }
}

export function hides({ treatment: { drop, transforms = [] } }: ColumnRuling): boolean {
  return drop === true || shownAfter(transforms) < Infinity;
}

export function changesValues({ treatment: { drop, transforms = [] } }: ColumnRuling): boolean {
  return drop === true || transforms.length > 0;
}

/** The mapping, with an entry for each column that a rule changes. */
export function withRuling(shape: Shape, mapping: Mapping | undefined, ruling: Ruling): Mapping | undefined {
  const listed = new Map(Object.entries(mapping?.columns ?? {}));
  const entries = shape.columns.flatMap(({ id, name, computedFrom }) => {
    const ruled = ruling.columns.get(id);
    if (!ruled) return [];
    // An entry keeps a generated column. Only a rule that hides it or spells its name out may do that.
    const isNamed = shownAfter(ruled.treatment.transforms ?? []) < ALL_BUT_KEYS || listed.has(name);
    if (computedFrom && !isNamed && readsColumnHiddenBy(listed, shape, id)) return [];
    return changesValues(ruled) || computedFrom ? [[name, { ...listed.get(name), ...ruled.treatment }] as const] : [];
  });
  if (entries.length === 0) return mapping;
  return { table: formatTableName(shape), ...mapping, columns: Object.fromEntries([...listed, ...entries]) };
}

/** Fails if a rule cannot hide a column: changes find their rows by it, or a `concat` would bring it along. */
export function checkRuling(shape: Shape, mapping: Mapping | undefined, ruling: Ruling): void {
  const joined = Object.values(mapping?.columns ?? {})
    .flatMap(({ transforms = [] }) => transforms)
    .flatMap((transform) => (transform.type === "concat" ? transform.columns : []));
  for (const [place, { id, name }] of shape.columns.entries()) {
    const ruled = ruling.columns.get(id);
    if (!ruled || !hides(ruled)) continue;
    const { drop, transforms = [] } = ruled.treatment;
    const onlyHashes =
      !drop && transforms.every((each) => each.type === "cast" || (each.type === "hash" && !each.keys));
    if (shape.key.includes(place) && !onlyHashes) {
      const why = ruled.matched.references ? `, which references ${ruled.matched.references}` : "";
      const message = `takes rules[${ruled.rule}] for the key column "${name}"${why}, so changes could not find their rows`;
      const fix = `Put a rule ahead of it that gives "${name}" a hash transform, or exclude the table.`;
      throw mappingError(shape, drop ? "key-dropped" : "key-merged", message, fix);
    }
    if (drop && joined.includes(name)) {
      const message = `has a concat that reads the column "${name}", which rules[${ruled.rule}] drops`;
      const fix = `Take it out of the concat. If its values may show there, give "${name}" drop: true in the mapping.`;
      throw mappingError(shape, "concat-hidden", message, fix);
    }
  }
}

/** A column still holds the values of a foreign key that was dropped, so a name is remembered until its parent shows. */
function namesOfParents({ id, name }: Column, parents: Parents, remembered: readonly RuledColumn[]): RuledColumn[] {
  const present = parents.filter(({ child }) => child === name);
  return [
    ...remembered.filter(({ references }) => references && !present.some(({ parent }) => parent === references)),
    ...present.flatMap(({ parent, matched }) => (matched ? { ...matched, id, references: parent } : [])),
  ];
}

/** A mapping's own `transforms` or `drop` come before any rule, and so does `unlisted`. */
function isOpenToRules(entry: ColumnMapping | undefined, mapping: Mapping | undefined): boolean {
  return entry ? (entry.transforms ?? entry.drop) === undefined : (mapping?.unlisted ?? "copy") === "copy";
}

function readsColumnHiddenBy(listed: ReadonlyMap<string, ColumnMapping>, shape: Shape, id: number): boolean {
  const inputs = new Set([id]);
  for (const each of inputs)
    for (const input of shape.columns.find((column) => column.id === each)?.computedFrom ?? []) inputs.add(input);
  return shape.columns.some((column) => {
    const { drop = false, transforms = [] } = listed.get(column.name) ?? {};
    return inputs.has(column.id) && (drop || shownAfter(transforms) < Infinity);
  });
}

function matches({ coversTable, patterns }: CompiledRule, table: TableName, column: string): boolean {
  const name = column.toLowerCase();
  return (coversTable?.(table) ?? true) && patterns.some((pattern) => matchesPattern(name, pattern));
}

function namesOnlyKeys({ treatment: { transforms = [] } }: CompiledRule): boolean {
  return transforms.length > 0 && transforms.every(keysOf);
}

function fits(transforms: readonly Transform[], type: DataType, { name }: Column, shape: Shape): boolean {
  let stage: Stage = { type, read: () => null, mergedBy: undefined, unlogged: false };
  const context = { shape, column: name, markUnfit: () => {}, stageOf: () => stage };
  try {
    for (const transform of transforms) {
      // A constant cannot be checked against other types, and the destination would reject every row.
      const isChecked = isText(stage.type) || stage.type.kind.startsWith("json") || sortKeyOf(stage.type) !== null;
      if (transform.type === "constant" && transform.value !== null && !isChecked) return false;
      stage = applyTransform(stage, transform, context);
    }
    return true;
  } catch (error) {
    if (isKind(error, "fatal")) return false;
    throw error;
  }
}
