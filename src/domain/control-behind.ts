import { FlowError } from "./errors.ts";

const TEXTS = {
  "control.restored": [
    "the destination has seen a later edit or a cutover than the control database, which was restored from a backup.",
    "Bring the pipeline's definition up to date, masks included. Store it again, even if it is unchanged, then start it.",
  ],
  "pipeline.cut-over": [
    "the destination has seen a cutover of this pipeline, so the application may be writing there.",
    "Delete the pipeline if the migration is done. To write there all the same, force a start.",
  ],
} as const;

/** The destination's checkpoint shows something that the control database has lost. */
export class ControlBehind extends FlowError {
  constructor(
    code: keyof typeof TEXTS,
    /** The time of the cutover that the destination has seen, if any. */
    readonly cutOver: number | undefined,
  ) {
    super(code, TEXTS[code][0], TEXTS[code][1]);
  }
}
