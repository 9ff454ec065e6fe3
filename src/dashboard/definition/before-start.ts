import { shortList } from "../parts/format.ts";
import { client } from "../state/api.ts";
import { despiteUnsaved } from "../state/unsaved.ts";
import { rowEffects } from "./draft/outcome.ts";
import { readDefinition } from "./saving.ts";

/**
 * For the commands outside the editor, which act on the stored definition. Asks before a start or a resume passes over
 * unsaved changes, and before a start removes or overwrites rows.
 */
export async function mayCommand(id: string, type: string): Promise<boolean> {
  if (type !== "START" && type !== "RESUME") return true;
  if (!despiteUnsaved("Run the pipeline as it was last saved, without them?")) return false;
  if (type === "RESUME") return true;
  const { definition } = await readDefinition(id);
  const plan = await client.plan(definition);
  const losses = rowEffects(plan, definition).filter(({ loses }) => loses);
  // A start that fails its check writes nothing, and says why itself.
  if (!plan.ok || losses.length === 0) return true;
  return confirm(
    [...losses.map(({ what, tables }) => `${what}: ${shortList(tables)}.`), "Start the pipeline?"].join("\n\n"),
  );
}
