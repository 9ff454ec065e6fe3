import { type DataType, type IntegerKind, isFloat, isInteger, lengthOf, parseType, precisionOf } from "./type.ts";

const INTEGER_DIGITS: Readonly<Record<IntegerKind, number>> = { smallint: 5, integer: 10, bigint: 19 };
const MOST_SECOND_DIGITS = 6;
const MOST_NUMERIC_DIGITS = 1000;

/** The narrowest type that holds every value of both, with its meaning. Null if there is none. */
export function widestType(one: string, other: string): string | null {
  return widest(parseType(one), parseType(other));
}

/** Whether a value prints differently once its column has the wider type, as 1 does in a `numeric(9,2)`. */
export function respells(narrow: string, wide: string): boolean {
  const [from, to] = [parseType(narrow), parseType(wide)];
  if (narrow === wide) return false;
  if (from.kind === "array" && to.kind === "array") return respells(from.element.text, to.element.text);
  if (to.kind === "numeric") return to.scale !== (from.kind === "numeric" ? from.scale : 0);
  return to.kind === "char" || isFloat(to);
}

function widest(a: DataType, b: DataType): string | null {
  if (a.text === b.text) return a.text;
  const wider = (room: (type: DataType) => number): string => (room(a) >= room(b) ? a : b).text;
  const length = (type: DataType): number => lengthOf(type) ?? Infinity;
  const both = (test: (type: DataType) => boolean): boolean => test(a) && test(b);

  if (a.kind === "array" && b.kind === "array") {
    const element = [a, b].some((each) => isInexact(each.element)) ? null : widest(a.element, b.element);
    return element && `${element}[]`;
  }
  if (both(isInteger)) return wider((type) => digitsOf(type)[0]);
  if (both((type) => isInteger(type) || type.kind === "numeric")) return widestNumeric(a, b);
  if (both(isFloat)) return "double precision";
  if (both(({ kind }) => kind === "json" || kind === "jsonb")) return "json";
  if (a.kind === b.kind && ["char", "varchar", "varbit"].includes(a.kind)) return wider(length);
  if (a.kind === b.kind && ["time", "timetz", "timestamp", "timestamptz"].includes(a.kind))
    return wider((type) => precisionOf(type) ?? MOST_SECOND_DIGITS + 1);
  return both(printsAlikeEverywhere) && (isString(a) || isString(b)) ? "text" : null;
}

function widestNumeric(a: DataType, b: DataType): string {
  const [ours, theirs] = [digitsOf(a), digitsOf(b)];
  const [whole, scale] = [Math.max(ours[0], theirs[0]), Math.max(ours[1], theirs[1])];
  return whole + scale > MOST_NUMERIC_DIGITS ? "numeric" : `numeric(${whole + scale},${scale})`;
}

/** The digits before and after the point. */
function digitsOf(type: DataType): [number, number] {
  if (isInteger(type)) return [INTEGER_DIGITS[type.kind], 0];
  if (type.kind !== "numeric" || type.precision === undefined) return [Infinity, Infinity];
  return [type.precision - (type.scale ?? 0), Math.max(type.scale ?? 0, 0)];
}

/** A cast of such a value does not keep its text. */
function isInexact({ kind }: DataType): boolean {
  return kind === "real" || kind === "char";
}

function isString({ kind }: DataType): boolean {
  return kind === "text" || kind === "varchar" || kind === "char";
}

function printsAlikeEverywhere(type: DataType): boolean {
  return isString(type) || isInteger(type) || type.kind === "uuid" || type.kind === "date";
}
