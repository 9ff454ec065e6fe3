import type { DataType } from "./type.ts";

/** An array's element, or a further dimension. */
export type ArrayItem<Element> = Element | null | ArrayItem<Element>[];

export type Delimiter = "," | ";";

const TOKENS = { ",": /[{}]|"((?:[^"\\]+|\\.)*)"|[^{},"]+/gs, ";": /[{}]|[^{};]+/g };
const NEEDS_QUOTES = /^$|^null$|[ \t\n\r\v\f"\\,{}]/i;

/** Postgres separates boxes by semicolons, because their own text has commas. */
export function delimiterOf(element: DataType): Delimiter {
  return element.kind === "box" ? ";" : ",";
}

/** Reads an array as Postgres prints it. Bounds, as in `[0:1]={a,b}`, are skipped. */
export function parseArray(text: string, delimiter: Delimiter): ArrayItem<string>[] {
  const open: ArrayItem<string>[][] = [[]];
  for (const [token, quoted] of text.slice(text.indexOf("{")).matchAll(TOKENS[delimiter])) {
    if (token === "{") open.push([]);
    else if (token === "}") open.at(-2)!.push(open.pop()!);
    else if (quoted !== undefined) open.at(-1)!.push(unescapeElement(quoted));
    else open.at(-1)!.push(token === "NULL" ? null : token);
  }
  return open[0]![0] as ArrayItem<string>[];
}

/** Prints an array for Postgres. `print` gives the text of one element. */
export function formatArray<Element>(
  items: readonly ArrayItem<Element>[],
  delimiter: Delimiter,
  print: (element: Element) => string,
): string {
  const texts = items.map((item) => {
    if (item === null) return "NULL";
    if (Array.isArray(item)) return formatArray(item, delimiter, print);
    const text = print(item);
    return NEEDS_QUOTES.test(text) ? quoteElement(text) : text;
  });
  return `{${texts.join(delimiter)}}`;
}

export function quoteElement(text: string): string {
  return `"${text.replace(/["\\]/g, "\\$&")}"`;
}

/** Takes the text between the quotes. */
export function unescapeElement(text: string): string {
  return text.replace(/\\(.)/gs, "$1");
}
