import { setTimeout as sleep } from "node:timers/promises";
import { FlowError } from "../../domain/errors.ts";
import { alignedDelay } from "../../lib/ticker.ts";
import type { CapturedTables } from "../capture/captured-tables.ts";
import type { CaptureRequests } from "../capture/requests.ts";
import type { Delivery } from "../delivery/delivery.ts";
import type { TenantOwnership } from "./tenant-ownership.ts";

const LOOK_EVERY_MS = 3000;

export interface LostRowsParts {
  readonly tables: Pick<CapturedTables, "get" | "resync">;
  readonly requests: Pick<CaptureRequests, "betweenTransactions">;
  readonly delivery: Pick<Delivery, "betweenBatches">;
}

/**
 * Copies a tenant again once its merged table has lost its values. If the table is dropped by hand and another tenant
 * makes it again, this tenant's writes all succeed, so nothing else would notice.
 */
export class LostRows {
  /** By table id, the generation for which a copy was requested. The record follows only when that is delivered. */
  readonly #requested = new Map<string, string>();

  constructor(
    private readonly tenants: Pick<TenantOwnership, "outdated">,
    private readonly parts: LostRowsParts,
  ) {}

  async run(signal: AbortSignal): Promise<never> {
    for (;;) {
      await sleep(alignedDelay(LOOK_EVERY_MS), null, { signal });
      await this.look();
    }
  }

  async look(): Promise<void> {
    const { tables, requests, delivery } = this.parts;
    const outdated = await delivery.betweenBatches(() => this.tenants.outdated()).catch(noneIfRunEnded);
    const due = [...outdated].filter(([id, generation]) => this.#requested.get(id) !== generation);
    if (due.length === 0) return;
    for (const [id, generation] of due) this.#requested.set(id, generation);
    requests.betweenTransactions(() => {
      for (const table of due.flatMap(([id]) => tables.get(id) ?? [])) tables.resync(table);
    });
  }
}

/** The run must end with the error that halted delivery, not with this one. */
function noneIfRunEnded(error: unknown): Map<string, string> {
  if (error instanceof FlowError && error.code === "pipeline.run-ended") return new Map();
  throw error;
}
