import type { Step, TableStep } from "../frames/format.ts";

/** Steps of one kind, each for another table. */
export interface StepGroup {
  readonly operation: "group";
  readonly phase: "define" | "start" | "finish";
  readonly steps: readonly TableStep[];
}

const PHASES = ["define", "start", "rows", "finish"] as const;
type Phase = (typeof PHASES)[number];

const PHASE_OF: Partial<Record<Step["operation"], Phase>> = {
  define: "define",
  "start-copy": "start",
  "start-sweep": "start",
  snapshot: "rows",
  "finish-copy": "finish",
};

/**
 * Rearranges the copies of several tables so that like steps can share their round trips: all begin, then all rows are
 * written, then all finish. Each table's own steps keep their order, and no step moves past a change from the stream.
 */
export function groupSteps(steps: readonly Step[]): (Step | StepGroup)[] {
  const arranged: (Step | StepGroup)[] = [];
  const held: Record<Phase, Step[]> = { define: [], start: [], rows: [], finish: [] };
  /** By table id, the phase of its last step that is held. */
  const reached = new Map<string, Phase>();
  const release = (): void => {
    for (const phase of reached.size > 0 ? PHASES : []) {
      const taken = held[phase].splice(0);
      if (phase !== "rows" && taken.length > 1)
        arranged.push({ operation: "group", phase, steps: taken as TableStep[] });
      else for (const step of taken) arranged.push(step);
    }
    reached.clear();
  };

  for (const step of steps) {
    const phase = PHASE_OF[step.operation];
    // A definition may alter a type that the rows before it have.
    const waitsForRows = phase === "define" && held.rows.length > 0;
    if (!phase || waitsForRows || !mayFollow(reached.get(step.table.id), phase)) release();
    (phase ? held[phase] : arranged).push(step);
    if (phase) reached.set(step.table.id, phase);
  }
  release();
  return arranged;
}

function mayFollow(last: Phase | undefined, phase: Phase): boolean {
  return !last || PHASES.indexOf(phase) > PHASES.indexOf(last) || (phase === "rows" && last === "rows");
}
