import { randomBytes } from "node:crypto";
import { createDatabase } from "./postgres.ts";

/**
 * Creates a database like a managed service's. Its `url` and `sql` use a role that has only REPLICATION and CREATE,
 * and owns the objects that it creates. `adminUrl` is the superuser's.
 */
export async function createManagedDatabase(server?: { url: string }) {
  const database = await createDatabase(server);
  const [username, password] = [`owner_${database.name}`, randomBytes(8).toString("hex")];
  await database.sql(`create role ${username} login replication password '${password}';
    grant create on database ${database.name} to ${username}; alter schema public owner to ${username}; set role ${username}`);
  return {
    ...database,
    adminUrl: database.url,
    url: Object.assign(new URL(database.url), { username, password }).href,
  };
}

/** As `createManagedDatabase`, but the role owns the database, and no superuser's session is left open. */
export async function createOwnedDatabase(server?: { url: string }) {
  const managed = await createManagedDatabase(server);
  await managed.sql(`reset role; alter database ${managed.name} owner to owner_${managed.name}`);
  await managed.connectAs(managed.url);
  return managed;
}
