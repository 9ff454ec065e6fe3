import { createHash, createHmac, pbkdf2Sync, randomBytes } from "node:crypto";
import pg from "pg";

/**
 * Stores the superuser's password with one round of hashing in place of 4,096, which a client repeats at each of the
 * tests' many logins. They still use SCRAM. The setting `scram_iterations` would do this, but it needs Postgres 16.
 */
export async function quickenLogins(url: string): Promise<void> {
  const salt = randomBytes(16);
  const salted = pbkdf2Sync(new URL(url).password, salt, 1, 32, "sha256");
  const key = (name: string) => createHmac("sha256", salted).update(name).digest();
  const keys = [createHash("sha256").update(key("Client Key")).digest(), key("Server Key")];
  const secret = `SCRAM-SHA-256$1:${salt.toString("base64")}$${keys.map((each) => each.toString("base64")).join(":")}`;
  const admin = new pg.Client(url);
  await admin.connect();
  await admin.query(`alter role current_user password '${secret}'`).finally(() => admin.end());
}
