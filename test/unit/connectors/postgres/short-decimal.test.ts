import fc from "fast-check";
import { expect, test } from "vitest";
import { Cursor } from "../../../../src/connectors/postgres/destination/binary/cursor.ts";
import { readShortDecimal } from "../../../../src/connectors/postgres/destination/binary/short-decimal.ts";

const cursor = new Cursor(0);

function read(text: string) {
  cursor.read(Buffer.from(`${text}\t`));
  return readShortDecimal(cursor);
}

/** The digits, with a point before the last so many of them. */
function withPoint(digits: bigint, decimals: number) {
  const text = String(digits).padStart(decimals + 1, "0");
  return decimals === 0 ? text : `${text.slice(0, -decimals)}.${text.slice(-decimals)}`;
}

test("a double that was printed without an exponent is read back as the same one", () => {
  const double = fc.bigInt(2n ** 52n, 2n ** 53n - 1n).map((bits) => Number(bits) / 2 ** 52);
  const property = fc.property(double, fc.integer({ min: -13, max: 49 }), fc.boolean(), (unit, power, negative) => {
    const value = (negative ? -unit : unit) * 2 ** power;
    return read(String(value)) === value && cursor.at === String(value).length;
  });
  fc.assert(property, { seed: 1, numRuns: 20_000 });
});

test("digits beside the middle between two doubles give the nearer one, or are left to another reader", () => {
  const bits = fc.bigInt(2n ** 52n, 2n ** 53n - 1n);
  const property = fc.property(bits, fc.integer({ min: -9, max: 63 }), fc.bigInt(-1n, 1n), (lower, power, off) => {
    const decimals = 19 - Math.max(0, Math.ceil((power + 1) * Math.log10(2)) - 1);
    const middle = (((2n * lower + 1n) * 10n ** BigInt(decimals)) << BigInt(power + 9)) >> 62n;
    const text = withPoint(middle + off, decimals);
    return [Number(text), Number.NaN].includes(read(text));
  });
  fc.assert(property, { seed: 1, numRuns: 20_000 });
});

test.each([
  ["0", 0],
  ["-0", -0],
  ["-0.1", -0.1],
  ["0.0000000000000000000001", 1e-22],
  ["9007199254740993.0001", 9_007_199_254_740_994],
  ["18446744073709551615", 2 ** 64],
])("%s is read", (text, value) => expect(read(text)).toBe(value));

test.each(["", "-", ".5", "NaN", "1e5", "9007199254740993", "123456789012345678901", `0.${"0".repeat(22)}1`])(
  "'%s' is left to another reader",
  (text) => expect(read(text)).toBeNaN(),
);
