import { createCipheriv, createDecipheriv, randomBytes, scryptSync } from "node:crypto";
import { eq, gt, type SQL, sql } from "drizzle-orm";
import { FlowError } from "../domain/errors.ts";
import type { ControlDatabase } from "./database.ts";
import { installation, nodes, pipelines } from "./schema.ts";

const VERSION = 1;
const NONCE_END = 13;
const TAG_END = 29;
const KEY_CHECK = "key-check";
const CHANGE_KEY_MS = 60_000;

/**
 * Encrypts with AES-256-GCM. The result holds a version byte, the nonce, the tag and the ciphertext. `label` names what
 * is encrypted, so that one pipeline's bytes cannot be passed off as another's.
 */
export class Cipher {
  readonly #key: Buffer;
  /** What the table `installation` holds for as long as this is the control database's key. */
  keyCheck: Buffer | null = null;

  constructor(secretKey: string, salt: Buffer) {
    this.#key = scryptSync(secretKey, salt, 32);
  }

  encrypt(text: string, label: string): Buffer {
    const nonce = randomBytes(NONCE_END - 1);
    const aes = createCipheriv("aes-256-gcm", this.#key, nonce).setAAD(Buffer.from(label));
    const body = Buffer.concat([aes.update(text, "utf8"), aes.final()]);
    return Buffer.concat([Buffer.of(VERSION), nonce, aes.getAuthTag(), body]);
  }

  /** Returns null for bytes that were changed, or encrypted with another key or label. */
  decrypt(encrypted: Buffer, label: string): string | null {
    if (encrypted[0] !== VERSION || encrypted.length < TAG_END) return null;
    const decipher = createDecipheriv("aes-256-gcm", this.#key, encrypted.subarray(1, NONCE_END));
    decipher.setAAD(Buffer.from(label)).setAuthTag(encrypted.subarray(NONCE_END, TAG_END));
    try {
      return Buffer.concat([decipher.update(encrypted.subarray(TAG_END)), decipher.final()]).toString();
    } catch {
      return null;
    }
  }
}

export function definitionLabel(pipelineId: string): string {
  return `pipeline ${pipelineId}`;
}

/**
 * Refuses a key other than the one used before, unless no pipeline and no running node depends on the old key. With
 * `previousKey`, it encrypts again all that is under that one. This is one transaction, so a crash changes nothing.
 */
export function loadCipher(database: ControlDatabase, secretKey: string, previousKey?: string): Promise<Cipher> {
  return database.use(
    (db) =>
      db.transaction(async (tx) => {
        await tx.execute(sql`lock table ${installation} in exclusive mode`);
        const [stored] = await tx.select().from(installation);
        const salt = stored?.salt ?? randomBytes(16);
        const cipher = new Cipher(secretKey, salt);
        const previous = previousKey === undefined ? null : new Cipher(previousKey, salt);
        const isStored = (key: Cipher | null) => stored && key && key.decrypt(stored.keyCheck, KEY_CHECK) !== null;
        const isUsed = async () =>
          (await tx.$count(pipelines)) + (await tx.$count(nodes, gt(nodes.expiresAt, sql`now()`))) > 0;
        if (stored && !isStored(cipher) && !isStored(previous) && (await isUsed())) throw wrongKey(previous !== null);

        // This is done at every such start, since a node of an earlier release may have stored more under the old key.
        const { id, definition } = pipelines;
        for (const row of previous ? await tx.select({ id, definition }).from(pipelines).for("no key update") : []) {
          const label = definitionLabel(row.id);
          const text = previous!.decrypt(row.definition, label);
          if (text !== null)
            await tx
              .update(pipelines)
              .set({ definition: cipher.encrypt(text, label) })
              .where(eq(id, row.id));
        }
        const keyCheck = (cipher.keyCheck = isStored(cipher) ? stored!.keyCheck : cipher.encrypt("", KEY_CHECK));
        if (!stored) await tx.insert(installation).values({ salt, keyCheck });
        else if (keyCheck !== stored.keyCheck) await tx.update(installation).set({ keyCheck });
        return cipher;
      }),
    CHANGE_KEY_MS,
  );
}

/** Whether another node has changed the control database's key since `cipher` was loaded. */
export async function isReplaced(database: ControlDatabase, cipher: Cipher): Promise<boolean> {
  const [stored] = await database.use((db) => db.select({ keyCheck: installation.keyCheck }).from(installation));
  if (!stored) return false;
  if (cipher.decrypt(stored.keyCheck, KEY_CHECK) === null) return true;
  cipher.keyCheck = stored.keyCheck;
  return false;
}

/**
 * Encrypted bytes as a value to store. It is NULL once the key has been changed, so the statement fails instead of
 * storing what no node could read. Its lock makes a change of the key wait for the statement, and so cover its row.
 */
export function whileKeyHolds(cipher: Cipher, encrypted: Buffer): SQL {
  const current = sql`(select key_check from ${installation} for share) as current`;
  return sql`(select ${encrypted}::bytea where not exists (select from ${current} where key_check <> ${cipher.keyCheck}::bytea))`;
}

export function keyReplaced(): FlowError {
  return new FlowError(
    "control.wrong-secret-key",
    "the control database is now encrypted with another secret-key, so this node leaves its pipelines to the others.",
    "Restart this node with the new secret-key.",
  );
}

function wrongKey(hasPrevious: boolean): FlowError {
  const subject = hasPrevious ? "neither secret-key nor previous-secret-key is" : "secret-key is not";
  return new FlowError(
    "control.wrong-secret-key",
    `${subject} the key that this control database's pipelines are encrypted with.`,
    "Set secret-key (SYNCFLOW_SECRET_KEY) to the key that was used before, or previous-secret-key to change it. A generated key is in the data-dir of the node that made it.",
  );
}
