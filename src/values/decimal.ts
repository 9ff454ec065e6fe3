/** The exact value `units / 10 ** scale`. */
export interface Decimal {
  readonly units: bigint;
  readonly scale: number;
}

const DECIMAL = /^([+-]?)(?=\.?\d)(\d*)(?:\.(\d*))?(?:e([+-]?\d{1,4}))?$/i;
/** Gives every exponent in a sort key seven digits and no sign. */
const EXPONENT_BIAS = 5_000_000;

export function isDecimal(text: string): boolean {
  return DECIMAL.test(text);
}

export function parseDecimal(text: string): Decimal | undefined {
  const [, sign, whole, fraction = "", exponent = "0"] = DECIMAL.exec(text) ?? [];
  if (whole === undefined) return undefined;
  const written = { units: BigInt(`${sign}${whole}${fraction}`), scale: fraction.length - Number(exponent) };
  return written.scale < 0 ? roundDecimal(written, 0) : written;
}

/** Halves are rounded away from zero. Negative `places` round to tens, hundreds and so on. */
export function roundDecimal({ units, scale }: Decimal, places: number): Decimal {
  const rounded =
    places >= scale ? units * 10n ** BigInt(places - scale) : divideRounding(units, 10n ** BigInt(scale - places));
  return places >= 0 ? { units: rounded, scale: places } : { units: rounded * 10n ** BigInt(-places), scale: 0 };
}

export function divideRounding(dividend: bigint, divisor: bigint): bigint {
  return (dividend + (dividend < 0n ? -divisor : divisor) / 2n) / divisor;
}

export function formatDecimal({ units, scale }: Decimal): string {
  if (scale === 0) return String(units);
  const digits = String(units < 0n ? -units : units).padStart(scale + 1, "0");
  return `${units < 0n ? "-" : ""}${digits.slice(0, -scale)}.${digits.slice(-scale)}`;
}

/**
 * Spells a number without an exponent or needless zeros: `-01.50e1` becomes `-15`. Returns null if the text is not a
 * finite number, or if its exponent has more digits than that of any double.
 */
export function plainNumber(text: string): string | null {
  const [, sign, whole, fraction = "", exponent = "0"] = DECIMAL.exec(text) ?? [];
  if (whole === undefined || /\d{4}/.test(exponent)) return null;
  const point = whole.length + Number(exponent);
  const digits = "0".repeat(Math.max(-point, 0)) + (whole + fraction).padEnd(point, "0");
  const before = digits.slice(0, Math.max(point, 0)).replace(/^0+/, "") || "0";
  const number = trimFraction(`${before}.${digits.slice(Math.max(point, 0))}`);
  return sign === "-" && number !== "0" ? `-${number}` : number;
}

/** Counts the digits after the point, in a number or a time. */
export function fractionDigits(text: string): number {
  const point = text.indexOf(".");
  return point < 0 ? 0 : text.length - point - 1;
}

/** Drops the zeros at the end of the fraction of a number or a time, and the point too if no digit is left. */
export function trimFraction(text: string): string {
  if (!text.includes(".")) return text;
  let end = text.length;
  while (text[end - 1] === "0") end--;
  return text.slice(0, text[end - 1] === "." ? end - 1 : end);
}

/** Turns any spelling of NaN or an infinity that Postgres accepts into the one that it prints. */
export function nonFinite(text: string): "NaN" | "Infinity" | "-Infinity" | undefined {
  if (/^nan$/i.test(text)) return "NaN";
  if (!/^[+-]?inf(inity)?$/i.test(text)) return undefined;
  return text.startsWith("-") ? "-Infinity" : "Infinity";
}

/**
 * Returns text that sorts as the numbers do, and is the same for equal numbers. Its first letter gives the class:
 * a for -Infinity, b for negative, c for zero, d for positive, e for Infinity and f for NaN.
 */
export function decimalSortKey(text: string): string | undefined {
  const parts = DECIMAL.exec(text);
  if (parts === null) {
    const special = nonFinite(text);
    return special && { "-Infinity": "a", Infinity: "e", NaN: "f" }[special];
  }
  const digits = parts[2]! + (parts[3] ?? "");
  let [start, end] = [0, digits.length];
  while (digits[start] === "0") start++;
  if (start === end) return "c";
  while (digits[end - 1] === "0") end--;
  const exponent = parts[2]!.length - start + Number(parts[4] ?? 0);
  if (parts[1] !== "-") return `d${EXPONENT_BIAS + exponent}${digits.slice(start, end)}`;
  // Negative numbers sort in reverse, so each digit is taken from 9. The final ~ puts -1.2 after -1.25.
  let reversed = "";
  for (let at = start; at < end; at++) reversed += 57 - digits.charCodeAt(at);
  return `b${EXPONENT_BIAS - exponent}${reversed}~`;
}

/** Takes money in the form `-$1,234.50`, which the source's session fixes with `lc_monetary`. */
export function moneyToDecimal(text: string): string {
  return `${/[-(]/.test(text) ? "-" : ""}${text.replace(/[^\d.]/g, "")}`;
}
