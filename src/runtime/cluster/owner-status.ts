import { cutoverWarnings } from "../pipeline/after-cutover.ts";
import type { Pipeline } from "../pipeline/pipeline.ts";
import type { ResponseBody, OwnerStatus } from "./peer-requests.ts";

interface Batch {
  readonly instances: string[];
  tables: boolean;
  readonly response: Promise<ResponseBody<"readings"> | undefined>;
}

/** The requests that are about to be sent, by the sessions of this node and of the owner. */
const pendingBatches = new Map<string, Batch>();

export function localOwnerStatus(pipeline: Pipeline, tables: boolean): OwnerStatus {
  const { run, statusCache } = pipeline;
  const progress = run?.progress() ?? null;
  const { retainedBytes, warnings } = statusCache;
  return {
    progress: progress && !tables ? { ...progress, tables: [] } : progress,
    gauges: run?.gauges() ?? null,
    retainedBytes,
    warnings: [...warnings, ...cutoverWarnings(pipeline)],
  };
}

/** Returns null unless another node owns the pipeline and responds. Pipelines read together share one request. */
export async function fetchOwnerStatus({ lifecycle, node }: Pipeline, tables: boolean): Promise<OwnerStatus | null> {
  const { owner, instance } = lifecycle.summary;
  if (owner === null || owner === node.lease.session || !node.database.reachable) return null;
  const key = `${node.lease.session} ${owner}`;
  const batch: Batch = pendingBatches.get(key) ?? {
    instances: [],
    tables,
    response: new Promise(setImmediate).then(() => {
      pendingBatches.delete(key);
      return node.peers.request(owner, "readings", { instances: batch.instances, tables: batch.tables });
    }),
  };
  pendingBatches.set(key, batch);
  batch.instances.push(instance);
  batch.tables ||= tables;
  return (await batch.response)?.[instance] ?? null;
}
