import { expect, test } from "vitest";
import { sharedDashboard } from "../../support/dashboard.ts";
import { anyKafka, uniqueName } from "../../support/kafka.ts";
import { startMirror } from "../../support/mirror.ts";
import { createMysqlDatabase, FLAVORS } from "../../support/mysql.ts";
import { addItems, ITEMS } from "../../support/postgres-pair.ts";
import { createDatabase } from "../../support/postgres.ts";
import { until } from "../../support/until.ts";
import { startReceiver } from "../../support/webhook.ts";

const dashboard = sharedDashboard();
const FEED_TABS = ["Overview", "Changes", "Dead letters", "Manage"];

async function sourceOfItems() {
  const source = await createDatabase();
  await source.sql(ITEMS + addItems(1, 3));
  return source;
}

/** Opens the pipeline's page, once its table streams. */
async function openStreaming(id: string) {
  const opened = await dashboard.open(`/pipelines/${id}`);
  await opened.page.getByRole("row", { name: /items streaming/ }).waitFor();
  const tabs = await opened.page.getByRole("navigation", { name: "Pipeline" }).getByRole("link").allInnerTexts();
  return { ...opened, tabs };
}

test("MySQL is migrated from with a way back, and into without one", async () => {
  const [old, fresh] = [await createMysqlDatabase(FLAVORS[0]), await createMysqlDatabase(FLAVORS[0])];
  await old.sql("create table items (id int auto_increment primary key); insert into items values (1)");
  const from = await startMirror(dashboard.service, old, await createDatabase(), {
    destination: { structure: "full" },
  });
  const into = await startMirror(dashboard.service, await sourceOfItems(), fresh);

  const { page, press, follow, shows } = await openStreaming(from.id);
  await follow("Migration");
  await shows("compared at");
  await shows("Start a reverse pipeline");
  await shows(/^Ready$/);
  await press("Cut over");
  await press("Cut over now");
  await shows("1 of 1 sequence set");

  await follow("SyncFlow");
  await follow(into.id);
  await follow("Migration");
  await press("Verify now");
  await shows(/agreed at .*, in 1 table/);
  expect(await page.getByLabel("Start a reverse pipeline").count()).toBe(0);
  expect(await page.getByRole("region", { name: "Structure" }).count()).toBe(0);
});

test("a webhook has no verify and no cutover, and its resync sends rows again", async () => {
  const receiver = await startReceiver();
  const feed = await startMirror(dashboard.service, await sourceOfItems(), receiver);
  const { page, press, shows, tabs } = await openStreaming(feed.id);
  expect(tabs).toEqual(FEED_TABS);
  await press("Resync");
  await shows("Every row is sent again");
  await press("Request the resync");
  await until("the rows to come again", () => receiver.distinct().length === 6);
  await page.goto(`${page.url()}/migration`);
  await shows("This page is for a pipeline between two databases");
});

test("Kafka has no verify and no cutover at either end, and no copy as a source", async () => {
  const [kafka, prefix] = [await anyKafka(), uniqueName()];
  const feed = await startMirror(dashboard.service, await sourceOfItems(), kafka, {
    destination: { topic: `${prefix}.{table}` },
  });
  await feed.catchUp();
  const topic = `${prefix}.items`;
  const reader = await startMirror(dashboard.service, kafka, await createDatabase(), { source: { topics: [topic] } });

  const writing = await openStreaming(feed.id);
  expect(writing.tabs).toEqual(FEED_TABS);
  await writing.press("Resync all");
  await writing.shows(topic);
  const reading = await openStreaming(reader.id);
  expect(reading.tabs).toEqual(FEED_TABS);
  expect(await reading.page.getByRole("button", { name: "Resync" }).count()).toBe(0);
});
