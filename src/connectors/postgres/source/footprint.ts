import type { PipelineIdentity } from "../../../domain/pipeline.ts";
import type { Footprint } from "../../../domain/source.ts";
import { Connection, type ConnectionOptions } from "../connection.ts";
import { describeServer } from "../server.ts";
import type { Publications } from "./publishing/publications.ts";
import { type ReplicaIdentities, requireIdentity } from "./publishing/replica-identities.ts";
import { ownObjectName, type Slot } from "./slot.ts";

/** The run's own locks do not count, since it is stopped before anything is removed. */
const LOCKED_BY_OTHERS = `select from pg_locks left join pg_stat_activity using (pid)
  where relation = to_regclass($1) and database = (select oid from pg_database where datname = current_database())
    and granted and not starts_with(coalesce(application_name, ''), $2)`;

interface Parts {
  readonly slot: Slot;
  readonly publications: Publications;
  readonly identities: ReplicaIdentities;
}

export function createFootprint(
  pipeline: PipelineIdentity,
  { slot, publications, identities }: Parts,
  options: ConnectionOptions,
): Footprint {
  const own = ownObjectName(pipeline);
  const objectsWith = (hasSlot: boolean, exists: (publication: string) => boolean): string[] => [
    ...(hasSlot && slot.name === own ? [`the slot ${own}`] : []),
    ...publications.names
      .filter((name) => name.startsWith(own) && exists(name))
      .map((name) => `the publication ${name}`),
    ...(exists(`${own}_identities`)
      ? [`the replica identities in the comment of the publication ${own}_identities`]
      : []),
  ];
  return {
    objects: objectsWith(true, () => true),
    find: (signal) =>
      Connection.use({ ...options, signal }, async (connection) => {
        const keepsLog = (await slot.state(connection))?.usable ?? false;
        const existing = await connection.column("select pubname from pg_publication");
        const objects = objectsWith(keepsLog, (name) => existing.includes(name));
        return { identity: (await describeServer(connection)).running, objects, keepsLog };
      }),
    requireRemovable: (signal) =>
      Connection.use({ ...options, signal }, async (connection) => {
        // A drop that is rolled back tests the role's rights, and shows which identities no other publication needs.
        await connection.script("begin; set local lock_timeout = '5s'");
        await publications.drop(connection);
        const restorations = await identities.restorations(connection);
        await connection.script("rollback");
        // These tables have FULL already, so this only takes the lock that putting it back will need.
        for (const { table } of restorations)
          if (await connection.findsRows(LOCKED_BY_OTHERS, [table, options.name]))
            await requireIdentity(connection, table, "full");
      }),
  };
}
