import { createHmac } from "node:crypto";
import { expect, test } from "vitest";
import { ensureTopic } from "../../../src/connectors/kafka/topics.ts";
import { sharedDashboard } from "../../support/dashboard.ts";
import { openEditor } from "../../support/editor.ts";
import { anyKafka, clientOf, uniqueName } from "../../support/kafka.ts";
import { createMysqlDatabase } from "../../support/mysql.ts";
import { createDatabase } from "../../support/postgres.ts";
import { startReceiver } from "../../support/webhook.ts";

const dashboard = sharedDashboard();
const TABLES =
  "select array_agg(tablename::text order by tablename collate \"C\") from pg_tables where schemaname = 'public'";

async function whenCaughtUp(id: string) {
  const pipeline = dashboard.service.pipeline(id);
  await expect.poll(async () => (await dashboard.service.request("GET", pipeline.path)).body.status).toBe("RUNNING");
  await pipeline.catchUp();
  return pipeline;
}

test("each job has its own fields and defaults, which follow the URLs", async () => {
  const { page, field, press } = await openEditor(dashboard);
  const labels = (name: string) => page.getByRole("region", { name }).locator("label").allInnerTexts();
  await page.getByRole("radio", { name: "Migrate" }).focus();
  expect(await field("Source URL").count()).toBe(0);
  await page.keyboard.press("Space");
  expect(await field("Structure").inputValue()).toBe("full");
  expect(await labels("The copy")).toEqual(["Structure", "Names", "If a table there holds rows"]);

  await page.keyboard.press("ArrowRight");
  await field("Time between audits").waitFor();
  expect(await field("Structure").inputValue()).toBe("indexes");
  expect((await labels("The copy")).join()).toMatch(/Schema.*Audit.*Merge/);
  await field("Destination URL").fill("clickhouse://127.0.0.1/reports");
  await field("Structure").waitFor({ state: "hidden" });
  expect((await labels("The copy")).join()).toMatch(/Merge/);

  await page.getByRole("radio", { name: "Feed" }).check();
  await field("Destination URL").fill("kafka://127.0.0.1");
  await field("Topic or subject").fill("shop.{table}");
  expect(await labels("Records")).toEqual(["Format", "Begin with", "Topic or subject", "Schema registry"]);
  await press("Edit as text");
  expect(JSON.parse(await field("Definition").inputValue())).toEqual({
    id: "",
    source: { url: "" },
    destination: { url: "kafka://127.0.0.1", topic: "shop.{table}" },
  });
});

test("tables with odd names are found and ticked among many, and columns hidden by clicks and by a rule", async () => {
  const [source, destination] = [await createDatabase(), await createDatabase()];
  const odd = ["<img src=x>", "a*", "a.b", 'say "hi"'];
  const create = (name: string) => `create table "${name.replaceAll('"', '""')}" (id int primary key);`;
  await source.sql(`${[...odd, "ab"].map(create).join("")}
    create table people (id int primary key, card text, "<u>pin</u>" text, work_mail text, home_mail text);
    insert into people values (1, '4111', '1234', 'a@b', 'c@d');
    do $$ begin for n in 1..30 loop execute format('create table bulk_%s (id int)', n); end loop; end $$`);
  const { page, begin, field, tick, way, press, shows, check } = await openEditor(dashboard);
  await begin("Report", "ticked", source.url, destination.url);
  await shows("36 of 36 ticked");
  await shows("Later tables are included.");
  await shows("16 more are not shown");
  await field("Search the tables").fill("BULK_");
  await press("Untick all found");
  await shows("30 found · 6 of 36 ticked");
  await field("Search the tables").fill("");
  await tick("Include all tables that are made later").uncheck();
  await shows("Later tables are not included.");
  await press("Untick all");
  for (const name of odd) {
    await field("Search the tables").fill(name);
    await tick(`public."${name.replaceAll('"', '""')}"`).check();
  }

  await field("Search the tables").fill("people");
  await tick("public.people").check();
  await press("Columns of public.people");
  expect([await way("id", "Mask").isDisabled(), await way("id", "Drop").isDisabled()]).toEqual([true, true]);
  await way("id", "Hash").check();
  const key = await field("Hash key").inputValue();
  await way("card", "Mask").check();
  await way("<u>pin</u>", "Drop").check();
  await press("Add a rule");
  await field("Columns named").fill("*mail");
  await shows("It applies to 2 columns today");
  await way("home_mail", "Copy").check();
  await shows("It applies to 1 column today: public.people.work_mail");
  await check();
  expect(await page.locator("main :is(img, u)").count()).toBe(0);
  await press("Create and start");

  await whenCaughtUp("ticked");
  expect(await destination.value(TABLES)).toEqual([...odd, "people"].toSorted());
  const id = createHmac("sha256", key).update("1").digest("hex");
  expect(await destination.sql("select * from people")).toEqual([
    { id, card: "****", work_mail: "***", home_mail: "c@d" },
  ]);
});

test("thousands of tables are searched and ticked, a page at a time", async () => {
  const source = await createDatabase();
  await source.sql("create table t (id int primary key, mail text)");
  const { page, begin, field, tick, press, shows } = await openEditor(dashboard);
  // Making so many would take longer than all the other tests, so the source's one table is multiplied on its way.
  await page.route("**/api/source/tables", async (route) => {
    const listing = await (await route.fetch()).json();
    const items = Array.from({ length: 5000 }, (_, n) => ({ ...listing.items[0], name: `public.t${n}` }));
    await route.fulfill({ json: { ...listing, items } });
  });
  await begin("Report", "many", source.url, source.url);
  await tick("Include all tables that are made later").uncheck();
  await press("Show more");
  await shows("4,880 more are not shown");
  await field("Search the tables").fill("t49");
  await press("Untick all found");
  await tick("public.t49").check();
  await shows("111 found · 4,890 of 5,000 ticked");
  await press("Edit as text");
  expect(JSON.parse(await field("Definition").inputValue()).source.tables).toHaveLength(4890);
});

test("a migration from MySQL is made from its list of tables", async () => {
  const [source, destination] = [await createMysqlDatabase("mariadb"), await createDatabase()];
  await source.sql(`create table BookLoans (Id int primary key, DueOn int default 5); insert into BookLoans values (1, 2);
    create table Scratch (id int primary key)`);
  const { begin, field, tick, way, press, check } = await openEditor(dashboard);
  await begin("Migrate", "moved", source.url, destination.url);
  await tick(`${source.name}."Scratch"`).uncheck();
  await press(`Columns of ${source.name}."BookLoans"`);
  expect([await way("Id", "Drop").isDisabled(), await way("DueOn", "Drop").isDisabled()]).toEqual([true, false]);
  await field("Names").selectOption("snake");
  await check();
  await press("Create and start");
  await whenCaughtUp("moved");
  expect(await destination.value(TABLES)).toEqual(["book_loans"]);
  expect(await destination.value("insert into book_loans (id) values (2) returning due_on")).toBe(5);
});

test("a feed's secrets are hidden after a save, and outlast an edit of another field", async () => {
  const [source, receiver] = [await createDatabase(), await startReceiver()];
  await source.sql("create table notes (id int primary key, mail text); insert into notes values (1, 'a@b')");
  const { page, begin, field, way, press, shows, check } = await openEditor(dashboard);
  await begin("Feed", "hooked", source.url, `${receiver.url}/path-secret`);
  await field("Signing secret").fill("signing-secret");
  await field("Headers").fill("X-Token: header-secret");
  await press("Columns of public.notes");
  await way("mail", "Hash").check();
  await field("Hash key").fill("key-secret");
  await check();
  await press("Create only");
  await shows("is stopped");
  const values = await page.locator("input, textarea").evaluateAll((all) => all.map((each) => each.value).join(" "));
  for (const secret of ["-secret", `:${new URL(source.url).password}@`])
    expect(values + (await page.content())).not.toContain(secret);

  await field("Format").selectOption("plain");
  await field("Begin with").selectOption("never");
  await check();
  await press("Save and start");
  const pipeline = await whenCaughtUp("hooked");
  const unchanged = {
    id: "hooked",
    source: { url: source.url, snapshot: "never" },
    destination: {
      url: `${receiver.url}/path-secret`,
      format: "plain",
      secret: "signing-secret",
      headers: { "X-Token": "header-secret" },
    },
    mappings: [{ table: "public.notes", columns: { mail: { transforms: [{ type: "hash", key: "key-secret" }] } } }],
  };
  expect(await pipeline.call("POST", "/diff", unchanged)).toEqual({ changed: false });
  await source.sql("insert into notes values (2, 'c@d')");
  await pipeline.catchUp();
  expect(receiver.offered.at(-1)).toMatchObject({ url: "/in/path-secret", headers: { "x-token": "header-secret" } });
});

test("a table is made an outbox by choosing its columns", async () => {
  const [source, receiver] = [await createDatabase(), await startReceiver()];
  await source.sql(
    "create table events (id int primary key, aggregatetype text, aggregateid text, type text, body jsonb)",
  );
  const { begin, field, press, check } = await openEditor(dashboard);
  await begin("Feed", "events", source.url, receiver.url);
  await press("Columns of public.events");
  await field("This table sends").selectOption("outbox");
  await field("Payload").selectOption("body");
  await check();
  await press("Create and start");
  const pipeline = await whenCaughtUp("events");
  await source.sql(`insert into events values (1, 'order', '7', 'placed', '{"a": "b"}')`);
  await pipeline.catchUp();
  expect(receiver.accepted).toMatchObject([{ route: "order", type: "placed", payload: { a: "b" } }]);
});

test("a Kafka source's topics are ticked", async () => {
  const [kafka, destination, prefix] = [await anyKafka(), await createDatabase(), uniqueName()];
  for (const name of ["orders", "users"])
    await ensureTopic(clientOf(kafka), { name: `${prefix}.${name}`, partitions: 1, replicationFactor: 1 });
  const { begin, field, tick, press, shows, check, mistakeAt } = await openEditor(dashboard);
  await begin("Report", "topics", kafka.url, destination.url);
  await press("Check both ends");
  expect(await mistakeAt("Topics to read")).toContain("needed");
  await field("Topics to read").fill(`${prefix}.*`);
  await shows(`Later topics are included if they match ${prefix}.*`);
  await field("Search the topics").fill(prefix);
  await tick(`${prefix}.users`).uncheck();
  await shows("Later topics are not included");
  await check();
  await press("Create only");
  await shows("is stopped");
  const { source } = await dashboard.service.pipeline("topics").call("GET");
  expect(source).toEqual({ url: kafka.url, topics: [`${prefix}.orders`] });
});
