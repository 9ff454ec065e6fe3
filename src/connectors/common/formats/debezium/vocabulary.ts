// The names and numbers that the encoder and the decoder share.

export const OPS = { snapshot: "r", insert: "c", update: "u", delete: "d", truncate: "t" } as const;

export const Header = {
  id: "id",
  position: "syncflow.position",
  table: "syncflow.table",
  columns: "syncflow.columns",
  types: "syncflow.types",
  exact: "syncflow.exact",
  replayed: "syncflow.replayed",
  op: "__op",
  oldKey: "__debezium.oldkey",
  newKey: "__debezium.newkey",
} as const;

/** Stands for a large value that did not change, and that the log therefore does not carry. */
export const PLACEHOLDER = "__debezium_unavailable_value";
export const PLACEHOLDER_BYTES = Buffer.from(PLACEHOLDER);
export const PLACEHOLDER_BASE64 = PLACEHOLDER_BYTES.toString("base64");
/** The placeholder in an array of UUIDs. Java derives it from the bytes of PLACEHOLDER. */
export const PLACEHOLDER_UUID = "b68a35a7-17ad-35b3-af2a-ae46edb4545a";

/** The field by which Debezium's topic router keeps apart the keys of tables that share a topic. */
export const TABLE_IDENTIFIER = "__dbz__physicalTableIdentifier";

/** The field that tells a deleted row in a flat record. */
export const DELETED = "__deleted";

// The numbers that Debezium gives for infinity.
export const INFINITE_DAYS = infinities("2146033979", "-2147472691");
export const INFINITE_MILLISECONDS = infinities("9223372036825200000", "-9223372036832400000");
export const INFINITE_MICROSECONDS = infinities("9223372036854775807", "-9223372036854775808");

function infinities(positive: string, negative: string): ReadonlyMap<string, string> {
  return new Map(Object.entries({ infinity: positive, "-infinity": negative }));
}
