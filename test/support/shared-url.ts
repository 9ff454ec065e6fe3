import { inject } from "vitest";
import type { SharedKind } from "./server-starter.ts";

/** The URL of the server of this kind that all test files share. The first call starts it. */
export async function sharedUrl(kind: SharedKind): Promise<string> {
  const reply = await fetch(`${String(inject("serverStarter"))}/${kind}`);
  if (!reply.ok) throw new Error(await reply.text());
  return reply.text();
}
