import type { Finding } from "../../domain/errors.ts";
import type { PipelineDefinition } from "../../domain/pipeline.ts";
import { isUnloggedTable } from "./shortfall.ts";

/** The source warns of an unlogged table whatever the destination does. Under `structure: full`, the cutover copies it. */
export function allowingForCutover(
  findings: readonly Finding[],
  { destination }: PipelineDefinition,
  isCutOver: boolean,
): readonly Finding[] {
  if (destination.structure !== "full") return findings;
  return findings.flatMap((each) => {
    if (!isUnloggedTable(each)) return each;
    return isCutOver ? [] : { ...each, fix: `A cutover copies its rows. To have them before that: ${each.fix}` };
  });
}
