import { randomBytes } from "node:crypto";
import { connectorFor, withOwnPasswords } from "../../connectors/registry.ts";
import type { Freezer } from "../../domain/cutover.ts";
import { inputError } from "../../domain/input-error.ts";
import { syncDefinition } from "./sync-definition.ts";

/** The database itself records a freeze, so this needs neither the service nor a pipeline. */
export async function freezerAt(url: string): Promise<Freezer> {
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
  return freezer;
}
