import { mkdtemp } from "node:fs/promises";
import { join } from "node:path";
import type { DestinationDefinition, Mapping } from "../../src/domain/pipeline.ts";
import { freePort } from "../../src/embedded/access.ts";
import type { Database } from "../database.ts";
import { processTree } from "../processes.ts";
import type { Rig } from "../rig.ts";
import { ServiceProcess } from "../service.ts";
import type { Contender, Instance, Replication } from "./contender.ts";

export interface Service extends Instance {
  createReplication(source: Pick<Database, "url">, destination: Pick<Database, "name" | "url">): Promise<Pipeline>;
}

interface Pipeline extends Replication {
  /** Throws if it finds a difference. */
  verify(): Promise<void>;
}

/** `syncflow serve` on its embedded servers. */
export const syncflow: Contender<{ readonly url: string }> = {
  name: "syncflow",
  launch: (rig, signal) => serve(rig, signal, {}),
};

export async function serve(
  rig: Rig,
  signal: AbortSignal,
  settings: Record<string, string>,
  mappings: readonly Mapping[] = [],
  options: Partial<DestinationDefinition> = {},
): Promise<Service> {
  const service = new ServiceProcess(await mkdtemp(join(rig.folder, "syncflow-")), await freePort(), settings);
  await service.start();
  const { api } = service;

  return {
    parts() {
      const all = processTree(service.pid);
      const named = (name: string): typeof all => all.filter((each) => each.name === name);
      return { syncflow: all.slice(0, 1), broker: named("nats-server"), control: named("postgres") };
    },
    stop: () => service.stop(),
    async createReplication(source, destination) {
      const id = destination.name;
      await api.create({
        id,
        source: { url: source.url },
        destination: { url: destination.url, ...options },
        mappings,
      });
      return {
        async copy() {
          await api.start(id, { signal });
          await api.catchUp(id, { timeout: "1h", signal });
        },
        async verify() {
          const { ok } = await api.verify(id, { signal });
          if (!ok) throw new Error("verify found a difference.");
        },
        pause: () => api.stop(id, { signal }).then(() => {}),
        resume: () => api.start(id, { signal }).then(() => {}),
        remove: () => api.delete(id).then(() => {}),
      };
    },
  };
}
