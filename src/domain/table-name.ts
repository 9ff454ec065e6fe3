export interface TableName {
  readonly schema: string;
  readonly name: string;
}

const PART = String.raw`"(?:[^"]|"")+"|[^."\s]+`;
const QUALIFIED = new RegExp(`^(?:(${PART})\\.)?(${PART})$`, "u");

/** `schema.table`, each part quoted unless it is a plain lower-case word. */
export function formatTableName({ schema, name }: TableName): string {
  return [schema, name]
    .map((part) => (/^[a-z_][a-z0-9_$]*$/.test(part) ? part : `"${part.replaceAll('"', '""')}"`))
    .join(".");
}

/** As in SQL, an unquoted part is folded to lower case. Null where the text is no `schema.table`. */
export function parseTableName(text: string): TableName | null {
  const [, schema, name] = QUALIFIED.exec(text) ?? [];
  return schema === undefined || name === undefined ? null : { schema: unquote(schema), name: unquote(name) };
}

export function isTablePattern(text: string): boolean {
  return QUALIFIED.test(text);
}

export function sameTable(a: TableName, b: TableName): boolean {
  return a.schema === b.schema && a.name === b.name;
}

/** An unquoted `*` stands for any run of characters; a pattern without a schema matches in every schema. */
export function tableMatcher(patterns: readonly string[]): (table: TableName) => boolean {
  const matchers = patterns.map((pattern) => {
    const [, schema = "*", name = ""] = QUALIFIED.exec(pattern) ?? [];
    return { schema: pieces(schema), name: pieces(name) };
  });
  return (table) => matchers.some(({ schema, name }) => fits(table.schema, schema) && fits(table.name, name));
}

export function tableSelector(choice: {
  readonly tables?: readonly string[];
  readonly exclude?: readonly string[];
}): (table: TableName) => boolean {
  const included = tableMatcher(choice.tables ?? ["*"]);
  const excluded = tableMatcher(choice.exclude ?? []);
  return (table) => included(table) && !excluded(table);
}

/** For a name that is not a table's: `*` stands for any run of characters, and case counts. */
export function matchesPattern(text: string, pattern: string): boolean {
  return fits(text, pattern.split("*"));
}

function unquote(part: string): string {
  if (part.startsWith('"')) return part.slice(1, -1).replaceAll('""', '"');
  return part.replace(/[A-Z]/g, (letter) => letter.toLowerCase());
}

function pieces(part: string): string[] {
  return part.startsWith('"') ? [unquote(part)] : unquote(part).split("*");
}

// No regular expression: a pattern with many stars would backtrack for ever.
function fits(text: string, [head = "", ...rest]: readonly string[]): boolean {
  const tail = rest.pop();
  if (tail === undefined) return text === head;
  if (!text.startsWith(head)) return false;
  let at = head.length;
  for (const piece of rest) {
    at = text.indexOf(piece, at);
    if (at < 0) return false;
    at += piece.length;
  }
  return text.length - tail.length >= at && text.endsWith(tail);
}
