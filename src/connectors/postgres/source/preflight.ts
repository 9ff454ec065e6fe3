import type { ErrorCode } from "../../../domain/error-catalogue.ts";
import { type Finding, finding, FlowError, messageOf, toFinding } from "../../../domain/errors.ts";
import type { SourceDefinition } from "../../../domain/pipeline.ts";
import { tableMatcher } from "../../../domain/table-name.ts";
import { noTables } from "../../common/sql/source.ts";
import { Connection, type ConnectionOptions } from "../connection.ts";
import type { Server } from "../server.ts";
import { hostingOf } from "./hosting.ts";
import type { Publications, PublicationPlan } from "./publishing/publications.ts";
import type { Slot } from "./slot.ts";

interface Settings {
  readonly walLevel: string;
  readonly slots: number;
  readonly slotsUsed: number;
  readonly senders: number;
  readonly sendersUsed: number;
  readonly mayReplicate: boolean;
  readonly standbys: string;
}

export async function checkSettings(
  connection: Connection,
  { user, database, mayCreate }: Server,
  definition: SourceDefinition,
  slot: Slot,
  publications: Publications,
): Promise<Finding[]> {
  const settings = await connection.one<Settings>(`
    select current_setting('wal_level') as "walLevel",
           current_setting('max_replication_slots')::int as slots, (select count(*)::int from pg_replication_slots where not temporary) as "slotsUsed",
           current_setting('max_wal_senders')::int as senders,
           (select count(*)::int from pg_stat_replication where state is distinct from 'startup') as "sendersUsed",
           current_setting('synchronous_standby_names') as standbys,
           rolsuper or rolreplication or exists (select from pg_roles where rolname = 'rds_replication' and pg_has_role(oid, 'member')) as "mayReplicate"
    from pg_roles where rolname = current_user`);
  const state = await slot.state(connection);
  const findings: Finding[] = [];
  const refuse = (code: ErrorCode, message: string, fix: string): void => {
    findings.push(finding("error", code, null, message, fix));
  };
  const hosting = await hostingOf(connection);

  if (settings.walLevel !== "logical") {
    const message = `the source has wal_level = ${settings.walLevel}, and capture needs logical.`;
    refuse("source.wal-level", message, hosting.enableLogical);
  }
  if (!settings.mayReplicate)
    refuse("source.privilege", `${user} may not use replication.`, hosting.allowReplication(user));
  if (!mayCreate && (await publications.missing(connection)).length > 0) {
    const fix = `GRANT CREATE ON DATABASE ${database} TO ${user};`;
    refuse("source.privilege", `${user} may not create a publication.`, fix);
  }
  // The stream needs one slot, unless it has it already, and each cut briefly needs another.
  const slotsNeeded = state || slot.userProvided ? 1 : 2;
  if (settings.slots - settings.slotsUsed < slotsNeeded) {
    refuse(
      "source.no-free-slot",
      `${settings.slotsUsed} of the source's ${settings.slots} replication slots are taken, and the pipeline needs ${slotsNeeded} more.`,
      `Drop an unused one with pg_drop_replication_slot, or: ${hosting.change("max_replication_slots", settings.slotsUsed + 10)}`,
    );
  }
  if (settings.senders - settings.sendersUsed < slotsNeeded) {
    refuse(
      "source.no-free-sender",
      `${settings.sendersUsed} of the source's ${settings.senders} WAL senders are taken, and the pipeline needs 2.`,
      hosting.change("max_wal_senders", settings.sendersUsed + 10),
    );
  }
  if (slot.userProvided && !state?.usable) {
    refuse(
      "source.slot-unusable",
      `the source's database has no pgoutput slot named ${slot.name}.`,
      "Correct source.slot, or leave it out so that SyncFlow makes its own.",
    );
  }
  if (state?.twoPhase) {
    refuse(
      "source.slot-unusable",
      `the slot ${slot.name} has two-phase decoding, which sends prepared transactions that may yet be rolled back.`,
      "Name a slot that was made without it, or leave out source.slot so that SyncFlow makes its own.",
    );
  }
  if (takesAnyStandby(settings.standbys)) findings.push(toFinding(wouldBeSynchronous()));
  if (slot.userProvided && !definition.publication) {
    refuse(
      "source.slot-unusable",
      "source.slot is set without source.publication, and a new publication cannot decode the slot's earlier changes.",
      "Name the slot's publication in source.publication.",
    );
  }
  if (definition.startAt !== undefined) {
    refuse(
      "source.start-at",
      "source.startAt applies only to MySQL and MariaDB; a Postgres source starts at its slot's position.",
      "Remove it. To start from an existing slot, name that in source.slot.",
    );
  }
  return findings;
}

/** Most poolers pass on no replication connection, even in session mode. */
export function checkReplicationThroughProxy(options: ConnectionOptions): Promise<Finding[]> {
  return Connection.use({ ...options, replication: true }, (connection) => connection.script("IDENTIFY_SYSTEM")).then(
    () => [],
    (error: unknown) => {
      const message = `the source's URL leads to a pooler or proxy, and replication through it fails: ${messageOf(error)}`;
      return [finding("error", "source.pooler", null, message, "Use the server's own host and port.")];
    },
  );
}

/** Takes the value of `synchronous_standby_names`, which can change while the pipeline runs. */
export function requireAsynchronous(standbys: string): void {
  if (takesAnyStandby(standbys)) throw wouldBeSynchronous();
}

function takesAnyStandby(standbys: string): boolean {
  return standbys.includes("*");
}

function wouldBeSynchronous(): FlowError {
  return new FlowError(
    "source.synchronous-standby",
    "the source has * in synchronous_standby_names, so it would count SyncFlow as a standby. Commits would wait for the destination, and might not reach a real standby.",
    "List the real standbys in synchronous_standby_names by their application_name, and reload the configuration.",
  );
}

/** Warns of each pattern that matches no table. That is usually a typo, but the table may also be created later. */
export function checkTablePatterns({ tables }: SourceDefinition, { trees }: PublicationPlan): Finding[] {
  const names = trees.map(({ table }) => table);
  const fix =
    "Check the database in the source's URL and the names in source.tables. A table that is made later is captured then.";
  return (tables ?? ["*"])
    .filter((pattern) => !names.some(tableMatcher([pattern])))
    .map((pattern) => noTables(pattern, `no captured table matches ${pattern}.`, fix));
}
