import { writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import type { VerifyReport } from "../../domain/verification.ts";
import { awaitJob } from "../job.ts";
import { print } from "../terminal/print.ts";
import { describeVerifying, verdictLines } from "../verify-text.ts";
import type { LocalServer } from "./local-server.ts";
import { leftOverLines } from "./migration-text.ts";

export async function runVerify(server: LocalServer, id: string): Promise<VerifyReport> {
  return awaitJob(server.api, id, await server.api.startVerify(id), describeVerifying);
}

export async function printDifferences(server: LocalServer, id: string): Promise<void> {
  const { tables } = await runVerify(server, id);
  print("These rows differ, by a write to either database:", ...tables.flatMap(verdictLines));
}

/** The text goes into a file, since the pipeline that could print it is about to be released. */
export async function reportStructure(
  server: LocalServer,
  id: string,
  dataDir: string,
  signal: AbortSignal,
): Promise<void> {
  const { items } = await server.api.structure(id, { signal });
  const file = resolve(join(dataDir, `${id}-not-carried.sql`));
  const text = items.map(
    ({ state, kind, name, sql }) => `-- ${state}: ${kind} ${JSON.stringify(name)}\n${sql.trim()}\n`,
  );
  if (items.length > 0) await writeFile(file, text.join("\n"), { mode: 0o600 });
  print(...leftOverLines(items, `Their text is in ${file}`));
}
