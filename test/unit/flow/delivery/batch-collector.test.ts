import { setImmediate as nextTurn } from "node:timers/promises";
import fc from "fast-check";
import { describe, expect, onTestFinished, test } from "vitest";
import { encodeRow } from "../../../../src/domain/row.ts";
import { BatchCollector } from "../../../../src/flow/delivery/batch-collector.ts";
import { Credit } from "../../../../src/flow/frames/credit.ts";
import { FrameWriter } from "../../../../src/flow/frames/writer.ts";

const FIRST_SEQUENCE = 501;
const [CLOSES, OPEN, ALTERS] = [{}, { closes: false }, { alters: true }];

const shapeOf = (id) => ({ id, schema: "public", name: id, columns: [], key: [], primaryKey: [], types: [] });
const times = (length, make) => Array.from({ length }, (_, index) => make(index));

function buildFrame(writer, options, index) {
  const {
    number = index + 1,
    events = 1,
    closes = true,
    alters,
    states = {},
    copy,
    tables = ["a"],
    value = "",
  } = options;
  const row = encodeRow([value]);
  const shapes = tables.map(shapeOf);
  writer.moment(false, 0, number, 0);
  if (alters) writer.table("define", shapes[0]);
  for (let ordinal = 0; ordinal < events; ordinal++)
    writer.change(shapes[ordinal % shapes.length], "insert", 0, ordinal, 1, row, 0, row.length);
  const run = { epoch: 1, frame: 1, sequence: FIRST_SEQUENCE };
  const closing = closes ? { offset: String(number), resync: 0, states } : undefined;
  return { events, bytes: writer.finish({ run, number, generation: 1, events, counted: {}, copy, closing }) };
}

/** A collector whose queue holds these frames, and then stays open unless it `ends`. */
function collecting(frames, { batchSize = 100, atomicWrites = true, lagMs = 0, ends = false, commitEveryMs = 0 } = {}) {
  const scope = new AbortController();
  onTestFinished(() => scope.abort());
  const { signal } = scope;
  const credit = new Credit({ batchSize, queueCapacity: 100_000 }, () => {}, signal);
  const writer = new FrameWriter();
  const built = frames.map((options, index) => buildFrame(writer, options, index));
  for (const { events, bytes } of built) credit.spend(events, bytes.length);

  async function* queue() {
    for (const [index, { bytes }] of built.entries()) yield { sequence: FIRST_SEQUENCE + index, bytes };
    if (!ends) await new Promise(() => {});
  }
  const collector = new BatchCollector({ credit, batchSize, atomicWrites, commitEveryMs, lagMs: () => lagMs, signal });
  const failure = collector.collect(queue(), 1).catch((error) => error);
  return { collector, credit, failure, scope };
}

const numbersOf = ({ frames }) => frames.map(({ header }) => header.number);

/** The frames' numbers, batch by batch. The collector fills up before each is taken. */
async function batchesOf(frames, { oneTransaction = false, ...options } = {}) {
  const { collector } = collecting(frames, options);
  const batches = [];
  while (batches.flat().length < frames.length) {
    await nextTurn();
    batches.push(numbersOf(await collector.take(oneTransaction)));
  }
  return batches;
}

const lengthsOf = async (...given) => (await batchesOf(...given)).map(({ length }) => length);

describe("limits", () => {
  test("a batch has at most batch-size events", async () => {
    expect(await lengthsOf([{ events: 60 }, { events: 40 }, { events: 1 }])).toEqual([2, 1]);
  });

  test("a frame that is larger than a batch goes alone", async () => {
    expect(await lengthsOf([CLOSES, { events: 101 }, CLOSES])).toEqual([1, 1, 1]);
  });

  test("a batch takes no more once it has 8 MiB", async () => {
    expect(await lengthsOf(times(4, () => ({ value: "x".repeat(3 * 1024 * 1024) })))).toEqual([3, 1]);
  });

  test("a batch has at most 2000 frames", async () => {
    expect(await lengthsOf(times(2001, () => ({ events: 0 })))).toEqual([2000, 1]);
  });

  const inTables = (more) => (prefix) => ({ events: 100, tables: times(100, (index) => prefix + index), ...more });

  test("a batch has at most 600 different tables", async () => {
    expect(await lengthsOf("aabcdefag".split("").map(inTables({})), { batchSize: 1000 })).toEqual([8, 1]);
  });

  test("a batch that changes a table's state, as a copy does, has at most 200", async () => {
    const frames = "aabc".split("").map(inTables({ states: { a0: { copy: null } } }));
    expect(await lengthsOf(frames, { batchSize: 1000 })).toEqual([3, 1]);
  });
});

describe("where a batch ends", () => {
  test("it ends at its last closing frame, and the rest begins the next", async () => {
    expect(await lengthsOf([CLOSES, OPEN, CLOSES, OPEN, OPEN])).toEqual([3, 2]);
  });

  test("a transaction that is larger than a batch is passed on in parts", async () => {
    const part = { events: 50, closes: false };
    expect(await lengthsOf([part, part, part, CLOSES])).toEqual([2, 2]);
  });

  test("one transaction at a time, it ends at its first closing frame", async () => {
    expect(await lengthsOf([OPEN, CLOSES, CLOSES, CLOSES], { oneTransaction: true })).toEqual([2, 1, 1]);
  });

  test("it ends before a transaction that alters a table", async () => {
    expect(await lengthsOf([CLOSES, CLOSES, OPEN, ALTERS, CLOSES, ALTERS])).toEqual([2, 3, 1]);
  });

  test.each([
    ["a copy is announced", { a: { copy: { cursor: null } } }],
    ["a table is removed", { a: null }],
  ])("it ends where %s, but only if the destination cannot take writes back", async (_, states) => {
    const frames = [CLOSES, { states }, CLOSES];
    expect(await lengthsOf(frames, { atomicWrites: false })).toEqual([2, 1]);
    expect(await lengthsOf(frames, { atomicWrites: true })).toEqual([3]);
  });

  test("a copy's own rows and a streaming table's state do not end it", async () => {
    const copied = { states: { a: { copy: { cursor: "5" } } }, copy: { round: 1, firstOrdinal: 0 } };
    expect(await lengthsOf([copied, { states: { a: { copy: null } } }, CLOSES], { atomicWrites: false })).toEqual([3]);
  });

  test("every frame is passed on once and in order, and no closing frame waits for an open transaction", () => {
    const frame = fc.record({ events: fc.nat(60), closes: fc.boolean(), alters: fc.boolean() });
    const options = fc.record({ oneTransaction: fc.boolean(), atomicWrites: fc.boolean() });
    const property = fc.asyncProperty(fc.array(frame, { minLength: 1 }), options, async (frames, given) => {
      const batches = await batchesOf(frames, given);
      expect(batches.flat()).toEqual(frames.map((_, index) => index + 1));
      for (const closes of batches.map((batch) => batch.map((number) => frames[number - 1].closes)))
        expect(closes.at(-1)).toBe(closes.includes(true));
    });
    return fc.assert(property, { seed: 1, numRuns: 100 });
  });
});

test("a batch has the queue's sequence of its last frame", async () => {
  const { collector } = collecting([CLOSES, CLOSES, OPEN]);
  await nextTurn();
  expect((await collector.take(false)).sequence).toBe(FIRST_SEQUENCE + 1);
});

test("under a backlog, a batch that does not fill is still passed on", async () => {
  const { collector } = collecting([CLOSES, CLOSES, CLOSES], { lagMs: 5000 });
  await collector.take(true);
  expect(numbersOf(await collector.take(false))).toEqual([2, 3]);
});

test("credit is refunded once for each frame, when a batch has room for it", async () => {
  const { collector, credit } = collecting([{ events: 50 }, { events: 40, closes: false }, { events: 30 }]);
  await nextTurn();
  expect(credit.depth).toBe(30);
  await collector.take(false);
  await expect.poll(() => credit.depth, { interval: 5 }).toBe(0);
});

test.each([
  ["the first frame is missing", [{ number: 2 }], "frame 2 came where 1 was due"],
  ["a frame is skipped", [CLOSES, { number: 3 }], "frame 3 came where 2 was due"],
  ["a frame comes twice", [CLOSES, { number: 1 }], "frame 1 came where 2 was due"],
  ["the queue ends", [CLOSES], "stopped sending"],
])("collecting fails if %s", async (_, frames, words) => {
  const { failure } = collecting(frames, { ends: true });
  expect(await failure).toMatchObject({ code: "queue.frames-lost", message: expect.stringContaining(words) });
});

test("the run's end stops the wait for a frame, and the wait for room", async () => {
  const reason = new Error("the run ended");
  const [empty, full] = [collecting([]), collecting([{ events: 100 }, CLOSES])];
  const taking = empty.collector.take(false).catch((error) => error);
  await nextTurn();
  for (const { scope } of [empty, full]) scope.abort(reason);
  expect([await taking, await full.failure]).toEqual([reason, reason]);
});

test("the end of a backlog does not wait until a commit is due", async () => {
  const { collector } = collecting([CLOSES, CLOSES, CLOSES], { batchSize: 2, commitEveryMs: 3_600_000 });
  await nextTurn();
  expect([numbersOf(await collector.take(false)), numbersOf(await collector.take(false))]).toEqual([[1, 2], [3]]);
});

test.for([
  [[CLOSES], true],
  [[OPEN, CLOSES], true],
  [[OPEN], false],
  [[ALTERS], false],
  [[], false],
] as const)("after a full batch, %j may share its commit: %s", async ([rest, shares]) => {
  const { collector } = collecting([CLOSES, CLOSES, ...rest], { batchSize: 2, commitEveryMs: 1000 });
  await nextTurn();
  await collector.take(false);
  await nextTurn();
  expect(collector.continuesBacklog).toBe(shares);
});
