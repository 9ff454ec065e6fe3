import { isUnlisted } from "../../domain/error-catalogue.ts";
import { FlowError } from "../../domain/errors.ts";
import { FaultHistory } from "../tables/fault-history.ts";
import { InterruptedRead, TIMES_INTERRUPTED } from "../tables/interrupted-read.ts";
import { mayBelongToTable, TableFault } from "../tables/table-fault.ts";

/** A table's error that might pass, such as a lost privilege, suspends it once it has come this often in a row. */
const TIMES_FOR_TABLE = 3;
/** An error that no list has fails the pipeline once it has come this often in a row, and for this long. */
const FOR_PIPELINE = { times: 4, ms: 15_000 };
/** A run that worked for longer than this, and delivered changes, has got past the place of the last error. */
const SHORT_RUN_MS = 10_000;
/** Longer than any pause between two tries. */
const UNRELATED_AFTER_MS = 600_000;

export interface FailedRun {
  /** How far it had delivered. Null if it never connected. */
  readonly eventCount: number | null;
  readonly startedAt: number;
  readonly now: number;
  /** The destination is a database, whose tables can fail one by one. */
  readonly writesTables: boolean;
  readonly maySuspend: (table: string) => boolean;
}

interface Repeats {
  readonly what: string;
  readonly eventCount: number | null;
  readonly times: number;
  readonly firstAt: number;
  readonly lastAt: number;
}

/** What a run that failed leaves for the next run of the same process, so that it does not fail in the same way. */
export class RecoveryState {
  readonly tableFaults = new FaultHistory();
  #oneByOneUntil = 0;
  #byTableUntil = 0;
  #repeats: Repeats | null = null;
  #logUnreadable = false;

  constructor(private readonly batchSize: number) {}

  /** Whether each of the source's transactions must be committed by itself, once `eventCount` events are delivered. */
  commitsOneByOne(eventCount: number): boolean {
    return eventCount < this.#oneByOneUntil;
  }

  /**
   * Gives the error with which the run ends. A rejection at the commit does not tell which row caused it. So the next
   * run commits the batch's transactions one by one, and one that is rejected alone needs a person.
   */
  commitRejected({ message }: FlowError, eventCount: number): FlowError {
    const wasAlone = this.commitsOneByOne(eventCount);
    this.#oneByOneUntil = wasAlone ? 0 : eventCount + 2 * this.batchSize;
    if (!wasAlone)
      return new FlowError("pipeline.commit-rejected", message, "SyncFlow tries the batch's transactions one by one.");
    return new FlowError(
      "destination.commit-rejected",
      `a source transaction is rejected at its commit: ${message}`,
      "Drop that deferred constraint at the destination or mend the rows that it needs, then start the pipeline.",
    );
  }

  /** Whether each table must be read and written by itself, once `eventCount` events are delivered. */
  worksByTable(eventCount: number): boolean {
    return eventCount < this.#byTableUntil;
  }

  /**
   * Decides what follows from the error that has ended a run, and gives the error to report. That is `pipeline.restarting`
   * if the next run can get past it: by working table by table to find the one at fault, or by suspending that one.
   */
  runFailed(error: FlowError, run: FailedRun): FlowError {
    const { eventCount, now } = run;
    const { times, firstAt } = this.#count(error, run);
    if (error instanceof InterruptedRead) {
      const lasts = times >= TIMES_INTERRUPTED || this.tableFaults.hasFailedLately(error.place, now);
      return lasts ? this.#tableFailed(error.lasting(), Infinity, run) : error;
    }
    if (error instanceof TableFault) return this.#tableFailed(error, times, run);
    const inBatch = eventCount !== null && (run.writesTables || error.side !== "destination");
    if (inBatch && mayBelongToTable(error) && !this.worksByTable(eventCount)) {
      this.#byTableUntil = eventCount + 2 * this.batchSize;
      return restarting(`the run failed, and the next one works table by table to find out where: ${error.message}`);
    }
    if (!isUnlisted(error.code) || times < FOR_PIPELINE.times || now - firstAt < FOR_PIPELINE.ms) return error;
    const resync = error.side === "source" ? " If it then fails in the same place, resync it and start it again." : "";
    return this.#givingUp(error, `${error.message} This came back ${times} times.`, resync);
  }

  #tableFailed(fault: TableFault, times: number, { now, maySuspend }: FailedRun): FlowError {
    const { place, message, problem } = fault;
    if (fault.kind !== "fatal" && times < TIMES_FOR_TABLE && !this.tableFaults.hasFailedLately(place, now))
      return fault;
    // If the table was suspended already, that has not kept the error away.
    if (maySuspend(place.table) && this.tableFaults.pendingCause(place)?.cause.code !== fault.code) {
      this.tableFaults.failed(place, { cause: problem, cursor: place.cursor }, now);
      return restarting(`${place.table} is being suspended: ${message}`);
    }
    const named = message.includes(place.table) ? message : `${place.table}: ${message}`;
    return new TableFault(this.#givingUp(fault, named), place);
  }

  #givingUp({ code, fix, cause }: FlowError, message: string, moreAdvice = ""): FlowError {
    this.#repeats = null;
    const start = /\bstart\b/.test(fix) ? "" : " Then start the pipeline.";
    return Object.assign(new FlowError(code, message, fix + start + moreAdvice).as("fatal"), { cause });
  }

  #count(error: FlowError, { eventCount, startedAt, now }: FailedRun): Repeats {
    // A message can differ from try to try, as by a process id or a position.
    const where = error instanceof TableFault ? error.place.id : error.message.replace(/\d+/g, "");
    const what = error instanceof InterruptedRead ? `reading ${where} ${error.part}` : `${error.code} ${where}`;
    const last = this.#repeats;
    // The other tables' changes do not bring a copy any further.
    const samePlace =
      error instanceof InterruptedRead || last?.eventCount === eventCount || now - startedAt < SHORT_RUN_MS;
    const again = last?.what === what && samePlace && now - last.lastAt < UNRELATED_AFTER_MS ? last : null;
    return (this.#repeats = {
      what,
      eventCount,
      times: (again?.times ?? 0) + 1,
      firstAt: again?.firstAt ?? now,
      lastAt: now,
    });
  }

  /** A run failed on something in the source's log, and only a new place in the log gets past it. */
  get logUnreadable(): boolean {
    return this.#logUnreadable;
  }

  runConnected(): void {
    this.#logUnreadable = false;
  }

  connectedRunFailed(error: FlowError): void {
    if (error.kind === "fatal" && error.side === "source" && !(error instanceof TableFault)) this.#logUnreadable = true;
  }
}

function restarting(message: string): FlowError {
  return new FlowError("pipeline.restarting", message, "None is needed: the next run begins at once.");
}
