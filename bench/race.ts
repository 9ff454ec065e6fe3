import { warn } from "../src/cli/terminal/print.ts";
import { messageOf } from "../src/domain/errors.ts";
import { orAborted } from "../src/lib/signals.ts";
import type { Contender, Instance } from "./contenders/contender.ts";
import type { Database } from "./database.ts";
import { type Latency, measure, type Result, type Measurement } from "./measure.ts";
import { processTree } from "./processes.ts";
import type { Rig } from "./rig.ts";
import { type Copy, schemaOf, type Workload } from "./workloads/workload.ts";

/** The limit for one measurement at scale 1. Without it, a contender that hangs would block the others. */
const TIMEOUT_MS = 180_000;

/** The source's processes that serve a contender. The benchmark's own connections have no name. */
const READERS = "select pid from pg_stat_activity where datname = current_database() and application_name <> ''";

export interface Size {
  readonly scale: number;
  readonly rounds: number;
}

interface Participant {
  readonly contender: Contender;
  readonly result: Result;
  instance?: Instance;
}

interface Attempt extends Copy {
  readonly participant: Participant;
}

let databases = 0;

/**
 * Prepares the workload once, and then measures one contender at a time, each into a new database. The contenders'
 * order is reversed in every other round. If one fails, its result holds the error and the others go on.
 */
export async function race(
  rig: Rig,
  workload: Workload,
  contenders: readonly Contender[],
  { scale, rounds }: Size,
  signal: AbortSignal,
): Promise<Result[]> {
  const participants = contenders.map((contender): Participant => ({
    contender,
    result: { workload: workload.name, contender: contender.name, runs: [] },
  }));
  async function unlessFailed({ result }: Participant, step: () => Promise<unknown>): Promise<void> {
    if (result.error !== undefined) return;
    await step().catch((error: unknown) => {
      signal.throwIfAborted();
      result.error = messageOf(error);
      warn(`${workload.name}: ${result.contender} failed: ${result.error}`);
    });
  }

  const schema = schemaOf(workload);
  const source = await rig.source.createDatabase(`origin_${++databases}`);
  const attempts: Attempt[] = [];
  try {
    await source.run(...schema);
    await Promise.all(
      participants.map((each) =>
        unlessFailed(each, async () => (each.instance = await each.contender.launch(rig, signal))),
      ),
    );
    for (const participant of runningOrder(participants, rounds))
      await unlessFailed(participant, async () => {
        const destination = await rig.destination.createDatabase(`copy_${++databases}`);
        const replication = await participant.instance!.createReplication(source, destination, schema);
        attempts.push({ participant, destination, replication });
      });
    const copies = attempts.map(({ participant, destination, replication }) => ({
      destination,
      replication: {
        ...replication,
        copy: () => unlessFailed(participant, () => replication.copy()),
        pause: () => unlessFailed(participant, () => replication.pause()),
      },
    }));
    const changes = await workload.prepare(source, copies, scale);
    const check = copyChecker(source, workload);

    while (attempts.length > 0) {
      const current = attempts.shift()!;
      await unlessFailed(current.participant, async () => {
        const timeout = AbortSignal.any([signal, AbortSignal.timeout(Math.ceil(TIMEOUT_MS * Math.max(1, scale)))]);
        const run = await orAborted(measureAttempt(rig, source, workload, current, changes, timeout), timeout);
        await current.replication.pause();
        await (current.replication.drain ? current.replication.check?.(source) : check(current));
        const round = current.participant.result.runs.push(run);
        warn(`${workload.name}, round ${round}: ${current.participant.result.contender} ${run.seconds.toFixed(2)} s`);
      }).finally(() => removeCopy(rig, current));
    }
    return participants.map(({ result }) => result);
  } finally {
    for (const attempt of signal.aborted ? [] : attempts) await removeCopy(rig, attempt);
    await Promise.all(participants.map(async ({ instance }) => instance?.stop()));
    await rig.source.dropDatabase(source).catch(warnOfFailedCleanUp);
  }
}

function runningOrder(participants: readonly Participant[], rounds: number): Participant[] {
  return Array.from({ length: rounds }, (_, round) =>
    round % 2 === 0 ? participants : participants.toReversed(),
  ).flat();
}

async function measureAttempt(
  rig: Rig,
  source: Database,
  workload: Workload,
  attempt: Attempt,
  changes: number,
  signal: AbortSignal,
): Promise<Measurement> {
  const { replication, destination, participant } = attempt;
  const instance = participant.instance!;
  const work = (): Promise<void> => replication.drain?.(changes, signal) ?? workload.run(attempt, signal);
  if (!workload.underTraffic)
    return { changes, ...(await measure(rig, instance, work, async () => replication.warmUp?.())) };
  await work();
  async function measureTraffic(traffic: () => Promise<Latency>): Promise<Measurement> {
    const readers = (await source.column(READERS)).map(Number);
    let latency: Latency | undefined;
    const send = async (): Promise<void> => void (latency = await traffic());
    const groups = () => ({ source: readers.flatMap(processTree) });
    return { changes, ...(await measure(rig, instance, send, undefined, groups)), latency };
  }
  return workload.underTraffic({ source, destination, changes, measure: measureTraffic }, signal);
}

function copyChecker(source: Database, workload: Workload): (attempt: Attempt) => Promise<void> {
  const known = new Map<string, Promise<unknown>>();
  return async ({ participant, destination }) => {
    if (workload.underTraffic) known.clear();
    for (const table of Object.keys(workload.tables)) {
      const rows = participant.contender.expects?.[table] ?? table;
      if (!known.has(rows)) known.set(rows, source.fingerprint(rows));
      const [wanted, found] = await Promise.all([known.get(rows), destination.fingerprint(table)]);
      requireEqual(table, wanted, found);
    }
  };
}

/** Compares the fingerprints of a table and its copy. */
export function requireEqual(table: string, wanted: unknown, found: unknown): void {
  if (wanted === found) return;
  throw new Error(
    `the copy of ${table} has ${String(found)}, and the source has ${String(wanted)}. No figure counts until the copy is right.`,
  );
}

/** The copy is dropped at once. Otherwise autovacuum would work on it during the next measurement. */
async function removeCopy(rig: Rig, { replication, destination }: Attempt): Promise<void> {
  await replication.remove().catch(warnOfFailedCleanUp);
  await rig.destination.dropDatabase(destination).catch(warnOfFailedCleanUp);
}

function warnOfFailedCleanUp(error: unknown): void {
  warn(`Could not clean up: ${messageOf(error)}`);
}
