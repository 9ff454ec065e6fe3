import { beforeAll, expect, test } from "vitest";
import type { ApiClient } from "./api-client.ts";
import { startMirror } from "./mirror.ts";
import { createDatabase, type TestDatabase } from "./postgres.ts";
import { startService } from "./service.ts";
import { runScript, type SqlCase } from "./sql-cases.ts";

const DROP_ALL_SCHEMAS = `do $$ declare name name; begin
  for name in select nspname from pg_namespace where nspname !~ '^(pg_|information_schema$|syncflow$)'
  loop execute format('drop schema if exists %I cascade', name); end loop; end $$; create schema public`;

type Server = () => { url: string } | undefined;

/** Runs each case live and as a backlog. The databases are emptied between cases, which is quicker than new ones. */
export function caseSuite(cases: readonly SqlCase[], servers: { source?: Server; destination?: Server } = {}) {
  let service: ApiClient;
  let source: TestDatabase;
  let destination: TestDatabase;
  beforeAll(async () => {
    [source, destination] = [await createDatabase(servers.source?.()), await createDatabase(servers.destination?.())];
    service = await startService();
  });

  test.for(cases.flatMap((each) => ["live", "backlog"].map((how) => [each.name, how, each] as const)))(
    "%s, %s",
    async ([, how, { setup, changes, events }]) => {
      for (const database of [source, destination]) await database.sql(`rollback; reset all; ${DROP_ALL_SCHEMAS}`);
      await runScript(source, setup);
      const pipeline = await startMirror(service, source, destination);
      await pipeline.expectMirrored();
      const { eventCount } = await pipeline.status();
      const change = () => runScript(source, changes);
      await (how === "live" ? change() : pipeline.backlog(change));
      await pipeline.expectMirrored();
      if (events > 0) expect((await pipeline.status()).eventCount - eventCount).toBe(events);
      // No case causes an outage, so an interruption means that a retry has hidden a defect.
      expect(await pipeline.interruptions()).toEqual([]);
    },
  );
}
