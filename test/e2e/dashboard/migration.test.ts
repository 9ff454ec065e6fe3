import { expect, test } from "vitest";
import { openShell } from "../../support/cli.ts";
import { sharedDashboard } from "../../support/dashboard.ts";
import { postgresPair } from "../../support/postgres-pair.ts";
import { createDatabase } from "../../support/postgres.ts";
import { startService } from "../../support/service.ts";
import { until } from "../../support/until.ts";

const dashboard = sharedDashboard();
const serialTable = (name: string) => `create table ${name} (id serial primary key, note text);`;
const GUESTS = `${serialTable("guests")} insert into guests (note) values ('ada');`;

test("a cutover into tables that SyncFlow made is not green, and its result outlasts a restart", async () => {
  const [source, destination] = [await createDatabase(), await createDatabase()];
  const service = await startService();
  const atSource = GUESTS + serialTable("rooms") + serialTable("stays");
  const { pipeline } = await postgresPair(service, { source, destination, atSource });
  const { page, press, follow, shows } = await dashboard.open(`${service.url}/pipelines/${pipeline.id}/migration`);
  await shows(/^Ready$/);
  await press("Cut over");
  await shows("There is no way back");
  await press("Cut over now");
  await follow("Overview");
  await page.getByRole("row", { name: /guests cut over/ }).waitFor();
  await shows(/Cut over at \d/);
  await follow("Migration");
  await shows("0 of 3 sequences set");
  await shows("compared at");
  expect(await page.locator("main .good").count()).toBe(0);

  await service.stop();
  await shows("last seen: cut over");
  const restarted = await startService({ ...service.env, SYNCFLOW_HTTP_PORT: new URL(service.url).port });
  await page.reload();
  await shows("0 of 3 sequences set");
  const shell = await openShell();
  const printed = await shell.run(["cutover", pipeline.id, "--result", "--url", restarted.url]);
  expect(printed.stdout).toContain("Sequences set: 0 of 3.");
  const planned = await shell.run([
    "resync",
    pipeline.id,
    "--dry-run",
    "--tables",
    "r*",
    "--json",
    "--url",
    restarted.url,
  ]);
  expect(JSON.parse(planned.stdout).items).toMatchObject([{ table: "public.rooms", target: "public.rooms" }]);

  await destination.sql("update guests set note = 'written by the application'");
  await follow("Overview");
  await press("Resync all");
  await shows("replaces what the application has written");
  await press("Force the resync");
  await shows("It begins when the pipeline runs");
  await press("Force a start");
  await until("the forced resync", async () => (await destination.value("select min(note) from guests")) === "ada");
  expect(await restarted.pipeline(pipeline.id).call("GET", "/cutover")).toEqual({ cutOver: null, result: null });
});

test("a whole migration shows its stages, and is verified, frozen, reversed and unfrozen", async () => {
  const { source, pipeline } = await postgresPair(dashboard.service, {
    atSource: `${GUESTS} create index by_note on guests (note); grant select on guests to public`,
    definition: { destination: { structure: "full" } },
    start: false,
  });
  const { page, press, follow, shows, hides } = await dashboard.open(`/pipelines/${pipeline.id}/migration`);
  const stage = (text: string) => page.locator("[aria-current=step]", { hasText: text }).waitFor();
  await stage("Structure");
  await shows("The pipeline is not running. Start it.");
  expect(await page.getByRole("button", { name: "Cut over", exact: true }).isDisabled()).toBe(true);
  await page.locator("summary", { hasText: "by_note" }).click();
  await shows(/^CREATE INDEX by_note/);

  await press("Start");
  await stage("Following");
  await shows("The destination has all that SyncFlow carries");
  await press("Pause");
  await shows("The pipeline is not running. Resume it.");
  await stage("Followingnot moving");
  await press("Resume");
  await shows(/^Ready$/);
  await press("Verify now");
  await shows(/agreed at .*, in 1 table/);
  await page.getByLabel("Freeze the source").check();
  await page.getByLabel("Start a reverse pipeline").check();
  await press("Cut over");
  await press("Cut over now");
  await shows("1 of 1 sequence set");
  await shows("point the application at the new database");
  await follow("Manage");
  await follow("lift the freeze");
  await press("Lift the freeze");
  await hides("The source is frozen");
  await until("a write", () => source.sql("insert into guests (id) values (100)"));
  await follow(`${pipeline.id}-back`);
  await page.getByRole("heading", { name: `${pipeline.id}-back` }).waitFor();
});

test("a refused cutover says why in the page's own words, and can be forced", async () => {
  const { source, destination, pipeline } = await postgresPair(dashboard.service, {
    atSource: GUESTS,
    atDestination: serialTable("guests"),
  });
  await source.sql("create index by_note on guests (note)");
  const { page, press, follow, shows, hides } = await dashboard.open(`/pipelines/${pipeline.id}/migration`);
  await shows(/^Ready$/);
  await press("Cut over");
  await press("Cut over now");
  await shows("A forced cutover goes ahead without them");
  expect(await page.getByRole("alert").innerText()).not.toMatch(/--|syncflow /);
  await press("Compare again");
  await hides("pipeline.structure-differs");
  await page.getByLabel("Force the cutover").check();
  await press("Cut over");
  await shows("stay behind in the old database");
  await press("Cut over now");
  await shows("1 of 1 sequence set");
  await shows(/the destination lacks these.*by_note/);

  await follow("delete this pipeline");
  await page.getByLabel("End the migration for good").check();
  await press("Delete pipeline");
  await shows("No pipelines yet");
  expect(await destination.sql("select tablename from pg_tables where schemaname !~ '^(pg_|information_)'")).toEqual([
    { tablename: "guests" },
  ]);
});

test("after a cutover, a repair and a dead letter's replay ask first, and are then forced", async () => {
  const { destination, pipeline } = await postgresPair(dashboard.service, {
    atSource: GUESTS,
    atDestination: serialTable("guests"),
  });
  await pipeline.call("POST", "/cutover", {});
  await destination.sql(
    "update guests set note = 'new'; alter table guests add constraint taken check (note <> 'ada')",
  );
  const note = () => destination.value("select note from guests");
  const { page, press, follow, shows, decline } = await dashboard.open(`/pipelines/${pipeline.id}/verify`);
  expect(await decline(() => press("Verify and repair"))).toContain("undoes what the application has written");
  expect(await pipeline.items("/jobs")).toEqual([]);
  await press("Verify and repair");
  await page.getByRole("row", { name: "public.guests repair failed" }).waitFor();
  await shows(/^cut over$/);

  await destination.sql("alter table guests drop constraint taken");
  await follow("Dead letter #1");
  expect(await decline(() => press("Replay"))).toContain("overwrite what the application may have written");
  expect(await note()).toBe("new");
  await press("Replay");
  await shows("1 dead letter replayed");
  expect(await note()).toBe("ada");
  expect(await pipeline.status()).toMatchObject({ status: "STOPPED", cutOver: expect.any(String) });
});
