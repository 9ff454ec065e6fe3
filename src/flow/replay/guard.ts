import { hash } from "node:crypto";
import type { Capabilities, Destination } from "../../domain/destination.ts";
import { FlowError } from "../../domain/errors.ts";
import type { DestinationDefinition, PipelineIdentity } from "../../domain/pipeline.ts";
import { formatTableName } from "../../domain/table-name.ts";
import type { Column, Shape } from "../../domain/table.ts";
import { parseServerUrl } from "../../lib/url.ts";
import type { FlowParts } from "../parts.ts";
import { checkDestination } from "../preflight.ts";
import { Planner } from "../tables/planner.ts";

const USE_ANOTHER_PLACE =
  "Replay into another database, or set the replay's destination.schema to a schema that the pipeline does not use.";

/** Every replay to one place gets the same identity, so that the next one clears away what a killed one left. */
export function replayIdentity(
  { id, instance }: PipelineIdentity,
  destination: DestinationDefinition,
): PipelineIdentity {
  const digest = hash("sha256", `${instance} ${placeOf(destination)}`);
  return { id: `${id}-replay`, instance: digest.slice(0, 12) };
}

export function placeOf({ url, schema, topic }: DestinationDefinition): string {
  const { host, port, database } = parseServerUrl(url);
  return JSON.stringify([host, port, database, schema, ...(topic === undefined ? [] : [topic])]);
}

/**
 * Checks the replay's destination, and resolves to a test that fails for a table which the pipeline reads or writes,
 * or which would arrive incomplete. Neither of the pipeline's own servers has to be up.
 */
export async function guardPipeline(
  { definition, source, destination: live }: FlowParts,
  other: Destination,
  url: string,
  planner: Planner,
  captured: readonly Shape[],
  signal: AbortSignal,
): Promise<(shape: Shape) => void> {
  const check = (destination: Destination) => checkDestination(destination, [], "keep", signal);
  const [report, liveReport, sourceReport] = await Promise.all([
    check(other),
    check(live),
    source.check(undefined, signal),
  ]);
  const problem = report.findings.find(({ level }) => level === "error");
  if (problem) throw FlowError.of(problem, "fatal");

  const isSamePlace = (identity: string | null, ownUrl: string): boolean =>
    identity === null ? placeOf({ url }) === placeOf({ url: ownUrl }) : identity === report.identity;
  const inSource = isSamePlace(sourceReport.identity, definition.source.url);
  const inDestination = isSamePlace(liveReport.identity, definition.destination.url);
  const own = new Planner(definition, live.capabilities);
  const written = new Set(captured.map((shape) => formatTableName(own.target(shape))));
  return (shape) => {
    const target = planner.target(shape);
    const name = formatTableName(target);
    const lacking = target.columns.find((column) => wouldBeLost(column, live.capabilities, other.capabilities));
    if (lacking)
      throw new FlowError(
        "destination.replay-lacks-column",
        `the kept changes lack the generated column ${lacking.name} of ${name}, and this destination cannot compute it.`,
        "Leave the table out of the replay's tables, and copy it with a pipeline of its own.",
      );
    if (inSource && own.selects(target))
      throw new FlowError(
        "destination.replay-into-source",
        `the replay would write to ${name} at the source, which the pipeline reads.`,
        USE_ANOTHER_PLACE,
      );
    if (inDestination && (written.has(name) || name === formatTableName(own.target(shape))))
      throw new FlowError(
        "destination.replay-into-live",
        `the replay would write to ${name}, which the pipeline itself writes.`,
        USE_ANOTHER_PLACE,
      );
  };
}

// Capture read an unlogged column's values again only if the pipeline's own destination needed them.
function wouldBeLost({ unlogged, generated }: Column, live: Capabilities, other: Capabilities): boolean {
  if (!unlogged || other.unloggedColumns === "omit") return false;
  return generated ? other.unloggedColumns !== "compute" : live.unloggedColumns === "omit";
}
