import type { RuledNames } from "../../domain/checkpoint.ts";
import type { WayBack } from "../../domain/cutover.ts";
import { FlowError } from "../../domain/errors.ts";
import type { Mapping, PipelineDefinition } from "../../domain/pipeline.ts";
import { formatTableName, sameTable, type TableName } from "../../domain/table-name.ts";
import type { Shape, Target } from "../../domain/table.ts";
import type { Planner, TablePlan } from "../tables/planner.ts";

interface Pair {
  readonly old: Shape;
  readonly target: Target;
}

/** Turns a pipeline round. New names can be undone, but nothing that loses rows or values. */
export function wayBack(
  { source, destination }: PipelineDefinition,
  planner: Planner,
  shapes: readonly Shape[],
  namesOf?: (shape: Shape) => RuledNames | undefined,
): WayBack {
  const pairs = shapes.map((old): Pair => {
    const plan = planner.plan(old, [], namesOf?.(old));
    const target = planner.target(plan.shape);
    const loss = lossOf(plan, old, target);
    if (loss) throw notReversible(old, loss);
    return { old, target };
  });
  const oldSchemas = new Set(shapes.map(({ schema }) => schema));
  const schema = destination.schema !== undefined && oldSchemas.size === 1 ? shapes[0]!.schema : undefined;
  const mappings = pairs.flatMap((pair) => mappingBack(pair, schema) ?? []);

  // Patterns also cover the tables that the application makes later.
  const keepsSchemas = destination.schema === undefined;
  const patterns = keepsSchemas ? source.tables : [`"${destination.schema.replaceAll('"', '""')}".*`];
  const moved = pairs.filter(({ old, target }) =>
    keepsSchemas ? !sameTable(old, target) : target.schema !== destination.schema,
  );
  const tables = patterns && [...patterns, ...moved.map(({ target }) => formatTableName(target))];
  const exclude = keepsSchemas ? source.exclude : undefined;
  const { structure } = destination;
  return {
    definition: {
      source: { url: destination.url, snapshot: "never", ...(tables && { tables }), ...(exclude && { exclude }) },
      destination: { url: source.url, ...(schema && { schema }), ...(structure && { structure }) },
      ...(mappings.length > 0 && { mappings }),
    },
    tables: pairs.map(({ old, target }) => ({ from: nameOf(target), to: nameOf(old) })),
  };
}

function lossOf({ mapping, rows, hidden }: TablePlan, old: Shape, target: Target): string | null {
  if (target.mode !== "mirror") return `has the mode ${target.mode}`;
  if (target.keepsRows) return "keeps rows that the source has removed";
  if (mapping?.where?.length) return "is filtered";
  if (hidden.length > 0 || target.columns.length < old.columns.length) return "has columns that are left out or hidden";
  if (target.columns.length > old.columns.length) return "has columns that the source lacks";
  return rows ? "has transformed values" : null;
}

function mappingBack({ old, target }: Pair, schema: string | undefined): Mapping | null {
  const renames = target.columns.flatMap(({ name }, place) => {
    const to = old.columns[place]!.name;
    return name === to ? [] : [[name, { to }] as const];
  });
  const keepsName = sameTable({ schema: schema ?? target.schema, name: target.name }, old);
  if (keepsName && renames.length === 0) return null;
  return {
    table: formatTableName(target),
    ...(!keepsName && { to: formatTableName(old) }),
    ...(renames.length > 0 && { columns: Object.fromEntries(renames) }),
  };
}

function nameOf({ schema, name }: TableName): TableName {
  return { schema, name };
}

function notReversible(table: TableName, loss: string): FlowError {
  return new FlowError(
    "pipeline.not-reversible",
    `there can be no way back: the copy of ${formatTableName(table)} ${loss}.`,
    "Cut over without a reverse pipeline. A way back can undo only new names of tables and columns.",
  );
}
