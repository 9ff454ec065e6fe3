import { PassThrough } from "node:stream";
import fc from "fast-check";
import { expect, test } from "vitest";
import {
  readRelation,
  readTruncate,
  TupleDecoder,
  UPDATE,
} from "../../../../src/connectors/postgres/source/wal/pgoutput.ts";
import { Wire } from "../../../../src/connectors/postgres/wire.ts";
import { decodeRow } from "../../../../src/domain/row.ts";

const SEEDED = { seed: 1, numRuns: 300 };
const LAYOUT = { sources: [0, 1, 2], inIdentity: [true, true, true] };
const UNDECODABLE = { code: "source.undecodable" };

const int = (value, length) => Buffer.from(value.toString(16).padStart(2 * length, "0"), "hex");
const join = (...parts) => Buffer.concat(parts.flat(3).map((part) => Buffer.from(part)));
const tuple = (values) => [
  int(values.length, 2),
  values.map((value) => (value === null ? "n" : ["t", int(Buffer.byteLength(value), 4), value])),
];

const text = fc.string({ unit: fc.constantFrom("a", "N", "é", "😀", "\\", "\t", "\n", "\r") });
const row = fc.array(fc.option(text), { minLength: 3, maxLength: 3 });
const update = (before, after) => join("O", tuple(before), "N", tuple(after));

function readUpdate(bytes, at, end) {
  const decoder = new TupleDecoder();
  decoder.decode(UPDATE, bytes, at, end, LAYOUT);
  const { bytes: rows, beforeEnd, afterEnd } = decoder;
  return [rows.subarray(0, beforeEnd), rows.subarray(beforeEnd, afterEnd)].map(decodeRow);
}

test("a change's values come out as they went in", () => {
  const property = fc.property(row, row, (before, after) => {
    const bytes = update(before, after);
    expect(readUpdate(bytes, 0, bytes.length)).toEqual([before, after]);
  });
  fc.assert(property, SEEDED);
});

const relation = (names) =>
  join(
    int(1, 4),
    "public\0t\0d",
    int(names.length, 2),
    names.map((name) => [int(1, 1), `${name}\0`, int(25, 4), int(0, 4)]),
  );
const truncate = (oids) =>
  join(
    int(oids.length, 4),
    int(0, 1),
    oids.map((oid) => int(oid, 4)),
  );
const MESSAGES = [
  ["Update", fc.tuple(row, row).map(([before, after]) => update(before, after)), readUpdate],
  ["Relation", fc.array(text).map(relation), readRelation],
  ["Truncate", fc.array(fc.nat()).map(truncate), readTruncate],
] as const;

test.each(MESSAGES)("a truncated message is refused, whatever bytes follow it: %s", (_, message, read) => {
  const property = fc.property(message, fc.nat(), (bytes, place) => {
    expect(read(bytes, 0, bytes.length)).toBeDefined();
    expect(() => read(bytes, 0, place % bytes.length)).toThrow(expect.objectContaining(UNDECODABLE));
  });
  fc.assert(property, SEEDED);
});

// The protocol has no checksum, so a changed byte may still make sense.
test.each(MESSAGES)("a damaged message is read or refused, and nothing else: %s", (_, message, read) => {
  const property = fc.property(
    message,
    fc.array(fc.tuple(fc.nat(), fc.nat(255)), { minLength: 1 }),
    (bytes, damage) => {
      for (const [place, byte] of damage) bytes[place % bytes.length] = byte;
      try {
        read(bytes, 0, bytes.length);
      } catch (error) {
        expect(error).toMatchObject(UNDECODABLE);
      }
    },
  );
  fc.assert(property, SEEDED);
});

test("a message length too short to advance the reader is refused", async () => {
  const property = fc.asyncProperty(fc.integer({ max: 3 }), async (length) => {
    const socket = new PassThrough();
    const wire = new Wire(socket, "source");
    socket.write(join("d", int(length >>> 0, 4)));
    await wire.fill();
    expect(() => wire.messageEnd()).toThrow(expect.objectContaining({ code: "source.garbled" }));
  });
  await fc.assert(property, { ...SEEDED, examples: [[-1], [0], [3]] });
});

test("what follows a large message is still there once that is freed", async () => {
  const socket = new PassThrough();
  const wire = new Wire(socket, "source");
  const message = (body) => join("d", int(body.length + 4, 4), body);
  socket.write(join(message("x".repeat(6_000_000)), message("next")));
  while (wire.messageEnd() === 0) await wire.fill();
  wire.trim();
  const large = wire.bytes;
  wire.start = wire.messageEnd();
  wire.trim();
  expect(large.length).toBe(0);
  expect(wire.bytes.subarray(wire.start, wire.messageEnd())).toEqual(message("next"));
});
