import type { Cut } from "../../domain/cut.ts";
import type { PendingDeadLetter } from "../../domain/dead-letter.ts";
import type { StateStore, StoredState } from "../../domain/state-store.ts";
import type { Watch } from "../../domain/task.ts";
import type { VerifyReport, VerifyRequest } from "../../domain/verification.ts";
import { orAborted } from "../../lib/signals.ts";
import { CapturedTables } from "../capture/captured-tables.ts";
import { reconcile } from "../capture/reconcile.ts";
import { capabilitiesOf, type FlowParts } from "../parts.ts";
import type { VerifiedRun } from "../run/connected-run.ts";
import { Planner } from "../tables/planner.ts";
import { verify } from "../verify/verify.ts";
import type { LogPreview } from "./log-preview.ts";

/** Stands in for a run after a cutover. It takes cuts and delivers nothing, so verify compares both ends as they are. */
export class ReadOnlyRun implements VerifiedRun {
  readonly tables: CapturedTables;
  readonly #failed = new AbortController();

  readonly requests: VerifiedRun["requests"] = {
    atCleanCut: (task) =>
      void this.#cut()
        .then(async (cut) => ((await task(cut, 0)) ? undefined : cut.close()))
        .catch((error: unknown) => this.#failed.abort(error)),
    betweenTransactions() {
      throw new TypeError("a repair needs a run that delivers");
    },
  };

  constructor(
    readonly parts: FlowParts,
    private readonly log: LogPreview,
    private readonly state: StateStore,
    stored: StoredState,
  ) {
    this.tables = new CapturedTables(stored, {
      planner: new Planner(parts.definition, capabilitiesOf(parts)),
      writer: { table() {} },
      existing: "keep",
      logOnly: false,
      sameDatabase: false,
    });
  }

  verify({ tables }: VerifyRequest, watch: Watch): Promise<VerifyReport> {
    return orAborted(verify(this, { tables }, watch), this.#failed.signal);
  }

  /** Only the catalog has anything to catch up with. */
  async catchUp(): Promise<void> {
    await (await this.#cut()).close();
  }

  async delivered(): Promise<void> {}

  pendingDeadLetters(): Promise<PendingDeadLetter[]> {
    return this.state.pendingDeadLetters();
  }

  async #cut(): Promise<Cut> {
    const cut = await this.log.cut();
    await reconcile(this.tables, cut, async () => {});
    return cut;
  }
}
