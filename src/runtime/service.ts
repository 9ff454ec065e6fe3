import * as Effect from "effect/Effect";
import * as Schedule from "effect/Schedule";
import type * as Scope from "effect/Scope";
import type { Settings } from "../config/settings/settings.ts";
import { chosenQueue, controlDatabaseOptions, loadFactories } from "../connectors/registry.ts";
import { loadCipher } from "../control/cipher.ts";
import { ControlDatabase } from "../control/database.ts";
import { EventLog } from "../control/event-log.ts";
import { Lease } from "../control/lease.ts";
import { migrate } from "../control/migrate.ts";
import { PipelineTable } from "../control/pipeline-table.ts";
import { FlowError } from "../domain/errors.ts";
import type { Broker } from "../domain/queue.ts";
import { findPgDump } from "../embedded/find-program.ts";
import { lockDataDir } from "../embedded/lock.ts";
import { startEmbeddedNats } from "../embedded/nats.ts";
import { startEmbeddedPostgres } from "../embedded/postgres.ts";
import type { DemoState } from "../protocol/demo.ts";
import { succeedsWithin } from "./attempt.ts";
import { Peers } from "./cluster/peers.ts";
import { createFlow } from "./create-flow.ts";
import { nodeIdOf, secretKeyOf } from "./generated-settings.ts";
import type { Logger } from "./log.ts";
import { Supervisor } from "./supervisor.ts";

export interface ServiceOptions {
  readonly log: Logger;
  /** Tells the user what is being set up. */
  readonly say: (line: string) => void;
  /** If given, the only pipeline that this node runs. */
  readonly only?: string;
}

export interface Service {
  readonly supervisor: Supervisor;
  /** Only under `syncflow demo`, whose faults the status feed shows. */
  readonly demo?: { readonly state: DemoState | null };
  /** Rejects with the reason why this node cannot work. */
  ready(): Promise<void>;
}

type Scoped<Result> = Effect.Effect<Result, unknown, Scope.Scope>;

/** Starts everything except HTTP. Closing the scope stops it in reverse order, even after a failed start. */
export function openService(settings: Settings, { log, say, only }: ServiceOptions): Scoped<Service> {
  return Effect.gen(function* () {
    const { dataDir } = settings;
    yield* resource(
      () => lockDataDir(dataDir),
      (release) => release(),
    );
    const [databaseUrl, broker, connectors] = yield* Effect.all(
      [
        givenOrEmbedded(settings.database.url, () => startEmbeddedPostgres({ dataDir, name: "control", say })),
        openBroker(settings, say),
        step(() => loadFactories(settings, { pgDump: (major) => findPgDump(major, say) })),
      ],
      { concurrency: "unbounded" },
    );
    const database = yield* resource(
      async () => new ControlDatabase(await controlDatabaseOptions(databaseUrl)),
      (opened) => opened.close(),
    );
    // The control database may still be starting, as when Compose starts both together.
    yield* Effect.retry(
      step(() => migrate(database)),
      {
        while: (error) => error instanceof FlowError && error.code === "control.unavailable",
        schedule: Schedule.upTo(Schedule.spaced(500), { duration: "8 seconds" }),
      },
    );
    const cipher = yield* step(async () => loadCipher(database, secretKeyOf(settings), settings.previousSecretKey));
    const lease = new Lease(database, nodeIdOf(settings), only);
    const supervisor = new Supervisor({
      database,
      lease,
      peers: new Peers(database, cipher, lease.session),
      pipelines: new PipelineTable(database, cipher),
      events: new EventLog(database, lease),
      log,
      ...settings.runtime,
      createFlow: (request) =>
        createFlow({ ...request, connectors, retention: settings.replay, queue: broker.queue(request.identity) }),
      createSource: (source) =>
        connectors.source({ id: "listing", instance: "0".repeat(12) }, { source, destination: { url: source.url } }),
    });
    yield* Effect.addFinalizer(() => Effect.promise(() => supervisor.stop()));
    yield* step(() => supervisor.start());
    yield* Effect.forkScoped(supervisor.heartbeat);
    const ready = async (): Promise<void> => {
      supervisor.node.pipelines.requireKey();
      const [, brokerIsReady] = await Promise.all([database.ping(), broker.ready()]);
      const { name, serversKey } = chosenQueue(settings);
      if (!brokerIsReady)
        throw new FlowError("queue.unavailable", `${name} does not answer.`, `Check the servers in ${serversKey}.`);
    };
    return { supervisor, ready };
  });
}

export function resource<Value>(open: () => Promise<Value>, close: (value: Value) => unknown): Scoped<Value> {
  return Effect.acquireRelease(step(open), (value) => Effect.ignore(step(async () => close(value))));
}

function openBroker(settings: Settings, say: ServiceOptions["say"]): Scoped<Broker> {
  return Effect.gen(function* () {
    const queue = chosenQueue(settings);
    const wanted = queue.embeddedServer?.(settings);
    const embedded = wanted
      ? yield* resource(
          () => startEmbeddedNats({ ...wanted, dataDir: settings.dataDir, say }),
          (server) => server.stop(),
        )
      : undefined;
    return yield* resource(
      () => queue.open(settings, embedded),
      (broker) => succeedsWithin(1000, broker.close()),
    );
  });
}

function step<Result>(work: () => Promise<Result>): Effect.Effect<Result, unknown> {
  return Effect.tryPromise({ try: work, catch: (error) => error });
}

function givenOrEmbedded(
  url: string | undefined,
  start: () => Promise<{ readonly url: string; stop(): Promise<void> }>,
): Scoped<string> {
  if (url !== undefined) return Effect.succeed(url);
  return resource(start, (server) => server.stop()).pipe(Effect.map((server) => server.url));
}
