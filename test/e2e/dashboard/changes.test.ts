import type { Page, Route } from "playwright-core";
import { expect, test } from "vitest";
import { sharedDashboard } from "../../support/dashboard.ts";
import { addItems, postgresPair } from "../../support/postgres-pair.ts";
import { createDatabase } from "../../support/postgres.ts";

const dashboard = sharedDashboard();

/** Waits until the list has this many changes, from the row `first` at its top to the row `last`. */
function lists(page: Page, first: number, last: number, count = first - last + 1) {
  const ids = page.locator(".changes tbody .values > div:first-child dd");
  const ends = (all: string[]) => [Number(all[0]), Number(all.at(-1)), all.length];
  return expect.poll(() => ids.allInnerTexts().then(ends)).toEqual([first, last, count]);
}

test("Changes opens with the newest 100, and its place survives tabs, a reload and Back", async () => {
  const { pipeline, write } = await postgresPair(dashboard.service);
  const { page, press, follow } = await dashboard.open(`/pipelines/${pipeline.id}/changes`);
  await lists(page, 10, 1);
  await write(addItems(11, 3010));
  await lists(page, 3010, 2911);
  await write(addItems(3011, 3012));
  await lists(page, 3012, 2913);
  await pipeline.command("stop");
  await page.reload();
  await lists(page, 3012, 2913);

  await page.getByLabel("Table", { exact: true }).selectOption("public.items");
  await page.getByLabel("From").fill("2020-01-01 00:00");
  await lists(page, 3012, 2913);
  await press("Older");
  await lists(page, 2912, 2813);
  await press("Older");
  await lists(page, 2812, 2713);
  await follow("Verify");
  await page.reload();
  await follow("Changes");
  await lists(page, 2812, 2713);
  expect(await page.getByLabel("From").inputValue()).toBe("2020-01-01 00:00:00");
  expect(await page.getByLabel("Table", { exact: true }).inputValue()).toBe("public.items");
  await press("Newer");
  await lists(page, 2912, 2813);
  await page.goBack();
  await lists(page, 2812, 2713);
  await press("Oldest");
  await lists(page, 100, 1);
});

test("a shown time finds its change, and a slow reply does not replace a newer one", async () => {
  const { pipeline, write } = await postgresPair(dashboard.service);
  for (const id of [11, 12, 13]) await write(addItems(id, id));
  const { page } = await dashboard.open(`/pipelines/${pipeline.id}/changes`, { timezoneId: "Asia/Kathmandu" });
  await lists(page, 13, 1);
  const shown = await page.locator("tbody time").nth(1).innerText();

  const held: Route[] = [];
  await page.route(/changes\?(?!.*until=).*since=/, (route) => held.push(route));
  await page.getByLabel("From").fill(shown);
  await expect.poll(() => held.length).toBe(1);
  expect(await page.locator("tbody tr").count()).toBe(0);
  await page.getByLabel("Until").fill(shown);
  await lists(page, 12, 12);
  await held[0].continue();
  await page.waitForResponse(/changes\?.*until/);
  await lists(page, 12, 12);
});

test("a time that is filled in part is marked, and a replay's result goes with its range", async () => {
  const { pipeline } = await postgresPair(dashboard.service);
  const other = await postgresPair(dashboard.service, { start: false });
  const scratch = await createDatabase();
  const { page, press, follow, shows, hides } = await dashboard.open(`/pipelines/${pipeline.id}/changes`);
  const sent: string[] = [];
  page.on("request", (request) => request.method() === "POST" && sent.push(new URL(request.url()).pathname));
  await page.getByLabel("Destination URL").fill(scratch.url);
  for (const label of ["Until", "From"]) {
    await page.getByLabel(label).fill("2026-03-14 09");
    await shows("Give a date and a time");
    expect(await page.getByLabel(label).getAttribute("aria-invalid")).toBe("true");
    await page.getByLabel("Destination URL").press("Enter");
    await page.getByLabel(label).fill("");
  }
  await press("Replay");
  await shows("10 changes written");
  expect(sent).toEqual([`${pipeline.path}/replay/plan`, `${pipeline.path}/replay`]);

  await follow("Verify");
  await follow("Changes");
  await shows("10 changes written");
  await page.reload();
  await shows("10 changes written");
  await page.getByLabel("Until").fill("2020-01-01 00:00");
  await hides("changes written");

  await follow("SyncFlow");
  await follow(other.pipeline.id);
  await follow("Changes");
  await shows("No changes are kept yet");
  expect(await page.getByLabel("Until").inputValue()).toBe("");
  expect(await page.locator(".replay .notice").count()).toBe(0);
});

test("a replay ends beside a picked change, and shows its plan before it touches rows", async () => {
  const { pipeline, write } = await postgresPair(dashboard.service);
  await write(`${addItems(11, 11)} delete from items where id = 2; delete from items where id = 3`);
  await write(addItems(12, 12));
  const scratch = await createDatabase();
  const ids = () => scratch.value("select string_agg(id::text, ' ' order by id) from items");
  const { page, press, shows, hides } = await dashboard.open(`/pipelines/${pipeline.id}/changes`);
  await page.getByRole("radio", { name: "Pick the delete" }).last().check();
  await page.reload();
  await shows("It leaves out all of this change's transaction");
  await page.getByLabel("Destination URL").fill(scratch.url);
  await press("Replay");
  await shows("10 changes written");
  expect(await ids()).toBe("1 2 3 4 5 6 7 8 9 10");
  const url = page.getByLabel("Destination URL");
  const redacted = Object.assign(new URL(scratch.url), { password: "***" }).href;
  expect(await url.inputValue()).toBe(redacted);
  await url.fill(redacted.replace("://", "://other_"));
  await shows("Type the secret in place of ***");
  await url.fill(redacted);

  await scratch.sql("insert into items values (99)");
  await page.getByLabel("End just after it").check();
  await hides("changes written");
  await press("Replay");
  await shows("already holds rows");
  expect(await page.locator(".replay .notice a").count()).toBe(0);
  await page.getByLabel("If a table there holds rows").selectOption("keep");
  await hides("already holds rows");
  await press("Replay");
  await page.getByRole("row", { name: /public.items 13 .*overwritten or deleted/ }).waitFor();
  await page.getByLabel("If a table there holds rows").selectOption("replace");
  await hides("Nothing has been written yet");
  await press("Replay");
  await page.getByRole("row", { name: /public.items 13 Its rows are removed/ }).waitFor();
  expect(await ids()).toBe("1 2 3 4 5 6 7 8 9 10 99");
  await press("Replay and change these rows");
  await shows("13 changes written");
  expect(await ids()).toBe("1 4 5 6 7 8 9 10 11");
});
