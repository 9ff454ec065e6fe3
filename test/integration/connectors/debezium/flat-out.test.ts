import { expect, test } from "vitest";
import { parseExactly, startDebezium } from "../../../support/debezium.ts";
import { anyKafka, uniqueName } from "../../../support/kafka.ts";
import { startMirror } from "../../../support/mirror.ts";
import { createDatabase } from "../../../support/postgres.ts";
import { rawRecords } from "../../../support/record-comparison.ts";
import { startService } from "../../../support/service.ts";
import { startReceiver } from "../../../support/webhook.ts";

test("flat records equal those of Debezium's ExtractNewRecordState, with and without schemas", async () => {
  const [kafka, source, receiver] = await Promise.all([anyKafka(), createDatabase(), startReceiver()]);
  await source.sql(`create table items (id int primary key, price numeric, day date, at timestamptz, tags text[], body text);
    create table twins (a int, b text); alter table twins replica identity full;
    alter table items alter body set storage external;
    insert into items values (1, 1.10, '2024-01-31', '2024-01-31 10:00:00.5Z', '{p,q}', repeat('x', 9000))`);
  const [prefix, bare] = [uniqueName(), uniqueName()];
  const properties = {
    "topic.prefix": prefix,
    "converter.schemas.enable": "true",
    transforms: "flat",
    "transforms.flat.type": "io.debezium.transforms.ExtractNewRecordState",
    "transforms.flat.delete.tombstone.handling.mode": "rewrite",
  };
  const debezium = await startDebezium(source, { properties });
  const service = await startService({ SYNCFLOW_KAFKA_PARTITIONS: "1" });
  const start = (end: { url: string }, more = {}) =>
    startMirror(service, source, end, { destination: { format: "flat", ...more } });
  const pipelines = [
    await start(kafka, { topic: `${prefix}.{schema}.{table}`, schemas: true }),
    await start(kafka, { topic: `${bare}.{schema}.{table}` }),
    await start(receiver),
  ];
  for (const pipeline of pipelines) await pipeline.settle();
  await debezium.waitFor("its snapshot", () => debezium.records.length > 0);

  await source.sql(`insert into items (id) values (2); update items set price = 2; update items set id = 3 where id = 2;
    delete from items where id = 1; truncate items;
    insert into twins values (1, 'a'); update twins set b = 'b'; delete from twins; insert into twins values (0, 'last')`);
  for (const pipeline of pipelines) await pipeline.settle();
  await debezium.waitFor("the last change", () => debezium.records.some(({ value }) => value?.includes('"last"')));

  const parsed = ({ key, value }) => ({ key: parseExactly(key), value: parseExactly(value) });
  const read = async (stem: string) =>
    [...(await rawRecords(kafka, `${stem}.public.items`)), ...(await rawRecords(kafka, `${stem}.public.twins`))].map(
      parsed,
    );
  // Debezium also publishes the logical messages by which a catch-up marks the log.
  const theirs = debezium.records.filter(({ topic }) => topic.includes(".public.")).map(parsed);
  const payloads = theirs.map(({ key, value }) => ({ key: key?.payload ?? null, value: value.payload }));
  expect(await read(prefix)).toEqual(theirs);
  expect(await read(bare)).toEqual(payloads);
  expect(receiver.accepted).toEqual(payloads.map(({ value }) => value));
  expect((await pipelines[0].status()).warnings).toMatchObject([{ code: "destination.truncate-unsent" }]);
});
