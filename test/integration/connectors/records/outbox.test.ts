import { jetstreamManager } from "@nats-io/jetstream";
import { connect } from "@nats-io/transport-node";
import { beforeAll, expect, test } from "vitest";
import { parseAddress } from "../../../../src/connectors/jetstream/address.ts";
import { cleanUp } from "../../../support/cleanup.ts";
import { uniqueName } from "../../../support/kafka.ts";
import { createMirror, startMirror } from "../../../support/mirror.ts";
import { createMysqlDatabase } from "../../../support/mysql.ts";
import { natsUrl } from "../../../support/nats.ts";
import { createDatabase } from "../../../support/postgres.ts";
import { spawnService, startService } from "../../../support/service.ts";
import { startReceiver } from "../../../support/webhook.ts";

const COLUMNS = "aggregatetype text, aggregateid text, type text";
const OUTBOX = { table: "public.outbox", mode: "outbox" };

let service: Awaited<ReturnType<typeof startService>>;
beforeAll(async () => void (service = await startService()));

async function outboxTo(destination, setUp: string, more: Record<string, object> = {}, node = service) {
  const source = await createDatabase();
  await source.sql(setUp);
  const pipeline = await startMirror(node, source, destination, { mappings: [OUTBOX], ...more });
  await pipeline.settle();
  return { source, pipeline };
}

const idsOf = ({ accepted }) => accepted.map(({ id }) => id).join();

test("a webhook gets each inserted row once, mapped and digit for digit, beside another table's records", async () => {
  const receiver = await startReceiver();
  const { source, pipeline } = await outboxTo(
    receiver,
    `create table outbox (id int primary key, ${COLUMNS}, payload json); create table items (id int primary key);
     insert into outbox values (1, 'order', '7', 'old', '{}')`,
    {
      mappings: [{ ...OUTBOX, where: [{ column: "id", op: "ne", value: 4 }] }],
      rules: [{ columns: ["type"], transforms: [{ type: "uppercase" }] }],
    },
  );
  const payload = String.raw`{"n":  9007199254740993.10, "s": "a\tb"}`;
  await source.sql(`insert into outbox values (2, 'a"b', '7', 'new', '${payload}'), (3, null, null, null, null), (4, '', '', '', '1');
    update outbox set id = id + 10; delete from outbox where id > 11; insert into items values (1)`);
  await pipeline.settle();
  await pipeline.call("POST", "/resync", { tables: ["public.outbox"] }, 202);
  await pipeline.settle();

  expect(receiver.offered.map(({ body }) => body).join()).toContain(
    String.raw`{"id":"2","route":"a\"b","key":"7","type":"NEW","payload":${payload}}`,
  );
  expect(receiver.accepted).toMatchObject([
    { id: "1", route: "order", key: "7", type: "OLD", payload: {} },
    { id: "2" },
    { id: "3", route: null, key: null, type: null, payload: null },
    { op: "c", after: { id: 1 } },
    { id: "11", type: "OLD" },
  ]);
  const other = await startReceiver();
  await pipeline.call("POST", "/replay", { destination: { url: other.url }, tables: ["public.outbox"] });
  expect(idsOf(other)).toBe("1,2,3,11");
  const database = await createDatabase();
  await pipeline.call("POST", "/replay", { destination: { url: database.url }, tables: ["public.outbox"] });
  expect(await database.value("select string_agg(id::text, ',' order by id) from outbox")).toBe("1,2,3,11");
});

test("a partitioned outbox without a key keeps its identity, and its upkeep neither loses nor repeats an event", async () => {
  const receiver = await startReceiver();
  const add = (id: number) => `insert into outbox values (${id}, 'r', 'k', 't', 'not JSON');`;
  const partition = (from: number) =>
    `create table from_${from} partition of outbox for values from (${from}) to (${from + 10});`;
  const { source, pipeline } = await outboxTo(
    receiver,
    `create table outbox (id int, ${COLUMNS}, payload text) partition by range (id); ${partition(0)} ${partition(10)} ${add(1)} ${add(11)}`,
  );
  await pipeline.backlog(() =>
    source.sql(`${partition(20)} ${add(21)} ${add(22)} delete from outbox where id = 21; update outbox set type = 'u'`),
  );
  await pipeline.settle();
  await source.sql(`truncate from_0; ${add(2)}`);
  await pipeline.settle();
  await source.sql(`drop table from_10; alter table outbox alter type type varchar(9); ${add(23)} delete from from_0`);
  await pipeline.settle();

  expect(idsOf(receiver)).toBe("1,11,21,22,2,23");
  expect(receiver.accepted[0].payload).toBe("not JSON");
  expect(await source.value("select count(*) from pg_class where relreplident = 'f'")).toBe("0");
  expect(await pipeline.status()).toMatchObject({ warnings: [] });
});

test("a missing column is refused, and an edit after a drop and a rename loses no event", async () => {
  const receiver = await startReceiver();
  const { source, pipeline } = await outboxTo(
    receiver,
    `create table outbox (id int, ${COLUMNS}, payload jsonb); create publication own for table outbox with (publish = 'insert');
     insert into outbox values (1)`,
    { source: { publication: "own" } },
  );
  const wrong = await createMirror(service, source, receiver, {
    mappings: [{ ...OUTBOX, outbox: { key: "aggregateId" } }],
  });
  expect((await wrong.call("POST", "/check")).findings).toMatchObject([
    { code: "pipeline.mapping-missing-column", fix: expect.stringContaining("outbox: { key: aggregateid }") },
  ]);

  await source.sql(`insert into outbox (id, payload) values (2, '2'); alter table outbox drop type;
    insert into outbox (id, payload) values (3, '3'); alter table outbox rename payload to body;
    insert into outbox (id, body) values (4, '4'); delete from outbox where id > 1`);
  expect(await pipeline.failure()).toMatchObject({ code: "pipeline.mapping-missing-column" });
  await pipeline.command("stop");
  await pipeline.call("PUT", "", {
    ...pipeline.definition,
    mappings: [{ ...OUTBOX, outbox: { type: null, payload: "body" } }],
  });
  await pipeline.command("start");
  await pipeline.settle();
  expect(receiver.accepted.map(({ payload }) => payload)).toEqual([null, 2, 3, 4]);
});

test("a renamed column has a warning until a column has the name, and that one is then used", async () => {
  const receiver = await startReceiver();
  const { source, pipeline } = await outboxTo(receiver, `create table outbox (id int, ${COLUMNS}, payload jsonb)`);
  await source.sql("alter table outbox rename payload to old; insert into outbox (id, old) values (1, '1')");
  await pipeline.settle();
  expect((await pipeline.status()).warnings).toMatchObject([
    { code: "pipeline.outbox-column-renamed", fix: expect.stringContaining("outbox: { payload: old }") },
  ]);
  await source.sql("alter table outbox add payload jsonb; insert into outbox (id, payload) values (2, '2')");
  await pipeline.settle();
  expect(receiver.accepted.map(({ payload }) => payload)).toEqual([1, 2]);
  expect(await pipeline.status()).toMatchObject({ warnings: [] });
});

test("a crash repeats events under their ids, and nothing supersedes a rejected one", async () => {
  const [receiver, node] = await Promise.all([startReceiver(), spawnService()]);
  const setUp = `create table outbox (id int primary key, ${COLUMNS}, payload jsonb)`;
  const { source, pipeline } = await outboxTo(receiver, setUp, {}, node);
  receiver.answer = () => node.kill().then(() => 204);
  await source.sql("insert into outbox select generate_series(1, 3); delete from outbox");
  await node.exited();
  receiver.answer = ({ events }) => (events.some(({ type }) => type === "bad") ? 400 : 204);
  await source.sql("insert into outbox (id, type) values (4, 'bad'); truncate outbox; insert into outbox values (4)");
  await node.start();
  await pipeline.catchUp();
  await pipeline.call("POST", "/resync", {}, 202);
  await pipeline.catchUp();
  receiver.answer = () => 204;
  await pipeline.call("POST", "/dead-letters/replay");
  expect(idsOf(receiver)).toBe("1,2,3,1,2,3,4,4,4");
  expect(receiver.accepted.at(-1)).toMatchObject({ type: "bad" });
});

test("NATS gets events of two outboxes in one stream, for routes that come later too", async () => {
  const [stem, nats] = [uniqueName(), await connect(parseAddress(natsUrl()).options)];
  cleanUp(() => nats.close());
  const { streams } = await jetstreamManager(nats);
  const { source, pipeline } = await outboxTo(
    { url: natsUrl() },
    `create table outbox (id int primary key, ${COLUMNS}, payload bytea); create table second (like outbox);
     insert into outbox values (1, 'order', '7', 'placed', '\\x00ff')`,
    { destination: { topic: `${stem}.{route}` }, mappings: [OUTBOX, { ...OUTBOX, table: "public.second" }] },
  );
  cleanUp(() => streams.delete(stem));
  await source.sql(String.raw`insert into second table outbox;
    insert into outbox (id, aggregatetype, aggregateid) values (2, 'a.b c..>', null), (3, '', null), (4, 'x', E'a\nb')`);
  await pipeline.catchUp();
  await pipeline.call("POST", "/resync", {}, 202);
  await pipeline.catchUp();

  expect((await streams.info(stem)).state.messages).toBe(3);
  const messages = await Promise.all([1, 2, 3].map((seq) => streams.getMessage(stem, { seq })));
  const first = [`${stem}.order`, "00ff", "1", "7", "placed", ""];
  expect(
    messages
      .map((message) => [
        message!.subject,
        Buffer.from(message!.data).toString("hex"),
        ...["id", "key", "type", "syncflow.route"].map((name) => message!.header.get(name)),
      ])
      .toSorted((a, b) => a[2].localeCompare(b[2])),
  ).toEqual([first, first, [`${stem}.a.b_c._._`, "", "2", "", "", "a.b c..>"]]);
  expect((await pipeline.items("/dead-letters")).slice(0, 2)).toMatchObject(
    ["3", "4"].map((id) => ({ row: { id }, status: "pending", error: { code: "destination.event-invalid" } })),
  );
});

test("a MariaDB outbox is cleaned up by its partitions without a repeat or a warning", async () => {
  const [source, receiver] = await Promise.all([createMysqlDatabase("mariadb"), startReceiver()]);
  await source.sql(`create table outbox (id binary(1), n int, ${COLUMNS}, payload json) partition by range (n)
      (partition a values less than (2), partition b values less than (3), partition c values less than (9));
    insert into outbox (id, n, payload) select seq, seq, '{"n": 1}' from seq_1_to_3`);
  const pipeline = await startMirror(service, source, receiver, {
    mappings: [{ table: `${source.name}.outbox`, mode: "outbox" }],
  });
  await pipeline.settle();
  await source.sql(`alter table outbox truncate partition a; alter table outbox drop partition a, b;
    alter table outbox add partition (partition d values less than (20)); insert into outbox (id, n) values ('4', 14)`);
  await pipeline.settle();
  expect(idsOf(receiver)).toBe(["1", "2", "3", "4"].map(btoa).join());
  expect(receiver.accepted[0].payload).toEqual({ n: 1 });
  expect(await pipeline.status()).toMatchObject({ warnings: [] });
});
