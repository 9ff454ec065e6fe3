import { expect, onTestFinished, test, vi } from "vitest";
import { Feedback } from "../../../../src/connectors/postgres/source/wal/feedback.ts";

test.each([
  ["is idle", async () => false],
  ["cannot be asked", () => Promise.reject(new Error("no answer"))],
])("a silent WAL sender is waited for while it works, and given up once it %s", async (_, later) => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const watch = { isWorking: async () => true, fail: vi.fn<(error: unknown) => void>() };
  const feedback = new Feedback(0n, new AbortController().signal, watch);
  feedback.waiting = true;
  await vi.advanceTimersByTimeAsync(600_000);
  expect(watch.fail).not.toHaveBeenCalled();

  watch.isWorking = later;
  await vi.advanceTimersByTimeAsync(20_000);
  expect(watch.fail).toHaveBeenCalledWith(expect.objectContaining({ code: "source.silent" }));
  feedback.stop();
});
