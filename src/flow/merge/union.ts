import { FlowError } from "../../domain/errors.ts";
import { formatTableName } from "../../domain/table-name.ts";
import type { Column, Target } from "../../domain/table.ts";
import { isInteger, parseType } from "../../values/type.ts";
import { respells, widestType } from "../../values/widest-type.ts";

/** An engine's own type of these kinds can give way to the usual one without a change of any value. */
const CONVERTIBLE = new Set(["numeric", "text", "varchar", "char", "bytea", "date", "timestamp", "timestamptz"]);

export interface Union {
  /** The table that takes the tenant's rows too. A column in `clashes` has the tenant's type. */
  readonly table: Target;
  /** The columns whose two types no type holds. */
  readonly clashes: readonly { readonly held: Column; readonly wanted: Column }[];
}

/** Both have the tenant's column. Columns are matched by name, since each source has its own ids. */
export function unionOf(table: Target, tenant: Target, namesIgnoreCase: boolean): Union {
  const spelling = ({ name }: Column): string => (namesIgnoreCase ? name.toLowerCase() : name);
  requireSameKey(table, tenant, spelling);
  const wanted = new Map(tenant.columns.map((column) => [spelling(column), column]));
  const clashes: { held: Column; wanted: Column }[] = [];
  const columns = table.columns.map((held, place) => {
    const column = wanted.get(spelling(held));
    wanted.delete(spelling(held));
    const wide = column ? widestColumn(held, column) : held;
    const inKey = table.key.includes(place) || table.primaryKey.includes(place);
    // A sweep that is under way knows its keys by their text.
    if (inKey && (!wide || respells(held.type, wide.type))) throw typesClash(tenant, held, column!);
    if (!wide) clashes.push({ held, wanted: column! });
    return wide ?? { ...sharedColumn(column!, held.id), name: held.name };
  });
  let lastId = Math.max(0, ...columns.map(({ id }) => id));
  const added = Array.from(wanted.values(), (column) => sharedColumn(column, ++lastId));
  const types = [...table.types, ...tenant.types.filter(({ name }) => !table.types.some((each) => each.name === name))];
  return { table: { ...table, columns: [...columns, ...added], types }, clashes };
}

/** The table that one tenant alone would have. */
export function firstUnion(tenant: Target): Target {
  return { ...tenant, columns: tenant.columns.map((column, place) => sharedColumn(column, place + 1)) };
}

export function withoutColumns(table: Target, isGone: (column: Column) => boolean): Target {
  const inKey = new Set([...table.key, ...table.primaryKey]);
  const columns = table.columns.filter((column, place) => inKey.has(place) || !isGone(column));
  const moved = (places: readonly number[]): number[] => places.map((place) => columns.indexOf(table.columns[place]!));
  return { ...table, columns, key: moved(table.key), primaryKey: moved(table.primaryKey) };
}

export function typesClash(tenant: Target, held: Column, wanted: Column): FlowError {
  const [ours, theirs] = [wanted, held].map(({ type, native }) => native?.type ?? type);
  return cannotJoin(
    tenant,
    `its column ${wanted.name} is ${ours}, and the table's is ${theirs}`,
    "Cast, rename or drop the column in a mapping, or give it the others' type at the source.",
  );
}

/** A fill would reach the other tenants' rows, so the column has none. */
function sharedColumn({ id, name, type, native }: Column, newId: number): Column {
  return { id: id < 0 ? id : newId, name, type, ...(native && { native }) };
}

function widestColumn(held: Column, wanted: Column): Column | null {
  const type = widestType(held.type, wanted.type);
  if (type === null) return null;
  const { native, ...plain } = held;
  if (type === held.type && (!native || JSON.stringify(native) === JSON.stringify(wanted.native))) return held;
  const heldType = parseType(held.type);
  if (!native || isInteger(heldType) || CONVERTIBLE.has(heldType.kind)) return { ...plain, type };
  if (type === held.type) return held;
  return type === wanted.type && wanted.native ? { ...plain, type, native: wanted.native } : null;
}

function requireSameKey(table: Target, tenant: Target, spelling: (column: Column) => string): void {
  const elsewhere = "or send the table elsewhere with a mapping's `to`.";
  if (table.tenant!.column !== tenant.tenant!.column) {
    const cause = `the table tells its tenants apart by ${table.tenant!.column}`;
    throw cannotJoin(tenant, cause, `Give destination.merge that column, ${elsewhere}`);
  }
  if (table.mode !== tenant.mode)
    throw cannotJoin(
      tenant,
      `its mode is ${tenant.mode}, and the table's is ${table.mode}`,
      `Use that mode, ${elsewhere}`,
    );
  for (const kind of ["key", "primaryKey"] as const) {
    const [theirs, ours] = [table, tenant].map((each) => each[kind].slice(1).map((at) => spelling(each.columns[at]!)));
    if (JSON.stringify(theirs!.toSorted()) === JSON.stringify(ours!.toSorted())) continue;
    throw cannotJoin(
      tenant,
      `its key is (${ours!.join(", ")}), and the table's is (${theirs!.join(", ")})`,
      `Give it that key, ${elsewhere} If every tenant has the new key, drop the merged table and resync one of them.`,
    );
  }
}

function cannotJoin(tenant: Target, cause: string, fix: string): FlowError {
  const message = `the tenant "${tenant.tenant!.value}" cannot share ${formatTableName(tenant)}: ${cause}.`;
  return new FlowError("destination.merge-conflict", message, fix);
}
