import { writeFile } from "node:fs/promises";
import { createServer } from "node:net";
import { expect, test } from "vitest";
import { cleanUp } from "../support/cleanup.ts";
import { openShell } from "../support/cli.ts";
import { anyKafka, uniqueName } from "../support/kafka.ts";
import { startMirror } from "../support/mirror.ts";
import { createDatabase } from "../support/postgres.ts";
import { startService } from "../support/service.ts";
import { until } from "../support/until.ts";

async function setUp() {
  const [source, destination] = [await createDatabase(), await createDatabase()];
  const shell = await openShell();
  await source.sql(`create table a (id int primary key); create table b (id int primary key);
    insert into a values (1), (2); insert into b values (1)`);
  return {
    source,
    destination,
    shell,
    words: ["sync", source.url, destination.url],
    slots: () => source.value("select count(*)::int from pg_replication_slots where database = current_database()"),
    rows: (table: string) => destination.value(`select array_agg(id order by id) from ${table}`),
  };
}

test("sync copies, resumes with its last options, takes new ones, and releases", async () => {
  const { source, destination, shell, words, slots, rows } = await setUp();
  const first = await shell.run([...words, "--once", "--tables", "a"]);
  expect(first).toMatchObject({ code: 0, stderr: expect.stringMatching(/slot remains.*--release/s) });
  expect(first.stdout).not.toContain(new URL(source.url).password);

  await source.sql("insert into a values (3)");
  expect(await shell.run([...words, "--once"])).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/Resuming.*3 events/s),
  });
  expect([await rows("a"), await destination.value("select to_regclass('b')"), await slots()]).toEqual([
    [1, 2, 3],
    null,
    1,
  ]);

  expect(await shell.run([...words, "--once", "--tables", "a,b"])).toMatchObject({ code: 0 });
  expect(await shell.run([...words, "--release"])).toMatchObject({ code: 0 });
  expect([await rows("b"), await slots()]).toEqual([[1], 0]);
});

test("sync gets past a restored control database with --store-again", async () => {
  const { source, destination, shell, words, rows } = await setUp();
  expect(await shell.run([...words, "--once"])).toMatchObject({ code: 0 });
  // To a control database from a backup, the destination looks like this.
  await destination.sql(
    `update syncflow.checkpoints set checkpoint = jsonb_set(checkpoint::jsonb, '{revision}', '99')::text`,
  );
  await source.sql("insert into a values (3)");
  expect(await shell.run([...words, "--once"])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("--store-again"),
  });
  expect(await shell.run([...words, "--once", "--store-again"])).toMatchObject({ code: 0 });
  expect(await rows("a")).toEqual([1, 2, 3]);
  await shell.run([...words, "--release"]);
});

test("sync takes a password that its URLs lack from the password file or PGPASSWORD", async () => {
  const { source, destination, shell, rows, slots } = await setUp();
  const { password } = new URL(source.url);
  const urls = [source, destination].map(({ url }) => Object.assign(new URL(url), { password: "" }).href);
  const PGPASSFILE = `${shell.folder}/passwords`;
  await writeFile(PGPASSFILE, `*:*:*:*:${password}\n`, { mode: 0o600 });
  expect(await shell.run(["sync", ...urls, "--once"], { PGPASSFILE })).toMatchObject({ code: 0 });
  expect(await shell.run(["sync", ...urls, "--release"], { PGPASSWORD: password })).toMatchObject({ code: 0 });
  expect([await rows("a"), await slots()]).toEqual([[1, 2], 0]);
});

test("sync streams until Ctrl-C, also when its default port is taken", async () => {
  const { source, shell, words, slots, rows } = await setUp();
  // The test also works if another program already has the port.
  const squatter = createServer()
    .on("error", () => {})
    .listen(8080, "127.0.0.1");
  cleanUp(() => squatter.close());
  const sync = shell.start(words, { SYNCFLOW_HTTP_PORT: "" });
  await sync.prints(/streaming: .* lag/);
  await source.sql("delete from a where id = 1");
  await until("the delete to arrive", async () => String(await rows("a")) === "2");
  expect(await sync.stop("SIGINT")).toMatchObject({ code: 0, stderr: expect.stringContaining("slot remains") });
  expect(await slots()).toBe(1);
});

test("a refused sync leaves nothing behind", async () => {
  const { destination, shell, words, slots, rows } = await setUp();
  await destination.sql("create table a (id int primary key); insert into a values (9)");
  const refused = await shell.run([...words, "--once"]);
  expect(refused).toMatchObject({ code: 1, stderr: expect.stringMatching(/public\.a.*\nFix: /) });
  expect([await rows("a"), await slots()]).toEqual([[9], 0]);

  const replaced = await shell.run([...words, "--once", "--existing", "replace", "--release"]);
  expect(replaced).toMatchObject({ code: 0, stdout: expect.stringMatching(/^Starting/) });
  expect([await rows("a"), await slots()]).toEqual([[1, 2], 0]);
});

test("--once fails while dead letters are pending, and releases nothing", async () => {
  const { destination, shell, words, slots, rows } = await setUp();
  await destination.sql("create table a (id int primary key check (id <> 2))");
  const result = await shell.run([...words, "--once", "--release"]);
  expect(result).toMatchObject({ code: 1, stderr: expect.stringContaining("1 dead letter pending") });
  expect([await rows("a"), await slots()]).toEqual([[1], 1]);
});

test(
  "sync reads the topics that were last named, and does not tell the user to remove a slot",
  { timeout: 300_000 },
  async () => {
    const kafka = await anyKafka();
    const { source, destination, shell, rows } = await setUp();
    const prefix = uniqueName();
    const feed = await startMirror(await startService(), source, kafka, {
      destination: { topic: `${prefix}.{table}` },
    });
    await feed.settle();
    const words = ["sync", kafka.url, destination.url];
    expect(await shell.run([...words, "--once"])).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/^--topics/),
    });

    const first = await shell.run([...words, "--once", "--topics", `${prefix}.a`]);
    expect(first).toMatchObject({ code: 0, stderr: expect.stringContaining("keeps no slot") });
    await source.sql("insert into a values (3)");
    await feed.settle();
    const last = await shell.run([...words, "--once", "--release"]);
    expect(last).toMatchObject({ code: 0, stdout: expect.stringMatching(/^Resuming.*Released [\w-]+\. /s) });
    expect([await rows("a"), await destination.value("select to_regclass('b')")]).toEqual([[1, 2, 3], null]);
  },
);
