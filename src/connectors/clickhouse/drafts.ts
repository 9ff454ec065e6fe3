// A draft is a table or a view that no reader looks at yet. A new run drops all of its pipeline's drafts.

import { IN_DATABASE } from "./catalog.ts";
import type { Client } from "./client.ts";
import { randomId } from "./layout.ts";
import { identifier } from "./quote.ts";

export function draftName(instance: string): string {
  return draftPrefix(instance) + randomId();
}

/** `fence` is called once they are listed, so that a frozen run cannot drop those of a later one. */
export async function dropDrafts(client: Client, instance: string, fence?: () => Promise<void>): Promise<void> {
  const drafts = await client.rows<{ name: string }>(
    `select name from system.tables where ${IN_DATABASE} and startsWith(name, '${draftPrefix(instance)}')`,
  );
  if (drafts.length > 0) await fence?.();
  for (const { name } of drafts) await client.run(`drop table if exists ${identifier(name)}`);
}

function draftPrefix(instance: string): string {
  return `syncflow_new_${instance.replace(/\W/g, "")}_`;
}
