import { randomBytes } from "node:crypto";
import { connectorFor, withOwnPasswords } from "../../connectors/registry.ts";
import { inputError } from "../../domain/input-error.ts";
import type { UnfreezeReply } from "../../protocol/status.ts";
import { syncDefinition } from "./sync-definition.ts";

/** The database itself records a freeze, so this needs neither the service nor the pipeline that made it. */
export async function unfreezeDatabase(url: string): Promise<UnfreezeReply> {
  const connector = connectorFor(url);
  const notADatabase = inputError(
    "url.invalid",
    "only a database can be frozen",
    "Give a postgres:// or mysql:// URL.",
  );
  if (!connector?.source || !connector.destination) throw notADatabase;
  const { id, source } = await withOwnPasswords(syncDefinition(url, url, {}));
  const createSource = await connector.source.load();
  const { freezer } = createSource({ id, instance: randomBytes(6).toString("hex") }, source, true);
  if (!freezer) throw notADatabase;
  return { lifted: await freezer.lift() };
}
