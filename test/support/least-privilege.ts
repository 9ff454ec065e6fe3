import { randomBytes } from "node:crypto";
import { createDatabase } from "./postgres.ts";

/**
 * A database whose URL and `sql` are those of a role with nothing but REPLICATION and CREATE, which owns what it
 * makes there, as on a managed service. `adminUrl` is the superuser's.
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
