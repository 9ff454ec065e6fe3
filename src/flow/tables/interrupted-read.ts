import { FlowError, toFlowError } from "../../domain/errors.ts";
import { blame, type FaultPlace, mayBelongToTable, TableFault } from "./table-fault.ts";

/** An outage that ends the same read this often in a row, while the source is well otherwise, belongs to that read. */
export const TIMES_INTERRUPTED = 5;

/** An outage of the source during one part of a copy. Something there may end every read that takes so long. */
export class InterruptedRead extends TableFault {
  constructor(
    error: FlowError,
    { cursor, ...place }: FaultPlace,
    /** The part that was being read. It is kept out of the place, because a trial read would end the run as well. */
    readonly part = cursor ?? null,
  ) {
    super(error, place);
  }

  /** For when it has kept coming. */
  lasting(): TableFault {
    const fix =
      "Let one read of it run to its end: pause the job that locks the table or ends long statements, or exempt SyncFlow from it. A table that has a key is read in short parts.";
    const message = `the copy of ${this.place.table} is always interrupted at the same place: ${this.message}`;
    return new TableFault(new FlowError(this.code, message, fix), this.place);
  }
}

/** As `blame`, around the read of one part of a copy. */
export function blameRead(place: FaultPlace): (thrown: unknown) => never {
  return (thrown) => {
    const error = toFlowError(thrown);
    const interrupted = error.side === "source" && error.kind === "outage" && !mayBelongToTable(error);
    if (interrupted) throw new InterruptedRead(error, place);
    return blame(place)(thrown);
  };
}
