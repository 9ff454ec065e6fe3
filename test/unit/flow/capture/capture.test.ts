import { expect, onTestFinished, test, vi } from "vitest";
import { BEAT_MS } from "../../../../src/flow/capture/beat.ts";
import { Capture } from "../../../../src/flow/capture/capture.ts";
import { CaptureRequests } from "../../../../src/flow/capture/requests.ts";

/** Capture with a change in its open frame. The test ends each read of the stream. */
async function waitingForBeat() {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const reads: { sink: { full: boolean }; end: () => void }[] = [];
  const stream = {
    point: 0n,
    inTransaction: false,
    offset: () => "",
    wake: vi.fn(),
    read: (sink) => new Promise<void>((end) => reads.push({ sink, end })),
  };
  const credit = { available: true, wait: async () => {} };
  const sender = { empty: false, credit, send: vi.fn(() => (sender.empty = true)) };
  const tables = {
    planner: { rules: { count: 0 } },
    awaitingCut: new Set(),
    needOfCut: () => null,
    takeChanges: () => ({}),
  };
  const requests = new CaptureRequests(stream.wake, false);
  const parts = { source: {}, stream, tables, sender, requests, throttle: { waitMs: 0 } };
  void new Capture({ resync: 0, eventCount: 0 }, parts).run();
  await vi.advanceTimersByTimeAsync(BEAT_MS);
  const endRead = () => (reads.at(-1)!.end(), vi.advanceTimersByTimeAsync(0));
  return { stream, sender, sink: reads[0]!.sink, endRead };
}

test("at the beat, what has arrived meanwhile may still join the frame", async () => {
  const { stream, sender, sink, endRead } = await waitingForBeat();
  expect(stream.wake).toHaveBeenCalledOnce();
  expect(sink.full).toBe(false);
  await endRead();
  expect(sender.send).toHaveBeenCalledOnce();
});

test("a read that ends inside a transaction after the beat makes the next one stop at the commit", async () => {
  const { stream, sender, sink, endRead } = await waitingForBeat();
  stream.inTransaction = true;
  await endRead();
  expect(sender.send).not.toHaveBeenCalled();
  expect(sink.full).toBe(true);
});
