import { expect, test } from "vitest";
import { sharedDashboard } from "../../support/dashboard.ts";
import { addItems, ITEMS, postgresPair } from "../../support/postgres-pair.ts";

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
  await press("Verify and repair");
  await page.getByRole("progressbar").waitFor();
  await page.getByRole("row", { name: "public.items repair failed" }).waitFor();
  await shows(/violates check constraint "not_three"/);
  await page.reload();
  await shows(/Verified at \d\d:\d\d:\d\d.*1 could not be repaired/);
  await follow("Dead letter #1");
  await page.getByRole("article", { name: "Dead letter 1" }).getByText("pending").waitFor();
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
