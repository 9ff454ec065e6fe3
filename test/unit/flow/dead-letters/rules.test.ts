import { describe, expect, test } from "vitest";
import { asPending } from "../../../../src/domain/dead-letter.ts";
import { FlowError } from "../../../../src/domain/errors.ts";
import { decodeRow, encodeRow, hasAbsent } from "../../../../src/domain/row.ts";
import { DeadLetters } from "../../../../src/flow/dead-letters/dead-letters.ts";
import { SingleRowWriter } from "../../../../src/flow/dead-letters/single-row-writer.ts";

const REJECTION = new FlowError("destination.record-too-large", "a row was rejected", "Mend it.", "the server's words");
const [ID, NAME, NOTE] = ["id", "name", "note"].map((name, place) => ({ id: place + 1, name }));
const ITEMS = { id: "items", mode: "mirror", columns: [ID, NAME, NOTE], key: [0] };
const KEYLESS = { ...ITEMS, id: "keyless", key: [] };
const HISTORY = { ...ITEMS, id: "history", mode: "append" };
const UNREADABLE = {
  table: { schema: "public", name: "items" },
  entry: { position: "p", row: { value: "{" }, problem: REJECTION.problem },
};

/** A row is written as "1 name note". A question mark stands for a value that the change leaves out. */
const rowOf = (text) => text && encodeRow(text.split(" ").map((value) => (value === "?" ? undefined : value)));
const textOf = (row) =>
  row &&
  decodeRow(Buffer.from(row))
    .map((value) => value ?? "?")
    .join(" ");

function change(operation, before, after, target) {
  return {
    table: { target, table: `public.${target.id}` },
    operation,
    before: rowOf(before),
    after: rowOf(after),
    moment: { generation: 1, high: 0, low: 1, atCut: false, committedAt: 0 },
    ordinal: 0,
    count: 1,
    partial: after !== null && hasAbsent(rowOf(after)),
    presenceUnknown: false,
  };
}
const insert = (after, target = ITEMS) => change("insert", null, after, target);
const update = (before, after, target = ITEMS) => change("update", before, after, target);
const remove = (before, target = ITEMS) => change("delete", before, null, target);
const truncate = (target = ITEMS) => change("truncate", null, null, target);

/** Dead letters in memory, and a destination that rejects each change with the value "bad". */
function setUp({ limit = 10, maxAttempts = 3, rejects = (each) => /bad/.test(each.after ?? each.before) } = {}) {
  const saved = new Map();
  const store = {
    pendingDeadLetters: async () => [...saved.values()].filter(({ status }) => status === "pending").map(asPending),
    settledDeadLetters: async () =>
      [...saved.values()]
        .filter(({ status }) => status !== "pending")
        .toReversed()
        .map(({ id }) => ({ id, bytes: 1 })),
    removeDeadLetter: async (id) => void saved.delete(id),
    deadLetter: async (id) => saved.get(id),
    saveDeadLetter: async (deadLetter) => void saved.set(deadLetter.id, deadLetter),
  };
  const [tried, written] = [[], []];
  const path = {
    async tryWrite(each) {
      tried.push(each);
      if (rejects(each)) return REJECTION;
      written.push([each.operation, textOf(each.before), textOf(each.after)]);
      return null;
    },
    latestRow: async (_target, _key, values) => rowOf(`${textOf(values)} old stored`),
    removeRow: async (_target, key) => void written.push(["remove", key]),
  };
  const examples = [];
  const deadLetters = new DeadLetters(store, limit, async (some) => void examples.push(...some));
  const writer = new SingleRowWriter(path, deadLetters, maxAttempts);
  return {
    store,
    examples,
    saved,
    tried,
    written,
    deadLetters,
    writer,
    statuses: () => Array.from(saved.values(), ({ status }) => status),
    write: async (...changes) => {
      for (const each of changes) await writer.write(each);
    },
  };
}

describe("writing one row", () => {
  test("a row becomes a dead letter after max-attempts, with the server's own words", async () => {
    const { write, tried, saved } = setUp();
    await write(insert("1 bad x"));
    expect(tried).toHaveLength(3);
    expect([...saved.values()]).toMatchObject([
      { id: 1, revision: 1, status: "pending", key: "1", attempts: 3, error: { message: "the server's words" } },
    ]);
  });

  test("an attempt that was made already counts", async () => {
    const { writer, tried, saved } = setUp();
    await writer.write(insert("1 bad x"), REJECTION);
    expect([tried.length, saved.get(1).attempts]).toEqual([2, 3]);
  });

  test("a row that is accepted at its last attempt makes no dead letter", async () => {
    let attempts = 0;
    const { write, written, statuses } = setUp({ rejects: () => ++attempts < 3 });
    await write(insert("1 a x"));
    expect([written.length, statuses()]).toEqual([1, []]);
  });

  test("a rejected truncate fails the pipeline", async () => {
    const { write, statuses } = setUp({ rejects: () => true });
    await expect(write(truncate())).rejects.toMatchObject({ code: "destination.truncate-rejected", kind: "fatal" });
    expect(statuses()).toEqual([]);
  });

  test("only a change that meets a pending dead letter must be written alone", async () => {
    const { write, writer } = setUp();
    await write(update("1 a x", "2 bad x"));
    const twoRows = { ...insert("3 a x"), count: 2, after: Buffer.concat([rowOf("3 a x"), rowOf("2 a x")]) };
    for (const each of [insert("1 a x"), remove("2 a x"), twoRows, truncate()]) expect(writer.needs(each)).toBe(true);
    for (const each of [insert("3 a x"), truncate(KEYLESS)]) expect(writer.needs(each)).toBe(false);
  });
});

describe("superseding", () => {
  test("an update takes the values that it lacks from the rejected insert", async () => {
    const { write, written, tried, statuses } = setUp();
    await write(insert("1 bad large"), update(null, "1 good ?"));
    expect([written, statuses()]).toEqual([[["update", null, "1 good large"]], ["superseded"]]);
    expect(tried.at(-1)).toMatchObject({ partial: false, presenceUnknown: true });
  });

  test("a change that is rejected too leaves one dead letter, with the effect of both", async () => {
    const { write, saved, statuses } = setUp();
    await write(update("1 a x", "2 bad x"), update("2 bad x", "3 bad ?"));
    expect(statuses()).toEqual(["superseded", "pending"]);
    expect(saved.get(2)).toMatchObject({ formerKey: "1", key: "3", after: "3\tbad\tx\n" });
  });

  test("a delete after a rejected key change removes the row under its old key", async () => {
    const { write, written, statuses } = setUp();
    await write(update("1 a x", "2 bad x"), remove("2 ? ?"));
    expect([written, statuses()]).toEqual([[["delete", "1 a x", null]], ["superseded"]]);
  });

  test("a new row with the old key of a rejected key change is safe from its replay", async () => {
    const { write, saved } = setUp();
    await write(update("1 ? ?", "2 bad ?"), insert("1 new y"));
    expect(saved.get(1)).toMatchObject({ status: "pending", before: null, formerKey: null, key: "2" });
    expect(textOf(saved.get(1).after)).toBe("2 bad stored");
  });

  test("a row that a rejected delete left behind makes way for one that moves to its key", async () => {
    const { write, written, statuses } = setUp();
    await write(remove("1 bad x"), update("2 a x", "1 a x"));
    expect(written).toEqual([
      ["remove", "1"],
      ["update", "2 a x", "1 a x"],
    ]);
    expect(statuses()).toEqual(["superseded"]);
  });

  test("without a key, deleting a rejected row writes nothing, and updating it inserts it", async () => {
    const { write, written, statuses } = setUp();
    await write(insert("1 bad x", KEYLESS), insert("1 bad x", KEYLESS), remove("1 bad x", KEYLESS));
    expect([written, statuses()]).toEqual([[], ["superseded", "pending"]]);
    await write(update("1 bad x", "1 good x", KEYLESS));
    expect([written, statuses()]).toEqual([[["insert", null, "1 good x"]], ["superseded", "superseded"]]);
  });

  test("without a key, a rejected delete waits until a truncate", async () => {
    const { write, statuses } = setUp({ rejects: ({ operation }) => operation === "delete" });
    await write(remove("1 a x", KEYLESS), update("1 a x", "1 b x", KEYLESS));
    expect(statuses()).toEqual(["pending"]);
    await write(truncate(KEYLESS));
    expect(statuses()).toEqual(["superseded"]);
  });

  test("a truncate supersedes the dead letters of its own table only", async () => {
    const { write, statuses } = setUp();
    await write(insert("1 bad x"), insert("1 bad x", KEYLESS), insert("2 bad x"), truncate());
    expect(statuses()).toEqual(["superseded", "pending", "superseded"]);
  });

  test("nothing supersedes a row of history or an unreadable record", async () => {
    const { write, deadLetters, statuses } = setUp();
    await deadLetters.addUnreadable(UNREADABLE);
    await write(insert("1 bad x", HISTORY), insert("1 good x", HISTORY));
    for (const { tableId } of deadLetters.pending.all()) await deadLetters.supersedeTable(tableId);
    expect(statuses()).toEqual(["pending", "pending"]);
  });
});

describe("after a schema change", () => {
  test("a dead letter is found by the table's new key", async () => {
    const { write, writer, deadLetters, statuses } = setUp();
    await write(insert("1 bad x"));
    const target = { ...ITEMS, columns: [NOTE, NAME, ID, { id: 4, name: "region", fill: "eu" }], key: [2, 3] };
    await deadLetters.rekey(target);
    expect(writer.needs(insert("x good 1 us", target))).toBe(false);
    await write(update(null, "x good 1 eu", target));
    expect(statuses()).toEqual(["superseded"]);
  });

  test("a dead letter whose key is spelled as before is not saved again", async () => {
    const { write, deadLetters } = setUp();
    await write(insert("1 bad x"));
    await deadLetters.rekey({ ...ITEMS, columns: [NAME, ID], key: [1] });
    expect(deadLetters.revision).toBe(1);
  });
});

describe("the limit", () => {
  const TOO_MANY = { code: "destination.too-many-dead-letters", kind: "fatal" };

  test.each([0, 2])("one dead letter more than %i fails the pipeline, whatever its kind", async (limit) => {
    const { write, deadLetters, saved } = setUp({ limit });
    for (let id = 1; id <= limit; id++) await write(insert(`${id} bad x`));
    await expect(write(insert("9 bad x"))).rejects.toMatchObject(TOO_MANY);
    await expect(deadLetters.addUnreadable(UNREADABLE)).rejects.toMatchObject(TOO_MANY);
    expect(saved.size).toBe(limit);
  });

  test("only pending dead letters count", async () => {
    const { write, statuses } = setUp({ limit: 1 });
    await write(insert("1 bad x"), update(null, "1 bad y"));
    expect(statuses()).toEqual(["superseded", "pending"]);
  });
});

describe("bounds", () => {
  test("a row that is rejected again and again keeps two dead letters", async () => {
    const { write, saved } = setUp();
    for (let count = 0; count < 30; count++) await write(update(null, `1 bad ${count}`));
    expect([...saved.values()]).toMatchObject([
      { id: 29, status: "superseded" },
      { id: 30, status: "pending" },
    ]);
  });

  test("the oldest settled dead letters make room, and no pending one does", async () => {
    const { write, saved } = setUp();
    await write(insert("0 bad x"));
    for (let id = 1; id <= 1500; id++) await write(insert(`${id} bad x`), remove(`${id} ? ?`));
    expect(saved.size).toBeLessThanOrEqual(1101);
    expect([saved.has(1), saved.has(2), saved.has(1501)]).toEqual([true, false, true]);
  });

  test("a long row without a key is found by its digest", async () => {
    const { write, deadLetters, statuses } = setUp();
    const row = `1 bad ${"x".repeat(5000)}`;
    await write(insert(row, KEYLESS));
    expect(deadLetters.pending.all()[0].key.length).toBeLessThan(50);
    await write(remove(row, KEYLESS));
    expect(statuses()).toEqual(["superseded"]);
  });

  test("a flood is named before its commit, and its further rows are tried once", async () => {
    const { write, deadLetters, saved, examples } = setUp({ limit: 200 });
    for (let id = 1; id <= 101; id++) await write(insert(`${id} bad x`));
    expect([saved.get(100).attempts, saved.get(101).attempts]).toEqual([3, 1]);
    expect(deadLetters.floodWarnings()).toMatchObject([{ code: "destination.rows-rejected", table: "public.items" }]);
    expect(examples).toHaveLength(20);
    expect(examples[0]).toMatchObject({ id: 1, revision: 0, status: "superseded" });
    deadLetters.takeTallies();
    expect(deadLetters.floodWarnings()).toEqual([]);
  });
});

describe("a transaction's marks", () => {
  test("a new run finds the pending dead letters, and goes on with their ids and revisions", async () => {
    const { write, store, saved } = setUp();
    await write(insert("1 bad x"), insert("2 bad x"), remove("1 ? ?"));
    const next = new DeadLetters(store, 10);
    await next.refresh({ id: 2, revision: 3 });
    await next.add(insert("3 bad x"), REJECTION, 1);
    expect(next.pending.all().map(({ id }) => id)).toEqual([2, 3]);
    expect(saved.get(3).revision).toBe(4);
  });

  test("after a rollback, what the transaction superseded is pending again", async () => {
    const { write, writer, deadLetters, saved } = setUp();
    await write(insert("1 bad x"));
    const committed = saved.get(1);
    await write(remove("1 ? ?"));
    saved.set(1, committed);
    await deadLetters.refresh({ id: 1, revision: 1 });
    expect(writer.needs(remove("1 ? ?"))).toBe(true);
  });
});

test("a dead letter is pending as soon as the revision counts it, since a batch may be folded while it is stored", async () => {
  const { store, deadLetters, write } = setUp();
  const seen = [];
  store.saveDeadLetter = async () => void seen.push([deadLetters.revision, deadLetters.pending.concerns(remove("1"))]);
  await write(insert("1 bad note"));
  expect(seen).toEqual([[1, true]]);
});
