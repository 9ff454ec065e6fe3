import * as Schema from "effect/Schema";
import { ChangePage } from "../domain/replay.ts";
import { described } from "../domain/report-fields.ts";

export const ChangesReply = Schema.Struct({
  ...ChangePage.fields,
  instance: described(Schema.String, "Tells this pipeline from a deleted one that had the same id."),
});
export type ChangesReply = typeof ChangesReply.Type;
