import { expect, test } from "vitest";
import { sharedDashboard } from "../../support/dashboard.ts";
import { startMirror } from "../../support/mirror.ts";
import { addItems, ITEMS, postgresPair } from "../../support/postgres-pair.ts";
import { createDatabase } from "../../support/postgres.ts";

const dashboard = sharedDashboard();
const ONLY_POSITIVE = `${ITEMS} alter table items add constraint positive check (amount > 0)`;

test("Dead letters follows a row that is rejected twice", async () => {
  const { pipeline, write } = await postgresPair(dashboard.service, { atDestination: ONLY_POSITIVE });
  await write(addItems(11, 11, "-1"));
  const { page, press, shows, hides } = await dashboard.open(`/pipelines/${pipeline.id}/dead-letters`);
  const letter = (id: number) => page.getByRole("article", { name: `Dead letter ${id}` });
  await press("Replay");
  await shows("1 dead letter rejected again");
  await write("update items set amount = -2 where id = 11");
  await letter(2).waitFor();
  expect(await letter(1).count()).toBe(0);
  await hides("rejected again");
  await page.getByLabel("Status").selectOption("any");
  await letter(1).getByText("superseded").waitFor();
});

test("among 121 dead letters, a result is in view, and a link opens its letter", async () => {
  const { pipeline, write } = await postgresPair(dashboard.service, { atDestination: ONLY_POSITIVE });
  await write(addItems(11, 131, "-n"));
  const { page, press, follow, shows } = await dashboard.open(`/pipelines/${pipeline.id}/dead-letters`);
  const letter = (id: number) => page.getByRole("article", { name: `Dead letter ${id}`, exact: true });
  await letter(30).getByRole("button", { name: "Replay" }).click();
  const box = (await page.getByText("1 dead letter rejected again").boundingBox())!;
  expect([box.y >= 0, box.y + box.height <= page.viewportSize()!.height]).toEqual([true, true]);

  await press("Next page");
  await letter(51).waitFor();
  await press("Next page");
  await letter(121).waitFor();
  await page.reload();
  await press("Previous page");
  await letter(51).waitFor();
  expect(await page.getByRole("article").count()).toBe(50);

  await follow("Verify");
  await press("Verify now");
  await shows("The first 100 of 121 rows");
  const link = page.getByRole("link", { name: /^dead letter #([6-9]\d|1\d\d)$/ }).first();
  const id = Number((await link.innerText()).split("#")[1]);
  await link.click();
  await letter(id).waitFor();
  expect(await page.getByRole("article").count()).toBe(1);
});

test("Verify drops a refusal whose cause is mended, shows progress, and says why a repair failed", async () => {
  const { destination, pipeline } = await postgresPair(dashboard.service);
  await destination.sql("delete from items where id = 3; alter table items add constraint not_three check (id <> 3)");
  await pipeline.command("stop");
  const { page, press, follow, shows, hides } = await dashboard.open(`/pipelines/${pipeline.id}/verify`);
  await press("Verify now");
  await shows("cannot be verified");
  await press("Start");
  await hides("cannot be verified");

  await pipeline.catchUp();
  // The lock keeps the job running until its progress has been seen.
  await destination.sql("begin; lock table items in share mode");
  await press("Verify and repair");
  await page.getByRole("progressbar").waitFor();
  await destination.sql("commit");
  await page.getByRole("row", { name: "public.items repair failed" }).waitFor();
  await shows(/violates check constraint "not_three"/);
  await page.reload();
  await shows(/Verified at \d\d:\d\d:\d\d.*1 could not be repaired/);
  await follow("Dead letter #1");
  await page.getByRole("article", { name: "Dead letter 1" }).getByText("pending").waitFor();

  await destination.sql("drop table items");
  await follow("Verify");
  await press("Verify and repair");
  await page.getByRole("row", { name: "public.items repaired" }).waitFor();
  expect(await destination.value("select count(*) from items")).toBe("10");
});

test("the inspector's arrow keys step through each of 130 events, and stop at both ends", async () => {
  const { pipeline } = await postgresPair(dashboard.service, { start: false });
  for (let batchSize = 1; batchSize <= 130; batchSize++)
    await pipeline.call("PUT", "", { ...pipeline.definition, settings: { batchSize } });
  const sequences: number[] = (await pipeline.items("/history")).map(({ sequence }) => sequence);
  expect(sequences.length).toBeGreaterThanOrEqual(130);
  const { page } = await dashboard.open(`/pipelines/${pipeline.id}`);
  const events = page.getByRole("group", { name: "Stored events" }).getByRole("radio");
  const picked = () =>
    page.evaluate(() => Number(document.querySelector<HTMLInputElement>("[name=event]:checked")!.value));
  await events.first().check();
  await page.keyboard.press("ArrowUp");
  for (const sequence of sequences.toReversed()) {
    expect(await picked()).toBe(sequence);
    if (sequence === 50) await events.nth(sequences.length - 1).waitFor();
    await page.keyboard.press("ArrowDown");
  }
  expect(await picked()).toBe(sequences[0]);
});

test("markup in names and values stays text, in dead letters, changes and verify", async () => {
  const [table, column, value] = ["<img src=x onerror=alert(1)>", "<u>note</u>", "</dd><script>alert(2)</script>"];
  const [source, destination, scratch] = [await createDatabase(), await createDatabase(), await createDatabase()];
  const create = `create table "${table}" (id int primary key, "${column}" text)`;
  await source.sql(`${create}; alter table "${table}" replica identity full`);
  await destination.sql(`${create}; alter table "${table}" add constraint small check (id < 2)`);
  const mirror = await startMirror(dashboard.service, source, destination);
  await mirror.catchUp();
  await source.sql(`insert into "${table}" values (1, 'plain'), (2, $1), (3, $1)`, [value]);
  await source.sql(`update "${table}" set "${column}" = $1 where id = 1`, [value]);
  await mirror.catchUp();

  const { page, press, follow, shows } = await dashboard.open(`/pipelines/${mirror.id}`);
  async function showsAsText(...texts: string[]) {
    for (const text of texts) await shows(text);
    expect(await page.locator("main :is(img, u, script)").count()).toBe(0);
  }
  await showsAsText(table);

  await follow("Changes");
  await showsAsText(table, column, `plain → ${value}`);
  await page.getByLabel("Destination URL").fill(scratch.url);
  await press("Replay");
  await shows("4 changes written");
  expect(await scratch.value(`select count(*) from "${table}"`)).toBe("3");

  await follow("Verify");
  await press("Verify now");
  await showsAsText(table, "differs");

  await follow("Dead letters");
  await showsAsText(table, column, value);
  await press("Replay all");
  await shows("2 dead letters rejected again");
  await shows("1 replay");
  await page.getByRole("button", { name: "Discard", exact: true }).last().click();
  await shows("1 dead letter discarded");
  expect(await mirror.items("/dead-letters")).toMatchObject([{ status: "pending" }, { status: "discarded" }]);
});
