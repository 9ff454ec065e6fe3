import { expect, test } from "vitest";
import { sharedDashboard } from "../../support/dashboard.ts";
import { startMirror } from "../../support/mirror.ts";
import { createDatabase } from "../../support/postgres.ts";
import { until } from "../../support/until.ts";

const dashboard = sharedDashboard();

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

test("a migration is filtered by time, repaired, copied again, edited and cut over", async () => {
  const [source, destination] = [await createDatabase(), await createDatabase()];
  const create = "create table guests (id serial primary key, name text)";
  await source.sql(`${create}; create table rooms (id int primary key); insert into guests (name) values ('ada')`);
  await destination.sql(create);
  const mirror = await startMirror(dashboard.service, source, destination);
  await mirror.catchUp();
  const { page, press, follow, shows } = await dashboard.open(`/pipelines/${mirror.id}/changes`);
  const names = async () => String(await destination.value("select array_agg(name order by id) from guests"));
  const namesBecome = (wanted: string) => until(`the names ${wanted}`, async () => (await names()) === wanted);

  // The fields take times in the browser's zone.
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
  await page.getByRole("row", { name: "guests" }).getByRole("button", { name: "Resync" }).click();
  await press("Request the resync");
  await namesBecome("ada,bob");
  await destination.sql("delete from guests");
  await press("Resync all");
  await press("Request the resync");
  await namesBecome("ada,bob");

  await follow("Manage");
  await press("Stop");
  const mappings = [{ table: "public.guests", columns: { name: { transforms: [{ type: "uppercase" }] } } }];
  await press("Edit as text");
  await page.getByLabel("Definition").fill(JSON.stringify({ ...mirror.definition, mappings }));
  await press("Check both ends");
  await shows("Copied again, which overwrites the rows there: public.guests");
  await press("Save and start");
  await shows(/Saved.* is running/);
  await namesBecome("ADA,BOB");

  await follow("Migration");
  await press("Cut over");
  await press("Cut over now");
  await shows("1 of 1 sequence set");
  expect(await destination.value("insert into guests (name) values ('cy') returning id")).toBe(3);
  expect((await mirror.status()).status).toBe("STOPPED");
  await shows(/^cut over$/);
  await follow("Overview");
  await shows(/Cut over at \d/);
  await press("Force a start");
  await until("the forced start", async () => (await mirror.status()).cutOver === null);
});
