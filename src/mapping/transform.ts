import type { Scalar, Transform } from "../domain/pipeline.ts";
import type { Value } from "../domain/row.ts";
import type { Shape } from "../domain/table.ts";
import { canonicalText, type Conversion, ifDefined } from "../values/canonical.ts";
import { castBetween, castKeepsDistinct } from "../values/cast.ts";
import { parseJson } from "../values/json.ts";
import { sortKeyOf } from "../values/sort-key.ts";
import { countCodePoints, sliceCodePoints, withoutPadding } from "../values/text.ts";
import { isoFromPattern, PATTERN_PARTS } from "../values/time/pattern.ts";
import { CAST_TYPES, parseCastType } from "../values/type-names.ts";
import { type DataType, isText, lengthOf, parseType } from "../values/type.ts";
import { mappingError } from "./errors.ts";
import { hmacWith } from "./hmac.ts";
import { type KeyChange, keyChanger, onValues } from "./json-keys.ts";

const TEXT = parseType("text");

/** The result of a concat of present and absent values. It has changed, but its new value cannot be computed. */
export const UNKNOWN = Symbol("unknown");
export type Computed = Value | typeof UNKNOWN;

/** A column's value after some of its transforms. */
export interface Stage {
  readonly type: DataType;
  readonly read: (fields: readonly string[]) => Computed;
  /** The first transform so far that can turn two different values into the same result. */
  readonly mergedBy: Transform["type"] | undefined;
  /** Whether it depends on a value that the log never carries. */
  readonly unlogged: boolean;
}

/** The column whose transforms are being compiled. */
export interface TransformContext {
  readonly shape: Shape;
  readonly column: string;
  /** Call it while reading a value that is, or comes from, an unfit one. */
  readonly markUnfit: () => void;
  /** Another column, after all of its own transforms. */
  readonly stageOf: (name: string) => Stage;
}

export function applyTransform(input: Stage, transform: Transform, context: TransformContext): Stage {
  const merging = { ...input, mergedBy: input.mergedBy ?? transform.type };
  const edited = holdsAnyText(input.type) ? input.type : TEXT;
  switch (transform.type) {
    case "trim":
      return onText(merging, edited, (text) => text.trim());
    case "lowercase":
      return onText(merging, edited, (text) => text.toLowerCase());
    case "uppercase":
      return onText(merging, edited, (text) => text.toUpperCase());
    case "substring": {
      const { start, length = Infinity } = transform;
      return onText(merging, edited, (text) => sliceCodePoints(text, start, start + length));
    }
    case "replace":
      return onText(merging, TEXT, (text) => replace(text, transform.search, transform.with));
    case "mask": {
      const masked = (text: string): string => mask(text, transform.keepLast ?? 0);
      return transform.keys
        ? onKeys(merging, transform.keys, onValues(masked), context)
        : onText(merging, TEXT, masked);
    }
    case "hash": {
      const hashed = hmacWith(transform.key);
      return transform.keys ? onKeys(merging, transform.keys, onValues(hashed), context) : onText(input, TEXT, hashed);
    }
    case "remove":
      return onKeys(merging, transform.keys, () => undefined, context);
    case "default": {
      const [{ read }, fallback] = [input, literal(transform.value, input.type, "default", context)];
      const orFallback = (value: Computed): Computed => (value === null ? fallback : value);
      return { ...merging, read: (fields) => orFallback(read(fields)) };
    }
    case "nullIf": {
      const keyOf = sortKeyOf(input.type) ?? ((text: string) => text);
      const stored = literal(transform.value, input.type, "nullIf", context);
      const unwanted = keyOf(String(transform.value)) ?? keyOf(stored);
      return onPresent(merging, input.type, (text) => (keyOf(text) === unwanted ? null : text));
    }
    case "constant": {
      const json = parseJson(JSON.stringify(transform.value));
      if (transform.keys) return onKeys(merging, transform.keys, () => json, context);
      const value = transform.value === null ? null : literal(transform.value, input.type, "constant", context);
      return { ...merging, unlogged: false, read: () => value };
    }
    case "concat":
      return concat(merging, transform.columns, transform.separator ?? "", context);
    case "cast":
      return cast(input, transform, context);
  }
}

/** Whether the type holds any text as it is, having no length, no padding and no domain's constraints. */
function holdsAnyText(type: DataType): boolean {
  return isText(type) && type.kind !== "char" && lengthOf(type) === undefined && !type.domain;
}

function onPresent(input: Stage, type: DataType, change: (text: string) => string | null): Stage {
  const before = input.read;
  const read: Stage["read"] = (fields) => {
    const value = before(fields);
    return typeof value === "string" ? change(value) : value;
  };
  return { ...input, type, read };
}

function onText(input: Stage, type: DataType, change: (text: string) => string | null): Stage {
  return onPresent(unpadded(input), type, change);
}

function onKeys(input: Stage, keys: readonly string[], change: KeyChange, { shape, column }: TransformContext): Stage {
  const { kind, text } = input.type;
  if (kind !== "json" && kind !== "jsonb" && !isText(input.type)) {
    const message = `names keys in the column "${column}", whose type ${text} is neither JSON nor text`;
    throw mappingError(shape, "not-json", message, "Leave out keys, to hide the whole value.");
  }
  const type = isText(input.type) ? TEXT : parseType(kind);
  return onText(input, type, keyChanger(keys, change, type));
}

function unpadded(input: Stage): Stage {
  return input.type.kind === "char" ? onPresent(input, TEXT, withoutPadding) : input;
}

// This costs half as much as replaceAll, which needs a callback to keep `$` literal.
function replace(text: string, search: string, replacement: string): string {
  if (search === "") return text.replaceAll(search, () => replacement);
  let [replaced, start] = ["", 0];
  for (let at; (at = text.indexOf(search, start)) >= 0; start = at + search.length)
    replaced += text.slice(start, at) + replacement;
  return replaced + text.slice(start);
}

function mask(text: string, keepLast: number): string {
  // A value no longer than `keepLast` would show whole, so all of it is hidden.
  const length = countCodePoints(text);
  const hidden = length > keepLast ? length - keepLast : length;
  return "*".repeat(hidden) + sliceCodePoints(text, hidden);
}

function literal(value: Scalar, type: DataType, transform: string, { shape, column }: TransformContext): string {
  const text = String(value).includes("\0") ? undefined : canonicalText(type)(String(value));
  if (text !== undefined) return text;
  const message = `gives ${transform} on the column "${column}" a value that does not fit its type, ${type.text}`;
  throw mappingError(shape, "value", message, `Correct the value, or put a cast to text before the ${transform}.`);
}

function concat(input: Stage, columns: readonly string[], separator: string, context: TransformContext): Stage {
  const names = columns.includes(context.column) ? columns : [context.column, ...columns];
  const parts = names.map((name) => unpadded(name === context.column ? input : context.stageOf(name)));
  const own = names.indexOf(context.column);
  const read: Stage["read"] = (fields) => {
    const values = parts.map((part) => part.read(fields));
    if (values[own] === null) return null;
    if (values.includes(UNKNOWN)) return UNKNOWN;
    if (values.includes(undefined)) return values.every((value) => value === undefined) ? undefined : UNKNOWN;
    return values.filter((value) => typeof value === "string").join(separator);
  };
  return { ...input, type: TEXT, read, unlogged: parts.some((part) => part.unlogged) };
}

function cast(input: Stage, { to, format }: Transform & { type: "cast" }, context: TransformContext): Stage {
  const { shape, column, markUnfit } = context;
  const type = parseCastType(to);
  if (type === undefined) {
    const message = `casts the column "${column}" to a type that it does not know`;
    throw mappingError(shape, "cast", message, `Use one of ${CAST_TYPES.join(", ")}.`);
  }
  const convert = castBetween(input.type, type);
  if (convert === null) {
    const message = `casts the column "${column}" from ${input.type.text} to ${type.text}, and there is no such cast`;
    throw mappingError(shape, "cast", message, "Choose another type, or cast to text first.");
  }
  const mergedBy = input.mergedBy ?? (castKeepsDistinct(input.type, type) ? undefined : "cast");
  const toIso = format === undefined ? null : patternReader(format, input.type, type, context);
  return onPresent({ ...input, mergedBy }, type, (text) => {
    const converted = toIso ? ifDefined(toIso(text), convert) : convert(text);
    if (converted === undefined) markUnfit();
    return converted ?? text;
  });
}

function patternReader(format: string, from: DataType, to: DataType, { shape, column }: TransformContext): Conversion {
  const fits = isText(from) && ["date", "timestamp", "timestamptz", "time"].includes(to.kind);
  const toIso = fits && isoFromPattern(format, to.kind === "time" ? "time" : "date");
  if (toIso) return toIso;
  const message = `casts the column "${column}" with a format that cannot be used`;
  const fix = fits
    ? `Write it as DD/MM/YYYY HH24:MI. It may hold each of ${PATTERN_PARTS.join(", ")} once.`
    : "Remove it: a format is only for a cast from text to a date or time.";
  throw mappingError(shape, "cast", message, fix);
}
