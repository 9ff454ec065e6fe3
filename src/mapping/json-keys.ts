import { matchesPattern } from "../domain/table-name.ts";
import { canonicalText } from "../values/canonical.ts";
import { type Json, JsonError, parseJson, printJson, STRING_OR_NUMBER } from "../values/json.ts";
import type { DataType } from "../values/type.ts";

/** Gives a key's new value, or undefined to remove the key. */
export type KeyChange = (value: Json) => Json | undefined;

/** What is left of each path that has matched so far. */
type Paths = readonly (readonly string[])[];

const PATH = "$.";
const OPENS_DOCUMENT = /^\s*[[{]/;

/**
 * Changes the values of some keys of a document. A pattern matches a key at any depth, and a path such as `$.card.*`
 * begins at the top. Both ignore case and look into arrays. The result is null for text that is no document, since
 * nothing shows where the values are in it.
 */
export function keyChanger(
  keys: readonly string[],
  change: KeyChange,
  type: DataType,
): (text: string) => string | null {
  const lowered = keys.map((key) => key.toLowerCase());
  const patterns = lowered.filter((key) => !key.startsWith(PATH));
  const fromTop = lowered.filter((key) => key.startsWith(PATH)).map((key) => key.slice(PATH.length).split("."));

  /** Changes the document in place, and tells whether it did. A document can be deeper than the call stack. */
  const edit = (document: Json, start: Paths): boolean => {
    let changed = false;
    const pending: [Json, Paths][] = [[document, start]];
    const visit = (value: Json, paths: Paths): Json => {
      if (Array.isArray(value) || value instanceof Map) pending.push([value, paths]);
      // Payloads often hold another document as a string.
      if (typeof value !== "string" || !OPENS_DOCUMENT.test(value)) return value;
      const inner = rewrite(value, paths) ?? value;
      changed ||= inner !== value;
      return inner;
    };
    for (let next; (next = pending.pop());) {
      const [container, paths] = next;
      if (Array.isArray(container))
        for (const [index, item] of container.entries()) container[index] = visit(item, paths);
      if (!(container instanceof Map)) continue;
      for (const [key, value] of container) {
        const name = key.toLowerCase();
        const deeper = paths.filter(([first]) => matchesPattern(name, first!)).map((path) => path.slice(1));
        const isNamed = deeper.some((path) => path.length === 0) || patterns.some((each) => matchesPattern(name, each));
        const result = isNamed ? change(value) : visit(value, deeper);
        changed ||= isNamed;
        if (result === undefined) container.delete(key);
        else container.set(key, result);
      }
    }
    return changed;
  };

  const rewrite = (text: string, paths: Paths): string | null => {
    const document = parsed(text);
    if (document === undefined) return null;
    const top = [document];
    const changed = edit(top, paths);
    const printed = printJson(top[0]!);
    // Of a repeated key the parser keeps only the last value, so the others were not looked at.
    return changed || countTokens(printed) !== countTokens(text) ? printed : text;
  };

  if (type.kind === "json") return (text) => rewrite(text, fromTop);
  if (type.kind !== "jsonb") return (text) => (OPENS_DOCUMENT.test(text) ? rewrite(text, fromTop) : null);
  const canonical = canonicalText(type);
  return (text) => {
    const result = rewrite(text, fromTop);
    return result === null || result === text ? result : (canonical(result) ?? null);
  };
}

/** Applies a change of text to a key's value, or to each item of an array. An object goes whole: its keys may be data. */
export function onValues(change: (text: string) => string): KeyChange {
  const one = (value: Json): Json =>
    value === null ? null : change(typeof value === "string" ? value : printJson(value));
  return (value) => (Array.isArray(value) ? value.map(one) : one(value));
}

function parsed(text: string): Json | undefined {
  try {
    return parseJson(text);
  } catch (error) {
    if (error instanceof JsonError) return undefined;
    throw error;
  }
}

function countTokens(text: string): number {
  return text.match(STRING_OR_NUMBER)?.length ?? 0;
}
