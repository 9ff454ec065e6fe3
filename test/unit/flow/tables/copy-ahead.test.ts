import { expect, test } from "vitest";
import { CopyAhead } from "../../../../src/flow/tables/copy-ahead.ts";

const target = { id: "1", key: [0] };
const WRITE = { kind: "insert", target, rows: [Buffer.alloc(2 ** 20)] };
const COPYING = { cursor: "page 9", overlaps: true, round: 7 };
const frame = (number: number, more = {}) => ({ header: { number, events: 5, copy: { round: 7 }, ...more } });

function copyAhead({ copy = COPYING, table = {} } = {}) {
  const progress = { checkpoint: { frame: 10 }, copyOf: () => copy };
  return new CopyAhead({ tryCommit: async () => true }, progress, () => table);
}

test("copied rows go ahead for as long as nothing else lies between them and the checkpoint", async () => {
  const ahead = copyAhead();
  expect(await ahead.tryCommit([frame(11), frame(12)], [WRITE])).toBe(true);
  expect(await ahead.tryCommit([frame(13)], [{ ...WRITE, kind: "upsert" }])).toBe(true);
  expect(await ahead.tryCommit([frame(15)], [WRITE])).toBe(false);
});

test.each([
  ["a resumed copy would not upsert", { copy: { ...COPYING, overlaps: false } }],
  ["the copy's start is not committed", { copy: { ...COPYING, cursor: null } }],
  ["the committed copy is another", { copy: { ...COPYING, round: 6 } }],
  ["their keys must be noted for a sweep", { table: { sweeping: true } }],
  ["the batch has changes from the stream", { frames: [frame(11), frame(12, { copy: undefined })] }],
  ["the batch has other writes", { writes: [WRITE, WRITE] }],
  ["the table has no key", { writes: [{ ...WRITE, target: { id: "1", key: [] } }] }],
])("rows stay in the transaction if %s", async (_, { frames = [frame(11)], writes = [WRITE], ...state }) => {
  expect(await copyAhead(state).tryCommit(frames, writes)).toBe(false);
});
