import * as Effect from "effect/Effect";
import { createApp } from "../../src/api/app.ts";
import { bearerToken } from "../../src/api/guards.ts";
import { loadCipher } from "../../src/control/cipher.ts";
import { ControlDatabase } from "../../src/control/database.ts";
import { EventLog } from "../../src/control/event-log.ts";
import { Lease } from "../../src/control/lease.ts";
import { migrate } from "../../src/control/migrate.ts";
import { PipelineTable } from "../../src/control/pipeline-table.ts";
import { DEFAULT_SYNC_SETTINGS } from "../../src/domain/pipeline.ts";
import { Peers } from "../../src/runtime/cluster/peers.ts";
import { createLogger } from "../../src/runtime/log.ts";
import { Supervisor } from "../../src/runtime/supervisor.ts";
import { apiClient } from "./api-client.ts";
import { cleanUp } from "./cleanup.ts";
import { ScriptedFlow } from "./scripted-flow.ts";

/** For a scripted flow, which connects to nothing. */
export const SHOP = {
  id: "shop",
  source: { url: "postgres://app:s3cret-pw@127.0.0.1/shop" },
  destination: { url: "postgres://etl:s3cret-pw@127.0.0.1/reports" },
};

type Http = { host: string; token: string; monitorToken?: string };

/** The whole control plane on a real control database, over one scripted flow that all its pipelines share. */
export async function scriptedNode(
  control: { url: string },
  options: {
    id?: string;
    secretKey?: string;
    previousKey?: string;
    resetTimeoutMs?: number;
    only?: string;
    http?: Http;
  } = {},
) {
  const { id = "a", secretKey = "key", resetTimeoutMs = 50, only, http } = options;
  const flow = new ScriptedFlow();
  const database = new ControlDatabase({ connectionString: control.url });
  cleanUp(() => database.close());
  await migrate(database);
  const lease = new Lease(database, id, only);
  const cipher = await loadCipher(database, secretKey, options.previousKey);
  const logged: string[] = [];
  const supervisor = new Supervisor({
    database,
    lease,
    peers: new Peers(database, cipher, lease.session),
    pipelines: new PipelineTable(database, cipher),
    events: new EventLog(database, lease),
    log: createLogger((line) => logged.push(line)),
    sync: DEFAULT_SYNC_SETTINGS,
    breaker: { failureThreshold: 3, resetTimeoutMs },
    createFlow: ({ store }) => Object.assign(flow, { store }),
  });
  await supervisor.start();
  const heartbeat = Effect.runFork(supervisor.heartbeat);
  /** Ends the heartbeat and nothing else, as for a node that is cut off. */
  const freeze = () => heartbeat.interruptUnsafe();
  const stop = async () => {
    freeze();
    await supervisor.stop();
  };
  cleanUp(stop);
  // Requests come without a socket here, so there is no user to check.
  const admit = http ? bearerToken(http.token) : (_: unknown, next: () => Promise<void>) => next();
  const app = createApp({ supervisor, ready: () => database.ping() }, http ?? { host: "127.0.0.1" }, admit);
  const api = apiClient((path, init) =>
    app.request(path, { ...init, headers: { Host: "localhost", ...init.headers } }),
  );
  return { ...api, flow, logged, freeze, stop };
}
