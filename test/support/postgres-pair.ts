import type { ApiClient } from "./api-client.ts";
import { cleanUp } from "./cleanup.ts";
import { expectMirrored } from "./expect-mirrored.ts";
import { createMirror } from "./mirror.ts";
import { createDatabase, type TestDatabase } from "./postgres.ts";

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
  definition?: Record<string, object>;
  start?: boolean;
}

/** Two Postgres databases and a pipeline between them, which has caught up unless `start` is false. */
export async function postgresPair(service: ApiClient, options: Options = {}) {
  const { atSource = ITEMS + addItems(1, 10), atDestination = "", definition = {}, start = true } = options;
  const source = options.source ?? (await createDatabase());
  const destination = options.destination ?? (await createDatabase());
  await source.sql(atSource);
  await destination.sql(atDestination);
  const pipeline = await createMirror(service, source, destination, definition);
  cleanUp(() => service.request("POST", `${pipeline.path}/capture/stop`).catch(() => {}));
  if (start) await pipeline.command("start").then(() => pipeline.catchUp());

  return {
    source,
    destination,
    pipeline,
    /** Runs the statements at the source, and waits until they are delivered. */
    write: (text: string) => source.sql(text).then(() => pipeline.catchUp()),
    failsWith: (code: string) => pipeline.reaches({ status: "FAILED", error: { code } }),
    /** Catches up, and compares every column and row of the source's tables. Gives the status. */
    expectSame: async (from = source, to = destination) => {
      const status = await pipeline.catchUp();
      await expectMirrored(from, to);
      return status;
    },
  };
}
