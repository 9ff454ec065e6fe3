import { type Finding, finding, toFinding } from "../../domain/errors.ts";
import type { RemoveOptions } from "../../domain/pipeline-flow.ts";
import type { Source } from "../../domain/source.ts";
import { orAborted, withScope } from "../../lib/signals.ts";
import { locationOf } from "../../lib/url.ts";
import type { FlowParts } from "../parts.ts";

/** A former source is often gone for good, and must not hold up a start. */
const ANSWER_WITHIN_MS = 3000;

const INDEXES_OWED = finding(
  "warning",
  "pipeline.left-behind",
  null,
  "if the first copy had not ended, tables that you prepared may still lack the indexes that were dropped for it. The destination lists them in syncflow.lifted_indexes.",
  "Make them again by hand.",
);

/** Warns of what the pipeline still has in databases that it read before an edit. */
export async function leftAtFormerSources(
  { source, formerSources }: FlowParts,
  signal?: AbortSignal,
): Promise<Finding[]> {
  if (formerSources.length === 0) return [];
  const [current, ...formers] = await Promise.all(
    [source, ...formerSources.map((former) => former.source)].map((each) => findObjects(each, signal)),
  );
  // While the present source does not answer, nothing tells its own slot from one that was left.
  if (source.footprint && !current) return [];
  // A former URL may be another address of the database that the pipeline reads now, or of another former one.
  const accountedFor = new Set(current?.objects.map((name) => `${current.identity} ${name}`));
  return formers.flatMap((found, index) => {
    if (!found) return [];
    const unused = found.objects.filter((name) => !accountedFor.has(`${found.identity} ${name}`));
    for (const name of unused) accountedFor.add(`${found.identity} ${name}`);
    if (unused.length === 0) return [];
    const message = `the former source ${formerSources[index]!.location} still has ${unused.join(", ")}. A slot keeps its log until it is dropped.`;
    const fix =
      "Unless the pipeline will go back there, drop them with pg_drop_replication_slot and DROP PUBLICATION. Deleting the pipeline does so too.";
    return finding("warning", "pipeline.left-behind", null, message, fix);
  });
}

/** Fails as `removeFootprint` would, but before anything is removed. */
export async function requireRemovable({ source, destination, queue, store }: FlowParts): Promise<void> {
  const hasRun = (await store.loadOffset()) !== null;
  await withScope((signal) =>
    Promise.all([
      source.footprint?.requireRemovable(signal),
      // Records belong to their readers, so nothing is removed from a feed's destination.
      hasRun && destination.capabilities.takes === "sets" && destination.probe(),
      hasRun && queue.bounds(),
    ]),
  );
}

/** Removes all that the pipeline made, except rows. Resolves to a warning for each place that it had to pass over. */
export async function removeFootprint(parts: FlowParts, { force, finish }: RemoveOptions): Promise<Finding[]> {
  const { definition, source, destination, queue, formerSources, store } = parts;
  const left: Finding[] = [];
  const passOver = (where: string, objects: readonly string[] = []): void => {
    if (objects.length === 0) return;
    const message = `${where} could not be cleaned up, and may still have ${objects.join(", ")}.`;
    left.push(
      finding(
        "warning",
        "pipeline.left-behind",
        null,
        message,
        "Remove them by hand. A slot keeps its source's log until then.",
      ),
    );
  };
  // If no run got as far as the destination, only the source can hold something: a slot.
  const stored = await store.loadOffset();
  const hasRun = stored !== null;
  const mayOweIndexes = hasRun && (definition.destination.structure ?? "keys") !== "keys";

  await source.remove().catch((error: unknown) => {
    if (!force) throw error;
    passOver(`the source ${locationOf(definition.source.url)}`, source.footprint?.objects);
  });
  for (const [part, where, what] of [
    [
      destination,
      `the destination ${locationOf(definition.destination.url)}`,
      "its checkpoint, dead letters and claims on tables",
    ],
    [queue, "the broker", "its queue"],
  ] as const)
    await part.remove().catch((error: unknown) => {
      if (hasRun && !force) throw error;
      // This one has the statement of an index that the destination's owner is owed.
      const cause = toFinding(error);
      if (cause.code === "destination.structure-refused") left.push({ ...cause, level: "warning" });
      else if (hasRun) passOver(where, [what]);
      if (part === destination && mayOweIndexes && cause.code !== "destination.structure-refused")
        left.push(INDEXES_OWED);
    });
  if (finish) await destination.dropOwnTables?.().catch((error: unknown) => (force ? null : Promise.reject(error)));
  for (const { source: former, location } of formerSources) {
    const found = await findObjects(former);
    const removed =
      found &&
      (await former.remove().then(
        () => true,
        () => false,
      ));
    if (!removed) passOver(`the former source ${location}`, found?.objects ?? former.footprint?.objects);
  }
  return left;
}

/** Undefined if the source does not answer. */
async function findObjects({ footprint }: Source, abandoned?: AbortSignal) {
  const timeout = AbortSignal.timeout(ANSWER_WITHIN_MS);
  const signal = abandoned ? AbortSignal.any([timeout, abandoned]) : timeout;
  return footprint && orAborted(footprint.find(signal), signal).catch(() => undefined);
}
