import fc from "fast-check";
import { expect, test } from "vitest";
import { encodingOf } from "../../../../src/connectors/common/formats/debezium/encode/encodings.ts";
import { RecordEncoder } from "../../../../src/connectors/common/formats/debezium/encode/envelope.ts";
import { RecordLayout } from "../../../../src/connectors/common/formats/debezium/encode/layout.ts";
import { RowCursor } from "../../../../src/connectors/common/records/row-cursor.ts";
import { encodeRow } from "../../../../src/domain/row.ts";
import { parseType } from "../../../../src/values/type.ts";

const json = (type: string, text: string) => encodingOf(parseType(type)).json(text);
const seeded = { seed: 7, numRuns: 300 };

test("dates and timestamps are encoded as JavaScript's Date counts them", () => {
  const range = { min: new Date("0001-01-01Z"), max: new Date("9999-12-31Z"), noInvalidDate: true };
  fc.assert(
    fc.property(fc.date(range), (date) => {
      const iso = date.toISOString();
      const text = iso.replace("T", " ").slice(0, -1);
      expect(json("date", iso.slice(0, 10))).toBe(String(Math.floor(date.getTime() / 86_400_000)));
      expect(json("timestamp(3) without time zone", text)).toBe(String(date.getTime()));
      expect(json("timestamp without time zone", `${text}001`)).toBe(String(BigInt(date.getTime()) * 1000n + 1n));
      expect(json("timestamp(3) with time zone", `${text}+00`)).toBe(`"${iso}"`);
    }),
    seeded,
  );
});

test.each([
  ["integer[]", "{{1,2},{3,NULL}}", "[[1,2],[3,null]]"],
  ["integer[]", "[0:1]={1,2}", "[1,2]"],
  ["box[]", "{(1,1),(0,0);(3,3),(2,2)}", '["(1,1),(0,0)","(3,3),(2,2)"]'],
  ["tsvector", "'a':1", `"'a':1"`],
  ["interval day to second(3)", "1 day 00:00:00.5", "86400500000"],
  ["timestamp with time zone", "12345-01-01 00:00:00+00", '"+12345-01-01T00:00:00.000000Z"'],
])("an uncommon value of the type %s is encoded: %s", (type, text, expected) => {
  expect(json(type, text)).toBe(expected);
});

test("any text, under any name, comes back from the envelope as it went in", () => {
  const text = fc.string({ unit: "binary" });
  fc.assert(
    fc.property(text, text, (name, value) => {
      const table = {
        id: "1",
        schema: name,
        name,
        columns: [{ id: 1, name, type: "text" }],
        key: [0],
        primaryKey: [0],
        types: [],
      };
      const origin = { instance: "abc", connector: "postgresql", database: name };
      const encoder = new RecordEncoder(
        new RecordLayout(table, origin, { name: "p", keys: "row", tombstones: true, schemas: true }),
      );
      const moment = { generation: 1, high: 0, low: 1, atCut: false, committedAt: 1 };
      const rows = { before: null, after: encodeRow([value]), count: 1, partial: false, presenceUnknown: false };
      const [record] = encoder.encode(new RowCursor([{ table, operation: "insert", moment, ordinal: 0, ...rows }]));
      expect(JSON.parse(record.key!).payload).toEqual({ [name]: value });
      expect(JSON.parse(record.value!).payload).toMatchObject({ after: { [name]: value }, source: { table: name } });
    }),
    seeded,
  );
});
