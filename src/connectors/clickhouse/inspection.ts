import { tableImpossible } from "../../domain/destination-errors.ts";
import type { Inspection } from "../../domain/destination.ts";
import { type Finding, finding } from "../../domain/errors.ts";
import type { PipelineIdentity } from "../../domain/pipeline.ts";
import type { Target } from "../../domain/table.ts";
import { requireKnownFormat } from "../common/sql/dialect.ts";
import { IN_DATABASE, readOwners, readTables } from "./catalog.ts";
import type { Client } from "./client.ts";
import { describe, whyImpossible } from "./description.ts";
import { STATE } from "./journal.ts";
import { readMergedOwners, whyNotShared } from "./merge-records.ts";
import { identifier } from "./quote.ts";

/** The first release with long-term support in which Variant is no experiment. */
const OLDEST_VERSION = "25.3";
const RIGHTS = "SELECT, INSERT, ALTER TABLE, OPTIMIZE, CREATE TABLE, CREATE VIEW, DROP TABLE, DROP VIEW";

export interface Server {
  readonly identity: string;
  readonly hasOwnTables: boolean;
  /** Why SyncFlow cannot write there. */
  readonly refusal: Finding | null;
}

export async function describeServer(client: Client): Promise<Server> {
  const [row] = await client.rows<Record<"version" | "uuid" | "engine", string> & { formats: string[] }>(`
    select version() as version, uuid, engine,
      (select groupArray(comment) from system.tables where ${IN_DATABASE} and name = '${STATE}') as formats
    from system.databases where name = currentDatabase()`);
  const { version, uuid, engine, formats } = row!;
  for (const format of formats) requireKnownFormat(Number(format));
  const server = { identity: `clickhouse ${uuid}`, hasOwnTables: formats.length > 0 };
  if (version.localeCompare(OLDEST_VERSION, "en", { numeric: true }) < 0) {
    const message = `the destination is ClickHouse ${version}, and SyncFlow needs ${OLDEST_VERSION} or later.`;
    return { ...server, refusal: finding("error", "destination.version", null, message, "Upgrade the server.") };
  }
  if (engine === "Atomic") return { ...server, refusal: null };
  const message = `the destination's database has the engine ${engine}. SyncFlow needs Atomic, on one server.`;
  const fix = "Name a database that was made with CREATE DATABASE name ENGINE = Atomic.";
  return { ...server, refusal: finding("error", "destination.engine", null, message, fix) };
}

export async function inspect(
  client: Client,
  pipeline: PipelineIdentity,
  targets: readonly Target[],
): Promise<Inspection> {
  const { identity, refusal } = await describeServer(client);
  const problem = refusal ?? (await missingRights(client));
  if (problem) return { identity, findings: [problem], tables: [] };
  const found = await readTables(client, [...new Set(targets.map(({ name }) => name))]);
  const owners = await readOwners(
    client,
    pipeline,
    Array.from(found.values(), ({ view }) => view),
  );
  const mergedOwnerOf = await readMergedOwners(client, pipeline, targets);
  const tables = targets.map((target) => {
    const [cause, ofView, { tenant }] = [whyImpossible(target), owners.get(target.name), target];
    const taken = tenant ? whyNotShared(ofView) : null;
    // A table that is written without `merge` stands in the way of the whole merged table.
    const isViews = !tenant || (tenant.value === "" && ofView && !ofView.ownership.target.tenant);
    return {
      target,
      obstacle: cause === null ? taken : tableImpossible(target, cause),
      owner: isViews ? ofView : mergedOwnerOf(target),
      description: describe(client, target, found.get(target.name)),
      warnings: [],
    };
  });
  return { identity, findings: [], tables };
}

async function missingRights(client: Client): Promise<Finding | null> {
  const { user, database } = client.address;
  const rights = `${RIGHTS} ON ${identifier(database)}.*`;
  if (String(await client.run(`check grant ${rights}`)).trim() === "1") return null;
  const message = `${user} lacks some of the rights that SyncFlow needs in the destination's database.`;
  return finding("error", "destination.privilege", null, message, `GRANT ${rights} TO ${identifier(user)};`);
}
