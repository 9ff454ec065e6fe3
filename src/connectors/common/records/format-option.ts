import * as Schema from "effect/Schema";
import { RECORD_STYLES } from "../../../domain/pipeline.ts";

/** The option that every destination of records takes. */
export const FORMAT_OPTION = { format: { schema: Schema.Literals(RECORD_STYLES) } };
