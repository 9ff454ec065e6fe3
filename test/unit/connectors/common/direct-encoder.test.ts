import fc from "fast-check";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { PLACEHOLDER, PLACEHOLDER_UUID } from "../../../../src/connectors/common/formats/debezium/vocabulary.ts";
import { Publisher } from "../../../../src/connectors/common/records/publisher.ts";
import { FlowError } from "../../../../src/domain/errors.ts";
import type { ChangeRecord, RecordSender } from "../../../../src/domain/record.ts";
import { encodeRow } from "../../../../src/domain/row.ts";

const pad = (number: number, digits = 2) => String(number).padStart(digits, "0");
const upTo = (min: number, max: number) => fc.integer({ min, max });
const sometimes = <Value>(usual: fc.Arbitrary<Value>, ...rare: Value[]) =>
  fc.oneof({ arbitrary: usual, weight: 8 }, { arbitrary: fc.constantFrom(...rare), weight: 1 });

const year = fc.oneof(upTo(1, 9999), upTo(1968, 1971), upTo(1990, 2100), upTo(9999, 200_000));
const day = fc.tuple(year, upTo(1, 12), upTo(1, 28)).map(([y, m, d]) => `${pad(y, 4)}-${pad(m)}-${pad(d)}`);
const era = sometimes(fc.constant(""), " BC");
const fraction = fc
  .tuple(upTo(0, 999_999), upTo(0, 6))
  .map(([micros, digits]) => `.${pad(micros, 6).slice(0, digits)}`.replace(/\.?0*$/, ""));
const clock = fc
  .tuple(upTo(0, 23), upTo(0, 59), upTo(0, 59), fraction)
  .map(([h, m, s, f]) => `${pad(h)}:${pad(m)}:${pad(s)}${f}`);
const timestamp = (zone: string) =>
  sometimes(
    fc.tuple(day, clock, era).map(([date, time, bc]) => `${date} ${time}${zone}${bc}`),
    "infinity",
    "-infinity",
    `1970-01-01 00:00:00${zone}`,
    `1970-01-01 00:00:00.01${zone}`,
    `1970-01-01 00:00:10${zone}`,
  );
const awkward = fc.constantFrom(...'"\\\b\f\n\r\t\v\u001F\u007F\u0085NUXué'.split(""), "u00", "😀", "\uFEFF");
const text = sometimes(
  fc.oneof(fc.string(), fc.string({ unit: "binary" }), fc.string({ unit: awkward })),
  PLACEHOLDER,
  '"'.repeat(3000),
  "x".repeat(20_000),
);
const number = sometimes(fc.double({ noNaN: true }).map(String), "NaN", "Infinity", "-Infinity");

const COLUMNS: [type: string, values: fc.Arbitrary<string>, mysqlType?: string][] = [
  ["boolean", fc.constantFrom("t", "f")],
  ["integer", fc.integer().map(String)],
  ["bigint", fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n).map(String)],
  ["double precision", number],
  ["numeric", number],
  ["text", text],
  ["jsonb", fc.json()],
  ["uuid", sometimes(fc.uuid(), PLACEHOLDER_UUID)],
  ["bytea", fc.uint8Array().map((bytes) => `\\x${Buffer.from(bytes).toString("hex")}`)],
  [
    "date",
    sometimes(
      fc.tuple(day, era).map((parts) => parts.join("")),
      "infinity",
      "-infinity",
      "1970-01-01",
    ),
  ],
  ["time without time zone", clock],
  ["timestamp without time zone", timestamp("")],
  ["timestamp(3) without time zone", timestamp("")],
  ["timestamp with time zone", timestamp("+00")],
  ["timestamp(0) with time zone", timestamp("+00")],
  ["timestamp(2) with time zone", timestamp("+00")],
  ["integer[]", sometimes(fc.constant("{1,NULL}"), "[0:1]={1,2}")],
  ["interval", sometimes(clock, "1 mon")],
  ["numeric(20,0)", fc.nat().map(String), "bigint unsigned"],
  ["jsonb", fc.constant('{"a": [1, 2]}'), "json"],
  ["date", sometimes(day, "2020-00-00"), "date"],
];

const moments = fc.record({
  generation: upTo(1, 70_000),
  high: fc.nat(),
  low: fc.nat(),
  atCut: fc.boolean(),
  committedAt: fc.maxSafeNat(),
});

const cases = fc.array(fc.constantFrom(...COLUMNS), { minLength: 1, maxLength: 6 }).chain((columns) => {
  const values = fc.tuple(...columns.map(([, each]) => sometimes<string | null | undefined>(each, null, undefined)));
  const row = values.map(encodeRow);
  const contents = fc.oneof(
    fc
      .record({ operation: fc.constantFrom("insert", "snapshot"), rows: fc.array(row, { minLength: 1, maxLength: 5 }) })
      .map(({ operation, rows }) => ({ operation, after: Buffer.concat(rows), count: rows.length })),
    fc.record({ operation: fc.constant("update"), before: fc.option(row), after: row, partial: fc.boolean() }),
    row.map((same) => ({ operation: "update", before: same, after: same })),
    sometimes<object>(fc.record({ operation: fc.constant("delete"), before: row }), { operation: "truncate" }),
  );
  const marks = sometimes<object>(
    fc.constant({}),
    { derived: true },
    { replayed: true },
    { copy: { round: 1, firstOrdinal: 0 } },
  );
  const change = fc.tuple(contents, marks, moments, fc.oneof(fc.nat(300), fc.nat(2 ** 47)));
  return fc.record({
    table: fc
      .record({ name: fc.string({ unit: "binary" }), key: fc.subarray([...columns.keys()]) })
      .map(({ name, key }) => ({
        id: "1",
        schema: "s",
        name,
        columns: columns.map(([type, , mysql], id) => ({
          id,
          name: name + id,
          type,
          native: mysql && { type: mysql },
        })),
        key,
        primaryKey: key,
        types: [],
      })),
    changes: fc.array(
      change.map(([content, mark, moment, ordinal]) => ({
        before: null,
        after: null,
        count: 1,
        partial: false,
        moment,
        ordinal,
        ...content,
        ...mark,
      })),
    ),
    format: fc.record({
      style: fc.constantFrom("debezium", "flat"),
      name: fc.constant("p"),
      keys: fc.constantFrom("none", "row", "table-and-row"),
      tombstones: fc.boolean(),
      schemas: fc.boolean(),
    }),
    limits: fc.record({ records: upTo(1, 4), bytes: fc.constantFrom(1000, 1e6) }),
  });
});

/** One character for each byte, so that equal texts mean equal bytes. */
const bytesOf = (content: Buffer | string | null) => content && Buffer.from(content).toString("latin1");

/** The receiver rejects a value of more than 10,000 bytes. */
async function published({ table, changes, format, limits }, isDirect: boolean) {
  const records: unknown[] = [];
  let sentDirectly = 0;
  const fits = (value: Buffer | string | null) => Buffer.byteLength(value ?? "") <= 10_000;
  const direct: RecordSender["direct"] = {
    trySend(_, ...parts) {
      if (!fits(parts[3])) return false;
      records.push([...parts.map(bytesOf), null]);
      sentDirectly++;
      return true;
    },
    waitForRoom: async () => {},
  };
  async function send(some: readonly ChangeRecord[]) {
    if (!some.every(({ value }) => fits(value))) throw rejection;
    for (const { id, position, key, value, headers } of some)
      records.push([...[id, position, key, value].map(bytesOf), headers]);
  }
  const origin = { instance: "abc", connector: "postgresql", database: "d" };
  const publisher = new Publisher(
    { limits, send, ...(isDirect && { direct }) },
    format,
    origin,
    new AbortController().signal,
  );
  const partial = await publisher.write(changes, () => table);
  return { outcome: { records, written: partial?.written }, sentDirectly };
}

const rejection = new FlowError("destination.record-too-large", "too large.", "None.").as("rejected");

beforeEach(() => void vi.useFakeTimers({ toFake: ["Date"] }));
afterEach(() => void vi.useRealTimers());

test("records that are written as bytes equal those of the general encoder, up to the same rejected row", async () => {
  let [all, sentDirectly] = [0, 0];
  await fc.assert(
    fc.asyncProperty(cases, async (given) => {
      const [general, direct] = [await published(given, false), await published(given, true)];
      expect(direct.outcome).toEqual(general.outcome);
      all += general.outcome.records.length;
      sentDirectly += direct.sentDirectly;
    }),
    { seed: 11, numRuns: 1500 },
  );
  expect(sentDirectly).toBeGreaterThan(all / 2);
}, 60_000);

test("rows have the time of their own change, also after a first row that was too long to be written as bytes", async () => {
  const times: number[] = [];
  const direct: RecordSender["direct"] = {
    trySend: (_table, _id, _position, _key, value) => times.push(JSON.parse(String(value)).ts_ms) > 0,
    waitForRoom: async () => {},
  };
  const publisher = new Publisher(
    { limits: { records: 1, bytes: 1e6 }, send: async () => {}, direct },
    { style: "debezium", name: "p", keys: "none", tombstones: false, schemas: false },
    { instance: "abc", connector: "postgresql", database: "d" },
    new AbortController().signal,
  );
  const columns = [{ id: 1, name: "v", type: "text" }];
  const table = { id: "1", schema: "s", name: "t", columns, key: [], primaryKey: [], types: [] };
  for (const now of [1000, 2000]) {
    vi.setSystemTime(now);
    const moment = { generation: 1, high: 0, low: now, atCut: false, committedAt: 0 };
    const rows = { before: null, after: Buffer.from(`${"x".repeat(20_000)}\nshort\n`), count: 2 };
    await publisher.write([{ operation: "insert", moment, ordinal: 0, partial: false, ...rows }], () => table);
  }
  expect(times).toEqual([1000, 2000]);
});
