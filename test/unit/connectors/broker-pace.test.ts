import { expect, test } from "vitest";
import { SendWindow } from "../../../src/connectors/common/queue/send-window.ts";
import { LearnedCapacity } from "../../../src/connectors/jetstream/learned-capacity.ts";
import { WritePacer } from "../../../src/connectors/jetstream/write-pacer.ts";

const MB = 2 ** 20;
const HOUR = 3_600_000;

test("the window grows while it is used and confirmed quickly, and shrinks while the broker is slow", () => {
  const window = new SendWindow();
  const first = window.bytes;
  for (let count = 0; count < 1000; count++) window.confirmed(100, 100, 1);
  expect(window.bytes).toBe(first);
  for (let count = 0; count < 10; count++) window.confirmed(window.bytes, window.bytes, 1);
  expect(window.bytes).toBe(4 * MB);
  for (let count = 0; count < 10; count++) window.confirmed(window.bytes, window.bytes, 2000);
  expect(window.bytes).toBe(32 * 1024);
});

test("large frames wait until earlier ones have left the server's memory, and small ones pass them", () => {
  const pacer = new WritePacer(100 * MB);
  pacer.sent(30 * MB, 0);
  expect(pacer.delayMs(MB, 1000)).toBe(0);
  pacer.sent(30 * MB, 1000);
  expect([pacer.delayMs(MB, 2000), pacer.delayMs(100, 2000)]).toEqual([3000, 0]);
  pacer.sent(5 * MB, 2000);
  expect([pacer.delayMs(100, 2000), pacer.delayMs(MB, 5000)]).toEqual([3000, 0]);
});

test("the size at which a store was full is forgotten after an hour, and the next time after two", () => {
  const capacity = new LearnedCapacity();
  capacity.fullAt(100 * MB, 0);
  expect([capacity.bytes(HOUR - 1), capacity.bytes(HOUR)]).toEqual([100 * MB, Infinity]);
  capacity.fullAt(0, 2 * HOUR);
  expect([capacity.bytes(4 * HOUR - 1), capacity.bytes(4 * HOUR)]).toEqual([16 * MB, Infinity]);
});
