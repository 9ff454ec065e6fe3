import { expect, test } from "vitest";
import { openShell } from "../../support/cli.ts";
import { postgresPair } from "../../support/postgres-pair.ts";
import { startService } from "../../support/service.ts";

test("a source is listed whole, and a stored password goes only to its own server and user", async () => {
  const service = await startService();
  const atSource = `create table "B.x" (id int primary key, twice int generated always as (id * 2) stored);
    create table a (n int) partition by list (n); create table a_1 partition of a default; create view v as select 1`;
  const { pipeline } = await postgresPair(service, {
    atSource,
    definition: { source: { tables: ["a"] } },
    start: false,
  });
  const { source } = await pipeline.call("GET");
  const list = (body: object, status?: number) => service.call("POST", "/api/source/tables", body, status);

  const listing = await list({ id: pipeline.id, source });
  expect(listing).toEqual({
    kind: "tables",
    schema: null,
    items: [
      { name: "public.a", columns: [{ name: "n", type: "integer", key: false, generated: false }] },
      {
        name: 'public."B.x"',
        columns: [
          { name: "id", type: "integer", key: true, generated: false },
          { name: "twice", type: "integer", key: false, generated: true },
        ],
      },
    ],
  });
  const { stdout } = await (await openShell()).run(["tables", pipeline.id, "--json", "--url", service.url]);
  expect(JSON.parse(stdout)).toEqual(listing);

  const refused = { code: "pipeline.secret-needed", issues: [{ field: "source.url" }] };
  expect(await list({ source }, 400)).toMatchObject(refused);
  for (const moved of [{ hostname: "localhost" }, { port: new URL(service.url).port }, { username: "other" }]) {
    const { href: url } = Object.assign(new URL(source.url), moved);
    expect(await list({ id: pipeline.id, source: { url } }, 400)).toMatchObject(refused);
  }
});
