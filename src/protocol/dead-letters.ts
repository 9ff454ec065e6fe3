import * as Schema from "effect/Schema";
import { ProblemSchema } from "../domain/problem-schemas.ts";
import { NamedRow, OperationName, Timestamp } from "../domain/report-fields.ts";
import { itemsOf } from "./items.ts";

export const DeadLetterReply = Schema.Struct({
  id: Schema.Int,
  table: Schema.String,
  operation: OperationName,
  position: Schema.String,
  /** A value that the change did not carry is left out. */
  row: NamedRow,
  error: ProblemSchema,
  attempts: Schema.Int,
  replayCount: Schema.Int,
  status: Schema.Literals(["pending", "replayed", "superseded", "discarded"]),
  createdAt: Timestamp,
  /** In a long list: `row` lacks its large values, or the error is cut short. The dead letter's own route gives all. */
  abridged: Schema.optionalKey(Schema.Literal(true)),
}).annotate({ identifier: "DeadLetter" });
export type DeadLetterReply = typeof DeadLetterReply.Type;

/** A bulk replay or discard lists the dead letters that were pending, with their new status. */
export const DeadLettersReply = itemsOf(DeadLetterReply);
export type DeadLettersReply = typeof DeadLettersReply.Type;
