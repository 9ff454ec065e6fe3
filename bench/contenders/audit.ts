import { mkdtemp } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { freePort } from "../../src/embedded/access.ts";
import type { StatusReply } from "../../src/protocol/status.ts";
import { cleanUp, cleanupScope } from "../../test/support/cleanup.ts";
import { startProxy } from "../../test/support/proxy.ts";
import type { Database } from "../database.ts";
import { type AuditCost, measure, type Result } from "../measure.ts";
import type { StandaloneContender } from "../parts/part.ts";
import type { Size } from "../race.ts";
import type { Rig } from "../rig.ts";
import { ServiceProcess } from "../service.ts";
import { audited } from "../workloads/audited.ts";

export const syncflowAudit: StandaloneContender = { name: "syncflow-audit", race: raceAudit };

const ID = "audited";
const POLL_MS = 50;
/** The service is restarted once the audit has passed this share of the rows. */
const RESTART_AT = 1 / 3;

// A cut has a replication connection of its own, for which the server shows no start of a transaction.
const OLDEST_SNAPSHOT = `select max(extract(epoch from clock_timestamp() - coalesce(xact_start, backend_start)))::float8
  from pg_stat_activity where datname = current_database() and backend_xmin is not null and application_name like 'syncflow%'
    and (xact_start is not null or backend_type = 'walsender')
    and not exists (select from pg_replication_slots where active_pid = pid and not temporary)`;
const ROWS_READ = "select (seq_tup_read + idx_tup_fetch)::float8 from pg_stat_user_tables where relname = 'parcels'";
const ROWS_PASSED = "select sum((value ->> 'rows')::float8) from audits, json_each(unfinished -> 'bookmark')";

interface Site {
  readonly service: ServiceProcess;
  readonly source: Database;
  readonly destination: Database;
  readonly control: Database;
  readonly rows: number;
}

/** Audits an equal copy through proxies that count bytes, with a restart of the service on the way. */
async function raceAudit(rig: Rig, { scale, rounds }: Size, signal: AbortSignal): Promise<Result> {
  const result: Result = { workload: audited.name, contender: syncflowAudit.name, runs: [] };
  const release = cleanupScope();
  try {
    const site = await copyRows(rig, scale, signal);
    for (let round = 1; round <= rounds; round++) {
      let audit: AuditCost | undefined;
      const work = async (): Promise<void> => void (audit = await auditOnce(site, signal));
      const run = await measure(rig, { parts: () => ({}) }, work);
      result.runs.push({ changes: site.rows, ...run, audit });
    }
    return result;
  } finally {
    await release();
  }
}

async function copyRows(rig: Rig, scale: number, signal: AbortSignal): Promise<Site> {
  const create = async (server: Rig["source"], name: string): Promise<Database> => {
    const database = await server.createDatabase(name);
    cleanUp(() => server.dropDatabase(database));
    return database;
  };
  const source = await create(rig.source, "audit_origin");
  const destination = await create(rig.destination, "audit_copy");
  const control = await create(rig.destination, "audit_control");
  await source.run(`create table parcels (${audited.tables["parcels"]})`);
  const rows = await audited.prepare(source, [], scale);

  const folder = await mkdtemp(join(rig.folder, "syncflow-"));
  const service = new ServiceProcess(folder, await freePort(), { SYNCFLOW_DATABASE_URL: control.url });
  await service.start();
  cleanUp(() => service.stop());
  const { api } = service;
  const body = { id: ID, source: { url: source.url }, destination: { url: destination.url } };
  await api.create(body);
  await api.start(ID, { signal });
  await api.catchUp(ID, { timeout: "1h", signal });
  await api.stop(ID, { signal });
  await destination.run("vacuum (freeze, analyze)");
  return { service, source, destination, control, rows };
}

async function auditOnce(
  { service, source, destination, control, rows }: Site,
  signal: AbortSignal,
): Promise<AuditCost> {
  const { api } = service;
  const latest = async (): Promise<StatusReply["audit"]> => (await api.status(ID)).audit;
  const [from, to] = [await startProxy(source.url), await startProxy(destination.url)];
  const readBefore = Number(await destination.value(ROWS_READ));
  // An edit makes an audit due at once.
  const body = { id: ID, source: { url: from.url }, destination: { url: to.url }, audit: {} };
  await api.update(body);
  const earlier = await latest();
  await api.start(ID);

  let [snapshotSeconds, restarted, audit] = [0, false, earlier];
  while (audit?.at === earlier?.at) {
    await sleep(POLL_MS, null, { signal });
    for (const end of [source, destination])
      snapshotSeconds = Math.max(snapshotSeconds, Number(await end.value(OLDEST_SNAPSHOT)));
    const passed = Number(await control.value(ROWS_PASSED));
    if (!restarted && passed > RESTART_AT * rows && passed < rows) {
      await service.stop().then(() => service.start());
      restarted = true;
    }
    audit = await latest();
  }
  if (!audit?.ok) throw new Error("the audit found a difference between equal tables.");
  await api.stop(ID);
  // A session reports what it has read when it ends.
  await destination.until("count(*) = 1 from pg_stat_activity where datname = current_database()", signal);
  return {
    movedBytes: from.bytes() + to.bytes(),
    tableBytes: Number(await source.value("select pg_table_size('parcels')")),
    snapshotSeconds,
    ...(restarted && { timesRead: (Number(await destination.value(ROWS_READ)) - readBefore) / rows }),
  };
}
