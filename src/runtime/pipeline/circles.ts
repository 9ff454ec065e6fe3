import { connectorFor } from "../../connectors/registry.ts";
import { type Finding, finding } from "../../domain/errors.ts";
import type { PipelineFlow, Survey } from "../../domain/pipeline-flow.ts";
import type { PipelineDefinition } from "../../domain/pipeline.ts";
import { formatTableName, type TableName } from "../../domain/table-name.ts";
import { parseServerUrl } from "../../lib/url.ts";
import { refuse } from "../refusal.ts";
import type { Pipeline } from "./pipeline.ts";

interface Member {
  readonly definition: PipelineDefinition;
  readonly flow: PipelineFlow;
}

/** A pipeline as a way from tables of one database to tables of another. */
interface Route extends Survey {
  readonly id: string;
}

/**
 * Refuses a pipeline whose changes would come back to it through others, and so go round for ever. Only those count
 * that run or are paused, so the way back from a migration may run while the way there is stopped.
 */
export async function findCircle(
  own: Member,
  pipelines: readonly Pipeline[],
  signal?: AbortSignal,
): Promise<Finding[]> {
  const others = pipelines
    .filter(({ id, lifecycle }) => id !== own.definition.id && (lifecycle.active || lifecycle.stage === "paused"))
    .map((pipeline) => ({ definition: pipeline.lifecycle.definition, pipeline }));
  // Only the servers can tell whether two URLs mean one database. They are asked if the URLs allow for a circle.
  const downstream = reachable(own, others, (from, to) => mayFeed(from.definition, to.definition));
  const suspects = reachable(own, downstream, (from, to) => mayFeed(to.definition, from.definition));
  if (suspects.length === 0) return [];
  const members = [own, ...suspects.map(({ definition, pipeline }) => ({ definition, flow: pipeline.flow }))];
  const routes = await Promise.all(members.map((member) => routeOf(member, signal)));
  const circle = circleThrough(routes[0]!, routes);
  if (!circle) return [];
  const through = [...new Set(circle.ids)].filter((id) => id !== own.definition.id).join(", ");
  const message = `changes to ${formatTableName(circle.table)} would go in a circle: they come back to the source through the pipeline ${through}.`;
  const fix = `Stop ${through} first, or leave the table out of one direction.`;
  return [finding("error", "pipeline.circle", circle.table, message, fix)];
}

/** Only one direction may run. A stopped reverse counts too, since its slot would keep the other's writes. */
export async function requireNoReverse(pipeline: Pipeline): Promise<void> {
  const { hadReverse } = pipeline.lifecycle.state.context;
  const reverse = hadReverse ? await reverseOf(pipeline) : undefined;
  if (!reverse) return;
  throw refuse(
    "conflict",
    "pipeline.reversed",
    `the pipeline ${pipeline.id} cannot start while its reverse, ${reverse.id}, exists: changes would go in a circle.`,
    `To go back, cut ${reverse.id} over. To resume the migration, delete it first.`,
  );
}

export async function reverseOf({ lifecycle, all }: Pipeline): Promise<Pipeline | undefined> {
  // `all` answers from memory while the control database is down, and may then lack a pipeline.
  await lifecycle.refresh();
  return (await all()).find((other) => other.lifecycle.definition.reverses?.instance === lifecycle.summary.instance);
}

/** Follows each table of `own` from database to database. Gives the first that comes back, with the pipelines on its way. */
function circleThrough(own: Route, routes: readonly Route[]): { table: TableName; ids: string[] } | null {
  for (const table of own.tables) {
    const keyOf = (database: string | null, name: TableName): string => `${database} ${formatTableName(name)}`;
    const start = keyOf(own.source, table);
    const seen = new Set<string>();
    const follow = (route: Route, from: TableName, ids: readonly string[]): string[] | null => {
      const target = route.targetOf(from);
      if (!target || route.destination === null) return null;
      const key = keyOf(route.destination, target);
      // The check of a single pipeline has its own finding for one that writes what it reads.
      if (key === start) return ids.length > 0 ? [...ids, route.id] : null;
      if (seen.has(key)) return null;
      seen.add(key);
      for (const next of routes) {
        const found = next.source === route.destination && follow(next, target, [...ids, route.id]);
        if (found) return found;
      }
      return null;
    };
    const ids = follow(own, table, []);
    if (ids) return { table, ids };
  }
  return null;
}

async function routeOf({ definition, flow }: Member, signal?: AbortSignal): Promise<Route> {
  const survey = await flow.survey(signal);
  if (!spansDatabases(definition)) return { ...survey, id: definition.id };
  // Such a server is one source with many databases, and a pattern without a schema means only the URL's.
  const read = new Set([parseServerUrl(definition.source.url).database, ...survey.tables.map(({ schema }) => schema)]);
  return {
    ...survey,
    id: definition.id,
    targetOf: (table) => (read.has(table.schema) ? survey.targetOf(table) : null),
  };
}

/** Hosts are not compared, since a server has many names. */
function mayFeed(writer: PipelineDefinition, reader: PipelineDefinition): boolean {
  if (connectorFor(writer.destination.url) !== connectorFor(reader.source.url)) return false;
  const [written, read] = [writer.destination, reader.source].map(({ url }) => parseServerUrl(url).database);
  if (written === undefined || read === undefined || written === read) return true;
  // These can name other databases than the URL's.
  const namesOthers = reader.source.tables?.some((pattern) => pattern.includes(".") && !pattern.startsWith(`${read}.`));
  const writesOthers = writer.destination.schema !== undefined || writer.mappings?.some(({ to }) => to !== undefined);
  return spansDatabases(reader) && Boolean(namesOthers || writesOthers);
}

function spansDatabases({ source }: PipelineDefinition): boolean {
  return connectorFor(source.url)?.source?.schemaIsDatabase ?? false;
}

type Defined = Pick<Member, "definition">;

function reachable<Other extends Defined>(
  start: Defined,
  others: readonly Other[],
  leads: (from: Defined, to: Defined) => boolean,
): Other[] {
  const found = new Set(others.filter((other) => leads(start, other)));
  // The loop also visits what it adds.
  for (const from of found) for (const other of others) if (!found.has(other) && leads(from, other)) found.add(other);
  return [...found];
}
