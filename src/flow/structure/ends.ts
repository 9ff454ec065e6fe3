import { type Finding, FlowError, isKind, toFinding } from "../../domain/errors.ts";
import type {
  CarriedTable,
  SourceStructure,
  StructureBuilder,
  StructureDestination,
  StructureReport,
  StructureSource,
} from "../../domain/structure.ts";
import { formatTableName } from "../../domain/table-name.ts";
import { withScope } from "../../lib/signals.ts";
import type { FlowParts } from "../parts.ts";
import { asLastRuled } from "../tables/foreign-keys.ts";
import { Planner } from "../tables/planner.ts";

export interface StructureEnds {
  readonly source: StructureSource;
  readonly destination: StructureDestination;
}

/** Whether the pipeline carries more than tables and their keys. */
export function carriesStructure({ definition }: Pick<FlowParts, "definition">): boolean {
  return (definition.destination.structure ?? "keys") !== "keys";
}

/** Fails unless the destination can build what the source reads. */
export function structureEnds({ source, destination, definition }: FlowParts): StructureEnds {
  if (source.structure && destination.structure?.accepts(source.structure.form))
    return { source: source.structure, destination: destination.structure };
  throw new FlowError(
    "pipeline.structure-unsupported",
    carriesStructure({ definition })
      ? `structure: ${definition.destination.structure} is not supported from this kind of source to this kind of destination${definition.destination.merge ? " with merge" : ""}.`
      : "the structures of this kind of source and this kind of destination cannot be compared.",
    "Leave destination.structure out, and make the rest of the structure yourself.",
  );
}

export async function readStructure(flow: FlowParts, signal: AbortSignal): Promise<SourceStructure> {
  const { source, destination } = structureEnds(flow);
  const destinationVersion = await destination.version(signal);
  const tables = () => carriedTables(flow, signal);
  return source.read({ definition: flow.definition, tables, destinationVersion }, signal);
}

/** For a first copy: the destination's structure is read while the source's log is set up. Any fault shows again later. */
export async function readDestinationAhead(
  flow: FlowParts,
  builder: StructureBuilder,
  signal: AbortSignal,
): Promise<void> {
  try {
    // In any other run delivery does not wait, and the reading's locks could be in the way of its DDL.
    if (!builder.readAhead || flow.definition.reverses || (await flow.store.loadOffset())) return;
    const { source, destination } = structureEnds(flow);
    await builder.readAhead(source, await destination.version(signal), signal);
  } catch {}
}

/** The check's part. */
export async function checkStructure(flow: FlowParts, abandoned?: AbortSignal): Promise<Finding[]> {
  if (!carriesStructure(flow)) return [];
  return withScope(async (signal) => {
    const { source, destination } = structureEnds(flow);
    return destination.check(source, flow.definition, signal);
  }, abandoned).catch((error: unknown) => [toFinding(error)]);
}

export function compareStructure(flow: FlowParts, abandoned?: AbortSignal): Promise<StructureReport> {
  return withScope(async (signal) => {
    const { items, script } = await structureEnds(flow).destination.compare(await readStructure(flow, signal), signal);
    return { ok: items.every(({ state }) => state === "not-carried"), items, script };
  }, abandoned);
}

async function carriedTables(flow: FlowParts, signal: AbortSignal): Promise<CarriedTable[]> {
  const planner = new Planner(flow.definition, flow.destination.capabilities);
  const stored = await flow.store.loadOffset();
  const { tables, identity, findings } = await flow.source.check(stored?.selection, signal);
  if (identity === null) throw FlowError.of(findings[0]!, "outage");
  const references = planner.rules.count > 0 ? await flow.source.columnReferences?.(tables, signal) : [];
  planner.followForeignKeys(references ?? [], asLastRuled(tables, stored));
  // A table that does not fit its mapping, or shares its target, is suspended. It must not stop the others.
  const carried = tables.flatMap((source) => {
    try {
      const hiding = stored?.hiding?.[formatTableName(source)];
      const { shape, hidden } = planner.plan(source, hiding?.hidden, hiding?.ruledNames);
      return { source, target: planner.target(shape), hidden };
    } catch (error) {
      if (isKind(error, "fatal")) return [];
      throw error;
    }
  });
  const names = carried.map(({ target }) => JSON.stringify([formatTableName(target), target.tenant?.value]));
  return carried.filter((_, place) => names.indexOf(names[place]!) === names.lastIndexOf(names[place]!));
}
