import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import type { Queue, QueuedFrame } from "../../src/domain/queue.ts";
import { cleanUp } from "../support/cleanup.ts";
import { until } from "../support/until.ts";

const MB = 2 ** 20;
const KEEP_ALL = { maxAgeMs: 86_400_000, maxBytes: 2 ** 40 };

export function newIdentity() {
  return { id: "queue-test", instance: randomBytes(6).toString("hex") };
}

/** Opens a run's session, which is closed when the test ends. */
export async function openRun(queue: Queue, epoch: number) {
  const closing = new AbortController();
  cleanUp(() => closing.abort());
  const session = await queue.open(epoch, closing.signal);
  const frames = session.frames()[Symbol.asyncIterator]();
  async function take(count: number) {
    const taken: QueuedFrame[] = [];
    while (taken.length < count) taken.push((await frames.next()).value);
    return taken;
  }
  /** A frame that is released too early comes back as zeros. */
  function publish(sent: Buffer[]) {
    for (const frame of sent) session.publish(Buffer.from(frame), (bytes) => bytes.fill(0));
  }
  async function roundTrip(sent: Buffer[]) {
    publish(sent);
    const taken = await take(sent.length);
    expectFrames(taken, sent);
    return taken.map(({ sequence }) => sequence);
  }
  return { session, signal: closing.signal, publish, take, roundTrip, close: () => closing.abort() };
}

export function framesOf(...sizes: number[]) {
  return sizes.map((size) => randomBytes(size));
}

export async function history(queue: Queue, from = 0) {
  const frames: QueuedFrame[] = [];
  for await (const frame of queue.readFrom(from)) frames.push(frame);
  return frames;
}

export function expectFrames(actual: QueuedFrame[], expected: Buffer[]) {
  expect(actual.map(({ bytes }, index) => expected[index]?.equals(bytes))).toEqual(expected.map(() => true));
}

/** What every Queue must do. `newQueue` returns one that does not exist yet. */
export function queueSuite(newQueue: () => Queue) {
  test("frames of any size arrive whole and in order, and can be read again from any of them", async () => {
    const queue = newQueue();
    const run = await openRun(queue, 1);
    const sent = framesOf(3 * MB, 0, 1, MB - 1, MB, MB + 1, ...Array<number>(500).fill(200), 40 * MB);
    const sequences = await run.roundTrip(sent);

    expect(sequences).toEqual([...new Set(sequences)].toSorted((a, b) => a - b));
    expect(sequences[0]).toBeGreaterThanOrEqual(run.session.startSequence);
    expect(await queue.bounds()).toEqual({ first: sequences[0], last: sequences.at(-1) });
    expectFrames(await history(queue), sent);
    expectFrames(await history(queue, sequences[0]! + 1), sent.slice(1));
    expectFrames(await history(queue, sequences.at(-1)), sent.slice(-1));
    expectFrames(await history(queue, sequences.at(-1)! + 1000), []);
  });

  test("a queue that is missing, empty or removed has no history", async () => {
    const queue = newQueue();
    async function expectNothing() {
      await queue.trim({ maxAgeMs: 0, maxBytes: 0 }, Infinity);
      expect([await queue.bounds(), await history(queue)]).toEqual([null, []]);
    }
    await expectNothing();
    const run = await openRun(queue, 1);
    await expectNothing();
    await run.roundTrip(framesOf(10));
    await queue.remove();
    await queue.remove();
    await expectNothing();
  });

  test("a run reads no frames of an older run that still publishes, and no frame in the history mixes the two", async () => {
    const queue = newQueue();
    const old = await openRun(queue, 1);
    const early = framesOf(10, 2 * MB);
    await old.roundTrip(early);
    const run = await openRun(queue, 2);
    const [late, sent] = [framesOf(9 * MB, 5, 9 * MB, 5), framesOf(7, 12 * MB, 7, 12 * MB)];
    old.publish(late);
    await run.roundTrip(sent);

    const kept = await history(queue);
    const sequences = kept.map(({ sequence }) => sequence);
    expect(sequences).toEqual(sequences.toSorted((a, b) => a - b));
    const notLate = kept.filter(({ bytes }) => !late.some((frame) => frame.equals(bytes)));
    expectFrames(notLate, [...early, ...sent]);
  });

  test("a frame that a closed run left unfinished is left out of the history", async () => {
    const queue = newQueue();
    const killed = await openRun(queue, 1);
    const [first, next] = [framesOf(10), framesOf(2 * MB)];
    const [sequence] = await killed.roundTrip(first);
    killed.publish(framesOf(60 * MB));
    killed.close();
    expect(await queue.bounds()).toEqual({ first: sequence, last: sequence });
    await (await openRun(queue, 2)).roundTrip(next);
    expectFrames(await history(queue), [...first, ...next]);
  });

  test("a reader that starts late gets the whole backlog", async () => {
    const queue = newQueue();
    const run = await openRun(queue, 1);
    const sent = framesOf(...Array<number>(100).fill(300_000));
    run.publish(sent);
    await until("the backlog to be stored", async () => (await history(queue)).length === sent.length);
    expectFrames(await run.take(sent.length), sent);
  });

  test("closing a session fails the reader that waits on it", async () => {
    const queue = newQueue();
    const run = await openRun(queue, 1);
    const waiting = run.take(1);
    run.close();
    run.publish(framesOf(1));
    await expect(waiting).rejects.toMatchObject({ side: "queue" });
    await expect(queue.open(2, AbortSignal.abort())).rejects.toMatchObject({ side: "queue" });
  });

  test("trimming by size drops the oldest whole frames, and none that must be kept", async () => {
    const queue = newQueue();
    const sent = framesOf(3 * MB, 3 * MB, 3 * MB, 3 * MB, ...Array<number>(200).fill(100));
    const sequences = await (await openRun(queue, 1)).roundTrip(sent.slice(0, 3));
    sequences.push(...(await (await openRun(queue, 2)).roundTrip(sent.slice(3))));

    await queue.trim(KEEP_ALL, Infinity);
    await queue.trim({ maxAgeMs: 0, maxBytes: 0 }, sequences[0]!);
    expectFrames(await history(queue), sent);
    await queue.trim({ ...KEEP_ALL, maxBytes: 8 * MB }, Infinity);
    expectFrames(await history(queue), sent.slice(2));
    await queue.trim({ ...KEEP_ALL, maxBytes: 0 }, sequences[10]!);
    expectFrames(await history(queue), sent.slice(10));
    expect(await queue.bounds()).toEqual({ first: sequences[10], last: sequences.at(-1) });
  });

  test("trimming by age drops what is older, and the run goes on", async () => {
    const queue = newQueue();
    const run = await openRun(queue, 1);
    await run.roundTrip(framesOf(10, 10, 10));
    await sleep(20);
    await queue.trim({ ...KEEP_ALL, maxAgeMs: 10 }, Infinity);
    expect(await queue.bounds()).toBeNull();
    const young = framesOf(10);
    await run.roundTrip(young);
    await queue.trim({ ...KEEP_ALL, maxAgeMs: 600_000 }, Infinity);
    expectFrames(await history(queue), young);
  });
}
