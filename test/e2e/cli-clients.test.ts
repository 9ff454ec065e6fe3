import { writeFile } from "node:fs/promises";
import { expect, test } from "vitest";
import { openShell } from "../support/cli.ts";
import { holdOpen } from "../support/postgres-faults.ts";
import { createDatabase } from "../support/postgres.ts";

const PIPELINE = "pipelines:\n  - { id: shop, source: { url: ${SOURCE} }, destination: { url: ${COPY} } }\n";

async function setUp() {
  const [source, destination] = [await createDatabase(), await createDatabase()];
  const shell = await openShell();
  await source.sql("create table notes (id int primary key, body text); insert into notes values (1, 'fine')");
  await writeFile(`${shell.folder}/shop.yaml`, PIPELINE);
  Object.assign(shell.env, { SYNCFLOW_HTTP_TOKEN: "a-token", SOURCE: source.url, COPY: destination.url });
  const serve = shell.start(["serve"]);
  const url = (await serve.prints(/"listening","url":"(.*?)"/))[1]!;
  shell.env["SYNCFLOW_URL"] = url;

  async function says(line: string, code = 0, more = {}) {
    const result = await shell.run(line.split(" "), more);
    expect(result, `syncflow ${line}`).toMatchObject({ code });
    return result.stdout + result.stderr;
  }
  async function catchUp() {
    const headers = { authorization: "Bearer a-token" };
    expect((await fetch(`${url}/api/pipelines/shop/catch-up`, { method: "POST", headers })).status).toBe(200);
  }
  const json = async (line: string) => JSON.parse(await says(`${line} --json`));
  return { source, destination, shell, serve, says, json, catchUp };
}

test("apply restarts only what changed, secrets included", async () => {
  const { source, says, json } = await setUp();
  const wrong = { SOURCE: Object.assign(new URL(source.url), { password: "wrong" }).href };
  const commands = async () =>
    (await json("history shop")).items
      .map(({ type }: { type: string }) => type)
      .filter((type: string) => /^(START|STOP)$/.test(type));

  expect(await says("apply shop.yaml --start", 1, wrong)).toMatch(/shop +created +STOPPED.*was not started.*password/s);
  expect(await says("apply shop.yaml --start")).toMatch(/shop +updated +(RUNNING|STARTING)/);
  expect(await says("apply shop.yaml --start")).toMatch(/shop +unchanged/);
  expect(await says("apply shop.yaml --dry-run", 1, wrong)).toMatch(/~ source\.url.*password.*shop +failed +RUNNING/s);
  expect(await says("apply shop.yaml", 1, wrong)).toMatch(/shop +failed +RUNNING/);
  expect(await commands()).toEqual(["START"]);

  await says("apply shop.yaml", 0, { SOURCE: `${source.url}?sslmode=disable` });
  expect(await commands()).toEqual(["START", "STOP", "START"]);
});

test("a file is planned before it is applied, and its state is brought about", async () => {
  const { shell, says, json, catchUp } = await setUp();
  const write = (more: string) => writeFile(`${shell.folder}/shop.yaml`, PIPELINE.replace(/ }\n$/, `, ${more} }\n`));
  const dropping = (column: string) => `mappings: [{ table: public.notes, columns: { ${column}: { drop: true } } }]`;
  await write(`state: running, ${dropping("body")}`);
  expect(await says("apply shop.yaml")).toMatch(/shop +created +RUNNING/);
  await catchUp();

  await write(`state: stopped, ${dropping("bdoy")}`);
  for (const line of ["check shop.yaml", "apply shop.yaml"]) expect(await says(line, 1)).toContain("bdoy");
  expect(await json("pause shop")).toMatchObject({ status: "PAUSED" });
  await write(`state: running, ${dropping("body")}`);
  expect(await says("apply shop.yaml")).toMatch(/shop +unchanged +RUNNING/);

  await write("state: stopped");
  expect(await says("apply shop.yaml --dry-run")).toMatch(
    /Copied again: public\.notes.*STOPS HIDING: .*column body.*RUNNING/s,
  );
  expect(await says("apply shop.yaml --start")).toMatch(/shop +updated +STOPPED/);
  expect(await says("history shop")).toMatch(/EDITED .*- mappings\[public\.notes\]\.columns\.body\.drop: true/);
});

test("the client commands check, start, pause, resync, stop and delete a pipeline", async () => {
  const { shell, serve, says, json, catchUp } = await setUp();
  expect(await says("status", 1, { SYNCFLOW_HTTP_TOKEN: "wrong" })).toContain("SYNCFLOW_HTTP_TOKEN");
  await says("apply shop.yaml");
  expect(await says("check shop")).toContain("passes");
  expect(await says("pause shop", 1)).toContain("Fix: ");
  const refusal = await shell.run(["pause", "shop", "--json"]);
  expect([refusal.code, JSON.parse(refusal.stdout)]).toMatchObject([1, { status: 409, code: "pipeline.stopped" }]);
  await says("start shop");
  await catchUp();
  expect(await says("status shop")).toMatch(/RUNNING.*public\.notes +streaming/s);
  expect(await json("pause shop")).toMatchObject({ status: "PAUSED", eventCount: 1 });
  expect(await says("resync shop --tables notez")).toContain("no such table");
  expect(await says("resync shop --tables notes")).toContain("copies notes again");
  await says("resume shop");
  await catchUp();
  await says("stop shop");
  expect(await says("status")).toMatch(/shop +STOPPED +- +2 /);
  expect(await says("history shop")).toMatch(/PAUSE +paused/);
  await says("delete shop");
  expect(await says("status shop", 1)).toContain("no pipeline shop");
  expect((await serve.stop()).code).toBe(0);
});

test("status names what a pipeline waits for, and the session behind it", async () => {
  const { source, destination, says, catchUp } = await setUp();
  await says("apply shop.yaml --start");
  await catchUp();
  const commit = await holdOpen(destination, "set local application_name = 'report'; lock notes in share mode");
  await source.sql("insert into notes values (2, 'late')");
  await expect
    .poll(() => says("status shop"), { interval: 1000 })
    .toMatch(/Waiting +destination\.lock-wait: .*public\.notes.*application "report"/);
  expect(await says("status")).toMatch(/shop +RUNNING .* destination\.lock-wait/);
  await commit();
});

test("dlq lists, shows, replays and discards, and escapes control characters in values", async () => {
  const { source, destination, says, json, catchUp } = await setUp();
  await destination.sql("create table notes (id int primary key, body text, constraint few check (id < 2))");
  await says("apply shop.yaml --start");
  await catchUp();
  await source.sql("insert into notes select generate_series(2, 5), $1", ["\u001B[2Jbad"]);
  await catchUp();

  expect(await says("dlq list shop --limit 3")).toMatch(/3 +pending +public\.notes +insert.*--after 3/s);
  const shown = await says("dlq show shop 1");
  expect(shown).toContain(String.raw`"\u001b[2Jbad"`);
  expect(shown).not.toContain("\u001B");
  expect(await says("dlq replay shop 1", 1)).toContain("1 dead letter rejected again");
  expect(await says("dlq discard shop 2")).toContain("1 dead letter discarded");
  await destination.sql("alter table notes drop constraint few");
  expect(await says("dlq replay shop --table public.notes")).toContain("3 dead letters replayed");
  expect(await json("dlq discard shop --all")).toEqual({ items: [] });
  expect(await destination.value("select array_agg(id order by id) from notes")).toEqual([1, 2, 4, 5]);
});
