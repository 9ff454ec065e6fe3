import { expect, test } from "vitest";
import { type RunSample, StageMeter } from "../../../../src/flow/run/stage.ts";

const IDLE: RunSample = {
  copying: false,
  copySteps: null,
  point: 0n,
  inTransaction: false,
  sent: 0,
  committed: 0,
  closed: true,
  queueFull: false,
  undeliveredMs: 0,
  overdueMs: 0,
};
const moving = (n: number) => ({ point: BigInt(n), sent: n + 1, committed: n });

test.each<[string, string | undefined, (second: number) => Partial<RunSample>]>([
  ["an idle run", undefined, () => ({})],
  ["a source whose clock is slow", undefined, (n) => ({ ...moving(n), undeliveredMs: n % 2 ? 60_000 : 0 })],
  ["a batch that is not committed", "destination.slow", (n) => ({ sent: n + 1, undeliveredMs: 1000 * n })],
  ["a copy that is not taken", "destination.slow", () => ({ copying: true, sent: 9, closed: false, queueFull: true })],
  [
    "a full queue that moves",
    "pipeline.back-pressure",
    (n) => ({ ...moving(n), queueFull: true, undeliveredMs: 9000 }),
  ],
  ["old changes", "source.backlog", (n) => ({ ...moving(n), undeliveredMs: 60_000 })],
  ["the log of other tables", "source.backlog", (n) => ({ point: BigInt(n), overdueMs: 1000 * n })],
  ["one transaction", "source.large-transaction", (n) => ({ inTransaction: true, closed: false, sent: n })],
  ["a copy without commits", "pipeline.copying", (n) => ({ copying: true, closed: false, sent: n, queueFull: true })],
  ["a copy that gets no rows", "pipeline.waiting", (n) => ({ copying: true, point: BigInt(n) })],
  ["a copy beside a stream", "pipeline.copying", (n) => ({ ...moving(n), copying: true, copySteps: n })],
  ["a stuck copy beside a stream", "pipeline.waiting", (n) => ({ ...moving(n), copying: true, copySteps: 7 })],
  ["a stream that is stuck", "pipeline.waiting", (n) => ({ overdueMs: 1000 * n })],
])("%s gives %s", (_, code, sampleAt) => {
  const meter = new StageMeter();
  for (let second = 0; second <= 12; second++) meter.note({ ...IDLE, ...sampleAt(second) }, 1000 * second);
  expect(meter.waits(12_000).map(({ cause }) => cause.code)).toEqual(code ? [code] : []);
});
