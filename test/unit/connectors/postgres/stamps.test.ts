import { expect, test } from "vitest";
import { Stamps } from "../../../../src/connectors/postgres/source/wal/stamps.ts";

const OIDS = Array.from({ length: 2000 }, (_, place) => 20_000 + place);

/** A catalog in which the transactions below `next` have ended, and each stamp tells when it was read. */
function catalog() {
  const server = { next: 100, statements: 0, stampsRead: 0 };
  const one = async (_, [oids]) => {
    server.statements++;
    server.stampsRead += oids.length;
    return { snapshot: `${server.next}:${server.next}:`, stamps: oids.map((oid) => `${oid} at ${server.next}`) };
  };
  return { server, stamps: new Stamps({ one }, new Map(OIDS.map((oid) => [oid, ""]))) };
}

test("a few statements serve all relations of a backlog, but not a later transaction", async () => {
  const { server, stamps } = catalog();
  for (const oid of OIDS) expect((await stamps.read(oid, oid % 100)).value).toBe(`${oid} at 100`);
  expect(server.statements).toBeLessThan(40);
  server.next = 101;
  expect((await stamps.read(OIDS[0], 100)).value).toBe(`${OIDS[0]} at 101`);
});

test("live transactions read only the stamps of their own relations", async () => {
  const { server, stamps } = catalog();
  for (const [place, oid] of OIDS.entries()) {
    if (place % 3 === 0) server.next++;
    await stamps.read(oid, server.next - 1);
  }
  expect(server.stampsRead).toBe(OIDS.length);
});
