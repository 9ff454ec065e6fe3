import type { StructureStage } from "../../../../domain/structure.ts";
import { chunksOf } from "../../../../lib/chunks.ts";
import type { Connection } from "../../connection.ts";
import { forcedAmong, seeingAllRows } from "../../destination/enforcement/row-security.ts";
import { qualified } from "../../quote.ts";
import type { Step } from "../plan/plan.ts";
import { keyFromIndex, validation, withoutValidation } from "../plan/statements.ts";
import { type Entry, isIndex } from "../read/structure.ts";
import type { Workers } from "./workers.ts";

/** The statements for smaller tables go together, since a round trip and a commit would be much of their cost. */
const SMALL_BYTES = 1024 * 1024;
const SMALL_TABLES_PER_JOB = 25;
/** Builds already run side by side. For a smaller table, the server's parallel workers would only add their merge. */
const WORKERS_ONLY_IF_LARGE = "set local min_parallel_table_scan_size = '256MB'";

const SIZES = `select coalesce(pg_relation_size(to_regclass(name)), 0)::float8 from unnest($1::text[]) with ordinality t (name, place) order by place`;

const FORCED = `select ${forcedAmong("array(select to_regclass(name)::oid from json_array_elements_text(names) name)")}
  from unnest($1::json[]) with ordinality t (names, place) order by place`;

/**
 * Runs a plan's `building` steps: whatever reads a whole table side by side, the largest table first. `begun` has the
 * indexes for which `indexingLargeTable` was sent earlier, and whether that has built them.
 */
export async function build(
  workers: Workers,
  steps: readonly Step[],
  entered: (stage: StructureStage) => void,
  begun: ReadonlyMap<Entry, Promise<boolean>> = new Map(),
): Promise<void> {
  if (steps.length === 0) return;
  const measure = await readSizes(workers.main, steps);
  const sizeOf = (step: Step): number => (begun.has(step.entry) ? Number.MAX_SAFE_INTEGER : measure(step));
  const [indexes, inOrder, validations]: [Step[], Step[], Step[]] = [[], [], []];
  for (const step of steps) {
    const { entry, role } = step;
    const isLarge = sizeOf(step) >= SMALL_BYTES;
    if (role === "validates") validations.push(step);
    else if (role === "creates" && isIndex(entry) && !entry.host?.afterRows) {
      indexes.push(isLarge ? indexingLargeTable(step) : step);
      const promotion = isLarge && promotionOf(entry);
      if (promotion) inOrder.push({ ...step, sql: promotion });
    } else if (role === "creates" && mayValidateLater(entry)) {
      // Only the validation reads the rows. If they break the key, it still holds for those that the application adds.
      inOrder.push({ ...step, sql: withoutValidation(step.sql) });
      validations.push({ ...step, sql: validation(entry) });
    } else inOrder.push(step);
  }
  const run = async (job: readonly Step[], connection: Connection): Promise<void> => {
    if (!(await begun.get(job[0]!.entry))) await workers.run(job, connection);
  };
  const sideBySide = (chosen: readonly Step[]): Promise<void> =>
    workers.share(jobsOf(chosen, sizeOf).map((job) => (connection) => run(job, connection)));
  if (indexes.length > 0) entered("indexes");
  await sideBySide(indexes);
  if (inOrder.length + validations.length > 0) entered("constraints");
  const unforcedInOrder = await withoutForcedSecurity(workers.main, inOrder);
  await workers.run(inOrder.map((step) => unforcedInOrder.get(step) ?? step));
  const unforced = await withoutForcedSecurity(workers.main, validations);
  await sideBySide(validations.filter((step) => !unforced.has(step)));
  // These lock both of their tables, so side by side they could deadlock.
  for (const step of unforced.values()) await workers.run([step]);
}

/** Adding a key would lock out the table's other builds. An index does not, and can become the key afterwards. */
export function indexingLargeTable(step: Step): Step {
  const sql = promotionOf(step.entry) ? step.entry.part!.indexSql! : step.sql;
  return { ...step, sql: `${WORKERS_ONLY_IF_LARGE}; ${sql}` };
}

function promotionOf(entry: Entry): string | null {
  return (!entry.tablespace && entry.part && keyFromIndex(entry, entry.part.name!)) || null;
}

/** Other steps for those foreign keys whose validation would be refused, since a policy hides rows from it. */
async function withoutForcedSecurity(connection: Connection, steps: readonly Step[]): Promise<Map<Step, Step>> {
  const keys = steps.filter(({ entry }) => entry.kind === "FK CONSTRAINT");
  if (keys.length === 0) return new Map();
  const tables = keys.map(({ entry }) =>
    JSON.stringify(entry.needs.flatMap(({ relation, host }) => relation ?? host?.relation ?? []).map(qualified)),
  );
  const forced = await connection.column<string[]>(FORCED, [tables]);
  return new Map(
    keys.flatMap((step, place) =>
      forced[place]!.length > 0
        ? [[step, { ...step, sql: seeingAllRows(forced[place]!, [step.sql]).join(";\n") }] as const]
        : [],
    ),
  );
}

/** Before Postgres 18, a partitioned table's foreign key cannot be NOT VALID. */
function mayValidateLater({ kind, host, part, create }: Entry): boolean {
  return (
    kind === "FK CONSTRAINT" && host?.relation?.kind === "r" && !!part && !/ NOT (VALID|ENFORCED);\s*$/.test(create)
  );
}

function tableOf({ entry }: Step): string {
  const relation = entry.relation ?? entry.host?.relation;
  return relation ? qualified(relation) : "pg_catalog.pg_am";
}

async function readSizes(connection: Connection, steps: readonly Step[]): Promise<(step: Step) => number> {
  const tables = [...new Set(steps.map(tableOf))];
  const sizes = await connection.column<number>(SIZES, [tables]);
  const byTable = new Map(tables.map((table, place) => [table, sizes[place]!]));
  return (step) => byTable.get(tableOf(step))!;
}

/** No two jobs have the same small table, so they cannot deadlock. */
function jobsOf(steps: readonly Step[], sizeOf: (step: Step) => number): Step[][] {
  const large = steps.filter((step) => sizeOf(step) >= SMALL_BYTES).toSorted((a, b) => sizeOf(b) - sizeOf(a));
  const small = new Map<string, Step[]>();
  for (const step of steps)
    if (sizeOf(step) < SMALL_BYTES && !small.get(tableOf(step))?.push(step)) small.set(tableOf(step), [step]);
  const together = Array.from(chunksOf([...small.values()], SMALL_TABLES_PER_JOB), (tables) => tables.flat());
  return [...large.map((step) => [step]), ...together];
}
