import { JsonNumber, type Json } from "./json.ts";

const TEXT = "__debezium_unavailable_value";
const BYTES = Buffer.from(TEXT);
/** As text, as bytes, as an hstore, and as the UUID that Java derives from those bytes. */
const SPELLINGS = new Set([TEXT, BYTES.toString("base64"), JSON.stringify({ [TEXT]: TEXT })]);
const AS_UUID = "b68a35a7-17ad-35b3-af2a-ae46edb4545a";
const LONGEST = 2 * TEXT.length + 8;

/** Whether the value is what Debezium writes for a large one that the change left alone. */
export function isPlaceholder(value: Json): boolean {
  if (typeof value === "string") return value.length <= LONGEST && SPELLINGS.has(value);
  if (value instanceof Map) return value.size === 1 && value.get(TEXT) === TEXT;
  if (!Array.isArray(value)) return false;
  if (value.length === 1) return value[0] === AS_UUID || isPlaceholder(value[0]!);
  const isByte = (item: Json, place: number) => item instanceof JsonNumber && Number(item.text) === BYTES[place];
  return value.length === BYTES.length && value.every(isByte);
}
