import fc from "fast-check";
import { expect, test } from "vitest";
import { toStoredState } from "../../../../src/domain/state-store.ts";
import { DeliveryProgress } from "../../../../src/flow/delivery/delivery-progress.ts";

const IDS = ["constructor", ...Array.from({ length: 99 }, (_, id) => `t${id}`)];
const stateOf = (id) => ({
  source: { shape: { id, schema: "public", name: id } },
  copy: null,
  copied: 0,
  estimated: 0,
});
const commit = fc.record({ changed: fc.subarray(IDS, { maxLength: 40 }), altered: fc.nat(5), restarts: fc.boolean() });

test("each table's count is exact after every commit, wherever it was stored", () => {
  const property = fc.property(fc.array(commit, { maxLength: 12 }), (commits) => {
    const rows = new Map(IDS.map((id) => [id, 0]));
    const expected = new Map(rows);
    let checkpoint = JSON.stringify({ frame: 0, eventCount: 0 });
    const load = () => {
      const tables = Array.from(rows, ([id, eventCount]) => ({ state: stateOf(id), eventCount }));
      return new DeliveryProgress(toStoredState(JSON.parse(checkpoint), tables), false);
    };
    let progress = load();
    for (const { changed, altered, restarts } of commits) {
      const closing = { states: altered === 0 ? { t1: stateOf("t1") } : {} };
      const header = { run: {}, events: 0, counted: Object.fromEntries(changed.map((id) => [id, 3])), closing };
      progress.add([{ header, shapes: [], entries: Buffer.alloc(0) }], 1);
      const update = progress.nextUpdate();
      checkpoint = JSON.stringify(update.checkpoint);
      for (const [id, count] of update.eventCounts) rows.set(id, count);
      for (const id of changed) expected.set(id, expected.get(id) + 3);
      progress.committed(update, 0);
      if (restarts) progress = load();
      const counts = progress
        .summary()
        .tables.map(({ table, eventCount }) => [table.slice("public.".length), eventCount]);
      expect(new Map(counts)).toEqual(expected);
      expect(Object.keys(update.checkpoint.tableCounts ?? {}).length).toBeLessThanOrEqual(64);
    }
  });
  fc.assert(property, { seed: 1, numRuns: 50 });
});
