import { readdir, readFile, readlink } from "node:fs/promises";
import fc from "fast-check";
import { expect, test } from "vitest";
import { INSERT, RELATION } from "../../../../src/connectors/postgres/source/wal/pgoutput.ts";
import { Spool } from "../../../../src/connectors/postgres/source/wal/spool.ts";
import { StreamedTransactions } from "../../../../src/connectors/postgres/source/wal/streamed-transactions.ts";
import { EndedTransactions } from "../../../../src/connectors/postgres/source/wal/transactions.ts";
import { temporaryFolder } from "../../../support/cleanup.ts";

const TOP = 100;

function message(type: number, xid: number, body: Buffer) {
  const head = Buffer.from([type, 0, 0, 0, 0]);
  head.writeUInt32BE(xid, 1);
  return Buffer.concat([head, body]);
}

/** The subtransactions with odd ids were rolled back. */
async function committed(folder: string, messages: Buffer[]) {
  const findAborted = async (xids) => xids.filter((xid) => xid % 2 === 1);
  const streamed = new StreamedTransactions(folder, findAborted, new AbortController().signal);
  for (const each of messages) {
    streamed.startBlock(TOP);
    if (!streamed.receiving.tryAdd(each, 0, each.length)) await streamed.receiving.add(each);
  }
  return streamed.commit(TOP);
}

test("messages of any size come back in order, without those that were rolled back", async () => {
  const folder = await temporaryFolder();
  const size = fc.oneof(fc.nat(100), fc.integer({ min: 262_120, max: 262_150 }), fc.nat(1_500_000));
  const changes = fc.array(fc.tuple(fc.integer({ min: TOP, max: TOP + 3 }), size));
  const property = fc.asyncProperty(changes, async (list) => {
    const sent = list.map(([xid, length], place) => ({ xid, body: Buffer.alloc(length + 4, `${place} abc`) }));
    const replay = await committed(
      folder,
      sent.map(({ xid, body }) => message(INSERT, xid, body)),
    );
    const wanted = sent.filter(({ xid }) => xid % 2 === 0);
    while (await replay.fill()) {
      for (; replay.next(); replay.consume())
        expect(replay.bytes.subarray(replay.at, replay.end).equals(wanted.shift().body)).toBe(true);
    }
    expect(wanted).toEqual([]);
  });
  await fc.assert(property, { seed: 1, numRuns: 40 });
});

test("a relation's description that was rolled back is kept for a change that gets no other", async () => {
  const relation = (xid, oid) => message(RELATION, xid, Buffer.from(`\0\0\0${oid}public\0t\0d\0\0`));
  const replay = await committed(await temporaryFolder(), [relation(101, "a"), relation(101, "b"), relation(TOP, "b")]);
  await replay.fill();
  expect(replay.next()).toBe(true);
  expect(replay.takeAbortedRelation(0x61)).toMatchObject({ oid: 0x61 });
  expect(replay.takeAbortedRelation(0x62)).toBeUndefined();
});

test("a spool's file has no name, and does not show its rows", async () => {
  const folder = await temporaryFolder();
  const spool = new Spool(folder);
  await spool.add(Buffer.alloc(600_000, "secret"));
  expect(await readdir(folder)).toEqual([]);
  const links = (await readdir("/proc/self/fd")).map((fd) => `/proc/self/fd/${fd}`);
  const targets = await Promise.all(links.map((link) => readlink(link).catch(() => "")));
  const stored = await readFile(links[targets.findIndex((target) => target.startsWith(folder))]);
  expect([stored.length, stored.includes("secret")]).toEqual([600_004, false]);
  spool.close();
});

test("a snapshot tells which transactions had ended, also where their ids wrap around", () => {
  const ended = new EndedTransactions(`${2 ** 32 - 5}:${2 ** 32 + 10}:${2 ** 32 - 5},${2 ** 32 + 7}`);
  const xids = [2 ** 32 - 6, 2 ** 32 - 5, 2 ** 32 - 1, 7, 9, 10, 11];
  expect(xids.map((xid) => ended.has(xid))).toEqual([true, false, true, false, true, false, false]);
});
