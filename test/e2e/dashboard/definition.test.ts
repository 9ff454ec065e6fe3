import { expect, test } from "vitest";
import { sharedDashboard } from "../../support/dashboard.ts";
import { postgresPair } from "../../support/postgres-pair.ts";
import { createDatabase } from "../../support/postgres.ts";

const dashboard = sharedDashboard();

test("a pipeline is created, checked, paused, inspected in its history and deleted", async () => {
  const [source, destination] = [await createDatabase(), await createDatabase()];
  await source.sql("create table parcels (id int primary key); insert into parcels values (1)");
  const { page, press, follow, shows, lit } = await dashboard.open();
  await shows("No pipelines yet");

  await follow("New pipeline");
  await page.locator("[name=id]").fill("post");
  await page.getByLabel("Source URL").fill(source.url);
  await page.getByLabel("Destination URL").fill(`${destination.url}_missing`);
  await press("Create and check");
  await shows("Fix the errors");
  expect(await page.getByRole("alert").first().innerText()).toMatch(/^destination\..*Fix:/s);
  expect(await page.getByRole("button", { name: "Start pipeline" }).isDisabled()).toBe(true);
  await page.getByLabel("Destination URL").fill(destination.url);
  await press("Save and check");
  await press("Start pipeline");
  await lit("running.capture.live.streaming");
  await shows("public.parcels");

  for (const [command, state, possible] of [
    ["Pause", "paused", ["Resume", "Stop"]],
    ["Resume", "running", ["Pause", "Stop"]],
    ["Stop", "stopped", ["Start"]],
  ] as const) {
    await press(command);
    await lit(state);
    const enabled = page.getByRole("group", { name: "Commands" }).getByRole("button", { disabled: false });
    await expect.poll(() => enabled.allInnerTexts(), { timeout: 60_000 }).toEqual(possible);
    expect((await dashboard.service.pipeline("post").status()).status).toBe(state.toUpperCase());
  }

  await page.getByRole("radio", { name: /\bPAUSE\b/ }).check();
  await lit("paused");
  await page.keyboard.press("ArrowDown");
  await lit("running.breaker.closed");
  await press("Back to live");
  await lit("stopped");

  await follow("Manage");
  await press("Delete pipeline");
  await shows("No pipelines yet");
});

test("the form does not overwrite an edit that was made after it was opened", async () => {
  const { pipeline } = await postgresPair(dashboard.service, { start: false });
  const { page, press, follow, shows } = await dashboard.open();
  await follow(pipeline.id);
  await follow("Manage");
  await page.getByLabel("Schema in the destination").fill("mine");
  await pipeline.call("PUT", "", { ...pipeline.definition, settings: { batchSize: 7 } });
  await press("Save and check");
  await shows("someone else has edited");
  expect(await pipeline.call("GET")).toMatchObject({ settings: { batchSize: 7 } });
});
