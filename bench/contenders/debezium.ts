import { mkdtemp } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { type Engine, type EngineOptions, launchDebezium } from "../../test/support/debezium-engine.ts";
import { Database } from "../database.ts";
import { processTree } from "../processes.ts";
import type { Rig } from "../rig.ts";
import type { Contender, Instance } from "./contender.ts";
import { slotOnly } from "./source-only.ts";

const POLL_MS = 10;
const TUNING = {
  "snapshot.mode": "no_data",
  "max.batch.size": "8192",
  "max.queue.size": "32768",
  "poll.interval.ms": "10",
  "offset.flush.interval.ms": "1000",
  // The other contenders' logical messages are no part of the backlog.
  "message.prefix.exclude.list": ".*",
};

/** Debezium's capture alone: its embedded engine counts a backlog's events and throws them away unconverted. */
export const debezium: Contender = {
  name: "debezium",
  launch: async (rig, signal) => debeziumInstance(rig, signal, ["count"]),
};

/** `output` is one of DebeziumRunner.java's that print a running total. The topics begin with the copy's name. */
export function debeziumInstance(rig: Rig, signal: AbortSignal, output: EngineOptions["output"]): Instance {
  let engine: Engine | undefined;
  const stop = async (): Promise<void> => engine?.kill();
  async function waitFor(condition: () => boolean, until: AbortSignal): Promise<void> {
    while (!condition()) {
      engine!.assertRunning();
      await sleep(POLL_MS, undefined, { signal: until });
    }
  }
  return {
    parts: () => ({ debezium: engine ? processTree(engine.pid) : [] }),
    stop,
    async createReplication({ url }, { name }) {
      const source = await Database.open(url);
      const slot = slotOnly(source, name);
      let events = 0;
      return {
        ...slot,
        pause: stop,
        remove: () => stop().then(() => slot.remove()),
        async warmUp() {
          engine = await launchDebezium({
            url,
            folder: await mkdtemp(join(rig.folder, "debezium-")),
            output,
            properties: { ...TUNING, "slot.name": name, "publication.name": name, "topic.prefix": name },
            // The JVM runs on its default settings, as SyncFlow does.
            jvm: [],
            onLine: (line) => (events = Number(line)),
          });
          // The clock starts after the first batch, so the JVM's start-up is not counted.
          await waitFor(() => events > 0, signal);
        },
        async drain(changes, timeout) {
          // The extra event is the row that marks the end of the backlog.
          await waitFor(() => events > changes, timeout);
          if (events !== changes + 1) throw new Error(`Debezium gave ${events} events, not ${changes + 1}`);
        },
      };
    },
  };
}
