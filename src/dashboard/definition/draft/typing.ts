import { REDACTED } from "../../../lib/url.ts";
import { isFields, unlessEmpty } from "./paths.ts";

/** How a value is written in a box of several lines, and read back. */
export interface Notation<Value> {
  write(value: Value | undefined): string;
  read(text: string): Value | undefined;
}

/** A quoted name may hold a line break. */
export const NAME_LINES: Notation<readonly string[]> = {
  write: (names = []) => names.join("\n"),
  read: (text) => unlessEmpty((text.match(/(?:"[^"]*"|[^\n])+/g) ?? []).map((line) => line.trim()).filter(Boolean)),
};

/** As in HTTP, the values of a repeated name are joined. */
export const HEADER_LINES: Notation<unknown> = {
  write: (headers) =>
    Object.entries(isFields(headers) ? headers : {})
      .map(([name, value]) => `${name}: ${String(value)}`)
      .join("\n"),
  read(text) {
    const headers = new Map<string, string>();
    for (const line of text.split("\n").filter((each) => each.trim())) {
      const [before = "", ...after] = line.split(":");
      const [name, value] = [before.trim(), after.join(":").trim()];
      headers.set(name, headers.has(name) ? `${headers.get(name)}, ${value}` : value);
    }
    return unlessEmpty(Object.fromEntries(headers));
  },
};

/**
 * The first keystroke in a redacted secret replaces the whole mark, so that no part of it is stored as the secret. Text
 * that was pasted over the mark stays as it is.
 */
export function overMark(before: string, typed: string): string {
  if (before !== REDACTED) return typed;
  if (/^\**$/.test(typed)) return "";
  const [, lead = "", text = "", trail = ""] = /^(\**)(.*?)(\**)$/s.exec(typed)!;
  return lead + trail === REDACTED ? text : typed;
}
