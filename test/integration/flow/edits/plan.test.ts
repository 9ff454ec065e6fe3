import { beforeAll, expect, test } from "vitest";
import type { ApiClient } from "../../../support/api-client.ts";
import { createMysqlDatabase } from "../../../support/mysql.ts";
import { postgresPair } from "../../../support/postgres-pair.ts";
import { createDatabase } from "../../../support/postgres.ts";
import { startService } from "../../../support/service.ts";

let service: ApiClient;
beforeAll(async () => void (service = await startService()));

const plan = (definition: object, status = 200) => service.call("POST", "/api/plan", definition, status);
const messages = ({ findings }, code: string) =>
  findings.filter((each) => each.code === code).map(({ message }) => message);
const mask = (keepLast: number) => ({ transforms: [{ type: "mask", keepLast }] });

test("a plan names what is copied again, revealed and left out, and the run does just that", async () => {
  const atSource = ["people", "orders", "same", "old", "secrets"]
    .map(
      (name) =>
        `create table ${name} (id int primary key, card text, mail text); insert into ${name} values (1, 'c', 'm');`,
    )
    .join("");
  const mappings = [
    { table: "public.people", columns: { card: mask(2), mail: { drop: true } } },
    { table: "public.orders", where: [{ column: "id", op: "gt", value: 0 }] },
    { table: "public.same", columns: { card: mask(1), mail: {} } },
  ];
  const { source, destination, pipeline } = await postgresPair(service, {
    atSource,
    definition: { source: { exclude: ["secrets"] }, mappings },
  });
  const edited = {
    ...pipeline.definition,
    source: { url: source.url, exclude: ["old"] },
    mappings: [
      { table: "public.same", columns: { mail: {}, card: mask(1) } },
      { table: "public.people", columns: { card: mask(4) } },
    ],
  };
  const stored = await pipeline.call("GET");

  const planned = await plan(edited);
  expect(planned.ok).toBe(true);
  expect(planned.copiedAgain.toSorted()).toEqual(["public.orders", "public.people"]);
  expect(planned.tables).toContainEqual({ table: "public.secrets", target: "public.secrets", action: "new" });
  expect(messages(planned, "pipeline.rows-stay")).toEqual([expect.stringContaining("public.old is left out")]);
  expect(messages(planned, "pipeline.stops-hiding").toSorted()).toEqual([
    "the destination will get more of the column card, the column mail of public.people.",
    "the destination will get rows that its filter kept out of public.orders.",
    "the destination will get the table public.secrets, which was excluded.",
  ]);
  expect(await pipeline.call("GET")).toEqual(stored);
  expect(await pipeline.eventTypes()).not.toContain("EDITED");

  // A copy overwrites these marks.
  for (const table of ["people", "orders", "same"]) await destination.sql(`update ${table} set card = 'mark'`);
  await pipeline.backlog(async () => {
    await pipeline.call("PUT", "", edited);
    // The edit is stored, but has not run.
    expect(await plan(edited)).toMatchObject({ changes: [], copiedAgain: planned.copiedAgain });
    expect((await plan(pipeline.definition)).copiedAgain).toEqual([]);
  });
  await pipeline.catchUp();
  const marked = ["people", "orders", "same"].map(
    (table) => `select '${table}' as name from ${table} where card = 'mark'`,
  );
  expect(await destination.sql(marked.join(" union "))).toEqual([{ name: "same" }]);
  expect(await plan(edited)).toMatchObject({ copiedAgain: [], findings: [] });
});

test("a plan names a table that is copied again because it is no longer insert-only", async () => {
  const definition = { source: { keyless: "insert-only" } };
  const { source, pipeline } = await postgresPair(service, { atSource: "create table bare (id int)", definition });
  expect((await plan(pipeline.definition)).copiedAgain).toEqual([]);
  expect((await plan({ ...pipeline.definition, source: { url: source.url } })).copiedAgain).toEqual(["public.bare"]);
  expect(await source.value("select relreplident from pg_class where relname = 'bare'")).toBe("d");
});

test("a plan of a new pipeline creates nothing, and names an exclusion that matches no table", async () => {
  for (const source of [await createDatabase(), await createMysqlDatabase("mariadb")]) {
    const destination = await createDatabase();
    await source.sql(
      "create table audit (id int primary key); create table bare (id int); create table tmp_1 (id int)",
    );
    const definition = {
      id: "new",
      source: { url: source.url, exclude: ["audits", "tmp_*"] },
      destination: { url: destination.url },
    };
    const planned = await plan(definition);
    expect(planned).toMatchObject({ ok: true, etag: null, tables: [{ action: "new" }, { action: "new" }] });
    expect(messages(planned, "source.nothing-excluded")).toEqual(["audits in source.exclude matches no table."]);
    await service.call("GET", "/api/pipelines/new", undefined, 404);
    expect(await destination.sql("select from pg_namespace where nspname = 'syncflow'")).toEqual([]);
    if (source.url.startsWith("postgres")) expect(await source.sql("select from pg_publication")).toEqual([]);
  }
});

test("a plan refuses another database until a resync waits, and keeps stored passwords from other servers", async () => {
  const { pipeline } = await postgresPair(service);
  const other = await createDatabase();
  await other.sql("create table items (id int primary key, amount int, note text)");
  const moved = ["source", "destination"].map((end) => ({ ...pipeline.definition, [end]: { url: other.url } }));
  for (const definition of moved)
    expect(await plan(definition)).toMatchObject({
      ok: false,
      findings: expect.arrayContaining([expect.objectContaining({ code: "pipeline.other-database" })]),
    });
  await pipeline.command("stop");
  await pipeline.call("POST", "/resync", undefined, 202);
  expect(await plan(moved[1]!)).toMatchObject({ ok: true, copiedAgain: ["public.items"] });

  const shown = await pipeline.call("GET");
  expect(await plan(shown)).toMatchObject({ ok: true, changes: [] });
  for (const url of [shown.source.url.replace("127.0.0.1", "localhost"), shown.source.url.replace(/^\w+/, "mysql")])
    expect(await plan({ ...shown, source: { url } }, 400)).toMatchObject({ code: "pipeline.secret-needed" });
});
