import { expect, test } from "vitest";
import { encodeRow } from "../../../../src/domain/row.ts";
import { BatchFolder } from "../../../../src/flow/delivery/batch-folder.ts";
import { Router } from "../../../../src/flow/delivery/router.ts";
import { FrameReader } from "../../../../src/flow/frames/reader.ts";
import { FrameWriter } from "../../../../src/flow/frames/writer.ts";

const SHAPE = { id: "1", schema: "public", name: "t", columns: [{ id: 1 }], key: [0], primaryKey: [0], types: [] };

function setUp() {
  const seen = { rules: 0, changes: 0 };
  const planner = { target: (shape) => ({ ...shape, mode: "mirror" }) };
  const router = new Router(planner, { rulesFor: async () => (seen.rules++, {}) });
  const deadLetters = { pending: {}, revision: 0 };
  const singleRows = { needs: () => (seen.changes++, deadLetters.revision > 0) };
  const [writer, reader] = [new FrameWriter(), new FrameReader()];
  function frame(id: string) {
    const row = encodeRow([id]);
    writer.moment(false, 0, 1, 0);
    writer.change(SHAPE, "insert", 0, 0, 1, row, 0, row.length);
    return reader.open(writer.finish({ generation: 1 }));
  }
  return { folder: new BatchFolder(router, singleRows, deadLetters), router, deadLetters, seen, frame };
}

const rowsOf = (writes) => writes.flatMap(({ rows }) => rows).join("");

test("a batch that was folded ahead is not folded again", async () => {
  const { folder, frame, seen } = setUp();
  await folder.fold([frame("1")]);
  const next = [frame("2"), frame("3")];
  folder.foldAhead(next);
  expect(rowsOf(await folder.fold(next))).toBe("2\n3\n");
  expect(seen.changes).toBe(3);
  expect(rowsOf(await folder.fold(next.slice(0, 1)))).toBe("2\n");
});

test("a batch goes on from the frames that were folded ahead", async () => {
  const { folder, frame, seen } = setUp();
  await folder.fold([frame("1")]);
  const next = [frame("2"), frame("3"), frame("4")];
  folder.foldAhead(next.slice(0, 1));
  folder.foldAhead(next.slice(0, 2));
  expect(seen.changes).toBe(3);
  expect(rowsOf(await folder.fold(next))).toBe("2\n3\n4\n");
  expect(seen.changes).toBe(4);
});

test("a batch that turns out shorter than what was folded ahead has only its own rows", async () => {
  const { folder, frame } = setUp();
  await folder.fold([frame("1")]);
  const next = [frame("2"), frame("3")];
  folder.foldAhead(next);
  expect(rowsOf(await folder.fold(next.slice(0, 1)))).toBe("2\n");
});

test("folding ahead leaves a new table for the batch's turn", async () => {
  const { folder, frame, seen } = setUp();
  const next = [frame("1")];
  folder.foldAhead(next);
  await new Promise(setImmediate);
  expect(seen.rules).toBe(0);
  expect(rowsOf(await folder.fold(next))).toBe("1\n");
});

test("a fold is not used after a table has changed, or a dead letter was made", async () => {
  const { folder, frame, seen, router, deadLetters } = setUp();
  const next = [frame("1")];
  await folder.fold(next);
  router.reset();
  await folder.fold(next);
  expect(seen.rules).toBe(2);
  deadLetters.revision++;
  expect(await folder.fold(next)).toBeNull();
});
