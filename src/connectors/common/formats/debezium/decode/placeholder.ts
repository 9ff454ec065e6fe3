import { JsonNumber, type Json } from "../../../../../values/json.ts";
import { PLACEHOLDER, PLACEHOLDER_BASE64, PLACEHOLDER_BYTES as BYTES, PLACEHOLDER_UUID } from "../vocabulary.ts";

/** The placeholder as text, as bytes and as an hstore. */
const SPELLINGS = new Set([PLACEHOLDER, PLACEHOLDER_BASE64, JSON.stringify({ [PLACEHOLDER]: PLACEHOLDER })]);
const MAX_LENGTH = 2 * PLACEHOLDER.length + 8;

/** Whether the value is what Debezium writes in place of a large value that did not change. */
export function isPlaceholder(value: Json): boolean {
  if (typeof value === "string") return value.length <= MAX_LENGTH && SPELLINGS.has(value);
  if (value instanceof Map) return value.size === 1 && value.get(PLACEHOLDER) === PLACEHOLDER;
  if (!Array.isArray(value)) return false;
  if (value.length === 1) return value[0] === PLACEHOLDER_UUID || isPlaceholder(value[0]!);
  const isByte = (item: Json, index: number) => item instanceof JsonNumber && Number(item.text) === BYTES[index];
  return value.length === BYTES.length && value.every(isByte);
}
