import { expect, test } from "vitest";
import type { TableState } from "../../src/domain/checkpoint.ts";
import type { DeadLetter } from "../../src/domain/dead-letter.ts";
import type { StateStore } from "../../src/domain/state-store.ts";
import { checkpointAt, NOTES, ODD_TEXT } from "./database.ts";

/** Each call of the result opens one pipeline's store for a new run, under the given epoch. */
export type NewStore = () => Promise<(epoch: number) => Promise<StateStore>>;

const deadLetter = (id: number, revision: number, more = {}) =>
  ({
    version: 1,
    id,
    revision,
    tableId: "7",
    table: "notes",
    key: "1",
    formerKey: null,
    status: "pending",
    replayCount: 0,
    columns: [],
    error: { message: "" },
    ...more,
  }) as DeadLetter;

/** What every StateStore must do. */
export function stateStoreSuite(newStore: NewStore) {
  test("the checkpoint and the tables' states come back as they were committed", async () => {
    const open = await newStore();
    const first = await open(1);
    expect(await first.load()).toBeNull();
    const source = { shape: NOTES, basis: ODD_TEXT };
    const state: TableState = { source, mapping: "m", copy: null, copied: 2, estimated: 2, rereads: [ODD_TEXT] };
    const update = checkpointAt(3, { states: new Map([["7", state]]), eventCounts: new Map([["7", 2 ** 40]]) });
    await first.begin();
    await first.commit(update);

    const second = await open(2);
    expect(await second.load()).toEqual({ checkpoint: update.checkpoint, tables: [{ state, eventCount: 2 ** 40 }] });
    await second.begin();
    await second.commit(checkpointAt(4, { states: new Map([["7", { ...state, copied: 3 }]]) }));
    expect((await second.load())?.tables).toEqual([{ state: { ...state, copied: 3 }, eventCount: 2 ** 40 }]);
    await second.begin();
    await second.commit(checkpointAt(5, { states: new Map([["7", null]]) }));
    expect((await second.load())?.tables).toEqual([]);
  });

  test("a table's count is the newer of its own and the checkpoint's", async () => {
    const store = await (await newStore())(1);
    const source = { shape: NOTES, basis: "" };
    const state: TableState = { source, mapping: "m", copy: null, copied: 2, estimated: 2, rereads: [] };
    const stored = { states: new Map([[NOTES.id, state]]), eventCounts: new Map([[NOTES.id, 5]]) };
    for (const [carried, eventCount] of [
      [9, 9],
      [3, 5],
    ] as const) {
      const update = checkpointAt(carried, stored);
      await store.begin();
      await store.commit({ ...update, checkpoint: { ...update.checkpoint, tableCounts: { [NOTES.id]: carried } } });
      expect((await store.load())?.tables).toEqual([{ state, eventCount }]);
    }
  });

  test("a run that a later one has replaced can neither commit nor begin", async () => {
    const open = await newStore();
    const first = await open(1);
    await first.begin();
    await first.commit(checkpointAt(1));
    await first.begin();
    const second = await open(2);
    await expect(first.commit(checkpointAt(2))).rejects.toMatchObject({ kind: "outage" });
    await expect(first.begin()).rejects.toMatchObject({ kind: "outage" });
    expect((await second.load())?.checkpoint.frame).toBe(1);
  });

  test("dead letters are kept with the commit, and undone by a rollback", async () => {
    const store = await (await newStore())(1);
    const second = deadLetter(2, 2, { key: ODD_TEXT, after: `\0${"é".repeat(250_000)}` });
    const discarded = deadLetter(1, 3, { status: "discarded" });
    expect(await store.begin()).toEqual({ id: 0, revision: 0 });
    for (const each of [deadLetter(1, 1), second, discarded]) await store.saveDeadLetter(each);
    expect(await store.deadLetter(1)).toEqual(discarded);
    await store.commit(null);

    await store.begin();
    await store.saveDeadLetter({ ...second, revision: 4, status: "replayed" });
    // Only the stores that are copied to the control database have this.
    if (store.committedDeadLetters) {
      const after = async (revision: number) => {
        const all: DeadLetter[] = [];
        for await (const page of store.committedDeadLetters!(revision)) if (Array.isArray(page)) all.push(...page);
        return all;
      };
      expect([await after(0), await after(2)]).toEqual([[second, discarded], [discarded]]);
    }
    await store.rollback();

    expect(await store.begin()).toEqual({ id: 2, revision: 3 });
    expect(await store.pendingDeadLetters()).toEqual([
      { id: 2, tableId: "7", table: "notes", key: ODD_TEXT, formerKey: null },
    ]);
    expect(await store.deadLetter(2)).toEqual(second);
  });

  test("dead letters that outgrow the memory are still read, changed and removed within their transaction", async () => {
    const store = await (await newStore())(1);
    const large = (id: number, revision: number, more = {}) =>
      deadLetter(id, revision, { after: "x".repeat(1_100_000), ...more });
    const settled = async () => (await store.settledDeadLetters()).map(({ id }) => id);
    await store.begin();
    for (const id of [1, 2, 3]) await store.saveDeadLetter(large(id, id));
    await store.rollback();
    expect(await store.begin()).toEqual({ id: 0, revision: 0 });

    for (const id of [1, 2, 3, 4])
      await store.saveDeadLetter(large(id, id, { status: id === 4 ? "pending" : "superseded" }));
    expect(await store.deadLetter(4)).toEqual(large(4, 4));
    await store.removeDeadLetter(2);
    await store.saveDeadLetter(deadLetter(1, 5, { status: "discarded" }));
    expect(await settled()).toEqual([1, 3]);
    await store.commit(null);

    expect(await store.begin()).toEqual({ id: 4, revision: 5 });
    await store.removeDeadLetter(3);
    await store.commit(null);
    expect([await settled(), await store.pendingDeadLetters()]).toMatchObject([[1], [{ id: 4 }]]);
  });
}
