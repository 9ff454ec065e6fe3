import { expect, test } from "vitest";
import { ALL_KEYS } from "../../src/domain/key-range.ts";
import { copiedDatabase, type NewDatabase, ROW_STORE, rowSet, testSignal } from "./database.ts";

/** What every SnapshotReader must do. */
export function snapshotReaderSuite(newDatabase: NewDatabase, { lastingSnapshots } = ROW_STORE) {
  if (lastingSnapshots)
    test("it shows what was committed when it was taken, as often as asked", async () => {
      const { run, destination, notes } = await copiedDatabase(newDatabase);
      const snapshot = await destination.snapshot!(testSignal());
      await run.commit(() => run.write({ kind: "upsert", ...rowSet(notes, ["1", "later"], ["3", "c"]) }));
      const stored = await snapshot.open({ target: notes, key: notes.key, transformed: false });
      for (let pass = 0; pass < 2; pass++) {
        const read: string[] = [];
        expect(
          await stored!.scan(ALL_KEYS, { maxRows: 1, take: async ({ bytes }) => void read.push(String(bytes)) }),
        ).toBe("done");
        expect(read.toSorted()).toEqual(["1\ta\n", "2\tb\n"]);
      }
    });

  if (lastingSnapshots)
    test("a range has the rows above one bound and up to the other, and a sum that changes with them", async () => {
      const { run, destination, notes } = await copiedDatabase(newDatabase);
      const open = async () =>
        (await (
          await destination.snapshot!(testSignal())
        ).open({ target: notes, key: notes.key, transformed: false }))!;
      const before = await open();
      await run.commit(() => run.write({ kind: "upsert", ...rowSet(notes, ["1", "A"], ["3", "c"]) }));
      const after = await open();
      expect(after).toMatchObject({ boundColumns: 1, retyped: [] });

      const [first, second] = [
        { after: null, through: "1" },
        { after: "1", through: "2" },
      ];
      const read: string[] = [];
      await after.scan(second, { maxRows: 1, take: async ({ bytes }) => void read.push(String(bytes)) });
      expect(read).toEqual(["2\tb\n"]);
      expect(await after.sum(ALL_KEYS)).toMatchObject({ rows: 3 });
      expect(await after.sum(second)).toEqual(await before.sum(second));
      expect(await after.sum(first)).not.toEqual(await before.sum(first));
    });

  test("a table or a column that is missing is no error", async () => {
    const { destination, notes } = await copiedDatabase(newDatabase);
    const snapshot = await destination.snapshot!(testSignal());
    const wider = { ...notes, columns: [...notes.columns, { id: 3, name: "stars", type: "integer" }] };
    for (const target of [{ ...notes, name: "memos" }, wider])
      expect(await snapshot.open({ target, key: notes.key, transformed: false })).toBeNull();
  });
}
