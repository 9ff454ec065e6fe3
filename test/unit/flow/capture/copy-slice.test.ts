import { expect, test, vi } from "vitest";
import { CopyEdges } from "../../../../src/flow/capture/copy-edges.ts";
import { CopySlice } from "../../../../src/flow/capture/copy-slice.ts";
import { nextCopyState } from "../../../../src/flow/tables/copy-state.ts";

/** Runs a feed's slice whose time is up after one part. Each table is given as the rows of its parts. */
async function slice(...partsByTable: string[][]) {
  const all = partsByTable.map((parts, index) => {
    const shape = { id: String(index), schema: "public", name: `t${index}`, columns: [{ id: 1 }], key: [0] };
    const copy = { name: "awaitingFirstCopy", overlaps: false, round: 0 };
    return {
      parts,
      source: { shape },
      plan: { shape, hidden: [] },
      copy,
      copied: 0,
      rereads: new Set(),
      extraKeys: [],
    };
  });
  const tables = {
    planner: { capabilities: { takes: "changes" } },
    awaitingCut: new Set(all),
    copies: { countCopied() {}, advance: (table, event) => (table.copy = nextCopyState(table.copy, event)) },
  };
  const sender = {
    lastFrame: 0,
    writer: { tables: 0, events: 0, table() {}, position: () => "", change: vi.fn() },
    credit: { frameEvents: 100, wait: async () => {} },
    markCopy() {},
    markEdge: vi.fn(),
    count() {},
  };
  let reads = 0;
  const cut = {
    takenAt: 1,
    estimateRows: () => 0,
    async copy({ shape }, cursor, { take }) {
      const [{ parts }, part] = [all[shape.id], Number(cursor)];
      reads++;
      if (parts[part]) await take({ bytes: Buffer.from(parts[part]), count: 1 });
      return { next: part + 1 < parts.length ? String(part + 1) : null };
    },
  };
  let end: number | undefined;
  const throttle = {
    bytesPerRead: Infinity,
    count() {},
    waitBefore: async (deadline: number) => deadline > (end ??= deadline) || reads === 0,
  };
  const closeFrame = async () => sender.lastFrame++;
  await new CopySlice(cut, tables, sender, new CopyEdges(tables, sender), throttle, closeFrame, () => false, 1).run(
    1000,
  );
  const last = sender.markEdge.mock.calls.findLast(([side]) => side === "last")?.[1];
  return { last, rows: sender.writer.change.mock.calls.length, copies: all.map(({ copy }) => copy) };
}

test("a slice whose time is up still marks its row as the last, if only empty parts and tables follow", async () => {
  expect(await slice(["1\n", "", ""], [""])).toEqual({
    last: { ordinal: 1, ofAll: true },
    rows: 1,
    copies: [{ name: "streaming" }, { name: "streaming" }],
  });
});

test("it leaves the next part that has a row to a later cut", async () => {
  expect(await slice(["1\n", "", "2\n"])).toMatchObject({ last: undefined, rows: 1, copies: [{ cursor: "2" }] });
  expect(await slice(["1\n", ""], ["2\n"])).toMatchObject({
    last: { ofAll: false },
    rows: 1,
    copies: [{ name: "streaming" }, { name: "awaitingFirstCopy" }],
  });
});
