import { setTimeout as sleep } from "node:timers/promises";
import type { Cut } from "../../domain/cut.ts";
import type { PendingDeadLetter } from "../../domain/dead-letter.ts";
import { type Finding, FlowError } from "../../domain/errors.ts";
import type { SnapshotReader } from "../../domain/snapshot-reader.ts";
import type { SourceTable } from "../../domain/source-table.ts";
import type { Target } from "../../domain/table.ts";
import { orAborted, withScope } from "../../lib/signals.ts";
import { abilitiesOf } from "../abilities.ts";
import type { FlowParts } from "../parts.ts";
import type { VerifiedRun } from "../run/connected-run.ts";
import type { TablePlan } from "../tables/planner.ts";
import { suspensionWarnings } from "../tables/suspension.ts";

/** How long a cut first waits for the destination to reach it. This doubles with each cut that is given up. */
const DELIVERY_MS = 2000;

/** A captured table as it was at a cut. */
export interface PairedTable {
  readonly source: SourceTable;
  readonly plan: TablePlan;
  readonly target: Target;
  /** The destination has a replacement for each unfit value. */
  readonly replacesUnfit: boolean;
}

/** Snapshots of the source and the destination that should hold the same rows. */
export interface SnapshotPair {
  readonly cut: Cut;
  readonly snapshot: SnapshotReader;
  readonly tables: readonly PairedTable[];
  /** A warning for each table that is suspended, and so is not among `tables`. */
  readonly suspended: readonly Finding[];
  readonly deadLetters: readonly PendingDeadLetter[];
}

/** Fails unless there are two sides to compare. */
export function requireReadable({ source, destination }: Pick<FlowParts, "source" | "destination">): void {
  if (abilitiesOf({ source, destination }).verify) return;
  throw new FlowError(
    "pipeline.not-readable",
    `the ${source.logOnly ? "source has changes but no tables" : "destination takes changes, and cannot be read back"}, so there is nothing to compare.`,
    "Verify and `audit` work only between two databases. The pipeline's changes show what was delivered.",
  );
}

/** The stream waits only until the destination has caught up with the cut. `work` then runs while it goes on. */
export async function withSnapshotPair<Result extends object>(
  run: VerifiedRun,
  outer: AbortSignal,
  work: (pair: SnapshotPair) => Promise<Result>,
): Promise<Result> {
  for (let patienceMs = DELIVERY_MS; ; patienceMs *= 2) {
    // A cut that was taken behind a backlog would keep its snapshot until all of that is delivered.
    await orAborted(run.catchUp(), outer);
    const result = await withScope(async (signal) => {
      const pair = await orAborted(nextPair(run, patienceMs, signal), signal);
      return pair && work(pair);
    }, outer);
    if (result) return result;
  }
}

/** Null if the destination does not reach the cut in time. Aborting `signal` closes both snapshots. */
function nextPair(run: VerifiedRun, patienceMs: number, signal: AbortSignal): Promise<SnapshotPair | null> {
  return new Promise((resolve) =>
    run.requests.atCleanCut((cut, frame) => {
      const reached = Promise.race([run.delivered(frame).then(() => true), sleep(patienceMs, false, { signal })]);
      const taken = reached.then((inTime) => (inTime ? orAborted(takePair(run, cut, signal), signal) : null));
      resolve(taken);
      return taken.then(Boolean, () => false);
    }),
  );
}

async function takePair(run: VerifiedRun, cut: Cut, signal: AbortSignal): Promise<SnapshotPair> {
  signal.throwIfAborted();
  const { destination } = run.parts;
  // These need a turn between batches, and some destinations give none while a snapshot is open.
  const deadLetters = await run.pendingDeadLetters();
  const snapshot = await destination.snapshot!(signal);
  signal.throwIfAborted();
  signal.addEventListener("abort", () => void cut.close().catch(() => {}));
  const { planner } = run.tables;
  const replacesUnfit = run.parts.definition.destination.unfit === "replace";
  const tables = run.tables
    .all()
    .filter(({ suspended }) => !suspended)
    .map(({ source, plan }) => ({ source, plan: plan!, target: planner.target(plan!.shape), replacesUnfit }));
  return { cut, snapshot, tables, suspended: suspensionWarnings([...run.tables.suspended]), deadLetters };
}
