const NUMBER = /^([+-]?)(\d*)(?:\.(\d*))?(?:e([+-]?\d{1,3}))?$/i;
const JSON_TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/** The number without an exponent or a needless zero. Null if the text is no finite number. */
export function plainNumber(text: string): string | null {
  const [, sign, whole = "", fraction = "", exponent = "0"] = NUMBER.exec(text) ?? [];
  if (whole + fraction === "") return null;
  const point = whole.length + Number(exponent);
  const digits = "0".repeat(Math.max(-point, 0)) + (whole + fraction).padEnd(point, "0");
  const before = digits.slice(0, Math.max(point, 0)).replace(/^0+/, "") || "0";
  const after = digits.slice(Math.max(point, 0)).replace(/0+$/, "");
  const number = after ? `${before}.${after}` : before;
  return sign === "-" && number !== "0" ? `-${number}` : number;
}

export function fractionDigits(text: string): number {
  const point = text.indexOf(".");
  return point < 0 ? 0 : text.length - point - 1;
}

/** MySQL's JSON keeps a number as a 64-bit integer or as a double. */
export function survivesAsJson(text: string): boolean {
  return (text.match(JSON_TOKEN) ?? []).every((token) => {
    if (token.startsWith('"')) return true;
    if (/^-?\d+$/.test(token) && BigInt(token) >= -(2n ** 63n) && BigInt(token) < 2n ** 64n) return true;
    return plainNumber(token) === plainNumber(String(Number(token)));
  });
}

/** One spelling for equal documents. No number passes through a double. */
export function canonicalJson(text: string): string {
  const tagged = text.replace(JSON_TOKEN, (token) =>
    token.startsWith('"') ? `"s${token.slice(1)}` : `"n${plainNumber(token) ?? token}"`,
  );
  try {
    return spell(JSON.parse(tagged));
  } catch {
    return text;
  }
}

function spell(value: unknown): string {
  if (typeof value === "string") return value.startsWith("n") ? value.slice(1) : JSON.stringify(value.slice(1));
  if (Array.isArray(value)) return `[${value.map(spell).join(", ")}]`;
  if (typeof value !== "object" || value === null) return String(value);
  const entries = Object.entries(value).toSorted(([a], [b]) => a.length - b.length || (a < b ? -1 : 1));
  return `{${entries.map(([name, member]) => `${spell(name)}: ${spell(member)}`).join(", ")}}`;
}
