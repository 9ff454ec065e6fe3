import { expect, test } from "vitest";
import { allocateOwn, freeIfOwn } from "../../../src/lib/free.ts";

const LARGE = 1024 * 1024;

test("any part of a buffer's own memory frees all of it, and a second call does nothing", () => {
  const bytes = allocateOwn(LARGE);
  const part = bytes.subarray(10, 20);
  freeIfOwn(part);
  freeIfOwn(part);
  expect(bytes.buffer.byteLength).toBe(0);
});

test("memory that may be shared keeps its bytes", () => {
  for (const bytes of [Buffer.allocUnsafe(LARGE), allocateOwn(100)]) {
    const { length } = bytes.fill(7);
    freeIfOwn(bytes);
    expect([bytes.length, bytes.at(-1)]).toEqual([length, 7]);
  }
});
