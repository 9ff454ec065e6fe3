import { expect, test } from "vitest";
import { openPage } from "../support/browser.ts";
import { openShell } from "../support/cli.ts";
import { startMirror } from "../support/mirror.ts";
import { postgresPair } from "../support/postgres-pair.ts";
import { createDatabase } from "../support/postgres.ts";
import { startService } from "../support/service.ts";
import { until } from "../support/until.ts";

test("a pipeline is created, checked, paused, inspected in its history and deleted", async () => {
  const [source, destination] = [await createDatabase(), await createDatabase()];
  await source.sql("create table parcels (id int primary key); insert into parcels values (1)");
  const service = await startService();
  const { page, press, follow, shows, lit } = await openPage(service.url);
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
    expect((await service.pipeline("post").status()).status).toBe(state.toUpperCase());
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
  const service = await startService();
  const { pipeline } = await postgresPair(service, { start: false });
  const { page, press, follow, shows } = await openPage(service.url);
  await follow(pipeline.id);
  await follow("Manage");
  await page.getByLabel("Schema in the destination").fill("mine");
  await pipeline.call("PUT", "", { ...pipeline.definition, settings: { batchSize: 7 } });
  await press("Save and check");
  await shows("someone else has edited");
  expect(await pipeline.call("GET")).toMatchObject({ settings: { batchSize: 7 } });
});

test("markup in names and values stays text, in dead letters, changes and verify", async () => {
  const [table, column, value] = ["<img src=x onerror=alert(1)>", "<u>note</u>", "</dd><script>alert(2)</script>"];
  const [source, destination, scratch] = [await createDatabase(), await createDatabase(), await createDatabase()];
  const create = `create table "${table}" (id int primary key, "${column}" text)`;
  await source.sql(`${create}; alter table "${table}" replica identity full`);
  await destination.sql(`${create}; alter table "${table}" add constraint small check (id < 2)`);
  const service = await startService();
  const mirror = await startMirror(service, source, destination);
  await mirror.catchUp();
  await source.sql(`insert into "${table}" values (1, 'plain'), (2, $1), (3, $1)`, [value]);
  await source.sql(`update "${table}" set "${column}" = $1 where id = 1`, [value]);
  await mirror.catchUp();

  const { page, press, follow, shows } = await openPage(`${service.url}/pipelines/${mirror.id}`);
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

test("a migration is filtered by time, repaired, copied again, edited and cut over", async () => {
  const [source, destination] = [await createDatabase(), await createDatabase()];
  const create = "create table guests (id serial primary key, name text)";
  await source.sql(`${create}; create table rooms (id int primary key); insert into guests (name) values ('ada')`);
  await destination.sql(create);
  const service = await startService();
  const mirror = await startMirror(service, source, destination);
  await mirror.catchUp();
  const { page, press, follow, shows } = await openPage(`${service.url}/pipelines/${mirror.id}/changes`);
  const names = async () => String(await destination.value("select array_agg(name order by id) from guests"));
  const namesBecome = (wanted: string) => until(`the names ${wanted}`, async () => (await names()) === wanted);

  // The fields take whole seconds, in the browser's zone.
  const next = "select date_trunc('second', now()) + interval '1 s'";
  const border: Date = await source.value(next);
  await source.sql("select pg_sleep_until($1)", [border]);
  await source.sql("insert into guests (name) values ('bob')");
  await mirror.catchUp();
  const local = new Date(+border - border.getTimezoneOffset() * 60_000).toISOString().replace(/(:00)?\.000Z/, "");
  const listed = expect.poll(async () => (await page.locator("tbody").allInnerTexts()).join().match(/ada|bob/g), {
    timeout: 60_000,
  });
  await page.getByLabel("Until").fill(local);
  await listed.toEqual(["ada"]);
  await page.getByLabel("Until").fill("");
  await page.getByLabel("From").fill(local);
  await listed.toEqual(["bob"]);

  await destination.sql("delete from guests where id = 1; drop table rooms");
  await follow("Verify");
  await press("Verify and repair");
  for (const name of [/guests repaired/, /rooms repaired/]) await page.getByRole("row", { name }).waitFor();
  expect(await names()).toBe("ada,bob");

  await destination.sql("update guests set name = 'wrong'");
  await follow("Overview");
  await page.getByRole("row", { name: "guests" }).getByRole("button", { name: "Copy again" }).click();
  await namesBecome("ada,bob");
  await destination.sql("delete from guests");
  await follow("Manage");
  await press("Copy everything again");
  await namesBecome("ada,bob");

  await press("Stop");
  const mappings = [{ table: "public.guests", columns: { name: { transforms: [{ type: "uppercase" }] } } }];
  await page.getByLabel("Mappings").fill(JSON.stringify(mappings));
  await press("Save and check");
  await shows("A start copies these again: public.guests");
  await press("Start pipeline");
  await namesBecome("ADA,BOB");

  await follow("Manage");
  await press("Cut over");
  await shows("Cut over, with 1 sequence");
  expect(await destination.value("insert into guests (name) values ('cy') returning id")).toBe(3);
  expect((await mirror.status()).status).toBe("STOPPED");
  await shows(/^cut over$/);
  await follow("Overview");
  await shows(/Cut over at \d/);
  await press("Start");
  await until("the forced start", async () => (await mirror.status()).cutOver === null);
});

test("a copy that does not pass its audit stands out in the list of pipelines", async () => {
  const service = await startService();
  const { destination, pipeline } = await postgresPair(service, { definition: { audit: { every: "100ms" } } });
  await destination.sql("delete from items where id = 3");
  const { page, follow, shows } = await openPage(service.url);
  await page
    .getByRole("row", { name: /audit not passed/ })
    .getByText("warnings")
    .waitFor();
  await follow(pipeline.id);
  await shows("the audit found 1 difference in public.items");
});

test("the page asks for the token, keeps it, and reconnects after a restart of the node", async () => {
  const service = await startService({ SYNCFLOW_HTTP_TOKEN: "a-long-token-for-tests" });
  const { page, press, shows } = await openPage(service.url);
  await page.getByLabel("Token").fill("wrong");
  await press("Unlock");
  await shows("That token was refused");
  await page.getByLabel("Token").fill("a-long-token-for-tests");
  await page.keyboard.press("Enter");
  await shows("No pipelines yet");
  await page.reload();
  await shows("No pipelines yet");

  await service.stop();
  await shows("SyncFlow does not answer");
  await startService({ ...service.env, SYNCFLOW_HTTP_PORT: new URL(service.url).port });
  await shows(/^live$/);
  await press("Forget token");
  await shows("This node needs a token");

  await page.goto(`${service.url}/new#token=a-long-token-for-tests`);
  await shows(/^live$/);
  expect(page.url()).toBe(`${service.url}/new`);
});

test("the demo's buttons open the breaker, throttle capture and make a dead letter", { timeout: 300_000 }, async () => {
  const demo = (await openShell({ embedded: true })).start(["demo"]);
  const [, url] = await demo.prints(/Open (\S+) to watch/);
  const { press, follow, shows, lit } = await openPage(url);
  await lit("running.capture.live.streaming");

  await press("Take the destination down");
  await lit("running.breaker.open");
  await lit("running.capture.suspended");
  await press("Bring the destination back");
  await lit("running.capture.live.streaming");

  await press("Slow it down");
  await lit("running.backpressure.throttled");
  await press("End the slowdown");
  await lit("running.backpressure.flowing");

  await press("Send a bad row");
  await follow("Dead letters");
  await shows("mispriced lamp");
  await press("Drop the constraint");
  await press("Replay");
  await shows("1 dead letter replayed");
  await shows("No pending dead letters");
});
