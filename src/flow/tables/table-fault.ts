import type { FlowErrorCode } from "../../domain/error-catalogue.ts";
import { FlowError, toFlowError } from "../../domain/errors.ts";
import { formatTableName } from "../../domain/table-name.ts";
import type { Shape } from "../../domain/table.ts";

/** What can be wrong with one table while the others are well. A mapping that does not fit is such a cause too. */
const TABLE_CODES = new Set<FlowErrorCode>([
  "source.privilege",
  "source.server-error",
  "source.value-unprintable",
  "destination.privilege",
  "destination.server-error",
  "destination.row-rejected",
  "destination.truncate-rejected",
  "destination.schema-mismatch",
  "destination.schema-change",
  "destination.table-missing",
  "destination.table-not-empty",
  "destination.table-claimed",
  "destination.table-impossible",
  "destination.merge-conflict",
  "destination.not-a-table",
  "destination.column-missing",
  "destination.column-required",
  "destination.column-not-generated",
  "destination.locale-differs",
  "destination.type-missing",
  "destination.engine",
  "pipeline.target-shared",
  "pipeline.unexpected",
]);

export function mayBelongToTable({ code }: FlowError): boolean {
  return TABLE_CODES.has(code) || code.startsWith("pipeline.mapping-");
}

export interface FaultPlace {
  readonly id: string;
  /** The source's name for the table. */
  readonly table: string;
  /** Present if the table's rows could not be read: the cursor of that part of its copy. */
  readonly cursor?: string | null;
}

/** An error that came up in the work on one table. It ends the run, and the next run may suspend that table. */
export class TableFault extends FlowError {
  constructor(
    error: FlowError,
    readonly place: FaultPlace,
  ) {
    super(error.code, error.message, error.fix);
    this.cause = error.cause;
    // A rejection that gets this far is of no single row, so no dead letter can take it.
    this.kind = error.kind === "rejected" ? "fatal" : error.kind;
  }
}

export function placeOf(shape: Shape): FaultPlace {
  return { id: shape.id, table: formatTableName(shape) };
}

/** For `catch`, around work on one table. An outage stays as it is. */
export function blame(place: FaultPlace): (thrown: unknown) => never {
  return (thrown) => {
    const error = toFlowError(thrown);
    throw mayBelongToTable(error) && !(error instanceof TableFault) ? new TableFault(error, place) : thrown;
  };
}

/** As `blame`, for work that is not asynchronous. */
export function onTable<Result>(shape: Shape, work: () => Result): Result {
  try {
    return work();
  } catch (error) {
    return blame(placeOf(shape))(error);
  }
}
