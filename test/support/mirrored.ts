import { beforeAll } from "vitest";
import type { ApiClient } from "./api-client.ts";
import { startMirror } from "./mirror.ts";
import { createDatabase } from "./postgres.ts";
import { startService } from "./service.ts";

interface Scenario {
  /** Statements for each database before the start. */
  source: string;
  destination?: string;
  destinationServer?: { url: string };
  definition?: Record<string, object>;
}

/** Two new databases, and a pipeline between them that has caught up. */
export async function mirrored(service: ApiClient, scenario: Scenario) {
  const [source, destination] = [await createDatabase(), await createDatabase(scenario.destinationServer)];
  await source.sql(scenario.source);
  if (scenario.destination) await destination.sql(scenario.destination);
  const pipeline = await startMirror(service, source, destination, scenario.definition);
  await pipeline.catchUp();
  return { source, destination, pipeline, service };
}

/** `mirrored` on one service for the whole file. */
export function mirroredOnSharedService() {
  let service: Awaited<ReturnType<typeof startService>>;
  beforeAll(async () => void (service = await startService()));
  return async (scenario: Scenario) => ({ ...(await mirrored(service, scenario)), service });
}
