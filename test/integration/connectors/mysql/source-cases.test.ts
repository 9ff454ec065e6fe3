import { readdirSync, readFileSync } from "node:fs";
import { beforeAll, describe, expect, test } from "vitest";
import type { ApiClient } from "../../../support/api-client.ts";
import { startMirror } from "../../../support/mirror.ts";
import { ALL_FLAVORS, createMysqlDatabase, FLAVORS } from "../../../support/mysql.ts";
import { createDatabase, type TestDatabase } from "../../../support/postgres.ts";
import { startService } from "../../../support/service.ts";
import { expectVerified } from "./source-rig.ts";

const FOLDER = new URL("../../../cases/mysql/", import.meta.url);

/**
 * A case has the phases `setup`, `changes` and perhaps `expect`, which is queries of the destination with their rows.
 * `-- only: FLAVOR…` names its servers, and `-- copies: none` demands that no row is copied a second time. At a line
 * `-- settle` among the changes, the live pipeline catches up. `-- unfit: replace` sets that option.
 */
const CASES = readdirSync(FOLDER).map((file) => {
  const [head = "", setup = "", changes = "", expected = ""] = readFileSync(new URL(file, FOLDER), "utf8").split(
    /^-- phase: \w+\n/m,
  );
  const queries = expected
    .split(/^-- query: /m)
    .slice(1)
    .map((block) => ({
      sql: block.split("\n")[0]!,
      rows: Array.from(block.matchAll(/^-- row: (.*)$/gm), ([, row]) => row),
    }));
  const only: string[] = /^-- only: (.+)/m.exec(head)?.[1]?.split(" ") ?? FLAVORS;
  const unfit = /^-- unfit: (\w+)/m.exec(head)?.[1];
  return {
    unfit,
    name: file.replace(/\.sql$/, ""),
    only,
    streams: head.includes("-- copies: none"),
    setup,
    changes,
    queries,
  };
});

let service: ApiClient;
let destination: TestDatabase;
let schemas = 0;
beforeAll(async () => {
  [destination, service] = [await createDatabase(), await startService()];
});

async function rowsAsText(schema: string, sql: string) {
  await destination.sql(`set search_path = ${schema}; set timezone = 'UTC'`);
  const query = { text: sql, rowMode: "array", types: { getTypeParser: () => String } };
  return (await destination.sql(query as never)).map((row) => row.join("|"));
}

describe.for(ALL_FLAVORS)("%s", (flavor) => {
  test.for(CASES.filter(({ only }) => only.includes(flavor)))(
    "$name",
    async ({ setup, changes, queries, streams, unfit }) => {
      const source = await createMysqlDatabase(flavor);
      await source.sql(setup);
      // One pipeline meets the changes as they happen, and the other all at once.
      const lanes = await Promise.all(
        [`live_${++schemas}`, `backlog_${schemas}`].map(async (schema) => {
          const pipeline = await startMirror(service, source, destination, { destination: { schema, unfit } });
          await pipeline.settle();
          return { schema, pipeline, newest: (await pipeline.call("GET", "/changes?limit=1")).newest };
        }),
      );
      await lanes[1]!.pipeline.backlog(async () => {
        for (const part of changes.split(/^-- settle\n/m)) await source.sql(part).then(lanes[0]!.pipeline.settle);
      });

      for (const { schema, pipeline, newest } of lanes) {
        await pipeline.settle();
        for (const { sql, rows } of queries) expect(await rowsAsText(schema, sql), schema).toEqual(rows);
        const later = streams ? await pipeline.items(`/changes?limit=1000${newest ? `&after=${newest}` : ""}`) : [];
        expect(
          later.filter(({ operation }) => operation === "snapshot"),
          schema,
        ).toEqual([]);
        await expectVerified(pipeline);
        // A recovery hides a defect: none of this is an outage.
        expect(await pipeline.interruptions()).toEqual([]);
      }
    },
  );
});
