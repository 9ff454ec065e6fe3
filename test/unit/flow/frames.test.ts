import { crc32 } from "node:zlib";
import fc from "fast-check";
import { expect, test } from "vitest";
import { FlowError } from "../../../src/domain/errors.ts";
import { eachRow, encodeRow } from "../../../src/domain/row.ts";
import { isChange, PARTIAL, PRESENCE_UNKNOWN } from "../../../src/flow/frames/format.ts";
import { FrameReader, readSteps } from "../../../src/flow/frames/reader.ts";
import { FrameWriter } from "../../../src/flow/frames/writer.ts";

const SHAPES = ["plain", 'odd "name"\n', "表"].map((name) => ({
  id: name,
  schema: "public",
  name,
  columns: [],
  key: [],
  primaryKey: [],
  types: [],
}));
const HEADER = { run: { epoch: 2 ** 50, frame: 1, sequence: 1 }, number: 1, generation: 3, events: 0, counted: {} };
const SEEDED = { seed: 1, numRuns: 200 };

const u32 = fc.integer({ min: 0, max: 2 ** 32 - 1 });
const row = fc
  .array(fc.option(fc.string({ unit: "binary", maxLength: 30 })), { minLength: 1, maxLength: 3 })
  .map(encodeRow);
const change = fc.record({
  table: fc.constantFrom(...SHAPES),
  operation: fc.constantFrom("snapshot", "insert", "insert", "update", "delete"),
  rows: fc.tuple(row, row),
  partial: fc.boolean(),
  presenceUnknown: fc.boolean(),
  filteredBefore: fc.nat(1),
});
const moment = fc.record({ atCut: fc.boolean(), high: u32, low: u32, committedAt: fc.maxSafeNat() });
const transactions = fc.array(fc.tuple(moment, fc.array(change, { minLength: 1 })), { minLength: 1, maxLength: 4 });

function build(content, writer = new FrameWriter()) {
  const written = [];
  for (const [at, changes] of content) {
    writer.moment(at.atCut, at.high, at.low, at.committedAt);
    let ordinal = 0;
    for (const { table, operation, rows, partial, presenceUnknown, filteredBefore } of changes) {
      const before = operation === "update" || operation === "delete" ? rows[0] : null;
      const after = operation === "delete" ? null : rows[1];
      const bytes = Buffer.concat([before, after].filter(Boolean));
      ordinal += 1 + filteredBefore;
      writer.change(
        table,
        operation,
        (partial ? PARTIAL : 0) | (presenceUnknown ? PRESENCE_UNKNOWN : 0),
        ordinal,
        1,
        bytes,
        before?.length ?? 0,
        bytes.length,
      );
      written.push({
        table,
        operation,
        moment: { ...at, generation: 3 },
        ordinal,
        count: 1,
        before,
        after,
        partial,
        presenceUnknown,
      });
    }
  }
  writer.table("finish-copy", SHAPES[0]);
  written.push({ operation: "finish-copy", table: SHAPES[0], at: content.at(-1)[0].committedAt });
  return { frame: writer.finish(HEADER), written };
}

const decode = (bytes) => readSteps(new FrameReader().open(bytes));

/** The writer joins neighbouring inserts into one step. */
function rowByRow(step) {
  if (!isChange(step) || step.count === 1) return [step];
  return Array.from(eachRow(step.after), (after, index) => ({
    ...step,
    after,
    count: 1,
    ordinal: step.ordinal + index,
  }));
}

test("a frame reads as it was written, also from a writer that is used again", () => {
  const writer = new FrameWriter();
  const property = fc.property(transactions, (content) => {
    const { frame, written } = build(content, writer);
    expect(new FrameReader().open(frame).header).toEqual(HEADER);
    expect(decode(frame).flatMap(rowByRow)).toEqual(written);
  });
  fc.assert(property, SEEDED);
});

test("a frame that is cut short, or has any byte changed, is refused", () => {
  const property = fc.property(transactions, fc.nat(), fc.integer({ min: 1, max: 255 }), (content, place, bits) => {
    const { frame } = build(content);
    expect(() => decode(frame.subarray(0, place % frame.length))).toThrow(FlowError);
    frame[place % frame.length] ^= bits;
    expect(() => decode(frame)).toThrow(FlowError);
  });
  fc.assert(property, SEEDED);
});

test("damaged entries under a valid checksum end in steps or in an error", () => {
  const property = fc.property(transactions, fc.nat(), fc.uint8Array({ maxLength: 40 }), (content, place, noise) => {
    const { frame } = build(content);
    const entries = new FrameReader().open(frame).entries.length;
    const damaged = Buffer.concat([frame.subarray(0, frame.length - (place % entries)), noise]);
    damaged.writeUInt32LE(crc32(damaged.subarray(8)), 4);
    try {
      decode(damaged);
    } catch (error) {
      expect(error).toMatchObject({ code: "queue.frame-damaged" });
    }
  });
  fc.assert(property, SEEDED);
});

test.each([10, 100_000])("a large frame with a header of %i bytes stays whole while the next is written", (length) => {
  const writer = new FrameWriter();
  const header = { ...HEADER, counted: { ["t".repeat(length)]: 1 } };
  const rows = ["a", "b"].map((letter) => encodeRow([letter.repeat(3_000_000)]));
  writer.moment(false, 1, 2, 3);
  const frames = rows.map((bytes, ordinal) => {
    writer.change(SHAPES[0], "insert", 0, ordinal, 1, bytes, 0, bytes.length);
    return writer.finish(header);
  });
  const read = frames.flatMap((frame) => readSteps(new FrameReader().open(frame)));
  expect(read.map(({ after }, at) => after.equals(rows[at]))).toEqual([true, true]);
});
