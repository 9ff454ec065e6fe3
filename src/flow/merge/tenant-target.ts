// What `destination.merge` makes of a source's table, before any other tenant is known.
import { FlowError } from "../../domain/errors.ts";
import { SCHEMA_PLACEHOLDER, tenantColumn } from "../../domain/merge.ts";
import { formatTableName, sameTable } from "../../domain/table-name.ts";
import type { Column, Shape, Target, Tenant, UserType } from "../../domain/table.ts";
import { type DataType, elementOf, parseType } from "../../values/type.ts";

const LABELLED = /^(enum|set)\(/;
const stored = new WeakMap<Target, Target>();

/** Each tenant has its own user-defined types, so a merged table has none but those of extensions. */
export function asTenant(target: Target, merge: Tenant, source: Shape): Target {
  const columns = target.columns.map(({ notNull: _notNull, native, ...column }): Column => {
    const keepsNative = native && !LABELLED.test(native.type);
    const type = native && !keepsNative ? "text" : plainType(parseType(column.type, target.types), target.types);
    return { ...column, type, ...(keepsNative && { native }) };
  });
  return {
    ...target,
    columns,
    types: target.types.filter(({ kind }) => kind === "extension"),
    tenant: { column: merge.column, value: merge.value.replace(SCHEMA_PLACEHOLDER, () => source.schema) },
  };
}

/** The target with the tenant's column in front of its columns and keys. One target always gives the same object. */
export function withTenantColumn(target: Target): Target {
  let result = stored.get(target);
  if (!result) {
    const { tenant, columns, key, primaryKey } = target;
    const keys = { key: behindTenant(key), primaryKey: behindTenant(primaryKey) };
    stored.set(target, (result = { ...target, ...keys, columns: [tenantColumn(tenant!), ...columns] }));
  }
  return result;
}

/** A key of the source's columns, as places in `withTenantColumn`. A table without a key gains none. */
export function behindTenant(key: readonly number[]): number[] {
  return key.length === 0 ? [] : [0, ...shifted(key)];
}

export function shifted(places: readonly number[]): number[] {
  return places.map((place) => place + 1);
}

export function samePlace(a: Target, b: Target): boolean {
  return sameTable(a, b) && a.tenant?.value === b.tenant?.value;
}

export function checkTenantColumn({ columns, tenant }: Target, source: Shape): void {
  if (!columns.some(({ name }) => name === tenant?.column)) return;
  throw new FlowError(
    "pipeline.mapping-name-clash",
    `${formatTableName(source)} has a column "${tenant!.column}", which is the name of destination.merge's column.`,
    "In the table's mapping, give the column another name with to, or drop it.",
  );
}

/**
 * Whether a merged table needs a tenant's rows again after this change. A rename leads to another table, and the text
 * of a value changes with its type's labels or fields.
 */
export function needsNewCopy(known: Shape, current: Shape): boolean {
  const now = new Map(current.types.map((type) => [type.id, type]));
  return !sameTable(known, current) || known.types.some((type) => respellsValues(type, now.get(type.id)));
}

function respellsValues(type: UserType, now: UserType | undefined): boolean {
  if (type.kind === "enum" && now?.kind === "enum")
    return type.labels.some(({ id, label }) => now.labels.some((each) => each.id === id && each.label !== label));
  if (type.kind !== "composite" || now?.kind !== "composite") return false;
  return type.fields.map(({ id }) => id).join() !== now.fields.map(({ id }) => id).join();
}

function plainType(type: DataType, types: readonly UserType[]): string {
  if (type.domain)
    return plainType(
      parseType(
        type.domain.base,
        types.filter((each) => each !== type.domain),
      ),
      types,
    );
  if (type.kind !== "array") return "definition" in type && type.kind !== "extension" ? "text" : type.text;
  const element = plainType(elementOf(type), types);
  // An array of a domain over an array has arrays as its items.
  return element.endsWith("[]") ? "text[]" : `${element}[]`;
}
