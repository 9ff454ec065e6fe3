import { type Server, startInFolder, startServer } from "./postgres-server.ts";

/** The source and destination servers, which all contenders share. */
export interface Rig {
  readonly folder: string;
  readonly source: Server;
  readonly destination: Server;
  stop(): Promise<void>;
}

const SETTINGS = {
  fsync: "on",
  synchronous_commit: "on",
  wal_level: "logical",
  // Each contender has one slot for each round, and all are created before the first round.
  max_replication_slots: "64",
  // The delay of steady traffic is read from these.
  track_commit_timestamp: "on",
  shared_buffers: "512MB",
  // These prevent a checkpoint during a measurement.
  max_wal_size: "8GB",
  checkpoint_timeout: "1h",
  // The default would add up to five idle seconds to each start of a subscription.
  wal_retrieve_retry_interval: "50ms",
};

export function startRig(): Promise<Rig> {
  return startInFolder(async (folder) => ({
    folder,
    source: await startServer(folder, "source", SETTINGS),
    destination: await startServer(folder, "destination", SETTINGS),
  }));
}
