import { randomBytes } from "node:crypto";
import pg from "pg";
import { expect } from "vitest";
import type { ApiClient } from "./api-client.ts";
import { cleanUp } from "./cleanup.ts";
import { createDatabase, type TestDatabase } from "./postgres.ts";
import { until } from "./until.ts";

export const ITEMS = "create table items (id int primary key, amount int, note text);";
export const addItems = (first: number, last: number, amount = "n") =>
  `insert into items select n, ${amount} from generate_series(${first}, ${last}) n;`;

interface Options {
  /** SQL to run at each end before the pipeline is made. */
  atSource?: string;
  atDestination?: string;
  source?: TestDatabase;
  destination?: TestDatabase;
  /** Added to the pipeline's definition. */
  definition?: { source?: object; destination?: object; [field: string]: unknown };
  start?: boolean;
}

/** Two databases and a pipeline between them, which has caught up unless `start` is false. */
export async function mirror(service: ApiClient, options: Options = {}) {
  const { atSource = ITEMS + addItems(1, 10), atDestination = "", definition = {}, start = true } = options;
  const source = options.source ?? (await createDatabase());
  const destination = options.destination ?? (await createDatabase());
  await source.sql(atSource);
  await destination.sql(atDestination);
  const pipeline = await service.create({
    id: `p${randomBytes(5).toString("hex")}`,
    ...definition,
    source: { url: source.url, ...definition.source },
    destination: { url: destination.url, ...definition.destination },
  });
  cleanUp(() => service.request("POST", `${pipeline.path}/capture/stop`).catch(() => {}));
  if (start) await pipeline.command("start").then(() => pipeline.catchUp());

  return {
    source,
    destination,
    pipeline,
    /** Runs the statements at the source, and waits until they are delivered. */
    write: (text: string) => source.sql(text).then(() => pipeline.catchUp()),
    failsWith: (code: string) => pipeline.reaches({ status: "FAILED", error: { code } }),
    /** Catches up, and compares every row of the source's tables. */
    expectSame: async (from = source, to = destination) => {
      const status = await pipeline.catchUp();
      for (const { name } of await from.sql("select tablename as name from pg_tables where schemaname = 'public'")) {
        const rows = `select array(select t::text from ${name} t order by 1)`;
        expect(await to.value(rows), name).toEqual(await from.value(rows));
      }
      return status;
    },
  };
}

/** Runs the statements in a transaction that stays open until the returned function commits it. */
export async function holdOpen({ url }: TestDatabase, text: string) {
  const client = new pg.Client(url).on("error", () => {});
  await client.connect();
  cleanUp(() => client.end());
  await client.query(`begin; ${text}`);
  return () => client.query("commit");
}

export const OWN_SLOT = "from pg_replication_slots where database = current_database() and not temporary";

/** Also while a pipeline reads it. */
export function dropSlot(source: TestDatabase) {
  return until("the slot to be dropped", () =>
    source.sql(
      `select pg_terminate_backend(active_pid) ${OWN_SLOT}; select pg_drop_replication_slot(slot_name) ${OWN_SLOT}`,
    ),
  );
}

/** A copy of the database as it is now. Nothing may be using it. */
export async function backUp(database: TestDatabase) {
  const [admin, backup] = [await createDatabase(), await createDatabase()];
  const copy = (from: TestDatabase, to: TestDatabase) =>
    until(`a copy of ${from.name}`, async () => {
      await admin.sql(`select pg_terminate_backend(pid) from pg_stat_activity where datname = '${from.name}'`);
      await admin.sql(`drop database if exists ${to.name} with (force)`);
      return admin.sql(`create database ${to.name} template ${from.name}`);
    });
  await copy(database, backup);
  return { restore: () => copy(backup, database) };
}
