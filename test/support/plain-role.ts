import { randomBytes } from "node:crypto";
import type { ApiClient } from "./api-client.ts";
import { cleanUp } from "./cleanup.ts";
import { postgresPair } from "./postgres-pair.ts";
import { createDatabase } from "./postgres.ts";

/** Makes a role that is no superuser, and gives its name. */
export async function createPlainRole(): Promise<string> {
  const role = `plain_${randomBytes(4).toString("hex")}`;
  const admin = await createDatabase();
  await admin.sql(`create role ${role} login replication password 'plain'`);
  cleanUp(() => admin.sql(`drop role ${role}`));
  return role;
}

/** Both ends are reached as that role, which owns the tables, so SyncFlow cannot write as a replica. */
export async function plainPair(service: ApiClient, role: string, atSource: string, atDestination: string) {
  const [source, destination] = [await createDatabase(), await createDatabase()];
  const [from, to] = [source, destination].map(({ url }) => ({
    url: Object.assign(new URL(url), { username: role, password: "plain" }).href,
  }));
  const asOwner = ({ name }, statements: string) =>
    `grant create on database ${name} to ${role}; grant create on schema public to ${role};
     set role ${role}; ${statements}; reset role`;
  return postgresPair(service, {
    source,
    destination,
    definition: { source: from, destination: to },
    atSource: asOwner(source, atSource),
    atDestination: asOwner(destination, atDestination),
  });
}
