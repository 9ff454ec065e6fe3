import type { TestProject } from "vitest/node";
import { runCommand } from "../../src/embedded/command.ts";
import { NATS, POSTGRES } from "../../src/embedded/programs.ts";
import { cleanupScope } from "./cleanup.ts";
import { fetchEverything } from "./fetch-everything.ts";
import { startNats, startPostgres } from "./local-servers.ts";
import { quickenLogins } from "./quick-logins.ts";
import { startServerStarter } from "./server-starter.ts";

declare module "vitest" {
  interface ProvidedContext {
    postgresUrl: string;
    natsUrl: string;
    serverStarter: string;
  }
}

// No test crashes the shared server. Each database that is made or dropped costs a checkpoint, after which every page
// that changes would go into the log whole, for each pipeline to read past.
const NEVER_CRASHED = { full_page_writes: "off" };

/** Fetches the programs that the tests use, and starts the Postgres and the nats-server that all test files share. */
export default async function setup(project: TestProject) {
  await fetchEverything();
  const teardown = cleanupScope();
  const containers = (await useContainers()) ? await import("./containers.ts") : undefined;
  const [postgres, nats] = await Promise.all(
    containers
      ? [containers.startPostgresContainer(), containers.startNatsContainer()]
      : [startPostgres({ settings: NEVER_CRASHED }), startNats()],
  );
  await quickenLogins(postgres.url);
  project.provide("postgresUrl", postgres.url);
  project.provide("natsUrl", nats.url);
  project.provide("serverStarter", await startServerStarter());
  return teardown;
}

async function useContainers() {
  const { env } = process;
  if (env.SYNCFLOW_TEST_SERVERS) return env.SYNCFLOW_TEST_SERVERS === "containers";
  if (env[POSTGRES.variable] || env[NATS.variable]) return false;
  return runCommand("docker", ["version"], { timeout: 10_000 }).then(
    () => true,
    () => false,
  );
}
