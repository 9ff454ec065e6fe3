import { expect, test } from "vitest";
import { sharedDashboard } from "../../support/dashboard.ts";
import { openEditor } from "../../support/editor.ts";
import { postgresPair } from "../../support/postgres-pair.ts";
import { createDatabase } from "../../support/postgres.ts";

const dashboard = sharedDashboard();
const PEOPLE =
  "create table people (id int primary key, card text, mail text); insert into people values (1, '4111', 'a@b');";
const masked = { transforms: [{ type: "mask" }] };

function withPassword(url: string, password: string) {
  return Object.assign(new URL(url), { password }).href;
}

test("a pipeline is created, checked, paused, inspected in its history and deleted", async () => {
  const [source, destination] = [await createDatabase(), await createDatabase()];
  await source.sql("create table parcels (id int primary key); insert into parcels values (1)");
  const { page, press, follow, shows, lit } = await dashboard.open();
  await shows("No pipelines yet");

  await follow("New pipeline");
  await page.getByRole("radio", { name: "Report" }).check();
  await page.getByLabel("Id", { exact: true }).fill("post");
  await page.getByLabel("Source URL").fill(source.url);
  await page.getByLabel("Destination URL").fill(`${destination.url}_missing`);
  await press("Check both ends");
  await shows("The check failed");
  expect(await page.getByRole("alert").first().innerText()).toMatch(/^destination\..*Fix:/s);
  expect(await page.getByRole("button", { name: "Create and start" }).count()).toBe(0);
  await page.getByLabel("Destination URL").fill(destination.url);
  await press("Check both ends");
  await press("Create and start");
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
    await expect.poll(() => enabled.allInnerTexts()).toEqual(possible);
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

test("a choice that is changed after a save is the one that runs, and a loss of rows is shown first", async () => {
  const [source, destination] = [await createDatabase(), await createDatabase()];
  await source.sql(PEOPLE);
  await destination.sql(PEOPLE.replace("(1,", "(7,"));
  const { begin, field, check, press, shows, hides, follow, mistakeAt, decline, result } = await openEditor(dashboard);
  const existing = "If a table there holds rows";
  await begin("Report", "kept", source.url, destination.url);
  await check("The check failed");
  expect(await mistakeAt(existing)).toContain("already holds rows");
  await field(existing).selectOption("Replace them");
  await hides("The check failed");
  await check();
  expect(await result.innerText()).toContain("The rows that are there now are removed: public.people");
  await press("Create only");
  await shows("is stopped");

  await field(existing).selectOption("Keep them");
  await check();
  await shows("overwritten where the source has the same key");
  await press("Save");
  await shows("is stopped");
  expect(await field(existing).inputValue()).toBe("keep");
  await follow("kept");
  expect(await decline(() => press("Start"))).toMatch(/overwritten.*public\.people/);
  const pipeline = dashboard.service.pipeline("kept");
  expect(await pipeline.eventTypes()).not.toContain("START");
  await press("Start");
  await pipeline.reaches({ status: "RUNNING" });
  await pipeline.catchUp();
  expect(await destination.value("select array_agg(id order by id) from people")).toEqual([1, 7]);
});

test("a second editor is told, keeps what they typed, and undoes nothing of the first's", async () => {
  const { pipeline } = await postgresPair(dashboard.service, { atSource: PEOPLE, start: false });
  const [first, second] = [await openEditor(dashboard, pipeline.id), await openEditor(dashboard, pipeline.id)];
  // The second page hears of nothing until its save is refused.
  await second.field("Schema in the destination").fill("mine");
  await second.page.evaluate(() => Object.defineProperty(document, "hidden", { value: true }));
  await second.check();
  await first.press("Columns of public.people");
  await first.way("card", "Mask").check();
  await first.check();
  await first.press("Save");
  await first.shows("is stopped");

  await second.press("Save");
  await second.shows("Someone else has edited");
  expect(await second.field("Schema in the destination").inputValue()).toBe("mine");
  expect((await pipeline.call("GET")).destination.schema).toBeUndefined();
  await second.press("Combine mine with theirs");
  await second.shows("card masked");
  await second.check();
  await second.press("Save");
  await second.shows("is stopped");
  expect(await pipeline.call("GET")).toMatchObject({
    destination: { schema: "mine" },
    mappings: [{ columns: { card: masked } }],
  });
  // A page without changes of its own follows the edit.
  await expect.poll(() => first.field("Schema in the destination").inputValue()).toBe("mine");
});

test("a check goes with its draft, and a start or leaving asks about unsaved changes", async () => {
  const { pipeline, destination } = await postgresPair(dashboard.service, { atSource: PEOPLE, start: false });
  const { page, way, check, press, follow, hides, shows, decline } = await openEditor(dashboard, pipeline.id);
  await follow("Overview");
  await follow("Manage");
  await check();
  await press("Columns of public.people");
  await way("card", "Mask").check();
  await hides("The check passed");
  await check();
  await shows("Nothing is saved yet");

  for (const act of [() => press("Start"), () => follow("Verify"), () => page.evaluate(() => history.back())])
    expect(await decline(act)).toContain("unsaved changes");
  const unloads = () => page.evaluate(() => dispatchEvent(new Event("beforeunload", { cancelable: true })));
  expect(await unloads()).toBe(false);
  await expect.poll(() => page.url()).toMatch(/manage$/);
  expect(await way("card", "Mask").isChecked()).toBe(true);
  expect(await pipeline.eventTypes()).not.toContain("START");

  await press("Save and start");
  await shows(/Saved.* is running/);
  expect(await unloads()).toBe(true);
  await pipeline.catchUp();
  expect(await destination.value("select card from people")).toBe("****");
});

test("an edit of a running pipeline shows its plan, restarts it, and changes nothing else", async () => {
  const hashed = { transforms: [{ type: "hash", key: "a-stored-key" }] };
  const definition = {
    source: { tables: ["public.*"], exclude: ["tmp_*"], copyRate: "50MB/s" },
    destination: { unfit: "replace" },
    settings: { batchSize: 7 },
    rules: [{ columns: ["*MAIL*"], ...hashed }],
    mappings: [
      { table: "public.people", where: [{ column: "id", op: "gt", value: 0 }], columns: { card: { to: "pan" } } },
    ],
  };
  const atSource = `${PEOPLE} create table tmp_1 (id int primary key); create table old (id int primary key)`;
  const { pipeline, destination } = await postgresPair(dashboard.service, { atSource, definition });
  const [before, hash] = [await pipeline.call("GET"), await destination.value("select mail from people")];
  const { field, tick, way, check, press, shows, result, page } = await openEditor(dashboard, pipeline.id);
  await shows("filtered by 1 condition · mail hashed");
  await shows("Later tables are included if they match public.*, unless they match tmp_*");
  expect([await tick("public.tmp_1").isChecked(), await tick("public.tmp_1").isDisabled()]).toEqual([false, true]);

  await field("Destination URL").fill(`${before.destination.url}_missing`);
  await check("The check failed");
  await shows("The pipeline goes on as it was");
  expect(await page.getByRole("button", { name: /^Save/ }).count()).toBe(0);
  await press("Discard");

  await tick("public.old").uncheck();
  await press("Columns of public.people");
  expect(await way("mail", "Hash").isChecked()).toBe(true);
  await way("card", "Mask").check();
  await field("Last characters to show").fill("2");
  await check();
  expect(await result.innerText()).toMatch(
    /columns\.card\.transforms.*Copied again.*public\.people.*rows stay there.*public\.old/s,
  );
  expect(await pipeline.eventTypes()).not.toContain("STOP");
  await press("Save and restart");
  await shows(/Saved.* is running/);
  await pipeline.catchUp();
  expect(await destination.sql("select pan, mail from people")).toEqual([{ pan: "**11", mail: hash }]);
  before.source.exclude.push("public.old");
  before.mappings[0].columns.card.transforms = [{ type: "mask", keepLast: 2 }];
  expect(await pipeline.call("GET")).toEqual(before);
});

test("the text and the controls are one draft, and mistakes are marked where they are", async () => {
  const { pipeline, source, destination } = await postgresPair(dashboard.service, { start: false });
  const { begin, field, press, check, shows, mistakeAt, page } = await openEditor(dashboard);
  await begin("Report", "Not an id", source.url, "oracle://host/db");
  await press("Add a rule");
  await field("Time between audits").fill("often");
  await press("Check both ends");
  expect(await mistakeAt("Id")).toContain("lower-case letters");
  await expect.poll(() => field("Id").evaluate((input) => input === document.activeElement)).toBe(true);
  expect(await mistakeAt("Destination URL")).toContain("oracle");
  for (const label of ["Columns named", "Time between audits"]) expect(await mistakeAt(label)).toMatch(/^Must/);

  await press("Edit as text");
  await field("Definition").fill("{ oops");
  await shows("not valid JSON");
  expect(await page.getByRole("button", { name: "Back to the form" }).isDisabled()).toBe(true);
  const written = {
    ...pipeline.definition,
    destination: { url: destination.url, schema: "typed" },
    settings: { batchSize: 9 },
  };
  await field("Definition").fill(JSON.stringify(written));
  await press("Back to the form");
  expect(await field("Schema in the destination").inputValue()).toBe("typed");
  await press("Check both ends");
  expect(await mistakeAt("Id")).toContain("another pipeline");
  await field("Id").fill("typed");
  await check();
  await press("Create only");
  await shows("is stopped");
  expect(await dashboard.service.pipeline("typed").call("GET")).toMatchObject({ settings: { batchSize: 9 } });
});

test("a pipeline with a wrong source password can be deleted, and what stays behind is named", async () => {
  const { pipeline, source } = await postgresPair(dashboard.service);
  await pipeline.command("stop");
  await pipeline.call("PUT", "", { ...pipeline.definition, source: { url: withPassword(source.url, "wrong") } });
  const { field, press, check, shows, hides, mistakeAt } = await openEditor(dashboard, pipeline.id);
  await check("The check failed");
  expect(await mistakeAt("Source URL")).toContain("password");
  await press("Delete pipeline");
  await shows("fills its disk");
  await field("Schema in the destination").fill("edited");
  await check("The check failed");
  await press("Save anyway");
  await hides("fills its disk");
  await press("Delete pipeline");
  await press("Delete anyway");
  await shows("No pipelines yet");
  await shows(await source.value("select slot_name from pg_replication_slots where database = current_database()"));
  await press("Dismiss");
  await hides("Remove these by hand");
});
