import { and } from "xstate";
import { MIGRATION_STAGES } from "./events.ts";
import { chart } from "./setup.ts";

const openCutover = chart.assign(({ event }) =>
  event.type === "CUTOVER_BEGUN"
    ? { openCutover: { begunAt: event.at, freeze: event.freeze, reverse: event.reverse, stored: false } }
    : {},
);
const closeCutover = chart.assign({ openCutover: null });

/** A CUT_OVER with `since` only restores an earlier cutover, and says nothing of one that is open. */
export const storeCutover = chart.assign(({ context: { openCutover: open, frozen, hadReverse }, event }) =>
  open && event.type === "CUT_OVER" && event.since === undefined
    ? {
        openCutover: { ...open, stored: true },
        cutoverReport: event.report ? { ...event.report, at: event.at } : null,
        frozen: frozen || open.freeze,
        reverse: open.reverse,
        hadReverse: hadReverse || open.reverse !== null,
      }
    : {},
);

/** The transitions into the states of `migrating`, which has the path `prefix` from where they are used. */
export function enteringStages(prefix: string) {
  return {
    STAGE_ENTERED: MIGRATION_STAGES.map((stage) => ({
      guard: and(["noOpenCutover", { type: "isStage", params: stage }]),
      target: `${prefix}.${stage}`,
    })),
    CUTOVER_BEGUN: { guard: "noOpenCutover", target: `${prefix}.cuttingOver`, actions: openCutover },
  } as const;
}

/** A migration's work beside its rows. A stage may be passed over, or come again when the source's structure changes. */
export const migrating = chart.createStateConfig({
  initial: "preparing",
  states: Object.fromEntries([...MIGRATION_STAGES, "cuttingOver"].map((stage) => [stage, {}])),
  on: {
    ...enteringStages(""),
    STAGE_LEFT: [
      { guard: and(["noOpenCutover", "copying"]), target: "snapshotting" },
      { guard: "noOpenCutover", target: "streaming" },
    ],
    CUTOVER_UNDONE: [
      { guard: and(["cuttingOver", "copying"]), target: "snapshotting", actions: closeCutover },
      { guard: "cuttingOver", target: "streaming", actions: closeCutover },
    ],
  },
});

/** A cutover outlives the run that began it, so these apply in every state. */
export const cutoverFacts = {
  CUTOVER_UNDONE: { guard: "cuttingOver", actions: closeCutover },
  CUTOVER_FINISHED: { guard: "finishingCutover", actions: closeCutover },
  UNFROZEN: { guard: "frozen", actions: chart.assign({ frozen: false }) },
  RETURNED: { actions: chart.assign({ frozen: false, returned: true }) },
} as const;
