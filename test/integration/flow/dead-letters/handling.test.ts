import { beforeAll, expect, test } from "vitest";
import { addItems } from "../../../support/postgres-pair.ts";
import { startService } from "../../../support/service.ts";
import { strictMirror } from "./stock.ts";

let service;
beforeAll(async () => void (service = await startService()));

test("one bad row among 50,000 is tried max-attempts times, and the rest go in sets", async () => {
  // A sequence keeps counting through rollbacks.
  const atDestination = `create sequence statements;
    create function tally() returns trigger language plpgsql as $$ begin perform nextval('statements'); return null; end $$;
    create trigger tally before insert on items execute function tally(); alter table items enable always trigger tally`;
  const { destination, pipeline, write } = await strictMirror(service, {
    atDestination,
    definition: { settings: { maxAttempts: 5 } },
  });
  await write(addItems(11, 50_000, "case n when 31337 then -1 else n end"));
  expect(await destination.value("select count(*) from items")).toBe("49999");
  expect(await pipeline.items("/dead-letters")).toMatchObject([
    {
      table: "public.items",
      operation: "insert",
      row: { id: "31337", note: null },
      attempts: 5,
      error: { message: expect.stringContaining("positive") },
    },
  ]);
  expect(Number(await destination.value("select last_value from statements"))).toBeLessThan(100);
});

test("a bad row in the first copy becomes a letter, and the copy ends", async () => {
  const atSource = `${addItems(11, 20, "15 - n")} insert into log values (1), (-1), (1)`;
  const { pipeline, relent, replayAll, expectSame } = await strictMirror(service, { atSource });
  expect(await pipeline.status()).toMatchObject({ phase: "streaming", eventCount: 23, deadLetters: 6 });
  expect((await pipeline.items("/dead-letters"))[0]).toMatchObject({ operation: "snapshot" });
  await relent();
  await replayAll();
  expect(await expectSame()).toMatchObject({ eventCount: 23, deadLetters: 0 });
});

test("letters are replayed and discarded in bulk, by table", async () => {
  const { destination, pipeline, write, relent } = await strictMirror(service, {
    definition: { settings: { maxAttempts: 1 } },
  });
  const count = async (status) => (await pipeline.items(`/dead-letters?status=${status}&limit=1000`)).length;
  await write(`${addItems(11, 220, "-1")} insert into log values (-1), (-2)`);
  await relent();
  await pipeline.call("DELETE", "/dead-letters?table=public.log");
  expect([await count("pending"), await count("discarded")]).toEqual([210, 2]);
  await pipeline.call("POST", "/dead-letters/replay?table=public.items");
  expect([await count("pending"), await count("replayed")]).toEqual([0, 210]);
  expect(await destination.value("select (select count(*) from items) || '+' || (select count(*) from log)")).toBe(
    "220+0",
  );
});

test.each([
  ["pause", "resume"],
  ["stop", "start"],
])("a letter is replayed after %s, and the next run knows it", async (halt, goOn) => {
  const { source, pipeline, write, statuses, relent, expectSame } = await strictMirror(service);
  await write("update items set amount = -1 where id = 1");
  await pipeline.command(halt);
  await source.sql("update items set amount = 2 where id = 1");
  await relent();
  expect(await pipeline.call("POST", "/dead-letters/1/replay")).toMatchObject({ status: "replayed", replayCount: 1 });
  await pipeline.command(goOn);
  await expectSame();
  expect(await statuses()).toEqual(["replayed"]);
});

test("several replays at once write a row once", async () => {
  const { write, relent, replayAll, expectSame } = await strictMirror(service);
  await write("insert into log values (-1), (-1)");
  await relent();
  await Promise.all([replayAll(), replayAll(), replayAll()]);
  await expectSame();
});

test.each([0, 2])(
  "one rejection more than a limit of %i fails the pipeline, and loses nothing",
  async (maxDeadLetters) => {
    const scene = await strictMirror(service, { definition: { settings: { maxDeadLetters } } });
    await scene.write(addItems(11, 10 + maxDeadLetters, "-1"));
    await scene.source.sql("insert into items values (20, 1), (21, -1)");
    expect(await scene.failsWith("destination.too-many-dead-letters")).toMatchObject({ deadLetters: maxDeadLetters });
    expect(await scene.destination.value("select count(*) from items")).toBe("10");
    await scene.relent();
    await scene.replayAll();
    expect(await scene.pipeline.status()).toMatchObject({ status: "FAILED", deadLetters: 0 });
    await scene.pipeline.command("start");
    await scene.expectSame();
  },
);

const DEFERRED = `create function unlucky() returns trigger language plpgsql as
    $$ begin raise check_violation using constraint = 'unlucky', message = 'unlucky'; end $$;
  create constraint trigger unlucky after insert on items initially deferred
    for each row when (new.id = 13) execute function unlucky();
  alter table items enable always trigger unlucky`;

test("a transaction rejected at its commit fails the pipeline, after those before it have arrived", async () => {
  const { source, destination, pipeline, failsWith, expectSame } = await strictMirror(service, {
    atDestination: DEFERRED,
  });
  await pipeline.command("pause");
  for (const id of [11, 12, 13, 14]) await source.sql(addItems(id, id));
  await pipeline.command("resume");
  expect((await failsWith("destination.commit-rejected")).error.message).toContain("unlucky");
  expect(await destination.value("select max(id) from items")).toBe(12);
  await destination.sql("drop trigger unlucky on items");
  await pipeline.command("start");
  expect(await expectSame()).toMatchObject({ eventCount: 14, deadLetters: 0 });
});

test("a replay rejected at its commit stays pending, and its neighbours go through", async () => {
  const { pipeline, write, relent, replayAll } = await strictMirror(service, { atDestination: DEFERRED });
  await write(addItems(12, 14, "-1"));
  await relent();
  await replayAll();
  expect(await pipeline.items("/dead-letters")).toMatchObject([
    { status: "replayed", replayCount: 1 },
    { status: "pending", replayCount: 1, error: { message: "unlucky" } },
    { status: "replayed", replayCount: 1 },
  ]);
});

test("a copy with too many rejected rows leaves examples to read, until the next start", async () => {
  const { pipeline, failsWith, relent, expectSame } = await strictMirror(service, {
    atSource: addItems(11, 500, "-1"),
    definition: { settings: { maxDeadLetters: 150 } },
    start: false,
  });
  await pipeline.command("start");
  expect((await failsWith("destination.too-many-dead-letters")).error.message).toContain("positive");
  const examples = await pipeline.items("/dead-letters");
  expect(examples).toHaveLength(20);
  expect(examples[0]).toMatchObject({ status: "superseded", row: { id: expect.any(String), amount: "-1" } });
  await relent();
  await pipeline.command("start");
  await expectSame();
  expect(await pipeline.items("/dead-letters")).toEqual([]);
});

test("a row that is rejected again and again keeps two letters, in the destination and in the copy", async () => {
  const { destination, write, statuses } = await strictMirror(service);
  for (const amount of [-1, -2, -3, -4]) await write(`update items set amount = ${amount} where id = 1`);
  expect(await statuses()).toEqual(["superseded", "pending"]);
  expect(await destination.value("select count(*) from syncflow.dead_letters")).toBe("2");
});

test.each([
  ["tsvector", "cat", "''hunter2"],
  ["jsonpath", "$.a", "$.hunter2["],
])("a value that %s cannot read is one row's fault", async (type, good, bad) => {
  const { destination, pipeline, write } = await strictMirror(service, {
    atSource: `create table texts (id int primary key, body text); insert into texts values (1, '${good}'), (2, '${bad}')`,
    atDestination: `create table texts (id int primary key, body ${type})`,
  });
  await write(`insert into texts values (3, '${good}'), (4, '${bad}'), (5, '${good}')`);
  expect(await pipeline.items("/dead-letters")).toMatchObject([{ row: { id: "2" } }, { row: { id: "4" } }]);
  expect(await destination.value("select count(*) from texts")).toBe("3");
});
