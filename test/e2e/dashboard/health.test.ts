import { expect, test } from "vitest";
import { sharedDashboard } from "../../support/dashboard.ts";
import { addItems, ITEMS, postgresPair } from "../../support/postgres-pair.ts";
import { createDatabase } from "../../support/postgres.ts";
import { until } from "../../support/until.ts";

const dashboard = sharedDashboard();
const GREEN = "main .badge.good";

test("a locked table shows what the pipeline waits for, and what to do", async () => {
  const { source, destination, pipeline } = await postgresPair(dashboard.service);
  const { page, follow, shows, hides } = await dashboard.open();
  await page.locator(GREEN).waitFor();
  await destination.sql("begin; lock table items");
  await source.sql(addItems(11, 12));
  await shows(/waiting for a lock on public\.items at the destination/);
  expect(await page.locator(GREEN).count()).toBe(0);
  await follow(pipeline.id);
  await page.getByRole("row", { name: /items waiting/ }).waitFor();
  await shows("Commit or end the session that holds the lock");
  expect(await page.locator(GREEN).count()).toBe(0);
  await destination.sql("commit");
  await hides("waiting for a lock");
  await page
    .getByRole("row", { name: /items streaming/ })
    .locator(".good")
    .waitFor();
});

test("the tables say that they are paused, stopped, suspended or lack rows, and a resync shows its plan", async () => {
  const { source, destination, pipeline } = await postgresPair(dashboard.service, {
    atSource: `${ITEMS} ${addItems(1, 3)} create table notes (id int primary key)`,
    definition: { mappings: [{ table: "public.notes", to: "public.memos" }] },
  });
  const { page, press, follow, shows } = await dashboard.open(`/pipelines/${pipeline.id}`);
  const row = (name: RegExp) => page.getByRole("row", { name });
  for (const [command, word] of [
    ["Pause", "paused"],
    ["Stop", "stopped"],
  ]) {
    await press(command);
    await row(new RegExp(`items ${word}`)).waitFor();
    expect(await page.locator(GREEN).count()).toBe(0);
  }
  await press("Start");
  await row(/items streaming/).waitFor();

  await destination.sql("alter table items add check (amount < 100); drop table memos");
  await source.sql(`${addItems(100, 100)} insert into notes values (1)`);
  await row(/notes suspended/).waitFor();
  await row(/items streaming 1 dead letter/).waitFor();
  await shows("resync this table");
  expect(await page.locator(GREEN).count()).toBe(0);
  await follow("SyncFlow");
  await row(/1 table suspended.*Suspended: public\.notes/).waitFor();

  await follow(pipeline.id);
  await press("Resync all");
  await shows("2 tables in the destination. Rows are overwritten, and those that the source lacks are removed.");
  await page.keyboard.press("Escape");
  expect(await page.locator(":focus").innerText()).toBe("Resync all");
  await row(/notes suspended/)
    .getByRole("button", { name: "Resync" })
    .click();
  await shows("public.memos from public.notes");
  expect(await destination.value("select to_regclass('memos')")).toBe(null);
  await press("Request the resync");
  await row(/notes streaming/).waitFor();
  await until("the new copy", async () => (await destination.value("select count(*) from memos")) === "1");
});

test("the tables of a failed pipeline say so, and its fix leads to the page's own control", async () => {
  const { source, pipeline } = await postgresPair(dashboard.service);
  await pipeline.command("pause");
  const drop =
    "select pg_drop_replication_slot(slot_name) from pg_replication_slots where database = current_database()";
  await until("the slot to be free", async () => (await source.sql(`${drop} and not active`)).length > 0);
  await pipeline.command("resume");
  const { page, follow, shows } = await dashboard.open(`/pipelines/${pipeline.id}/manage`);
  await shows("Ask for a resync");
  await follow("See the tables");
  await page.getByRole("row", { name: /items failed/ }).waitFor();
  expect(await page.locator(GREEN).count()).toBe(0);
});

test("on a phone, a long id or name pushes nothing off the screen", async () => {
  const [source, destination] = [await createDatabase(), await createDatabase()];
  const [id, table] = ["w".repeat(48), "m".repeat(63)];
  await source.sql(`create table ${table} (id serial primary key); insert into ${table} default values`);
  const pipeline = await dashboard.service.create({
    id,
    source: { url: source.url },
    destination: { url: destination.url },
  });
  await pipeline.command("start");
  await pipeline.catchUp();
  const { page, press, follow, shows } = await dashboard.open("/", { viewport: { width: 375, height: 700 } });
  const rightmost = (selector: string) =>
    page.locator(selector).evaluateAll((all) => Math.max(...all.map((each) => each.getBoundingClientRect().right)));
  async function fits(text: string) {
    await shows(text);
    expect(await page.evaluate("document.documentElement.scrollWidth"), text).toBe(375);
    expect(await rightmost("h1, tbody th, .stacked td, summary, dialog *"), text).toBeLessThanOrEqual(375);
  }
  await fits(id);
  await follow(id);
  await fits(table);
  await press("Resync");
  await fits("Rows are overwritten");
  await press("Cancel");
  await follow("Changes");
  await fits(id);
  await follow("Dead letters");
  await fits("No pending dead letters");
  await follow("Verify");
  await press("Verify now");
  await fits("equal");
  await follow("Migration");
  await fits("compared at");
  await follow("Manage");
  await fits("Delete pipeline");
});

test("a copy that does not pass its audit stands out in the list of pipelines", async () => {
  const { destination, pipeline } = await postgresPair(dashboard.service, {
    definition: { audit: { every: "100ms" } },
  });
  await destination.sql("delete from items where id = 3");
  const { page, follow, shows } = await dashboard.open();
  await page
    .getByRole("row", { name: /audit not passed/ })
    .getByText("1 warning")
    .waitFor();
  await follow(pipeline.id);
  await shows("the audit found 1 difference in public.items");
  await follow("SyncFlow");
  await follow("not passed at");
  await shows("The last audit was not passed");
  await shows("the audit found 1 difference in public.items");
});
