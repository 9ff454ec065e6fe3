import { setTimeout as sleep } from "node:timers/promises";
import type { Suspension } from "../../domain/checkpoint.ts";
import { Mutex } from "../../lib/mutex.ts";
import type { CapturedTable } from "../capture/captured-table.ts";
import type { CaptureRequests } from "../capture/requests.ts";
import type { DeliveryProgress } from "../delivery/delivery-progress.ts";
import type { FaultHistory } from "./fault-history.ts";
import { maySuspend } from "./suspension.ts";
import { onTable, placeOf } from "./table-fault.ts";
import { findObstacle, type TrialParts, whyForbidden } from "./table-trial.ts";

const LOOK_EVERY_MS = 1000;

export interface RetrierParts extends TrialParts {
  readonly requests: Pick<CaptureRequests, "atCleanCut" | "betweenTransactions">;
  readonly progress: Pick<DeliveryProgress, "isSuspended">;
  readonly history: FaultHistory;
}

/** Brings suspended tables back. Each is checked first, and gets a new copy once the checks find nothing. */
export class TableRetrier {
  readonly #tries = new Mutex();
  readonly #resynced = new WeakSet<Suspension>();

  constructor(private readonly parts: RetrierParts) {}

  async run(): Promise<never> {
    const { tables, history, signal } = this.parts;
    for (;;) {
      await sleep(LOOK_EVERY_MS, null, { signal });
      this.#suspendForbidden();
      history.noteCopied((id) => tables.get(id)?.copy.name === "streaming");
      this.#noteResyncs();
      await this.#tryAll((table) => history.isDue(placeOf(table.source.shape), Date.now()) && !this.#mustWait(table));
    }
  }

  /** Tries each suspended table at once, unless it has failed since `askedAt`. Resolves to whether there was any. */
  async tryNow(askedAt: number): Promise<boolean> {
    if (this.parts.tables.suspended.size === 0) return false;
    await this.#tryAll(({ source }) => !this.parts.history.hasFailedSince(placeOf(source.shape), askedAt));
    return true;
  }

  #tryAll(chosen: (table: CapturedTable) => boolean): Promise<void> {
    const { tables, progress } = this.parts;
    return this.#tries.run(async () => {
      // A try alters the table. Until the suspension is stored, a crash would bring back rows of the older shape.
      for (const table of Array.from(tables.suspended))
        if (table.suspended && progress.isSuspended(table.source.shape.id) && chosen(table)) await this.#try(table);
    });
  }

  async #try(table: CapturedTable): Promise<void> {
    const { tables, history, requests } = this.parts;
    const [began, { source }] = [Date.now(), table];
    const place = placeOf(source.shape);
    const cause = await findObstacle(this.parts, table, table.suspended!);
    if (cause) history.checkFailed(place, Date.now() - began, Date.now());
    if (cause?.message === table.suspended!.cause.message) return;
    await new Promise<void>((resolve) =>
      requests.betweenTransactions(() => {
        resolve();
        if (!tables.suspended.has(table)) return;
        if (cause) return tables.suspend(table, { cause });
        history.resumed(place, Date.now());
        // The table may have been altered since its check.
        onTable(source.shape, () => tables.resume(table));
      }),
    );
  }

  /** A check that reads needs a cut of its own. A try that fails ends the run, and with it the copy of a table without a key. */
  #mustWait(table: CapturedTable): boolean {
    const others = [...this.parts.tables.awaitingCut];
    if (table.suspended!.cursor !== undefined && others.length > 0) return true;
    const mayFail = this.parts.history.hasFailedAgain(placeOf(table.source.shape));
    return mayFail && others.some(({ source }) => source.shape.key.length === 0);
  }

  /** A resync cuts a table's pause short, once. */
  #noteResyncs(): void {
    for (const { source, suspended } of this.parts.tables.suspended) {
      if (!suspended?.restores || this.#resynced.has(suspended)) continue;
      this.#resynced.add(suspended);
      this.parts.history.makeDue(placeOf(source.shape));
    }
  }

  /** A copy that the source forbids would keep every catch-up and verify waiting. */
  #suspendForbidden(): void {
    const { flow, source, tables, requests } = this.parts;
    for (const table of tables.awaitingCut) {
      const cause = whyForbidden(source.warnings(), table);
      if (!cause || !maySuspend(flow, tables.planner, table.source.shape)) continue;
      requests.betweenTransactions(() => {
        if (table.plan && tables.awaitingCut.has(table)) tables.suspend(table, { cause });
      });
    }
  }
}
