import * as Schema from "effect/Schema";
import type * as SchemaAST from "effect/SchemaAST";
import * as SchemaGetter from "effect/SchemaGetter";
import * as SchemaIssue from "effect/SchemaIssue";
import { InputError } from "../domain/input-error.ts";
import { parseDuration, parseRate, parseSize } from "./units.ts";
import { parseServerUrl } from "./url.ts";

/** A schema's filter returns this to give its own message and fix. */
export function refusal(message: string, fix: string): SchemaIssue.Issue {
  return new SchemaIssue.InvalidValue({ message, fix });
}

export function rule<Value>(holds: (value: Value) => boolean, expected: string, fix: string): SchemaAST.Filter<Value> {
  return Schema.makeFilter(holds, { expected, fix }, true);
}

export function text(max: number, min = 1): Schema.String {
  return Schema.String.check(
    Schema.isMinLength(min, { expected: "filled in", fix: "Give it a value." }).abort(),
    Schema.isMaxLength(max, { expected: `at most ${max} characters long`, fix: "Shorten it." }).abort(),
    rule((value) => !value.includes("\0"), "free of NUL characters", "Remove the character."),
  );
}

export function list<Item extends Schema.Constraint>(item: Item, max: number, min = 0): Schema.$Array<Item> {
  return Schema.Array(item).check(
    Schema.isMinLength(min, { expected: "a list with at least one item", fix: "Add an item." }),
    Schema.isMaxLength(max, { expected: `a list of at most ${max} items`, fix: "Shorten the list." }),
  );
}

/** Also accepts the number as text, as files and variables often hold it. */
export function wholeNumber(minimum: number, maximum: number): Schema.Codec<number, number | string> {
  const hint = { expected: `a whole number from ${minimum} to ${maximum}`, fix: "Write one in that range, in digits." };
  return Schema.Union([Schema.Finite, Schema.String])
    .annotate({ expected: hint.expected })
    .pipe(
      Schema.decodeTo(Schema.Number.check(Schema.isInt(hint).abort(), Schema.isBetween({ minimum, maximum }, hint)), {
        // `1.000` and `1,000` are refused, because they mean different numbers in different countries.
        decode: SchemaGetter.transform((value) =>
          /^[+-]?\d+(_\d{3})*(\.0)?$/.test(String(value).trim()) ? Number(String(value).replaceAll("_", "")) : NaN,
        ),
        encode: SchemaGetter.transform((value) => value),
      }),
    );
}

const YES = /^(true|yes|on|1)$/i;
const NO = /^(false|no|off|0)$/i;

export const Flag: Schema.Codec<boolean, boolean | string> = Schema.Union([
  Schema.Boolean,
  Schema.String.check(rule((value) => YES.test(value) || NO.test(value), "true or false", "Write one of the two.")),
])
  .annotate({ expected: "true or false" })
  .pipe(
    Schema.decodeTo(Schema.Boolean, {
      decode: SchemaGetter.transform((value) => YES.test(String(value))),
      encode: SchemaGetter.transform((value) => value),
    }),
  );

export const DurationText = Schema.String.annotate({ expected: "a duration such as 5s" }).check(
  rule((value) => parseDuration(value) !== null, "a duration", "Write it with a unit: 500ms, 5s, 10m, 24h or 7d."),
);

export function durationUpTo(longest: string, fix: string): Schema.String {
  const isInRange = (ms: number): boolean => ms > 0 && ms <= parseDuration(longest)!;
  return DurationText.check(rule((value) => isInRange(parseDuration(value)!), `from 1ms to ${longest}`, fix));
}

export const SizeText = Schema.String.annotate({ expected: "a size such as 64MB" }).check(
  rule((value) => parseSize(value) !== null, "a size", "Write it with a unit: 512KB, 64MB or 1GB."),
);

export const RateText = Schema.String.annotate({ expected: "a rate such as 20MB/s" }).check(
  rule((value) => (parseRate(value) ?? 0) >= 1024, "a rate of at least 1KB/s", "Write it as 512KB/s or 20MB/s."),
);

export function urlRefusal(url: string, schemes: readonly string[]): SchemaIssue.Issue | undefined {
  const use = `Use a URL that begins with ${schemes.map((scheme) => `${scheme}://`).join(" or ")}.`;
  const scheme = /^([a-z][a-z\d+.:-]{0,30}):\/\//i.exec(url.trim())?.[1]?.toLowerCase();
  if (scheme === undefined) return refusal("is not a URL", use);
  if (!schemes.includes(scheme)) return refusal(`the scheme "${scheme}" is not supported`, use);
  try {
    parseServerUrl(url);
    return undefined;
  } catch (error) {
    if (error instanceof InputError) return refusal(error.message, error.fix);
    throw error;
  }
}

export function serverUrl(schemes: readonly string[]): Schema.String {
  return text(8192).check(Schema.makeFilter((url) => urlRefusal(url, schemes)));
}
