import { randomBytes } from "node:crypto";
import pg from "pg";
import { expect } from "vitest";
import type { ApiClient } from "./api-client.ts";
import { cleanUp } from "./cleanup.ts";
import type { TestDatabase } from "./postgres.ts";

const PINNED = `set datestyle = 'ISO, YMD'; set intervalstyle = postgres; set timezone = 'UTC'; set extra_float_digits = 3;
  set bytea_output = hex; set search_path = pg_catalog; set statement_timeout = 0;
  set quote_all_identifiers = off; set standard_conforming_strings = on; set client_encoding = 'UTF8'`;

const TABLES = `
  select format('%I.%I', nspname, relname) as name, relkind = 'p' as partitioned,
    array(select quote_ident(attname) from pg_attribute where attrelid = c.oid and attnum > 0 and not attisdropped order by attnum) as columns,
    array(select format_type(atttypid, atttypmod) from pg_attribute where attrelid = c.oid and attnum > 0 and not attisdropped order by attnum) as types
  from pg_class c join pg_namespace n on n.oid = relnamespace
  where relkind in ('r', 'p') and relpersistence = 'p' and not relispartition and nspname !~ '^(pg_|information_schema$|syncflow$)'`;

/** Every table of the source has the same column types and, by their text, the same rows in the destination. */
export async function expectMirrored(source: { url: string }, destination: { url: string }) {
  const [from, to] = [new pg.Client(source.url), new pg.Client(destination.url)];
  try {
    for (const client of [from, to]) await client.connect().then(() => client.query(PINNED));
    const [wanted, found] = [(await from.query(TABLES)).rows, (await to.query(TABLES)).rows];
    expect(wanted).not.toEqual([]);
    for (const table of wanted) {
      const copy = found.find(({ name }) => name === table.name);
      expect(copy && typesOf(copy), `the columns of ${table.name}`).toMatchObject(typesOf(table));
      const lines = async (client: pg.Client, { partitioned }) => {
        const { rows } = await client.query(
          `select row(${table.columns.join()})::text as line from ${partitioned ? "" : "only"} ${table.name}`,
        );
        return rows.map(({ line }) => line);
      };
      expect(difference(await lines(from, table), await lines(to, copy)), `the rows of ${table.name}`).toEqual([]);
    }
  } finally {
    await Promise.all([from.end(), to.end()]);
  }
}

function typesOf({ columns, types }) {
  return Object.fromEntries(columns.map((name, place) => [name, types[place]]));
}

function difference(wanted: string[], found: string[]) {
  const surplus = new Map<string, number>();
  for (const line of found) surplus.set(line, (surplus.get(line) ?? 0) + 1);
  for (const line of wanted) surplus.set(line, (surplus.get(line) ?? 0) - 1);
  const uneven = [...surplus].filter(([, count]) => count !== 0);
  return uneven.slice(0, 8).map(([line, count]) => `${count < 0 ? "missing" : "extra"}: ${line.slice(0, 200)}`);
}

/** A started pipeline between two databases, deleted when the test ends. */
export async function startMirror(
  service: ApiClient,
  source: Pick<TestDatabase, "url">,
  destination: Pick<TestDatabase, "url">,
  more: Record<string, object> = {},
) {
  const definition = {
    ...more,
    id: `mirror-${randomBytes(4).toString("hex")}`,
    source: { url: source.url, ...more.source },
    destination: { url: destination.url, ...more.destination },
  };
  const pipeline = await service.create(definition);
  const remove = () => service.request("DELETE", `${pipeline.path}?force=true`);
  cleanUp(remove);
  await pipeline.command("start");

  /** Catches up, and on a failure or a time-out says what the pipeline is stuck on. */
  async function settle() {
    const { status } = await service.request(
      "POST",
      `${pipeline.path}/catch-up?timeout=${process.env.SETTLE ?? "45s"}`,
    );
    const { error } = await pipeline.status();
    expect(status, JSON.stringify(error)).toBe(200);
    const letters = await pipeline.items("/dead-letters?status=pending");
    expect(letters, JSON.stringify(letters)).toEqual([]);
  }

  return {
    ...pipeline,
    definition,
    remove,
    settle,
    /** Makes the changes while the pipeline is stopped, so that it meets them all at once. */
    async backlog(change: () => Promise<unknown>) {
      await pipeline.command("stop");
      await change();
      await pipeline.command("start");
    },
    async expectMirrored() {
      await settle();
      await expectMirrored(source, destination);
    },
    failure: async () => (await pipeline.reaches({ status: "FAILED" })).error,
  };
}
