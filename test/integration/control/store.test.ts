import { expect, test } from "vitest";
import { createDatabase } from "../../support/postgres.ts";
import { scriptedNode, SHOP } from "../../support/scripted-node.ts";

async function shop() {
  const node = await scriptedNode(await createDatabase());
  const pipeline = await node.create(SHOP);
  await pipeline.call("POST", "/check");
  return { pipeline, store: node.flow.store };
}

const letter = (id, fields = {}) => ({
  version: 1,
  id,
  revision: id,
  table: "public.stock",
  operation: "update",
  columns: ["id", "note", "large", "empty"].map((name, index) => ({ id: index, name })),
  before: null,
  after: `${id}\ta\\tb\0\t\\U\t\\N\n`,
  replayCount: 0,
  error: { code: "destination.row-rejected", message: "no", fix: "" },
  status: "pending",
  ...fields,
});

test("an offset of an earlier epoch is ignored", async () => {
  const { store } = await shop();
  expect(await store.loadOffset()).toBeNull();
  for (const [epoch, frame] of [
    [5, 1],
    [5, 2],
    [4, 3],
  ])
    await store.saveOffset({ version: 1, epoch, frame });
  expect(await store.loadOffset()).toEqual({ version: 1, epoch: 5, frame: 2 });
});

test("a dead letter's copy never goes back to an earlier revision", async () => {
  const { pipeline, store } = await shop();
  expect(await store.deadLetterRevision()).toBe(0);
  await store.copyDeadLetters([letter(1), letter(1, { revision: 900, status: "replayed" })]);
  await store.copyDeadLetters(Array.from({ length: 450 }, (_, index) => letter(index + 1)));
  expect(await store.deadLetterRevision()).toBe(900);
  expect((await pipeline.status()).deadLetters).toBe(449);
  await store.clearDeadLetters();
  expect(await pipeline.items("/dead-letters")).toEqual([]);
});

test("dead letters are listed with their rows, and filtered", async () => {
  const { pipeline, store } = await shop();
  const deleted = { table: 'public."Other"', after: null, before: "2\t\\U\t\\U\t\\U\n" };
  await store.copyDeadLetters([letter(1), letter(2, deleted), letter(3, { status: "superseded" })]);
  const [first, second] = await pipeline.items("/dead-letters");
  expect([first.row, second.row]).toStrictEqual([{ id: "1", note: "a\tb\0", empty: null }, { id: "2" }]);

  const ids = async (query) => (await pipeline.items(`/dead-letters?${query}`)).map((item) => item.id);
  expect(await ids("status=pending&table=")).toEqual([1, 2]);
  expect(await ids("table=PUBLIC.Stock")).toEqual([1, 3]);
  expect(await ids("after=1&limit=1")).toEqual([2]);
  await pipeline.call("POST", "/dead-letters/3/replay", undefined, 409);
  for (const name of ["4", "x", "9".repeat(30)]) await pipeline.call("DELETE", `/dead-letters/${name}`, undefined, 404);
});

test("the copy drops what the destination no longer has, but nothing newer, and examples only when told", async () => {
  const { pipeline, store } = await shop();
  const ids = async () => (await pipeline.items("/dead-letters")).map(({ id }) => id);
  await store.copyDeadLetters([letter(1), letter(2), letter(3), letter(4, { revision: 0 })]);
  await store.keepOnlyDeadLetters({ ids: [2], revision: 2 });
  expect(await ids()).toEqual([2, 3, 4]);
  await store.removeExampleDeadLetters();
  expect(await ids()).toEqual([2, 3]);
});

test("a long list leaves out large values, which the dead letter's own route gives", async () => {
  const { pipeline, store } = await shop();
  const large = "x".repeat(3_000_000);
  for (const id of [1, 2, 3, 4]) await store.copyDeadLetters([letter(id, { after: `${id}\tshort\t${large}\t\\N\n` })]);
  const items = await pipeline.items("/dead-letters");
  expect(items.map(({ abridged }) => abridged)).toEqual([undefined, undefined, true, true]);
  expect(items[3].row).toEqual({ id: "4", note: "short", empty: null });
  expect((await pipeline.call("GET", "/dead-letters/4")).row.large).toHaveLength(large.length);
});
