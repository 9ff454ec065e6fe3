import { once } from "node:events";
import { stat } from "node:fs/promises";
import { request } from "node:http";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createDatabase, startPostgres } from "../support/postgres.ts";
import { spawnService, startService } from "../support/service.ts";

async function notes(destinationServer?) {
  const [source, destination] = [await createDatabase(), await createDatabase(destinationServer)];
  await source.sql("create table notes (id int primary key, body text); insert into notes values (1, 'a'), (2, 'b')");
  const rows = (database) => database.sql("select * from notes order by id");
  return {
    source,
    destination,
    definition: { id: "notes", source: { url: source.url }, destination: { url: destination.url } },
    expectSame: async () => expect(await rows(destination)).toEqual(await rows(source)),
  };
}

test("a pipeline is started, paused, resumed, deleted and made again", async () => {
  const { source, destination, definition, expectSame } = await notes();
  const service = await startService();
  const pipeline = await service.create(definition);
  await pipeline.command("start");
  expect(await pipeline.catchUp()).toMatchObject({ status: "RUNNING", phase: "streaming", eventCount: 2 });

  await pipeline.command("pause");
  await source.sql("insert into notes values (3, 'c')");
  expect(await pipeline.items("/tables")).toMatchObject([{ table: "public.notes", state: "streaming", copied: 2 }]);
  expect(await destination.value("select count(*)::int from notes")).toBe(2);
  await pipeline.command("resume");
  expect((await pipeline.catchUp()).eventCount).toBe(3);
  await expectSame();

  await pipeline.call("DELETE", "", undefined, 204);
  expect(await source.sql("select from pg_replication_slots where database = current_database()")).toEqual([]);
  await destination.sql("drop table notes");
  await (await service.create(definition)).command("start");
  await pipeline.catchUp();
  await expectSame();
});

test("what was running runs again after SIGTERM and after a kill", async () => {
  const { source, definition, expectSame } = await notes();
  const service = await spawnService();
  const pipeline = await service.create(definition);
  await pipeline.command("start");
  await pipeline.catchUp();

  expect(await service.kill("SIGTERM")).toBe(0);
  await source.sql("update notes set body = 'z' where id = 1");
  await service.start();
  await source.sql("delete from notes where id = 2");
  await service.crash();
  expect((await pipeline.catchUp()).eventCount).toBe(4);
  await expectSame();
  expect(service.output()).not.toContain(new URL(source.url).password);
});

test("the breaker opens while the destination is down, and closes when it is back", async () => {
  const server = await startPostgres();
  const { source, definition, expectSame } = await notes(server);
  const pipeline = await (await startService()).create(definition);
  await pipeline.command("start");
  await pipeline.catchUp();

  await server.stop();
  await source.sql("insert into notes values (3, 'c')");
  await pipeline.reaches({ status: "RUNNING", breaker: "open" });
  await server.start();
  expect(await pipeline.catchUp()).toMatchObject({ breaker: "closed", deadLetters: 0 });
  await expectSame();
});

test("dead letters are listed, replayed and discarded, also while stopped", async () => {
  const { source, destination, definition } = await notes();
  await destination.sql("create table notes (id int primary key, body text constraint polite check (body <> 'rude'))");
  const service = await startService();
  const pipeline = await service.create(definition);
  await pipeline.command("start");
  await pipeline.catchUp();
  await source.sql("insert into notes select n, 'rude' from generate_series(3, 5) n");
  expect((await pipeline.catchUp()).deadLetters).toBe(3);
  const [first, second] = await pipeline.items("/dead-letters");
  expect(first.row).toEqual({ id: "3", body: "rude" });
  const again = await pipeline.call("POST", `/dead-letters/${first.id}/replay`);
  expect(again).toMatchObject({ status: "pending", replayCount: 1 });

  await pipeline.command("stop");
  expect((await pipeline.call("DELETE", `/dead-letters/${second.id}`)).status).toBe("discarded");
  await destination.sql("alter table notes drop constraint polite");
  const { items } = await pipeline.call("POST", "/dead-letters/replay?table=public.notes");
  expect(items).toMatchObject([{ status: "replayed" }, { status: "replayed" }]);
  expect(await destination.value("select array_agg(id order by id) from notes")).toEqual([1, 2, 3, 5]);
  expect((await pipeline.status()).deadLetters).toBe(0);
  expect(service.logged.join("")).not.toContain("rude");
});

test("a slot that was released for its size is made again by a resync", async () => {
  const { source, definition, expectSame } = await notes();
  const pipeline = await (await startService()).create(definition);
  await pipeline.command("start");
  await pipeline.catchUp();
  await pipeline.command("stop");
  await source.sql("insert into notes select n, 'more' from generate_series(3, 100) n");
  const limited = { ...definition.source, maxRetained: "1KB", onMaxRetained: "release" };
  await pipeline.call("PUT", "", { ...definition, source: limited });
  await pipeline.reaches({ status: "FAILED", error: { code: "source.log-released" }, lag: { retainedBytes: 0 } });
  expect(await source.sql("select from pg_replication_slots where database = current_database()")).toEqual([]);

  await pipeline.command("stop");
  await pipeline.call("PUT", "", definition);
  await pipeline.call("POST", "/resync", undefined, 202);
  await pipeline.command("start");
  await pipeline.catchUp();
  await expectSame();
});

test("a generated key and node id are private, and are used again", async () => {
  const first = await startService({ SYNCFLOW_SECRET_KEY: "" });
  const url = "postgres://app:secret@127.0.0.1/unused";
  const { node } = await (await first.create({ id: "kept", source: { url }, destination: { url } })).status();
  await first.stop();
  expect((await stat(join(first.env.SYNCFLOW_DATA_DIR, "secret-key"))).mode & 0o777).toBe(0o600);
  expect((await (await startService(first.env)).pipeline("kept").status()).node).toBe(node);
});

test("a start that fails names the cause and leaves the data folder free", async () => {
  const running = await startService();
  const port = { SYNCFLOW_HTTP_PORT: new URL(running.url).port };
  await expect(startService(port)).rejects.toMatchObject({ code: "http.port-in-use" });
  await running.stop();
  const wrong = Object.assign(new URL(running.env.SYNCFLOW_DATABASE_URL), { password: "not-the-one" }).href;
  await expect(startService({ ...running.env, SYNCFLOW_DATABASE_URL: wrong })).rejects.toThrow(/password/);
  await (await startService(running.env)).call("GET", "/ready");
});

test("a body of no declared length is read, and is limited too", async () => {
  const service = await startService();
  async function post(body) {
    const sending = request(`${service.url}/api/pipelines`, { method: "POST", agent: false }).on("error", () => {});
    sending.write(body);
    const [reply] = await once(sending.end(), "response");
    return reply.resume().statusCode;
  }
  const url = "postgres://app@127.0.0.1/unused";
  expect(await post(JSON.stringify({ id: "chunked", source: { url }, destination: { url } }))).toBe(201);
  expect(await post(" ".repeat(2 ** 20 + 1))).toBe(413);
});
