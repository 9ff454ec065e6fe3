import { PLACEHOLDER } from "../vocabulary.ts";
import { JsonNumber, type Json } from "./json.ts";

const BYTES = Buffer.from(PLACEHOLDER);
/** As text, as bytes, as an hstore, and as the UUID that Java derives from those bytes. */
const SPELLINGS = new Set([PLACEHOLDER, BYTES.toString("base64"), JSON.stringify({ [PLACEHOLDER]: PLACEHOLDER })]);
const AS_UUID = "b68a35a7-17ad-35b3-af2a-ae46edb4545a";
const LONGEST = 2 * PLACEHOLDER.length + 8;

/** Whether the value is what Debezium writes for a large one that the change left alone. */
export function isPlaceholder(value: Json): boolean {
  if (typeof value === "string") return value.length <= LONGEST && SPELLINGS.has(value);
  if (value instanceof Map) return value.size === 1 && value.get(PLACEHOLDER) === PLACEHOLDER;
  if (!Array.isArray(value)) return false;
  if (value.length === 1) return value[0] === AS_UUID || isPlaceholder(value[0]!);
  const isByte = (item: Json, place: number) => item instanceof JsonNumber && Number(item.text) === BYTES[place];
  return value.length === BYTES.length && value.every(isByte);
}
