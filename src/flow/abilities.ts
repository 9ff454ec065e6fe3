import type { Abilities } from "../domain/abilities.ts";
import type { FlowParts } from "./parts.ts";

export function abilitiesOf({ source, destination }: Pick<FlowParts, "source" | "destination">): Abilities {
  return {
    copy: !source.logOnly,
    verify: !!destination.snapshot && !source.logOnly,
    compareStructure: !!source.structure && !!destination.structure?.accepts(source.structure.form),
    cutOver: !!source.handover && !!destination.advanceCounters,
  };
}
